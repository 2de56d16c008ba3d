# The fuzzer of the readers. Without libFuzzer, its sources are only compiled and linted.
add_library(fuzz_coverage OBJECT tests_cpu/fuzz/coverage.cpp)
add_library(fuzz_target OBJECT tests_cpu/fuzz/readers.cpp)
target_link_libraries(fuzz_target PUBLIC ndgraph_engine)

if(NDGRAPH_LIBFUZZER)
  set(guiding_sources ${engine_sources} ${dialect_sources})
  list(FILTER guiding_sources INCLUDE REGEX "^${PROJECT_SOURCE_DIR}/(formats|ir)/")
  set_property(SOURCE ${guiding_sources} APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=trace-pc,trace-cmp)
  target_link_libraries(ndgraph_engine PRIVATE $<TARGET_OBJECTS:fuzz_coverage>)
  add_dependencies(ndgraph_engine fuzz_coverage)
  # libFuzzer has a function of this name, which only says that it is not supported.
  target_link_options(ndgraph_engine INTERFACE LINKER:--wrap=__sanitizer_cov_trace_pc)

  add_executable(fuzz_readers)
  target_link_libraries(fuzz_readers PRIVATE fuzz_target "${NDGRAPH_LIBFUZZER}")
endif()
