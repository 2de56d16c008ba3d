// cuDNN has no op for attention that takes masks and gives gradients. It recognises graphs of matmuls, reductions and
// element-wise ops, but only if they are written just as they are here.
#include "helpers/cuda/module/cudnn_attention.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <limits>

#include "helpers/cuda/module/gpu.h"

namespace ndg::core::helpers::cuda {
namespace {

using enum Attention::Axis;

constexpr int64_t kAlignment = 16;

// These are the arrays of a problem, in the order of addresses_of.
enum Array : uint8_t { Queries, Keys, Values, Result, Statistics, OfResult, OfQueries, OfKeys, OfValues, ArrayCount };
using Arrays = std::array<const View*, ArrayCount>;

Arrays arrays_of(const Attention& problem, const AttentionGradients* gradients) {
  Arrays arrays = {&problem.queries, &problem.keys, &problem.values, &problem.result,
                   problem.statistics ? &*problem.statistics : nullptr};
  if (gradients != nullptr) {
    std::ranges::copy(std::array{&gradients->result, &gradients->queries, &gradients->keys, &gradients->values},
                      arrays.begin() + OfResult);
  }
  return arrays;
}

// Says where a tensor of the graph is when that runs. The value is an Array, an offset, or the bits of a number.
struct Binding {
  enum class Place : uint8_t { Array, Workspace, Host };

