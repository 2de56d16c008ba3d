// Attention and its gradients on CUDA, by flash attention: cuDNN's or ours.
#include "ops/core/fused/attention.h"
#include "graph/backends/cuda/attention_masks.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "helpers/cuda/attention/attend.h"
#include "helpers/cuda/attention/flash_attention.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

bool supports(const NodeView& node) {
  const Call& call = node.call;
  const auto suits = [&](size_t input, bool is_flags) {
    if (!call.has_input(input)) return true;
    const Type& type = call.input(input);
    return type.rank() <= Attention::AxisCount &&
           (is_flags ? type.dtype == DType::Bool : is_single_or_half(type.dtype));
  };
  const auto is_numbers = [&](size_t input) { return suits(input, false); };
  const DType stored = storage_type(node.options, node.dtype());
  // A few queries leave most of a block idle. In float32, matmuls then share out many keys better.
  const bool has_few_queries =
      stored == DType::Float32 && call.input(fused::Queries).size(-2) < 16 && call.input(fused::Values).size(-2) > 128;
  return node.has_only(node.dtype(), fused::ScoreBias) && !has_few_queries &&
         static_cast<float>(call.number("scale")) > 0 &&
         std::ranges::all_of(
             std::array{fused::Queries, fused::Keys, fused::Values, fused::ScoreBias, fused::ScoreOffsets},
             is_numbers) &&
         suits(fused::Kept, true) && suits(fused::Survivors, true) &&
         supports_flash_attention(node.options.device, stored, call.input(fused::Queries).size(-1).value(),
                                  call.input(fused::Values).size(-1).value());
}

NDArray transposed(const NDArray& matrices) { return matrices.permute(last_two_swapped(matrices.rank())); }

// The last axis has size 1, and the first takes its place.
NDArray with_first_axis_as_columns(const NDArray& array) {
  const auto rotated = [](auto list) {
    list.back() = list.front();
    list.erase(list.begin());
    return list;
  };
  return array.view(rotated(array.shape()), rotated(array.strides()));
}

