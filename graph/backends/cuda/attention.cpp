// Attention on CUDA, by our flash attention kernel. A constant mask is read once, to see whether it is causal or idle.
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "helpers/cuda/attention/flash_attention.h"
#include "helpers/matrix_stacks.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

// Tells whether a constant is `visible` up to `reach` keys right of the diagonal, and at most `hidden` beyond that.
bool masks_beyond(const NDArray& mask, int64_t queries, int64_t keys, int64_t reach, double visible, double hidden) {
  const ArrayAccess contents = ArrayAccess::read(mask);
  Shape shape = mask.shape();
  shape.insert(shape.begin(), 2, 1);
  View elements = contents.broadcast_to(shape);
  for (int axis = 0; axis < elements.rank(); ++axis)
    shape[axis] = elements.shape[axis] = elements.strides[axis] != 0 ? shape[axis] : 1;
  shape[shape.size() - 2] = queries;
  shape.back() = keys;
  Formula formula;
  formula.reduce_over(AxisSet().set());
  const Expr x = cast(formula.input(0, mask.dtype()), DType::Float32);
  const Expr agrees = select(helpers::height(formula, elements) <= Expr::parameter(reach), x == visible, x <= hidden);
  int32_t all = 0;
  const View output{reinterpret_cast<std::byte*>(&all), DType::Int32, {}, {}};
  run_program(formula.finish({row_min(cast(agrees, DType::Int32))}),
              {.device = Device::cpu(), .shape = shape, .inputs = {&elements, 1}, .outputs = {&output, 1}});
  return all != 0;
}

bool supports(const NodeView& node) {
  const Call& call = node.call;
  if (!uses_tensor_cores(node) || !node.has_only(node.dtype(), fused::ScoreBias)) return false;
  const int64_t rank = std::max({call.input(0).rank(), call.input(1).rank(), call.input(2).rank()});
  return supports_flash_attention(node.options.device, storage_type(node.options, node.dtype()), rank,
                                  call.input(fused::Queries).size(-1).value(),
                                  call.input(fused::Values).size(-1).value());
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  Values inputs = context.stored_inputs();
  inputs.resize(fused::AttentionInputCount);
  const NDArray transposed_keys = inputs[fused::Keys].dense();
  inputs[fused::Keys] = transposed_keys.permute(last_two_swapped(transposed_keys.rank()));
  for (const size_t i : {fused::Queries, fused::Keys, fused::Values})
    inputs[i] = context.converted(inputs[i].dense(), context.output_dtype(0));
  const Shape shape = context.output_shape(0);
  const int64_t queries = shape[shape.size() - 2];
  const int64_t keys = transposed_keys.shape().back();

  Value& bias = inputs[fused::ScoreBias];
  Value& kept = inputs[fused::Kept];
  // A bias as small as this leaves a key no weight, whatever its score. float16's lowest does so for all but huge ones.
  const double overwhelming = may_round_more(node.options) ? -65504 : -1e30;
  const auto hides_beyond = [&](int64_t reach) {
    const auto is_mask = [&](const Value& mask, double visible, double hidden) {
      return context.is_constant(mask.dense()) && masks_beyond(mask.dense(), queries, keys, reach, visible, hidden);
    };
    return bias.is_present() && is_mask(bias, 0, overwhelming) && (!kept.is_present() || is_mask(kept, 1, 0));
  };
  if (hides_beyond(keys)) bias = kept = {};
  const bool is_causal = keys >= queries && hides_beyond(keys - queries);
  if (is_causal) bias = kept = {};

  const auto layout_if_present = [](const Value& mask) {
    return mask.is_present() ? std::optional(layout_of(mask)) : std::nullopt;
  };
  context.bind_all(inputs);
  const BoundView result = context.bind_view(context.make_output(0, heads_side_by_side(shape.size())));
  const Attention layout{layout_of(inputs[fused::Queries]),
                         layout_of(inputs[fused::Keys]),
                         layout_of(inputs[fused::Values]),
                         layout_if_present(bias),
                         layout_if_present(kept),
                         result.layout,
                         is_causal,
                         static_cast<float>(node.call.number("scale")),
                         node.call.flag("nan_to_zero")};
  precompile(context.device(), layout);
  const char* name = is_causal ? "causal flash attention" : layout.bias ? "masked flash attention" : "flash attention";
  return make_kernel(name, [layout, to = result.address, device = context.device()](const RunContext& run) {
    Attention problem = layout;
    problem.queries.data = run.addresses[fused::Queries];
    problem.keys.data = run.addresses[fused::Keys];
    problem.values.data = run.addresses[fused::Values];
    if (problem.bias) problem.bias->data = run.addresses[fused::ScoreBias];
    if (problem.kept) problem.kept->data = run.addresses[fused::Kept];
    problem.result.data = run.at(to);
    flash_attention(device, problem);
  });
}

}  // namespace

void add_attention_kernels(KernelTable& table) { table.add({ops::fused_attention, prepare, supports}); }

}  // namespace ndg::core::cuda_backend