  int64_t uid;
  Place place;
  int64_t value;
};

struct Tensor {
  const Descriptor* descriptor;
  Shape shape;  // Its axes are the batch, the heads, the rows and the columns.
  Strides strides;
};

template <typename List>
List transposed(List list) {
  std::swap(list[2], list[3]);
  return list;
}

Shape with_columns(Shape shape, int64_t columns) {
  shape.back() = columns;
  return shape;
}

// The module does not link the engine, and so has no c_strides.
Strides dense_strides_of(const Shape& shape) {
  return {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
}

class GraphWriter {
 public:
  // Returns null if cuDNN has refused any part.
  const Descriptor* finish(cudnnHandle_t library) {
    if (!is_supported_) return nullptr;
    const Descriptor& graph =
        finished(make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                     .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library)
                     .set_list(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_));
    return is_supported_ ? &graph : nullptr;
  }

  std::vector<Binding> bindings;
  int64_t workspace_bytes = 0;

 protected:
  Tensor tensor(const Shape& shape, const Strides& strides, cudnnDataType_t type,
                std::optional<Binding::Place> place = {}, int64_t value = 0) {
    const int64_t uid = std::ssize(descriptors_) + 1;
    if (place) bindings.push_back({uid, *place, value});
    return {&finished(make(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                          .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, uid)
                          .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
                          .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
                          .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
                          .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment)
                          .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, !place)
                          .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, place == Binding::Place::Host)),
            shape, strides};
  }

  // A virtual tensor has no memory.
  Tensor virtual_tensor(const Shape& shape, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return tensor(shape, dense_strides_of(shape), type);
  }

  Tensor in_workspace(const Shape& shape) {
    constexpr int64_t kBoundary = 256;
    const int64_t bytes =
        ceil_divide(dense_strides_of(shape)[0] * shape[0] * size_of(DType::Float32), kBoundary) * kBoundary;
    return tensor(shape, dense_strides_of(shape), CUDNN_DATA_FLOAT, Binding::Place::Workspace,
                  std::exchange(workspace_bytes, workspace_bytes + bytes));
  }

  template <typename Number>
  Tensor number(Number value) {
    return tensor({1, 1, 1, 1}, {1, 1, 1, 1}, std::is_integral_v<Number> ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT,
                  Binding::Place::Host, std::bit_cast<uint32_t>(value));
  }

  struct Pointwise {
    cudnnPointwiseMode_t mode;
    cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT;
    std::optional<int64_t> axis{};
  };

  Tensor apply(const Pointwise& op, const std::vector<Tensor>& inputs, const Tensor& result) {
    constexpr std::array kInputs = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                    CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    Descriptor& settings = make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                               .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, op.mode)
                               .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, op.arithmetic);
    if (op.axis) settings.set(CUDNN_ATTR_POINTWISE_AXIS, *op.axis);
    Parts parts = {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, &finished(settings)},
                   {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor}};
    for (size_t i = 0; i < inputs.size(); ++i) parts.emplace_back(kInputs.at(i), inputs[i].descriptor);
    add_operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, parts);
    return result;
  }

  Tensor apply(const Pointwise& op, const std::vector<Tensor>& inputs, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return apply(op, inputs, virtual_tensor(inputs.front().shape, type));
  }

  Tensor multiply(const Tensor& a, const Tensor& b, const Tensor& result) {
    const Descriptor& settings = finished(
        make(CUDNN_BACKEND_MATMUL_DESCRIPTOR).set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
    add_operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, {{CUDNN_ATTR_OPERATION_MATMUL_DESC, &settings},
                                                              {CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor},
                                                              {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor},
                                                              {CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor}});
    return result;
  }

  Tensor multiply(const Tensor& a, const Tensor& b, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return multiply(a, b, virtual_tensor(with_columns(a.shape, b.shape.back()), type));
  }

  // It reduces along the axes on which the result is smaller.
  Tensor reduce(cudnnReduceTensorOp_t op, const Tensor& x, const Tensor& result) {
    const Descriptor& settings =
        finished(make(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                     .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                     .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, op));
    add_operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                  {{CUDNN_ATTR_OPERATION_REDUCTION_DESC, &settings},
                   {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor},
                   {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor}});
    return result;
  }

  Tensor reduce_rows(cudnnReduceTensorOp_t op, const Tensor& x) {
    return reduce(op, x, virtual_tensor(with_columns(x.shape, 1)));
  }

  Tensor transpose(const Tensor& x, cudnnDataType_t type) {
    Tensor result = tensor(transposed(x.shape), transposed(x.strides), type);
    add_operation(
        CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
        {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor}, {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor}});
    return result;
  }

 private:
  using Parts = std::vector<std::pair<Descriptor::Name, const Descriptor*>>;

  Descriptor& make(cudnnBackendDescriptorType_t type) { return descriptors_.emplace_back(type); }

  const Descriptor& finished(Descriptor& descriptor) {
    is_supported_ = is_supported_ && descriptor.finalize();
    return descriptor;
  }

  void add_operation(cudnnBackendDescriptorType_t type, const Parts& parts) {
    if (!is_supported_) return;
    Descriptor& operation = make(type);
    for (const auto& [name, part] : parts) operation.set(name, *part);
    operations_.push_back(finished(operation));
  }

  std::deque<Descriptor> descriptors_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  bool is_supported_ = true;
};

class AttentionGraph : public GraphWriter {
 public:
  AttentionGraph(const Attention& problem, const AttentionGradients* gradients)
      : problem_(problem),
        arrays_(arrays_of(problem, gradients)),
        half_(problem.queries.dtype == DType::Float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16) {
    gradients != nullptr ? write_backward() : write_forward();
  }

 private:
  Tensor array(Array which, bool is_transposed = false) {
    View view = *arrays_.at(which);
    view.shape.erase(view.shape.begin());
    view.strides.erase(view.strides.begin());
    if (which == Statistics) {
      const Shape shape = with_columns(view.shape, 1);
      return tensor(shape, dense_strides_of(shape), CUDNN_DATA_FLOAT, Binding::Place::Array, which);
    }
    // cuDNN checks the stride of an axis of size 1 too.
    Strides strides = view.strides;
    for (size_t axis = 0; axis < 3; ++axis)
      strides[axis] = view.shape[axis] > 1 ? strides[axis] : dense_strides_of(view.shape)[axis];
    return tensor(is_transposed ? transposed(view.shape) : view.shape, is_transposed ? transposed(strides) : strides,
                  half_, Binding::Place::Array, which);
  }

