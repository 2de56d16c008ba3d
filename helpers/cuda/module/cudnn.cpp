// Convolutions and their gradients, through cuDNN's graph API.
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "helpers/cuda/module/cudnn_descriptor.h"
#include "helpers/cuda/module/gpu.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kMaxWorkspace = 256 << 20;
constexpr int64_t kAlignment = 16;
constexpr size_t kMaxSuggestions = 64;
constexpr size_t kMaxTuned = 12;

// A cuDNN graph knows its arrays by these numbers. Those after these have no memory.
enum Uid : uint8_t { Input = 1, Weights, Output, Bias, Residual };
using Addresses = std::array<const void*, Residual>;

cudnnDataType_t type_of(DType dtype) {
  if (dtype == DType::Float16) return CUDNN_DATA_HALF;
  if (dtype == DType::BFloat16) return CUDNN_DATA_BFLOAT16;
  if (dtype == DType::Float32) return CUDNN_DATA_FLOAT;
  if (dtype == DType::Float64) return CUDNN_DATA_DOUBLE;
  fail(Status::Internal, "cuDNN was given {}", dtype);
}

// cuDNN needs two spatial axes or more, so a single one gets another after it.
Shape at_least(size_t size, Shape list, int64_t filler) {
  if (list.size() < size) list.push_back(filler);
  return list;
}

// In NHWC, an image may be a slice of another's channels.
int64_t gap_after_pixels(const Convolution& problem, const View& image) {
  for (int axis = image.rank() - 1; axis >= 0 && problem.channels_last; --axis) {
    if (axis != 1 && image.shape[axis] > 1) return image.strides[axis] - image.shape[1];
  }
  return 0;
}

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name input, weights, output, window, alpha, beta;
};

// These are in the order of ConvDirection.
constexpr std::array<OperationNames, 3> kOperations = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
}};

// The graph is a convolution, and then the parts of its epilogue in the order for which cuDNN has ready kernels.
class OperationGraph {
 public:
  OperationGraph(cudnnHandle_t library, const Convolution& problem, ConvDirection direction, const Epilogue& epilogue)
      : problem_(problem), arithmetic_(problem.output.dtype == DType::Float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT) {
    Shape channels(problem.output.shape.size(), 1);
    channels[1] = problem.output.shape[1];
    std::vector<std::pair<cudnnPointwiseMode_t, const Descriptor*>> parts;
    if (epilogue.residual != nullptr) parts.emplace_back(CUDNN_POINTWISE_ADD, &tensor(Residual, problem.output.shape));
    if (epilogue.bias != nullptr) parts.emplace_back(CUDNN_POINTWISE_ADD, &tensor(Bias, channels));
    if (!epilogue.activation.is_none()) {
      const bool is_relu = epilogue.activation.is_relu();
      parts.emplace_back(is_relu ? CUDNN_POINTWISE_RELU_FWD : CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, nullptr);
    }
    const auto result_after = [&](size_t done) -> const Descriptor& {
      return done == parts.size() ? image(Output, problem.output)
                                  : tensor(Residual + 1 + static_cast<int64_t>(done), problem.output.shape);
    };
    const Descriptor* value = &result_after(0);
    add_convolution(kOperations.at(static_cast<size_t>(direction)), *value);
    for (size_t done = 0; const auto& [mode, operand] : parts) {
      const Descriptor& result = result_after(++done);
      add_pointwise(mode, *std::exchange(value, &result), operand, result);
    }
    whole_ = &finished(make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                           .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library)
                           .set_list(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_));
  }

  std::vector<Descriptor> suggestions(cudnnBackendHeurMode_t mode) const {
    return suggest_engines(is_supported_ ? whole_ : nullptr, mode, kMaxSuggestions);
  }

 private:
  Descriptor& make(cudnnBackendDescriptorType_t type) { return descriptors_.emplace_back(type); }

  const Descriptor& finished(Descriptor& descriptor) {
    is_supported_ = is_supported_ && descriptor.finalize();
    return descriptor;
  }

  const Descriptor& image(Uid uid, const View& view) {
    return tensor(uid, view.shape, gap_after_pixels(problem_, view));
  }

  // cuDNN tells the layout from the strides, even those of an axis of size 1.
  const Descriptor& tensor(int64_t uid, const Shape& given, int64_t gap = 0) {
    const Shape shape = at_least(4, given, 1);
    Strides strides(shape.size());
    int64_t stride = 1;
    const auto assign_stride = [&](size_t axis) { strides[axis] = std::exchange(stride, stride * shape[axis]); };
    if (problem_.channels_last) assign_stride(1);
    stride += gap;
    for (size_t axis = shape.size() - 1; axis >= 2; --axis) assign_stride(axis);
    if (!problem_.channels_last) assign_stride(1);
    assign_stride(0);
    const bool is_virtual = uid > Residual;
    return finished(make(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, uid)
                        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                             is_virtual ? arithmetic_ : type_of(problem_.output.dtype))
                        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
                        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
                        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment)
                        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual));
  }

  void add_convolution(const OperationNames& names, const Descriptor& result) {
    const Window& window = problem_.window;
    const Descriptor& settings =
        finished(make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                     .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, arithmetic_)
                     .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
                     .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::max<int64_t>(std::ssize(window.size), 2))
                     .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, at_least(2, window.pads_before, 0))
                     .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, at_least(2, window.pads_before, 0))
                     .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, at_least(2, window.dilations, 1))
                     .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, at_least(2, window.strides, 1)));
    const Descriptor& input = image(Input, problem_.input);
    const Descriptor& weights = tensor(Weights, problem_.weights.shape);
    if (!is_supported_) return;
    Descriptor& operation = make(names.type);
    operation.set(names.input, input).set(names.weights, weights).set(names.output, result).set(names.window, settings);
    if (arithmetic_ == CUDNN_DATA_DOUBLE) {
      operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
    } else {
      operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F).set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
    }
    operations_.push_back(finished(operation));
  }

  void add_pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor* other,
                     const Descriptor& result) {
    const Descriptor& settings = finished(make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                              .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                                              .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, arithmetic_));
    if (!is_supported_) return;
    Descriptor& operation = make(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
                                .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings)
                                .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
                                .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
    if (other != nullptr) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other);
    operations_.push_back(finished(operation));
  }

  const Convolution& problem_;
  cudnnDataType_t arithmetic_;
  std::deque<Descriptor> descriptors_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  const Descriptor* whole_ = nullptr;
  bool is_supported_ = true;
};

