# cmake -S examples -B OUT -DCMAKE_PREFIX_PATH=PREFIX, where ndgraph is installed in PREFIX.
cmake_minimum_required(VERSION 3.18)
project(ndgraph_examples C CXX)
set(CMAKE_CXX_STANDARD 20)

if(NOT TARGET ndgraph::ndgraph)
  find_package(ndgraph 0.1 REQUIRED)
endif()

add_executable(moons_c moons.c)
add_executable(moons_cpp moons.cpp)
add_library(example_ops MODULE plugin/ops.cpp)
foreach(target moons_c moons_cpp example_ops)
  target_link_libraries(${target} PRIVATE ndgraph::ndgraph)
endforeach()
