#include "helpers/cpu/attention/attention.h"
#include "graph/backends/common/fused_operands.h"
#include "graph/backends/cpu/cpu_backend.h"
#include "ops/core/fused/attention.h"
#include "ops/core/fused/cached_attention.h"

namespace ndg::core::cpu_backend {
namespace {

namespace cached = cached_attention;
using helpers::cpu::Attention;

// The kernel reads a row of a mask as adjacent elements, one for each key.
Value with_whole_rows(PlanContext& context, const Value& mask, int64_t keys) {
  if (!mask.is_present()) return mask;
  const NDArray& array = mask.dense();
  if (array.rank() > 0 && array.shape().back() == keys && array.strides().back() == 1) return mask;
  Shape rows = array.rank() > 0 ? array.shape() : Shape{1};
  rows.back() = keys;
  return context.in_order(array.broadcast_to(rows));
}

void set_layouts(Attention& problem, const Values& operands) {
  const Shape scores = {problem.queries, problem.keys};
  const std::array<Shape, Attention::OperandCount> matrices = {Shape{problem.queries, problem.features},
                                                               Shape{problem.features, problem.keys},
                                                               Shape{problem.keys, problem.value_features},
                                                               scores,
                                                               scores,
                                                               Shape{problem.queries, problem.value_features}};
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_present()) continue;
    Shape whole = problem.batch;
    whole.insert(whole.end(), matrices.at(i).begin(), matrices.at(i).end());
    const Strides strides = operands[i].dense().broadcast_to(whole).strides();
    problem.operands.at(i) = {{strides.begin(), strides.end() - 2}, strides[whole.size() - 2], strides.back()};
  }
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const Shape shape = context.output_shape(0);
  const size_t rank = shape.size();
  Values operands = context.inputs();
  operands.resize(fused::ScoreOffsets);
  operands.emplace_back(context.make_output(0, heads_side_by_side(rank)));
  Attention problem{{shape.begin(), shape.end() - 2},
                    shape[rank - 2],
                    operands[fused::Keys].shape().back(),
                    operands[fused::Queries].shape().back(),
                    shape.back(),
                    static_cast<float>(node.call.number("scale")),
                    node.call.flag("nan_to_zero"),
                    {}};
  for (const size_t mask : {fused::ScoreBias, fused::Kept})
    operands[mask] = with_whole_rows(context, operands[mask], problem.keys);

  set_layouts(problem, operands);
  context.bind_all(operands);
  return make_kernel("attention", [problem](const RunContext& run) { attention(problem, run.addresses); });
}

// Returns an array as float32 whose last axis has adjacent elements.
Value as_float_rows(PlanContext& context, const Value& value) {
  if (!value.is_present()) return value;
  const NDArray& array = value.dense();
  return context.converted(array, DType::Float32, array.strides().back() == 1 ? std::nullopt : std::optional(Axes()));
}

// Views [batch, heads, rows, columns] as [batch, key heads, group, rows, columns].
Value by_groups(const Value& value, int64_t key_heads) {
  if (!value.is_present()) return value;
  Shape shape = value.shape();
  Strides strides = value.dense().strides();
  const int64_t group = std::max<int64_t>(shape[1] / key_heads, 1);
  shape.insert(shape.begin() + 2, group);
  shape[1] /= group;
  strides.insert(strides.begin() + 2, strides[1]);
  strides[1] *= group;
  return value.dense().view(shape, strides);
}

bool supports(const NodeView& node) {
  const Call& call = node.call;
  return node.has_only(DType::Float32, fused::ScoreBias) && call.input_count() <= fused::ScoreOffsets &&
         call.size("group") == 1 && !call.flag("keeps_statistics");
}

bool supports_cached(const NodeView& node) {
  const auto suits = [&](size_t input) {
    const Type& type = node.call.input(input);
    return compute_type(type.dtype) == DType::Float32 && !is_storage_only(type.dtype) && type.rank() == 4 &&
           product(type.shape) > 0;
  };
  return std::ranges::all_of(
             std::array{cached::Queries, cached::Keys, cached::Values, cached::PastKeys, cached::PastValues}, suits) &&
         node.call.input(cached::PastKeys).dtype == node.call.input(cached::PastValues).dtype &&
         cached::has_room(node.call);
}

