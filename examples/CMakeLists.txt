# A project of its own, on an installed Fusewright: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.18)
project(embed LANGUAGES CXX)

find_package(fusewright REQUIRED)
add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE fusewright::fusewright)
