# What users get: the shared library, the command line, the Python package and the native half of the jar.
find_package(CLI11 CONFIG REQUIRED)

file(GLOB c_sources CONFIGURE_DEPENDS bindings/c/*.cpp)
add_library(ndgraph SHARED ${c_sources})
target_include_directories(ndgraph INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(ndgraph PRIVATE ndgraph_engine nlohmann_json::nlohmann_json)
target_link_options(ndgraph PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map" "LINKER:-z,nodelete")
precompile_library_headers(ndgraph)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(ndgraph_cli ${cli_sources})
set_target_properties(ndgraph_cli PROPERTIES OUTPUT_NAME ndgraph)
target_include_directories(ndgraph_cli PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(ndgraph_cli PRIVATE ndgraph CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
precompile_library_headers(ndgraph_cli nlohmann/json.hpp)

set(binaries ndgraph ndgraph_cli ndgraph_lapack)
if(NDGRAPH_CUDA)
  list(APPEND binaries ndgraph_cuda ndgraph_cuda_fft ndgraph_cuda_solver ndgraph_cuda_sparse)
endif()

# A typed signature for each op of the registry, in the language of the file's name.
function(generate_signatures target file)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_custom_command(OUTPUT "${generated}/${file}"
    COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/signatures.py" $<TARGET_FILE:ndgraph_cli> "${generated}/${file}"
    DEPENDS ndgraph ndgraph_cli tools/signatures.py)
  add_custom_target(${target} ALL DEPENDS "${generated}/${file}")
endfunction()

if(NDGRAPH_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  find_package(dlpack CONFIG REQUIRED)

  file(GLOB python_sources CONFIGURE_DEPENDS bindings/python/*.cpp bindings/python/*.c)
  nanobind_add_module(_native NB_DOMAIN ndgraph NB_SUPPRESS_WARNINGS ${python_sources})
  target_include_directories(_native PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(_native PRIVATE ndgraph dlpack::dlpack)
  list(APPEND binaries _native)
  install(DIRECTORY bindings/python/ndgraph DESTINATION . PATTERN __pycache__ EXCLUDE)
  generate_signatures(python_stub ops.pyi)
  install(FILES "${generated}/ops.pyi" DESTINATION ndgraph)
endif()

if(NDGRAPH_JAVA)
  find_package(JNI REQUIRED COMPONENTS JVM)
  file(GLOB java_sources CONFIGURE_DEPENDS bindings/java/native/*.cpp)
  add_library(ndgraph_jni MODULE ${java_sources})
  target_include_directories(ndgraph_jni PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(ndgraph_jni PRIVATE ndgraph JNI::JNI nlohmann_json::nlohmann_json)
  # The engine keeps its callbacks, and a missing function must fail the load, not a call.
  target_link_options(ndgraph_jni PRIVATE "LINKER:-z,nodelete,-z,now")
  add_library(ndgraph_nd4j MODULE bindings/nd4j/native/engine.cpp)
  target_link_libraries(ndgraph_nd4j PRIVATE ndgraph JNI::JNI)
  target_link_options(ndgraph_nd4j PRIVATE "LINKER:-z,nodelete,-z,now")
  list(APPEND binaries ndgraph_jni ndgraph_nd4j)
  generate_signatures(java_ops java/org/ndgraph/Ops.java)
endif()
