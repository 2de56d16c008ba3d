# The CUDA module. Its kernels are compiled at run time, so it needs NVIDIA's libraries but not nvcc.
find_package(CUDAToolkit 13 REQUIRED)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS "${CUDAToolkit_ROOT}/include" REQUIRED)
find_library(CUDNN_LIBRARY cudnn HINTS "${CUDAToolkit_ROOT}/lib" REQUIRED)

file(GLOB module_sources CONFIGURE_DEPENDS helpers/cuda/module/*.cpp)
add_library(ndgraph_cuda MODULE ${module_sources} libnd4j/platform/environment.cpp libnd4j/platform/linux/signals.cpp)
target_include_directories(ndgraph_cuda SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}")
target_link_libraries(ndgraph_cuda PRIVATE ndgraph_headers CUDA::cudart CUDA::nvrtc CUDA::cublasLt "${CUDNN_LIBRARY}")
target_link_options(ndgraph_cuda PRIVATE "LINKER:--no-undefined"
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")

# cuSOLVER brings three more large libraries, so it is loaded only once a matrix is factorised.
add_library(ndgraph_cuda_solver MODULE helpers/cuda/linalg/module/module.cpp)
target_link_libraries(ndgraph_cuda_solver PRIVATE ndgraph_headers CUDA::cusolver CUDA::cublas)
target_link_options(ndgraph_cuda_solver PRIVATE "LINKER:--no-undefined,-z,nodelete")

add_library(ndgraph_cuda_sparse MODULE helpers/cuda/sparse/module/module.cpp)
target_link_libraries(ndgraph_cuda_sparse PRIVATE ndgraph_headers CUDA::cusparse)
target_link_options(ndgraph_cuda_sparse PRIVATE "LINKER:--no-undefined,-z,nodelete")

add_library(ndgraph_cuda_fft MODULE helpers/cuda/fft/module/module.cpp)
target_link_libraries(ndgraph_cuda_fft PRIVATE ndgraph_headers CUDA::cufft)
target_link_options(ndgraph_cuda_fft PRIVATE "LINKER:--no-undefined,-z,nodelete")
add_dependencies(ndgraph_cuda ndgraph_cuda_fft ndgraph_cuda_solver ndgraph_cuda_sparse)