Shape with_matrices(Shape shape, int64_t rows, int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

// Brings a node of either op to the form that the kernels take.
class BoundAttention {
 public:
  BoundAttention(const NodeView& node, PlanContext& context)
      : context_(context), inputs_(context.stored_inputs()), batch_(context.output_shape(0)) {
    inputs_.resize(fused::AttentionGradientInputCount);
    batch_.insert(batch_.begin(), Attention::AxisCount - batch_.size(), 1);
    const NDArray queries = matrices(fused::Queries);
    const NDArray keys = transposed(matrices(fused::Keys));
    const NDArray values = matrices(fused::Values);
    // A model's heads are parts of one projection's result, and the next projection wants them side by side again.
    order_ = layout_of(values).is_c_contiguous() ? all_axes(output_rank()) : heads_side_by_side(output_rank());
    const int64_t group = node.call.integer("group");
    layout_ = {.queries = bind(queries),
               .keys = bind(keys, group),
               .values = bind(values, group),
               .result = {},
               .scale = static_cast<float>(node.call.number("scale")),
               .zeroes_nan = node.call.flag("nan_to_zero"),
               .dropout_scale = static_cast<float>(node.call.number("dropout_scale"))};
    bind_masks();
  }

  const Attention& layout() const { return layout_; }
  NDArray input(size_t index) const { return inputs_[index].dense(); }
  NDArray matrices(size_t index) { return context_.converted(input(index), context_.output_dtype(0)); }

  NDArray make_matrices(size_t output, bool is_transposed = false) {
    Axes order = order_;
    for (int64_t& axis : order) axis = is_transposed ? last_two_swapped(output_rank())[axis] : axis;
    const NDArray made = context_.make_output(output, order);
    return is_transposed ? transposed(made) : made;
  }

  // Binds an array, and returns its layout over the whole batch.
  View bind(const NDArray& array, int64_t group = 1) {
    context_.bind(array);
    Shape shape = with_matrices(batch_, array.shape()[array.rank() - 2], array.shape().back());
    shape[Attention::Heads] /= group;
    return layout_of(array).broadcast_to(shape);
  }

  // These are the last of the problem's arrays.
  void bind_results(const NDArray& result, const Value& statistics) {
    layout_.result = bind(result);
    if (!statistics.is_present()) return;
    Shape shape = statistics.shape();
    shape.push_back(1);
    layout_.statistics = bind(with_first_axis_as_columns(statistics.dense().view(shape, c_strides(shape))));
  }

  // Gives a problem the addresses that were bound for it, and returns those that are left.
  static std::byte* const* place(Attention& problem, std::byte* const* addresses) {
    for (View* view : {&problem.queries, &problem.keys, &problem.values}) view->data = *addresses++;
    for (auto* view : {&problem.ranges, &problem.bias, &problem.kept, &problem.offsets, &problem.survivors}) {
      if (*view) (*view)->data = *addresses++;
    }
    problem.result.data = *addresses++;
    if (problem.statistics) problem.statistics->data = *addresses++;
    return addresses;
  }

 private:
  int output_rank() const { return static_cast<int>(context_.output_shape(0).size()); }

  void bind_masks() {
    const Shape scores = with_matrices(batch_, layout_.query_count(), layout_.key_count());
    if (inputs_[fused::ScoreBias].is_present()) {
      const AttentionMasks masks{input(fused::ScoreBias), inputs_[fused::Kept], scores};
      if (const std::optional<Band> band = masks.band(context_)) {
        layout_.band = *band;
        inputs_[fused::ScoreBias] = {};
      } else if (const Value ranges = masks.ranges(context_); ranges.is_present()) {
        const NDArray columns = with_first_axis_as_columns(ranges.dense());
        context_.bind(columns);
        layout_.ranges = layout_of(columns).broadcast_to(with_matrices(batch_, layout_.query_count(), 3));
      }
    }
    if (!inputs_[fused::ScoreBias].is_present()) inputs_[fused::Kept] = {};
    for (const auto& [index, view] :
         {std::pair(fused::ScoreBias, &layout_.bias), std::pair(fused::Kept, &layout_.kept),
          std::pair(fused::ScoreOffsets, &layout_.offsets), std::pair(fused::Survivors, &layout_.survivors)}) {
      if (inputs_[index].is_present()) *view = context_.bind_view(inputs_[index]).layout.broadcast_to(scores);
    }
  }

  PlanContext& context_;
  Values inputs_;
  Shape batch_;  // The sizes of its matrices mean nothing.
  Axes order_;
  Attention layout_;
};

const char* name_of(const Attention& problem) {
  if (problem.bias || problem.offsets) return "masked flash attention";
  if (problem.band.has_first()) return "windowed flash attention";
  return problem.band.has_last() ? "causal flash attention" : "flash attention";
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const Device device = context.device();
  BoundAttention operands(node, context);
  operands.bind_results(operands.make_matrices(0),
                        node.call.flag("keeps_statistics") ? context.make_output(1) : Value());
  const Implementation implementation = prepare_attention(device, operands.layout(), node.options.tunes);
  return make_kernel(implementation == Implementation::Cudnn ? "cuDNN attention" : name_of(operands.layout()),
                     [device, implementation, layout = operands.layout()](const RunContext& run) {
                       Attention problem = layout;
                       BoundAttention::place(problem, run.addresses);
                       attend(device, std::move(problem), implementation);
                     });
}

std::unique_ptr<Kernel> prepare_gradient(const NodeView& node, PlanContext& context) {
  const Device device = context.device();
  BoundAttention operands(node, context);
  operands.bind_results(operands.matrices(fused::AttentionResult),
                        context.converted(operands.input(fused::Statistics), DType::Float32, Axes()));
  const AttentionGradients layouts{
      operands.bind(operands.matrices(fused::ResultGradient)), operands.bind(operands.make_matrices(fused::Queries)),
      operands.bind(operands.make_matrices(fused::Keys, true)), operands.bind(operands.make_matrices(fused::Values))};
  const Address workspace =
      context.bind(context.temporary(DType::UInt8, {gradients_workspace_bytes(operands.layout())}, {}));
  const Implementation implementation = prepare_gradients(device, operands.layout(), layouts, node.options.tunes);
  return make_kernel(implementation == Implementation::Cudnn ? "cuDNN attention gradient" : "flash attention gradient",
                     [device, implementation, layout = operands.layout(), layouts, workspace](const RunContext& run) {
                       Attention problem = layout;
                       AttentionGradients gradients = layouts;
                       std::byte* const* addresses = BoundAttention::place(problem, run.addresses);
                       for (View* view : {&gradients.result, &gradients.queries, &gradients.keys, &gradients.values})
                         view->data = *addresses++;
                       find_gradients(device, std::move(problem), std::move(gradients), run.at(workspace),
                                      implementation);
                     });
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add({ops::fused_attention, prepare, supports});
  table.add({ops::fused_attention_gradient, prepare_gradient, supports});
}

}  // namespace ndg::core::cuda_backend
