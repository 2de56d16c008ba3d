#include "helpers/cpu/attention/attention.h"
#include "graph/backends/common/fused_operands.h"
#include "graph/backends/cpu/cpu_backend.h"

namespace ndg::core::cpu_backend {
namespace {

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

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const Shape shape = context.output_shape(0);
  const size_t rank = shape.size();
  Values operands = context.inputs();
  operands.resize(fused::AttentionInputCount);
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
    problem.operands.at(i) = {{strides.begin(), strides.end() - 2}, strides[rank - 2], strides.back()};
  }
  context.bind_all(operands);
  return make_kernel("attention", [problem](const RunContext& run) { attention(problem, run.addresses); });
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add({ops::fused_attention, prepare,
             [](const NodeView& node) { return node.has_only(DType::Float32, fused::ScoreBias); }});
}

}  // namespace ndg::core::cpu_backend