// Adds the step that fills the caches, and returns the rotated queries.
Value add_append(const NodeView& node, PlanContext& context, const Values& inputs, int64_t max_length) {
  const Value queries = as_float_rows(context, inputs[cached::Queries]);
  const Shape shape = queries.shape();
  const bool rotates = inputs[cached::Cosines].is_present();
  const Value rotated = rotates ? context.temporary(DType::Float32, shape, {}) : queries;
  const auto table = [&](size_t input) {
    if (!rotates) return Value();
    const NDArray rows = as_float_rows(context, inputs[input]).dense();
    return Value(rows.broadcast_to({shape[0], shape[2], 2, rows.shape().back()}));
  };
  const Values operands = {queries,
                           as_float_rows(context, inputs[cached::Keys]),
                           as_float_rows(context, inputs[cached::Values]),
                           table(cached::Cosines),
                           table(cached::Sines),
                           rotated,
                           inputs[cached::PastKeys],
                           inputs[cached::PastValues]};
  context.add_step([&] {
    context.bind_all(operands);
    return make_kernel(
        "cache append", [layouts = layouts_of(operands), lengths = context.bind(inputs[cached::Lengths]), max_length,
                         interleaves = node.call.flag("interleaves")](const RunContext& run) {
          const auto at = [&](uint32_t operand) { return run.view({Address{operand}, layouts[operand]}); };
          helpers::cpu::append_to_cache({at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7),
                                         run.at<int64_t>(lengths), max_length, interleaves});
        });
  });
  return rotated;
}

std::unique_ptr<Kernel> prepare_cached(const NodeView& node, PlanContext& context) {
  Values inputs = context.inputs();
  inputs.resize(cached::InputCount);
  inputs[cached::PastKeys] = context.make_updated(cached::PresentKeys, inputs[cached::PastKeys].dense());
  inputs[cached::PastValues] = context.make_updated(cached::PresentValues, inputs[cached::PastValues].dense());
  inputs[cached::Lengths] = context.converted(inputs[cached::Lengths].dense(), DType::Int64, Axes());
  const Shape cache = inputs[cached::PastKeys].shape();
  const Value& bias = inputs[cached::ScoreBias];
  const int64_t keys = bias.is_present() ? std::min(cache[2], bias.shape().back()) : cache[2];
  const auto seen = [&](const Value& value, int64_t axis) {
    if (!value.is_present()) return value;
    Shape shape = value.shape();
    shape[axis] = std::min(shape[axis], keys);
    return Value(value.dense().view(shape, value.dense().strides()));
  };

  const Shape shape = context.output_shape(cached::Result);
  const NDArray output = context.make_output(cached::Result, heads_side_by_side(shape.size()));
  const NDArray result =
      is_half(output.dtype()) ? context.temporary(DType::Float32, shape, heads_side_by_side(shape.size())) : output;
  const Value kept = seen(inputs[cached::Kept], 3);
  Values operands = {
      add_append(node, context, inputs, keys),
      seen(inputs[cached::PastKeys], 2).dense().permute(last_two_swapped(4)),
      seen(inputs[cached::PastValues], 2),
      as_float_rows(context, seen(bias, 3)),
      with_whole_rows(context, kept.is_present() ? context.converted(kept.dense(), DType::Bool) : kept, keys),
      result};
  for (Value& operand : operands) operand = by_groups(operand, cache[1]);
  Attention layout{.batch = {shape[0], cache[1], shape[1] / cache[1]},
                   .queries = shape[2],
                   .keys = keys,
                   .features = cache[3],
                   .value_features = shape[3],
                   .scale = static_cast<float>(node.call.number("scale")),
                   .nan_to_zero = node.call.flag("nan_to_zero"),
                   .operands = {},
                   .cache_dtype = inputs[cached::PastKeys].dtype(),
                   .is_causal = node.call.flag("is_causal"),
                   .window = node.call.integer("window")};
  set_layouts(layout, operands);
  context.add_step([&] {
    context.bind_all(operands);
    return make_kernel("cached attention",
                       [layout, lengths = context.bind(inputs[cached::Lengths])](const RunContext& run) {
                         Attention problem = layout;
                         problem.lengths = run.at<int64_t>(lengths);
                         attention(problem, run.addresses);
                       });
  });
  if (is_half(output.dtype())) context.add_copy(result, output);
  return nullptr;
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add({ops::fused_attention, prepare, supports});
  table.add({ops::cached_attention, prepare_cached, supports_cached});
}

}  // namespace ndg::core::cpu_backend
