# The library's sources under sanitizers, as a project of its own: see ./run.
cmake_minimum_required(VERSION 3.25)
project(fusewright_fuzz LANGUAGES C CXX)

set(SANITIZERS address,undefined CACHE STRING "What -fsanitize is given")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
include(../../cmake/dependencies.cmake)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/*.cpp ${PROJECT_SOURCE_DIR}/*.cpp)
# The fuzzer brings its own allocator.
list(FILTER sources EXCLUDE REGEX "/src/(cli/|base/memory.cpp)")
add_executable(fuzz ${sources})
include(${root}/cmake/pages.cmake)
target_include_directories(fuzz PRIVATE ${root}/include ${root}/src)
target_include_directories(fuzz SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_definitions(fuzz PRIVATE _GLIBCXX_ASSERTIONS)
# The check of function types reads a mark before the code, which generated routines lack.
target_compile_options(fuzz PRIVATE -w -fsanitize=${SANITIZERS} -fno-sanitize-recover=all -fno-sanitize=function)
target_link_options(fuzz PRIVATE -fsanitize=${SANITIZERS} -fuse-ld=lld LINKER:--build-id)
target_link_libraries(fuzz PRIVATE ${llvm_libraries} fmt::fmt ${MINIZIP_LIBRARY} ZLIB::ZLIB nlohmann_json::nlohmann_json)
# With these, and without optimisation, it builds in a fraction of the library's time.
target_precompile_headers(fuzz PRIVATE <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex>
  <set> <span> <unordered_map> <variant> <fmt/format.h>)
