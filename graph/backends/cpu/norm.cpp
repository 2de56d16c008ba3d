#include "helpers/cpu/norm/norm.h"
#include "graph/backends/cpu/cpu_backend.h"

namespace ndg::core::cpu_backend {
namespace {

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  Values inputs = context.inputs();
  inputs.resize(3);
  const NDArray x = inputs[0].dense();
  Shape row = x.shape();
  std::fill_n(row.begin(), node.call.integer("axis"), 1);
  const helpers::cpu::Norm problem{x.count() / element_count(row), element_count(row),
                                   static_cast<float>(node.call.number("epsilon")), node.call.flag("centres")};
  const auto bind_row = [&](const Value& input) {
    return context.bind(input.is_present() ? context.in_order(input.dense().broadcast_to(row)) : Value());
  };
  return make_kernel(
      "norm", [problem, from = context.bind(context.in_order(x)), gain = bind_row(inputs[1]),
               bias = bind_row(inputs[2]), to = context.bind(context.make_output(0))](const RunContext& run) {
        normalize(problem, run.at<float>(from), run.at<float>(gain), run.at<float>(bias), run.at<float>(to));
      });
}

}  // namespace

void add_norm_kernels(KernelTable& table) {
  table.add({ops::fused_norm, prepare, [](const NodeView& node) { return node.has_only(DType::Float32); }});
}

}  // namespace ndg::core::cpu_backend
