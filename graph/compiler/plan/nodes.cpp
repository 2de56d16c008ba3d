#include "graph/compiler/plan/nodes.h"

#include <deque>

#include "graph/backends/backend.h"
#include "graph/backends/common/strided.h"
#include "graph/compiler/fusion/fusion.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/memory/transfers.h"
#include "ops/autodiff/gradient_ops.h"

namespace ndg::core {
namespace {

void plan_view(Planner& planner, const ViewBody& view, const Call& call) {
  const NDArray& input = planner.stored_inputs().front().dense();
  const Shape shape = planner.output_shape(0);
  const std::optional<NDArray> result = view.look(input, shape, call);
  planner.set_output(0, result ? *result : view.look(planner.in_order(input), shape, call).value());
}

// The formula depends on which generator is in use, so it is written for each run. Such a node is never fused.
std::unique_ptr<Kernel> prepare_random_loop(Planner& planner, const Shape& shape) {
  const Values& inputs = planner.inputs();
  const Values outputs = planner.make_outputs(common_order(inputs, shape));
  planner.bind_all(inputs);
  planner.bind_all(outputs);
  return calling_out(
      make_kernel("random loop", [call = planner.call(planner.node()), device = planner.device(),
                                  from = layouts_of(inputs), to = layouts_of(outputs)](const RunContext& run) {
        std::byte* const* addresses = run.addresses;
        const auto borrowed = [&](Views views) {
          addresses = set_addresses(views, addresses);
          Values arrays;
          for (const View& view : views) {
            const bool is_present = view.data != nullptr || view.count() == 0;
            arrays.push_back(is_present ? NDArray::borrow(view, device, nullptr, true) : Value());
          }
          return arrays;
        };
        const Values read = borrowed(from);
        count_host_step();
        run_loop(trace_expression(call), read, {device}, borrowed(to));
      }));
}

void plan_loop(Planner& planner) {
  const Loop loop = planner.loop_of(planner.node());
  const Shape shape = to_shape(loop.shape);
  if (loop.program.uses(Domain::Random)) return planner.add_step([&] { return prepare_random_loop(planner, shape); });
  const Program program = is_from_gradient(planner.node())
                              ? without_saturation(loop.program, std::bind_front(&Planner::output_dtype, &planner))
                              : loop.program;
  planner.backend().plan_loop(planner, program, shape, planner.stored_arrays(loop_inputs(planner.node())));
}

void run_on_host(const KernelBody& kernel, const Operands& on_device, const Call& call) {
  const auto bytes_of = [](const View& dense) { return dense.count() * size_of(dense.dtype); };
  std::deque<DenseInput> dense_inputs;
  std::deque<Scratch> copies;
  Operands operands = on_device;
  operands.device = Device::cpu();
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    if (!call.has_input(i)) continue;
    const View& source = dense_inputs.emplace_back(on_device.device, on_device.inputs[i], on_device.inputs[i].dtype);
    operands.inputs[i] = copies.emplace_back(Device::cpu(), source.dtype, source.shape);
    download(on_device.device, operands.inputs[i].data, source.data, bytes_of(source));
  }
  for (View& output : operands.outputs) output = copies.emplace_back(Device::cpu(), output.dtype, output.shape);
  kernel.run(operands, call);
  for (size_t i = 0; i < operands.outputs.size(); ++i)
    upload(on_device.device, on_device.outputs[i].data, operands.outputs[i].data, bytes_of(operands.outputs[i]));
}

// A user's op and work on the host have a function of their own, and no entry in a table.
std::unique_ptr<Kernel> prepare_own_kernel(const KernelBody& kernel, const NodeView& node, Planner& planner) {
  if (!kernel.is_host_work || !has_own_memory(planner.device()))
    return strided_kernel("kernel", node, planner, std::cref(kernel.run));
  return strided_kernel("host fallback", node, planner,
                        [&kernel](const Operands& on, const Call& call) { run_on_host(kernel, on, call); });
}

}  // namespace

void plan_node(Planner& planner) {
  const Node& node = planner.node();
  if (node.kind == Node::Kind::If || node.kind == Node::Kind::While) return plan_regions(planner);
  if (node.kind == Node::Kind::Fused || node.op->is_expression()) return plan_loop(planner);
  const Call call = planner.call(node);
  if (const auto* view = std::get_if<ViewBody>(&node.op->body)) return plan_view(planner, *view, call);
  // A list of sizes is the same on every run of a plan.
  if (node.is(ops::integer_list))
    return planner.set_output(0, run_op(*node.op, {}, call, {Device::cpu()}).front().dense());
  const auto* kernel = std::get_if<KernelBody>(&node.op->body);
  const NodeView seen{call, planner.options()};
  planner.add_step([&] {
    return kernel != nullptr && kernel->run ? prepare_own_kernel(*kernel, seen, planner)
                                            : planner.backend().prepare(seen, planner);
  });
}

}  // namespace ndg::core