// cuDNN notes the engines that lose accuracy or do not repeat. A kernel that is yet to be compiled takes a second.
bool is_acceptable(const Descriptor& configuration, DType dtype, const LibraryOptions& options) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine;
  configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(&handle, 1));
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behaviours{};
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const auto is_harmful = [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return dtype == DType::Float32 && !options.allows_tf32;
    return note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  };
  const bool compiles = std::ranges::count(engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                                  CUDNN_TYPE_BEHAVIOR_NOTE, behaviours),
                                           CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  return !compiles && std::ranges::none_of(engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                                   CUDNN_TYPE_NUMERICAL_NOTE, notes),
                                           is_harmful);
}

}  // namespace

class ConvolutionEngine {
 public:
  ConvolutionEngine(cudnnHandle_t library, const Descriptor& configuration) : library_(library) {
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    if (plan_.finalize())
      plan_.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&workspace_bytes_, 1));
  }

  bool run(const Addresses& addresses, const Allocator& workspace) const {
    if (workspace_bytes_ > kMaxWorkspace) return false;
    std::vector<int64_t> uids;
    std::vector<void*> present;
    for (int64_t uid = Input; uid <= Residual; ++uid) {
      if (addresses.at(uid - Input) == nullptr) continue;
      uids.push_back(uid);
      present.push_back(const_cast<void*>(addresses.at(uid - Input)));
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, uids)
        .set_list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, present)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace(workspace_bytes_));
    check(cudnnBackendFinalize(pack));
    check(cudnnSetStream(library_, Gpu::stream()));
    const cudnnStatus_t status = cudnnBackendExecute(library_, plan_, pack);
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
    check(status);
    return true;
  }

 private:
  cudnnHandle_t library_;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  int64_t workspace_bytes_ = std::numeric_limits<int64_t>::max();  // It stays so if there is no plan.
};

bool Gpu::convolve(const Convolution& convolution, ConvDirection direction, const LibraryOptions& options,
                   const Allocator& workspace) {
  const auto& [window, groups, input, weights, output, channels_last] = convolution;
  if (!libraries_have(architecture_, output.dtype)) return false;
  const Epilogue& epilogue = options.epilogue;
  const Addresses addresses = {input.data, weights.data, output.data, epilogue.bias, epilogue.residual};
  if (std::ranges::any_of(addresses, [](const void* at) { return reinterpret_cast<uintptr_t>(at) % kAlignment != 0; }))
    return false;
  Shape settings = {type_of(output.dtype), static_cast<int64_t>(direction),
                    static_cast<int64_t>(epilogue.activation.kind), gap_after_pixels(convolution, input),
                    gap_after_pixels(convolution, output)};
  for (const bool flag : {channels_last, epilogue.bias != nullptr, epilogue.residual != nullptr, options.allows_tf32,
                          options.tuner != nullptr})
    settings.push_back(int64_t{flag});
  const std::vector<Shape> key = {input.shape,    weights.shape,    output.shape, window.pads_before,
                                  window.strides, window.dilations, settings};

  const Current current(*this);
  const std::scoped_lock lock(cudnn_mutex_);
  if (const auto known = convolution_engines_.find(key)) return *known && (*known)->run(addresses, workspace);
  if (cudnn_ == nullptr) check(cudnnCreate(&cudnn_));
  using Engine = std::shared_ptr<const ConvolutionEngine>;

  const OperationGraph graph(cudnn_, convolution, direction, epilogue);
  // For plain float32, the quicker heuristic may suggest only engines that round or do not repeat.
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK}) {
    // A fast convolution and a loop beat the last resort for both together.
    if (mode != CUDNN_HEUR_MODE_A && !epilogue.is_empty()) break;
    std::vector<Descriptor> found = graph.suggestions(mode);
    std::erase_if(found,
                  [&](const Descriptor& each) { return !is_acceptable(each, convolution.output.dtype, options); });
    std::vector<Engine> engines(options.tuner ? std::min(found.size(), kMaxTuned) : found.size());
    const std::optional<size_t> choice = choose_algorithm(
        options.tuner, fmt::format("cuDNN {} {}", cudnnGetVersion(), key), engines.size(), [&](size_t i) {
          if (!engines[i]) engines[i] = std::make_shared<ConvolutionEngine>(cudnn_, found[i]);
          return engines[i]->run(addresses, workspace);
        });
    if (!choice) continue;
    convolution_engines_.add(key, std::make_shared<Engine>(engines[*choice]));
    return true;
  }
  convolution_engines_.add(key, std::make_shared<Engine>());
  return false;
}

}  // namespace ndg::core::helpers::cuda
