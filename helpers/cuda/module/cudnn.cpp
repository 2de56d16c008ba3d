#include <algorithm>
#include <vector>

#include "helpers/cuda/module/card.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr size_t kLargestWorkspace = 256 << 20;
constexpr size_t kMostRememberedAlgorithms = 4096;
constexpr uintptr_t kAlignment = 16;  // The algorithms that cuDNN suggests take this for granted.

// False for a problem that cuDNN does not support.
bool supported(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return true;
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  fail(Status::DeviceError, "cuDNN: {}", cudnnGetErrorString(status));
}

void check(cudnnStatus_t status) {
  if (!supported(status)) fail(Status::DeviceError, "cuDNN: {}", cudnnGetErrorString(status));
}

cudnnDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDNN_DATA_HALF;
    case DType::BFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::Float32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

// cuDNN needs two spatial axes or more, so a single one gets another after it.
std::vector<int> integers(const Shape& list, size_t shortest, int filler) {
  std::vector<int> result(list.begin(), list.end());
  result.resize(std::max(result.size(), shortest), filler);
  return result;
}

class Tensor {
 public:
  explicit Tensor(const View& view) {
    const std::vector<int> sizes = integers(view.shape, 4, 1);
    const std::vector<int> strides = integers(view.strides, 4, static_cast<int>(view.strides.back()));
    check(cudnnCreateTensorDescriptor(handle_.out()));
    check(cudnnSetTensorNdDescriptor(handle_, type_of(view.dtype), static_cast<int>(sizes.size()), sizes.data(),
                                     strides.data()));
  }

  operator cudnnTensorDescriptor_t() const { return handle_; }

 private:
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> handle_;
};

bool is_aligned(const View& view) { return reinterpret_cast<uintptr_t>(view.data) % kAlignment == 0; }

// The transforms of Fourier and Winograd lose accuracy.
bool is_exact(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM || algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM;
}

}  // namespace

cudnnHandle_t Card::cudnn() {
  if (cudnn_ == nullptr) check(cudnnCreate(&cudnn_));
  return cudnn_;
}

bool Card::convolve(const Convolution& convolution, const Allocator& workspace) {
  const auto& [window, groups, input, weights, output, channels_last] = convolution;
  if (!is_aligned(input) || !is_aligned(weights) || !is_aligned(output)) return false;
  const Current current(*this);
  const Tensor x(input);
  const Tensor y(output);
  const std::vector<int> sizes = integers(weights.shape, 4, 1);
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filters;
  check(cudnnCreateFilterDescriptor(filters.out()));
  check(cudnnSetFilterNdDescriptor(filters, type_of(weights.dtype),
                                   channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                                   static_cast<int>(sizes.size()), sizes.data()));

  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> operation;
  check(cudnnCreateConvolutionDescriptor(operation.out()));
  check(cudnnSetConvolutionNdDescriptor(operation, static_cast<int>(sizes.size()) - 2,
                                        integers(window.pads_before, 2, 0).data(),
                                        integers(window.strides, 2, 1).data(), integers(window.dilations, 2, 1).data(),
                                        CUDNN_CROSS_CORRELATION, type_of(compute_type(output.dtype))));
  check(cudnnSetConvolutionGroupCount(operation, static_cast<int>(groups)));
  // Any other choice would let float32 be rounded to TF32.
  check(cudnnSetConvolutionMathType(operation, is_half(output.dtype) ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH));

  const Scales scales(output.dtype);
  const auto run = [&](const Algorithm& algorithm) {
    const auto [kind, bytes] = algorithm;
    return supported(cudnnConvolutionForward(cudnn(), scales.one, x, input.data, filters, weights.data, operation, kind,
                                             workspace(bytes), bytes, scales.zero, y, output.data));
  };
  const std::vector<Shape> problem = {input.shape,    input.strides,    weights.shape,
                                      output.shape,   output.strides,   window.pads_before,
                                      window.strides, window.dilations, {type_of(output.dtype), channels_last, groups}};
  const std::scoped_lock lock(handles_mutex_);
  if (const auto known = algorithms_.find(problem); known != algorithms_.end()) return run(known->second);

  std::array<cudnnConvolutionFwdAlgoPerf_t, CUDNN_CONVOLUTION_FWD_ALGO_COUNT> ranking{};
  int found = 0;
  if (!supported(cudnnGetConvolutionForwardAlgorithm_v7(cudnn(), x, filters, operation, y, ranking.size(), &found,
                                                        ranking.data()))) {
    return false;
  }
  if (algorithms_.size() >= kMostRememberedAlgorithms) algorithms_.clear();
  return std::any_of(ranking.begin(), ranking.begin() + found, [&](const cudnnConvolutionFwdAlgoPerf_t& choice) {
    size_t bytes = 0;
    const bool ran =
        choice.status == CUDNN_STATUS_SUCCESS && is_exact(choice.algo) &&
        supported(cudnnGetConvolutionForwardWorkspaceSize(cudnn(), x, filters, operation, y, choice.algo, &bytes)) &&
        bytes <= kLargestWorkspace && run({choice.algo, bytes});
    if (ran) algorithms_[problem] = {choice.algo, bytes};
    return ran;
  });
}

bool Card::average(const Pooling& pooling) {
  const auto& [kind, window, input, output] = pooling;
  if (!is_aligned(input) || !is_aligned(output)) return false;
  const Current current(*this);
  const cudnnPoolingMode_t mode = kind == PoolKind::Average ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                                            : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  const std::vector<int> size = integers(window.size, 2, 1);
  Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor> operation;
  check(cudnnCreatePoolingDescriptor(operation.out()));
  check(cudnnSetPoolingNdDescriptor(operation, mode, CUDNN_PROPAGATE_NAN, static_cast<int>(size.size()), size.data(),
                                    integers(window.pads_before, 2, 0).data(), integers(window.strides, 2, 1).data()));
  const Scales scales(output.dtype);
  const std::scoped_lock lock(handles_mutex_);
  return supported(cudnnPoolingForward(cudnn(), operation, scales.one, Tensor(input), input.data, scales.zero,
                                       Tensor(output), output.data));
}

}  // namespace ndg::core::helpers::cuda
