// Attention over a KV cache on CUDA. A step of one token is one kernel, and a prompt is two.
#include "ops/core/fused/cached_attention.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "helpers/cuda/attention/cached_attention.h"

namespace ndg::core::cuda_backend {
namespace {

using cached_attention::Input;
using enum cached_attention::Input;
using enum cached_attention::Output;
using helpers::cuda::CachedAttention;

bool supports(const NodeView& node) {
  const Call& call = node.call;
  const auto suits = [&](size_t input) {
    return !call.has_input(input) ||
           (is_single_or_half(call.input(input).dtype) && product(call.input(input).shape) != 0);
  };
  return std::ranges::all_of(std::array{Queries, PastKeys, ScoreBias, Cosines, Sines}, suits) &&
         node.has_only(node.dtype(), PastKeys) && call.input(PastKeys).dtype == call.input(PastValues).dtype &&
         cached_attention::has_room(call) && call.input(PastKeys).size(2) <= helpers::cuda::kMaxKeys &&
         helpers::cuda::supports_cached_attention(call.input(Keys).size(3).value(), call.input(Values).size(3).value());
}

// The caches are replaced by the outputs that they become.
core::Values operands_of(PlanContext& context) {
  core::Values operands = context.stored_inputs();
  operands.resize(InputCount);
  const auto convert = [&](Input input, DType dtype) {
    if (operands[input].is_present()) operands[input] = context.converted(operands[input].dense(), dtype);
  };
  for (const Input input : {Queries, Keys, Values}) convert(input, context.output_dtype(Result));
  convert(Kept, DType::Bool);
  if (operands[Cosines].is_present() && operands[Cosines].dtype() != operands[Sines].dtype()) {
    for (const Input input : {Cosines, Sines}) convert(input, DType::Float32);
  }
  operands[Lengths] = context.converted(operands[Lengths].dense(), DType::Int64, Axes());
  for (const auto& [past, present] : {std::pair(PastKeys, PresentKeys), std::pair(PastValues, PresentValues)}) {
    convert(past, context.output_dtype(present));
    operands[past] = context.make_updated(present, operands[past].dense());
  }
  return operands;
}

CachedAttention layout_of_step(const Call& call, const core::Values& operands, const NDArray& result) {
  const Shape queries = operands[Queries].shape();
  const auto last_size = [&](Input input) { return operands[input].is_present() ? operands[input].shape().back() : 0; };
  const auto stretched = [&](Input input, const Shape& shape) {
    return operands[input].is_present() ? std::optional(layout_of(operands[input]).broadcast_to(shape)) : std::nullopt;
  };
  const Shape scores = {queries[0], queries[1], queries[2], last_size(ScoreBias)};
  const Shape angles = {queries[0], queries[2], 2, last_size(Cosines)};
  const int64_t capacity = operands[PastKeys].shape()[2];
  const int64_t room = operands[ScoreBias].is_present() ? std::min(capacity, scores.back()) : capacity;
  return {.queries = layout_of(operands[Queries]),
          .keys = layout_of(operands[Keys]),
          .values = layout_of(operands[Values]),
          .result = layout_of(result),
          .key_cache = layout_of(operands[PastKeys]),
          .value_cache = layout_of(operands[PastValues]),
          .bias = stretched(ScoreBias, scores),
          .kept = stretched(Kept, scores),
          .cosines = stretched(Cosines, angles),
          .sines = stretched(Sines, angles),
          .cache = {nullptr, room, queries[2], call.flag("is_causal"),
                    std::clamp<int64_t>(call.integer("window"), 0, room)},
          .interleaves = call.flag("interleaves"),
          .scale = static_cast<float>(call.number("scale")),
          .zeroes_nan = call.flag("nan_to_zero")};
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const Device device = context.device();
  const core::Values operands = operands_of(context);
  const NDArray result = context.make_output(Result, heads_side_by_side(4));
  const CachedAttention layout = layout_of_step(node.call, operands, result);
  context.bind_all(operands);
  const Address to = context.bind(result);
  const int64_t bytes = workspace_bytes(device, layout);
  const Address workspace = context.bind(bytes > 0 ? context.temporary(DType::UInt8, {bytes}, {}) : Value());
  precompile(device, layout);
  const char* name = uses_flash_attention(device, layout) ? "cached flash attention" : "cached attention";
  return make_kernel(name, [layout, to, workspace, device](const RunContext& run) {
    CachedAttention step = layout;
    step.queries.data = run.addresses[Queries];
    step.keys.data = run.addresses[Keys];
    step.values.data = run.addresses[Values];
    step.key_cache.data = run.addresses[PastKeys];
    step.value_cache.data = run.addresses[PastValues];
    step.cache.lengths = reinterpret_cast<const int64_t*>(run.addresses[Lengths]);
    if (step.bias) step.bias->data = run.addresses[ScoreBias];
    if (step.kept) step.kept->data = run.addresses[Kept];
    if (step.cosines) step.cosines->data = run.addresses[Cosines];
    if (step.sines) step.sines->data = run.addresses[Sines];
    step.result.data = run.at(to);
    step.workspace = run.at(workspace);
    helpers::cuda::cached_attention(device, step);
  });
}

}  // namespace

void add_cached_attention_kernels(KernelTable& table) { table.add({ops::cached_attention, prepare, supports}); }

}  // namespace ndg::core::cuda_backend
