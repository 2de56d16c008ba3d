# What users get: the shared library, the command line and the Python package. All are installed into one folder.
find_package(CLI11 CONFIG REQUIRED)

file(GLOB c_sources CONFIGURE_DEPENDS bindings/c/*.cpp)
add_library(ndgraph SHARED ${c_sources})
target_include_directories(ndgraph INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(ndgraph PRIVATE ndgraph_engine nlohmann_json::nlohmann_json)
target_link_options(ndgraph PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map" "LINKER:-z,nodelete")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(ndgraph_cli ${cli_sources})
set_target_properties(ndgraph_cli PROPERTIES OUTPUT_NAME ndgraph)
target_include_directories(ndgraph_cli PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(ndgraph_cli PRIVATE ndgraph CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

set(binaries ndgraph ndgraph_cli)
if(NDGRAPH_CUDA)
  list(APPEND binaries ndgraph_cuda)
endif()

if(NDGRAPH_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  find_package(dlpack CONFIG REQUIRED)

  file(GLOB python_sources CONFIGURE_DEPENDS bindings/python/*.cpp)
  nanobind_add_module(_native NB_DOMAIN ndgraph NB_SUPPRESS_WARNINGS ${python_sources})
  target_include_directories(_native PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(_native PRIVATE ndgraph dlpack::dlpack)
  list(APPEND binaries _native)
  install(DIRECTORY bindings/python/ndgraph DESTINATION . PATTERN __pycache__ EXCLUDE)
endif()

set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS ${binaries} DESTINATION ndgraph)
install(DIRECTORY include DESTINATION ndgraph)

if(NDGRAPH_BUNDLE)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${Python_EXECUTABLE}\"
    \"${PROJECT_SOURCE_DIR}/tools/bundle.py\" \"\${CMAKE_INSTALL_PREFIX}/ndgraph\" \"${CMAKE_PREFIX_PATH}\")")
endif()
