# A project of its own, on an installed Fusewright: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.18)
project(embed LANGUAGES CXX)

find_package(fusewright REQUIRED)
foreach(example IN ITEMS embed cpp_engine cpp_op)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE fusewright::fusewright)
endforeach()
