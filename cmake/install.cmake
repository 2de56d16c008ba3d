# The usual folders under the prefix. The Python package instead holds everything, and is itself such a prefix.
if(NDGRAPH_PYTHON)
  set(prefix_folder ndgraph)
  set(program_folder ndgraph)
  set(library_folder ndgraph)
else()
  set(prefix_folder .)
  set(program_folder bin)
  set(library_folder lib)
endif()
# Windows looks for a DLL beside the program.
set(binary_folder ${library_folder})
if(WIN32)
  set(binary_folder ${program_folder})
endif()
cmake_path(SET package_folder NORMALIZE "${prefix_folder}/lib/cmake/ndgraph")
cmake_path(SET pkgconfig_folder NORMALIZE "${prefix_folder}/lib/pkgconfig")

set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "${origin};${origin}/../${library_folder}")
install(TARGETS ndgraph EXPORT ndgraph LIBRARY DESTINATION ${library_folder} ARCHIVE DESTINATION ${library_folder}
  RUNTIME DESTINATION ${program_folder} INCLUDES DESTINATION ${prefix_folder}/include)
list(REMOVE_ITEM binaries ndgraph)
install(TARGETS ${binaries} RUNTIME DESTINATION ${program_folder} LIBRARY DESTINATION ${binary_folder})
if(openblas_binary)
  install(PROGRAMS "${openblas_binary}" ${LAPACKE_RUNTIME} DESTINATION ${binary_folder})
endif()
install(DIRECTORY include DESTINATION ${prefix_folder})

include(CMakePackageConfigHelpers)
write_basic_package_version_file("${generated}/ndgraphConfigVersion.cmake" COMPATIBILITY AnyNewerVersion)
install(EXPORT ndgraph NAMESPACE ndgraph:: FILE ndgraphConfig.cmake DESTINATION ${package_folder})
install(FILES "${generated}/ndgraphConfigVersion.cmake" DESTINATION ${package_folder})

cmake_path(RELATIVE_PATH library_folder BASE_DIRECTORY ${prefix_folder} OUTPUT_VARIABLE libraries_in_prefix)
configure_file(cmake/ndgraph.pc.in "${generated}/ndgraph.pc" @ONLY)
install(FILES "${generated}/ndgraph.pc" DESTINATION ${pkgconfig_folder})

if(NDGRAPH_BUNDLE)
  cmake_path(GET LAPACKE_LIBRARY PARENT_PATH lapack_folder)
  install(CODE "set(root \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
    execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${Python_EXECUTABLE}\" \"${PROJECT_SOURCE_DIR}/tools/bundle.py\"
      \"\${root}/${library_folder}\" \"\${root}/${program_folder}/ndgraph\" \"${CUDAToolkit_ROOT}/lib\"
      \"${CMAKE_PREFIX_PATH}/lib\" \"${lapack_folder}\")")
endif()
