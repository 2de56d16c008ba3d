# The LAPACK module. OpenBLAS is large, so it is loaded only once a matrix is factorised.
find_library(LAPACKE_LIBRARY NAMES openblas scipy_openblas REQUIRED
  DOC "OpenBLAS 0.3.28 or later, with LAPACKE and CBLAS: built for OpenMP, or else that of the package scipy-openblas32")
set(LAPACKE_RUNTIME "" CACHE FILEPATH "A library that OpenBLAS needs and the system may lack, to be shipped with it")

add_library(ndgraph_lapack MODULE helpers/cpu/linalg/module/module.cpp)
target_link_libraries(ndgraph_lapack PRIVATE ndgraph_headers "${LAPACKE_LIBRARY}")
keep_loaded(ndgraph_lapack)
name_natively(ndgraph_lapack)
add_dependencies(ndgraph_engine ndgraph_lapack)

if(NDGRAPH_OPENMP)
  # CMake's target for OpenMP would add a library of a name that OpenBLAS's folder has too.
  target_compile_options(ndgraph_lapack PRIVATE ${OpenMP_CXX_FLAGS})
  target_link_options(ndgraph_lapack PRIVATE ${OpenMP_CXX_FLAGS})
else()
  # This build's symbols have a prefix, so it is shipped as it is.
  string(REGEX REPLACE "\\.lib$" .dll openblas_binary "${LAPACKE_LIBRARY}")
  file(COPY "${openblas_binary}" ${LAPACKE_RUNTIME} DESTINATION "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
endif()