  Tensor index_along(int64_t axis, const Tensor& scores) {
    return apply({.mode = CUDNN_POINTWISE_GEN_INDEX, .axis = axis}, {scores}, CUDNN_DATA_INT32);
  }

  Tensor hidden_unless(cudnnPointwiseMode_t comparison, const Tensor& a, const Tensor& b, const Tensor& scores) {
    const Tensor is_seen = apply({comparison, CUDNN_DATA_BOOLEAN}, {a, b}, CUDNN_DATA_BOOLEAN);
    return apply({CUDNN_POINTWISE_BINARY_SELECT}, {scores, number(-std::numeric_limits<float>::infinity()), is_seen});
  }

  Tensor masked(Tensor scores) {
    const Band& band = problem_.band;
    if (band.has_last()) {
      Tensor last = index_along(2, scores);
      const Tensor column = index_along(3, scores);
      if (band.last != 0) {
        const auto [keys, queries] = std::pair<int32_t, int32_t>(problem_.key_count(), problem_.query_count());
        last = apply({CUDNN_POINTWISE_ADD, CUDNN_DATA_INT32}, {last, number(keys)}, CUDNN_DATA_INT32);
        last = apply({CUDNN_POINTWISE_SUB, CUDNN_DATA_INT32}, {last, number(queries)}, CUDNN_DATA_INT32);
      }
      scores = hidden_unless(CUDNN_POINTWISE_CMP_GE, last, column, scores);
    }
    if (!band.has_first()) return scores;
    const Tensor row = index_along(2, scores);
    const Tensor end =
        apply({CUDNN_POINTWISE_ADD}, {index_along(3, scores), number(static_cast<float>(1 - band.first))});
    return hidden_unless(CUDNN_POINTWISE_CMP_GT, end, row, scores);
  }

  void write_forward() {
    const Tensor dots = multiply(array(Queries), array(Keys, true));
    const Tensor scores = masked(apply({CUDNN_POINTWISE_MUL}, {dots, number(problem_.scale)}));
    const Tensor largest = reduce_rows(CUDNN_REDUCE_TENSOR_MAX, scores);
    const Tensor powers = apply({CUDNN_POINTWISE_EXP}, {apply({CUDNN_POINTWISE_SUB}, {scores, largest})});
    const Tensor sum = reduce_rows(CUDNN_REDUCE_TENSOR_ADD, powers);
    const Tensor log_sum = apply({CUDNN_POINTWISE_LOG}, {sum});
    apply({CUDNN_POINTWISE_ADD}, {largest, log_sum},
          problem_.statistics ? array(Statistics) : virtual_tensor(sum.shape));
    multiply(apply({CUDNN_POINTWISE_DIV}, {powers, sum}, half_), array(Values), array(Result));
  }

  void multiply_transposed(const Tensor& scores, const Tensor& rows, Array result) {
    multiply(transpose(scores, half_), rows, array(result));
  }

  void write_backward() {
    const Tensor queries = array(Queries);
    const Tensor keys = array(Keys, true);
    const Tensor of_result = array(OfResult);
    const Tensor scale = number(problem_.scale);
    const Tensor sums = reduce_rows(CUDNN_REDUCE_TENSOR_ADD, apply({CUDNN_POINTWISE_MUL}, {of_result, array(Result)}));
    const Tensor mean_slopes = apply({CUDNN_POINTWISE_MUL}, {sums, number(1.0F)}, in_workspace(sums.shape));

    const Tensor scores = apply({CUDNN_POINTWISE_MUL}, {multiply(queries, keys), scale});
    const Tensor weights =
        apply({CUDNN_POINTWISE_EXP}, {masked(apply({CUDNN_POINTWISE_SUB}, {scores, array(Statistics)}))});
    multiply_transposed(weights, of_result, OfValues);

    const Tensor centred = apply({CUDNN_POINTWISE_SUB}, {multiply(of_result, array(Values, true)), mean_slopes});
    const Tensor of_dots = apply({CUDNN_POINTWISE_MUL}, {apply({CUDNN_POINTWISE_MUL}, {centred, weights}), scale});
    multiply_transposed(of_dots, queries, OfKeys);
    const Tensor totals = multiply(of_dots, transpose(keys, half_), in_workspace(queries.shape));
    apply({CUDNN_POINTWISE_IDENTITY}, {totals}, array(OfQueries));
  }

