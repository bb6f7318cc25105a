# What the library's sources need, in the main build and in the fuzzer's.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_library(MINIZIP_LIBRARY libminizip.a REQUIRED)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
llvm_map_components_to_libnames(llvm_libraries executionengine runtimedyld native nvptxcodegen bitwriter)
