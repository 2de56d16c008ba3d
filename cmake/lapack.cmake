# The LAPACK module. OpenBLAS is large, so it is loaded only once a matrix is factorised.
find_library(LAPACKE_LIBRARY openblas REQUIRED DOC "A library that has both LAPACKE and CBLAS")

add_library(ndgraph_lapack MODULE helpers/lapack/module/module.cpp)
target_link_libraries(ndgraph_lapack PRIVATE ndgraph_headers "${LAPACKE_LIBRARY}")
target_link_options(ndgraph_lapack PRIVATE "LINKER:--no-undefined,-z,nodelete")
add_dependencies(ndgraph_engine ndgraph_lapack)
