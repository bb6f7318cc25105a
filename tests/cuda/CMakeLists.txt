# Named like NVIDIA's driver, so that LD_LIBRARY_PATH or an earlier dlopen puts it in that one's place.
file(GLOB emulator_sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_emulator SHARED ${emulator_sources})
target_include_directories(cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(cuda_emulator PRIVATE fmt::fmt Threads::Threads)
target_compile_options(cuda_emulator PRIVATE -fno-math-errno -fno-strict-aliasing)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(cuda_emulator PRIVATE -march=x86-64-v3)
endif()
set_target_properties(cuda_emulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)

add_library(pjrt_emulator MODULE pjrt/plugin.cpp)
target_include_directories(pjrt_emulator PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(pjrt_emulator PRIVATE cuda_emulator)
set_target_properties(pjrt_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)

# It stands in for these too, from a folder of their own, since PyTorch would not load beside them.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/emulator/libraries)
foreach(name libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK ../libcuda.so.1 ${PROJECT_BINARY_DIR}/emulator/libraries/${name} SYMBOLIC)
endforeach()
