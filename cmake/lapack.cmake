# The LAPACK module. OpenBLAS is large, so it is loaded only once a matrix is factorised.
find_library(LAPACKE_LIBRARY openblas REQUIRED DOC "OpenBLAS 0.3.28 or later, with LAPACKE and CBLAS")

add_library(ndgraph_lapack MODULE helpers/cpu/linalg/module/module.cpp libnd4j/platform/openmp.cpp)
target_link_libraries(ndgraph_lapack PRIVATE ndgraph_headers "${LAPACKE_LIBRARY}")
target_link_options(ndgraph_lapack PRIVATE ${OpenMP_CXX_FLAGS} "LINKER:--no-undefined,-z,nodelete")
add_dependencies(ndgraph_engine ndgraph_lapack)