  const Attention& problem_;
  Arrays arrays_;
  cudnnDataType_t half_;
};

}  // namespace

class CudnnAttention::Engine {
 public:
  Engine(cudnnHandle_t library, const GraphWriter& graph, const Descriptor& configuration)
      : library_(library), bindings_(graph.bindings), graphs_bytes_(graph.workspace_bytes) {
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    is_planned_ = plan_.finalize();
    if (is_planned_) plan_.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&plans_bytes_, 1));
  }

  bool is_planned() const { return is_planned_; }

  void run(const Arrays& arrays, const Allocator& allocate) const {
    auto* workspace = static_cast<std::byte*>(allocate(graphs_bytes_ + plans_bytes_));
    std::vector<int64_t> uids;
    std::vector<const void*> addresses;
    for (const auto& [uid, place, value] : bindings_) {
      uids.push_back(uid);
      addresses.push_back(place == Binding::Place::Array       ? arrays.at(value)->data
                          : place == Binding::Place::Workspace ? workspace + value
                                                               : static_cast<const void*>(&value));
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, uids)
        .set_list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace + graphs_bytes_);
    check(cudnnBackendFinalize(pack));
    check(cudnnSetStream(library_, Gpu::stream()));
    check(cudnnBackendExecute(library_, plan_, pack));
  }

 private:
  cudnnHandle_t library_;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::vector<Binding> bindings_;
  int64_t graphs_bytes_;
  int64_t plans_bytes_ = 0;
  bool is_planned_ = false;
};

std::shared_ptr<const CudnnAttention::Engine> CudnnAttention::engine_for(const Attention& problem,
                                                                         const AttentionGradients* gradients) {
  std::vector<Shape> key = {{static_cast<int64_t>(problem.queries.dtype), problem.band.first, problem.band.last,
                             std::bit_cast<int32_t>(problem.scale)}};
  for (const View* array : arrays_of(problem, gradients)) {
    if (array != nullptr) key.insert(key.end(), {array->shape, array->strides});
  }
  if (const auto known = engines_.find(key)) return *known;
  if (library_ == nullptr) check(cudnnCreate(&library_));
  AttentionGraph writer(problem, gradients);
  const Descriptor* graph = writer.finish(library_);
  std::shared_ptr<const Engine> chosen;
  constexpr size_t kMaxSuggestions = 8;
  for (const Descriptor& configuration : suggest_engines(graph, CUDNN_HEUR_MODE_A, kMaxSuggestions)) {
    auto engine = std::make_shared<const Engine>(library_, writer, configuration);
    if (!engine->is_planned()) continue;
    chosen = std::move(engine);
    break;
  }
  engines_.add(key, std::make_shared<std::shared_ptr<const Engine>>(chosen));
  return chosen;
}

bool CudnnAttention::run(const Attention& problem, const AttentionGradients* gradients, const Allocator& workspace) {
  // NVIDIA's own front end keeps these gradients from the versions that get them wrong.
  constexpr size_t kFirstWithAnyLength = 91600;
  if (gradients != nullptr && problem.key_count() % 128 != 0 && cudnnGetVersion() < kFirstWithAnyLength) return false;
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<const Engine> engine = engine_for(problem, gradients);
  if (engine != nullptr && workspace) engine->run(arrays_of(problem, gradients), workspace);
  return engine != nullptr;
}

bool Gpu::attend(const Attention& problem, const AttentionGradients* gradients, const Allocator& workspace) {
  const Current current(*this);
  return attention_.run(problem, gradients, workspace);
}

}  // namespace ndg::core::helpers::cuda
