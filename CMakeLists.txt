cmake_minimum_required(VERSION 3.25)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(fusewright VERSION ${version} LANGUAGES C CXX)

option(FUSEWRIGHT_PYTHON "Build the Python package" ON)
option(FUSEWRIGHT_TESTS "Build the tests and the example" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

include(cmake/build_speed.cmake)

# The build tree holds the Python package laid out as in the wheel, with the library and the program inside it.
set(package_dir ${PROJECT_BINARY_DIR}/python/fusewright)

find_package(Threads REQUIRED)
include(cmake/dependencies.cmake)

# A wheel needs only libraries that every Linux has. Other builds link fmt, which compiles faster.
set(fmt_library fmt::fmt)
if(SKBUILD)
  set(fmt_library fmt::fmt-header-only)
  set_target_properties(zstd::libzstd_shared PROPERTIES IMPORTED_LOCATION ${zstd_STATIC_LIBRARY})
endif()

# LLVM is linked statically with its symbols hidden, since other libraries in a process bring their own.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/")
add_library(fusewright SHARED ${library_sources})
add_library(fusewright::fusewright ALIAS fusewright)
target_include_directories(fusewright PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(fusewright SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_features(fusewright PUBLIC cxx_std_20)
target_compile_options(fusewright PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
target_link_libraries(fusewright
  PRIVATE ${llvm_libraries} ${fmt_library} ${MINIZIP_LIBRARY} ZLIB::ZLIB nlohmann_json::nlohmann_json Threads::Threads)
target_link_options(fusewright
  PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id)
set_target_properties(fusewright PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_dir}/lib)
precompile_headers(fusewright)

include(cmake/pages.cmake)
# GCC leaves these loops scalar at -O2.
set_source_files_properties(
  src/base/scans.cpp src/compare/stored_tensor.cpp src/flow/host/determinant.cpp src/metrics/widen.cpp
  src/primitives/serial_kernels.cpp
  PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

# What our own programs link to, since they also use the headers under src.
add_library(fusewright_internal INTERFACE)
target_include_directories(fusewright_internal INTERFACE src)
target_compile_definitions(fusewright_internal INTERFACE FUSEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusewright_internal INTERFACE fusewright ${fmt_library} Threads::Threads)

# The interpreter that `fusewright bench` starts its workers with, unless FUSEWRIGHT_PYTHON names another.
set(default_python python3)
if(FUSEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()

find_package(CLI11 REQUIRED)
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_library(fusewright_commands OBJECT ${cli_sources})
set_target_properties(fusewright_commands PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(fusewright_commands PUBLIC fusewright_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
precompile_headers(fusewright_commands)
add_executable(fusewright_cli)
target_link_libraries(fusewright_cli PRIVATE fusewright_commands)
set_source_files_properties(src/cli/python_host.cpp
  PROPERTIES COMPILE_DEFINITIONS FUSEWRIGHT_DEFAULT_PYTHON="${default_python}")
set_target_properties(fusewright_cli
  PROPERTIES OUTPUT_NAME fusewright RUNTIME_OUTPUT_DIRECTORY ${package_dir}/bin INSTALL_RPATH $ORIGIN/../lib)
file(CREATE_LINK python/fusewright/bin/fusewright ${PROJECT_BINARY_DIR}/fusewright SYMBOLIC)
file(CREATE_LINK fusewright ${PROJECT_BINARY_DIR}/msaccucmp SYMBOLIC)

if(FUSEWRIGHT_PYTHON)
  # The same program as a library, which bin/host.py runs inside Python.
  add_library(fusewright_hosted MODULE)
  target_link_libraries(fusewright_hosted PRIVATE fusewright_commands)
  set_target_properties(fusewright_hosted PROPERTIES
    PREFIX "" OUTPUT_NAME fusewright LIBRARY_OUTPUT_DIRECTORY ${package_dir}/bin INSTALL_RPATH $ORIGIN/../lib)
  add_dependencies(fusewright_cli fusewright_hosted)
endif()

if(SKBUILD)
  install(TARGETS fusewright LIBRARY DESTINATION fusewright/lib)
  install(TARGETS fusewright_cli fusewright_hosted DESTINATION fusewright/bin)
else()
  include(cmake/install.cmake)
endif()

if(FUSEWRIGHT_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(fusewright_tests ${test_sources})
  target_link_libraries(fusewright_tests PRIVATE fusewright_internal GTest::gmock GTest::gtest_main)
  precompile_headers(fusewright_tests <gmock/gmock.h>)
  find_path(CUDA_HEADERS cuda.h HINTS /usr/local/cuda/include)
  if(CUDA_HEADERS)
    set_source_files_properties(tests/cpp/cuda_driver_test.cpp PROPERTIES COMPILE_OPTIONS -isystem${CUDA_HEADERS})
  endif()
  add_subdirectory(tests/cuda)
  add_library(planted_faults MODULE tests/faults/planted_faults.cpp)
  target_link_libraries(planted_faults PRIVATE fusewright_internal)

  foreach(example IN ITEMS embed cpp_engine cpp_op)
    add_executable(${example} examples/${example}.cpp)
    target_link_libraries(${example} PRIVATE fusewright)
  endforeach()
endif()
