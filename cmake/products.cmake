# What users get: the shared library, the command line, the Python package and the native half of the jar.
file(GLOB c_sources CONFIGURE_DEPENDS bindings/c/*.cpp)
add_library(ndgraph_c OBJECT ${c_sources})
target_link_libraries(ndgraph_c PUBLIC ndgraph_engine)
target_compile_definitions(ndgraph_c PRIVATE NDG_BUILDING_LIBRARY)
precompile_library_headers(ndgraph_c)

add_library(ndgraph SHARED)
target_include_directories(ndgraph INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(ndgraph PRIVATE ndgraph_c)
export_only_the_c_interface(ndgraph)
keep_loaded(ndgraph)
name_natively(ndgraph)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(ndgraph_cli ${cli_sources})
set_target_properties(ndgraph_cli PROPERTIES OUTPUT_NAME ndgraph ARCHIVE_OUTPUT_NAME ndgraph_cli)
target_include_directories(ndgraph_cli PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(ndgraph_cli PRIVATE ndgraph fmt)
precompile_library_headers(ndgraph_cli)

set(binaries ndgraph ndgraph_cli ndgraph_lapack)
if(NDGRAPH_CUDA)
  list(APPEND binaries ndgraph_cuda ndgraph_cuda_fft ndgraph_cuda_solver ndgraph_cuda_sparse)
endif()

if(NDGRAPH_PYTHON OR NDGRAPH_JAVA OR NDGRAPH_BUNDLE)
  find_package(Python REQUIRED COMPONENTS Interpreter)
endif()

# A typed signature for each op of the registry, in the language of the file's name.
function(generate_signatures target file)
  set(program ndgraph_cli)
  set(program_file $<TARGET_FILE:ndgraph_cli>)
  if(CMAKE_CROSSCOMPILING)
    set(program "${NDGRAPH_HOST_CLI}")
    set(program_file "${NDGRAPH_HOST_CLI}")
  endif()
  add_custom_command(OUTPUT "${generated}/${file}"
    COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/signatures.py" "${program_file}" "${generated}/${file}"
    DEPENDS ndgraph "${program}" tools/signatures.py)
  add_custom_target(${target} ALL DEPENDS "${generated}/${file}")
endfunction()

if(NDGRAPH_PYTHON)
  include(cmake/python.cmake)
endif()

if(NDGRAPH_JAVA)
  find_package(JNI REQUIRED OPTIONAL_COMPONENTS JVM)
  file(GLOB java_sources CONFIGURE_DEPENDS bindings/java/native/*.cpp)
  add_library(ndgraph_jni MODULE ${java_sources})
  add_library(ndgraph_nd4j MODULE bindings/nd4j/native/engine.cpp)
  foreach(bridge ndgraph_jni ndgraph_nd4j)
    target_include_directories(${bridge} PRIVATE "${PROJECT_SOURCE_DIR}")
    target_link_libraries(${bridge} PRIVATE ndgraph JNI::JNI third_party_headers)
    keep_loaded(${bridge})  # The engine keeps its callbacks.
    name_natively(${bridge})
    list(APPEND binaries ${bridge})
  endforeach()
  generate_signatures(java_ops java/org/ndgraph/Ops.java)
endif()
