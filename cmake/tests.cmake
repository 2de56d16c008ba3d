file(GLOB shared_test_sources CONFIGURE_DEPENDS tests_cpu/shared/*.cpp)
add_library(shared_tests OBJECT ${shared_test_sources})
target_link_libraries(shared_tests PUBLIC ndgraph_engine GTest::gmock_main)
target_compile_options(shared_tests PUBLIC -O1)
precompile_library_headers(shared_tests gmock/gmock.h)

file(GLOB cpu_test_sources CONFIGURE_DEPENDS tests_cpu/*.cpp tests_cpu/*.c)
add_executable(tests_cpu ${cpu_test_sources})
target_link_libraries(tests_cpu PRIVATE shared_tests ndgraph)
target_compile_definitions(tests_cpu PRIVATE NDGRAPH_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
precompile_library_headers(tests_cpu gmock/gmock.h)
set_source_files_properties(tests_cpu/c99_client.c PROPERTIES COMPILE_OPTIONS "-std=c99;-pedantic-errors")

# It holds the library's code itself, since only on Linux can a program replace a library's operator new.
add_executable(tests_failures tests_cpu/failures/allocation_test.cpp)
target_link_libraries(tests_failures PRIVATE ndgraph_c GTest::gtest_main)
target_compile_definitions(tests_failures PRIVATE NDGRAPH_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")

if(NDGRAPH_CUDA)
  file(GLOB cuda_test_sources CONFIGURE_DEPENDS tests_cuda/*.cpp)
  add_executable(tests_cuda ${cuda_test_sources})
  target_link_libraries(tests_cuda PRIVATE shared_tests)
  set_source_files_properties(tests_cuda/architectures_test.cpp PROPERTIES
    COMPILE_DEFINITIONS NDGRAPH_CUDA_HELPERS="${PROJECT_SOURCE_DIR}/helpers/cuda")
  add_dependencies(tests_cuda ndgraph_cuda)

  add_executable(tests_cuda_interface tests_cuda/interface/streams_test.cpp)
  target_link_libraries(tests_cuda_interface PRIVATE ndgraph CUDA::cudart GTest::gmock_main)
endif()

# Here they are only compiled and linted. The Python tests build them as a user would, and run them.
add_library(ndgraph::ndgraph ALIAS ndgraph)
add_subdirectory(examples)
add_library(scaled_plugin MODULE tests_cpu/plugins/scaled.c)
target_link_libraries(scaled_plugin PRIVATE ndgraph)
add_dependencies(tests_cpu example_ops scaled_plugin)
set_source_files_properties(tests_cpu/user_ops_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "NDGRAPH_EXAMPLE_OPS=\"$<TARGET_FILE:example_ops>\";NDGRAPH_SCALED_PLUGIN=\"$<TARGET_FILE:scaled_plugin>\"")
if(is_linux)
  add_library(bench_programs OBJECT bench/changing_shapes.c)
  target_link_libraries(bench_programs PRIVATE ndgraph)
endif()
