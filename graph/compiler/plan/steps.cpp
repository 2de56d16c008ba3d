#include "graph/compiler/plan/steps.h"

#include <deque>

#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/operand_views.h"
#include "graph/eager/dispatch.h"
#include "helpers/cpu/indexing/indexing.h"
#include "helpers/indexing.h"
#include "libnd4j/array/file_table.h"
#include "libnd4j/memory/transfers.h"

namespace ndg::core {
namespace {

void plan_view(Planner& planner, const ViewBody& view) {
  const Call call = planner.call();
  const NDArray input = planner.stored_arrays(planner.node().inputs).front().dense();
  const Shape shape = planner.output_shape(0);
  const std::optional<NDArray> result = view.look(input, shape, call);
  planner.set_output(0, result ? *result : view.look(planner.in_order(input), shape, call).value());
}

// The result has the layout of the largest part, so that channels that are last stay last.
void plan_concat(Planner& planner) {
  Values parts = planner.stored_arrays(planner.node().inputs);
  for (Value& part : parts) {
    if (part.dense().rank() == 0) part = part.dense().view({1}, {1});
  }
  const NDArray& largest =
      std::ranges::max_element(parts, {}, [](const Value& part) { return part.dense().count(); })->dense();
  const NDArray output = planner.make_output(0, memory_order(largest.shape(), largest.strides()));
  const int64_t axis = checked_axis(planner.call().integer("axis"), output.rank());
  int64_t start = 0;
  for (const Value& part : parts) {
    if (part.dense().count() == 0) continue;
    planner.add_copy(part.dense(), output.view(part.dense().shape(), output.strides(), start * output.strides()[axis]));
    start += part.dense().shape()[axis];
  }
}

void plan_take_on_cpu(Planner& planner) {
  const Values inputs = planner.arrays(planner.node().inputs);
  const NDArray source = planner.in_order(inputs[0].dense());
  const NDArray indices = planner.in_order(inputs[1].dense());
  const NDArray output = planner.make_output(0);
  if (output.count() == 0) return;
  const helpers::AxisSplit lines =
      helpers::split_at_axis(source.shape(), checked_axis(planner.call().integer("axis"), source.rank()));
  const auto take = [dtype = source.dtype(), lines, count = indices.count()](const std::byte* from,
                                                                             const std::byte* places, std::byte* to) {
    helpers::cpu::take({dtype, from, lines, reinterpret_cast<const int64_t*>(places), count, to});
  };
  const std::shared_ptr<FileTable> table = source.buffer()->table();
  if (!table || lines.length != table->rows() || lines.inner * size_of(source.dtype()) != table->row_bytes())
    return planner.add_step("take", {source, indices, output},
                            [take](std::byte* const* at) { take(at[0], at[1], at[2]); });
  planner.add_step("take from a file", {indices, planner.temporary(DType::Int64, indices.shape()), output},
                   [take, table, count = indices.count()](std::byte* const* at) {
                     const std::span wanted(reinterpret_cast<const int64_t*>(at[0]), count);
                     helpers::cpu::check_indices(wanted, table->rows());
                     take(table->fetch(wanted, reinterpret_cast<int64_t*>(at[1])), at[1], at[2]);
                   });
}

void run_on_host(const KernelBody& kernel, const Operands& on_gpu, const Call& call) {
  const auto bytes_of = [](const View& dense) { return dense.count() * size_of(dense.dtype); };
  std::deque<DenseInput> staged;
  std::deque<Scratch> copies;
  Operands operands = on_gpu;
  operands.device = Device::cpu();
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    if (!call.has_input(i)) continue;
    const View& source = staged.emplace_back(on_gpu.device, on_gpu.inputs[i], on_gpu.inputs[i].dtype);
    operands.inputs[i] = copies.emplace_back(Device::cpu(), source.dtype, source.shape);
    download(on_gpu.device, operands.inputs[i].data, source.data, bytes_of(source));
  }
  for (View& output : operands.outputs) output = copies.emplace_back(Device::cpu(), output.dtype, output.shape);
  kernel.run(operands, call);
  for (size_t i = 0; i < operands.outputs.size(); ++i)
    upload(on_gpu.device, on_gpu.outputs[i].data, operands.outputs[i].data, bytes_of(operands.outputs[i]));
}

void plan_kernel(Planner& planner, const KernelBody& kernel) {
  const bool keeps_type = keeps_stored_type(*planner.node().op);
  const Values inputs =
      keeps_type ? planner.stored_arrays(planner.node().inputs) : planner.arrays(planner.node().inputs);
  const Axes order =
      kernel.keeps_layout ? memory_order(inputs[0].dense().shape(), inputs[0].dense().strides()) : Axes();
  const Values outputs =
      keeps_type ? Values{planner.make_output(0, order, inputs[0].dense().dtype())} : planner.make_outputs(order);
  const Views results = layouts(outputs);
  const Operands layout{planner.options().device, layouts(inputs), {results.begin(), results.end()}, {}};
  const bool leaves_gpu = kernel.is_host_work && layout.device.is_cuda();
  planner.add_step(leaves_gpu ? "host fallback" : "kernel", joined(inputs, outputs),
                   [&kernel, call = planner.call(), layout, leaves_gpu](std::byte* const* addresses) {
                     Operands operands = layout;
                     place(operands.outputs, place(operands.inputs, addresses));
                     leaves_gpu ? run_on_host(kernel, operands, call) : kernel.run(operands, call);
                   });
}

}  // namespace

void plan_node(Planner& planner) {
  const Node& node = planner.node();
  if (node.kind == Node::Kind::If || node.kind == Node::Kind::While) return plan_regions(planner);
  if (node.kind == Node::Kind::Fused || node.op->is_expression()) return plan_loop(planner);
  if (const auto* view = std::get_if<ViewBody>(&node.op->body)) return plan_view(planner, *view);
  if (node.op->name == "concat") return plan_concat(planner);
  if (node.op->name == "take" && !planner.options().device.is_cuda() && planner.call().input(1).dtype == DType::Int64)
    return plan_take_on_cpu(planner);
  if (node.op->name == "contiguous")
    return planner.set_output(0, planner.in_order(planner.stored_arrays(node.inputs).front().dense()));
  // A list of sizes is the same on every run of a plan.
  if (node.op->name == "integer_list")
    return planner.set_output(0, run_op(*node.op, {}, planner.call(), {Device::cpu()}).front().dense());
  const bool is_layer = planner.options().device.is_cuda() ? plan_gpu_layer(planner) : plan_cpu_layer(planner);
  if (!is_layer) plan_kernel(planner, std::get<KernelBody>(node.op->body));
}

}  // namespace ndg::core
