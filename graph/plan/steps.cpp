#include "graph/plan/steps.h"

#include <deque>

#include "graph/fusion/fusion.h"
#include "graph/plan/narrowing.h"
#include "graph/runner.h"
#include "helpers/cpu/indexing.h"
#include "helpers/indexing.h"
#include "libnd4j/file_table.h"
#include "libnd4j/transfers.h"
#include "loops/cpu/engine.h"
#include "loops/cuda/engine.h"

namespace ndg::core {
namespace {

using Views = SmallVector<View, 4>;

Views layouts(const Values& arrays) {
  Views views;
  for (const Value& array : arrays) views.push_back(layout_of(array));
  return views;
}

template <typename List>
std::byte* const* place(List& views, std::byte* const* addresses) {
  for (View& view : views) view.data = *addresses++;
  return addresses;
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool is_empty(const Values& arrays) {
  return std::ranges::all_of(arrays, [](const Value& array) { return array.dense().count() == 0; });
}

Values make_outputs(Planner& planner, const Axes& order) {
  Values outputs;
  for (size_t i = 0; i < planner.node().outputs.size(); ++i) outputs.emplace_back(planner.make_output(i, order));
  return outputs;
}

Values borrowed(const Views& views, Device device) {
  Values arrays;
  for (const View& view : views)
    arrays.push_back(view.data != nullptr || view.count() == 0 ? NDArray::borrow(view, device, nullptr, true)
                                                               : Value());
  return arrays;
}

void plan_loop(Planner& planner) {
  const Node& node = planner.node();
  const bool is_fused = node.kind == Node::Kind::Fused;
  const bool is_random = !is_fused && node.op->behaviour != Behaviour::Pure;
  const ValueIds& uses = is_fused ? node.regions[0].captures : node.inputs;
  const Values inputs = is_random ? planner.arrays(uses) : planner.stored_arrays(uses);
  const auto trace = [region = is_fused ? node.regions[0].graph : nullptr, sizes = planner.sizes(),
                      call = is_fused ? std::nullopt : std::optional(planner.call())] {
    return call ? trace_expression(*call) : trace_fused(*region, sizes);
  };
  const Loop loop = trace();
  const Shape shape = to_shape(loop.shape);
  const Values outputs = make_outputs(planner, common_order(inputs, shape));
  if (!loop.program.uses(Domain::Random)) return plan_program(planner, "loop", loop.program, shape, inputs, outputs);

  // The formula depends on which generator is in use, so it is written for each run.
  planner.add_step("random loop", joined(inputs, outputs),
                   [trace, device = planner.options().device, from = layouts(inputs),
                    to = layouts(outputs)](std::byte* const* operands) {
                     Views own_from = from;
                     Views own_to = to;
                     place(own_to, place(own_from, operands));
                     count_host_step();
                     run_loop(trace(), borrowed(own_from, device), {device}, borrowed(own_to, device));
                   });
}

void plan_view(Planner& planner, const ViewBody& view) {
  const Call call = planner.call();
  const NDArray input = planner.stored_arrays(planner.node().inputs).front().dense();
  const Shape shape = planner.output_shape(0);
  const std::optional<NDArray> result = view.look(input, shape, call);
  planner.set_output(0, result ? *result : view.look(planner.in_order(input), shape, call).value());
}

// The result has the layout of the largest part, so that channels that are last stay last.
void plan_concat(Planner& planner) {
  const Values parts = planner.stored_arrays(planner.node().inputs);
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
  const helpers::Lines lines =
      helpers::lines_along(source.shape(), checked_axis(planner.call().integer("axis"), source.rank()));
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

void run_on_host(const KernelBody& kernel, const Operands& on_card, const Call& call) {
  const auto bytes_of = [](const View& dense) { return dense.count() * size_of(dense.dtype); };
  std::deque<Staged> staged;
  std::deque<Scratch> copies;
  Operands operands = on_card;
  operands.device = Device::cpu();
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    if (!call.has_input(i)) continue;
    const View& source = staged.emplace_back(on_card.device, on_card.inputs[i], on_card.inputs[i].dtype);
    operands.inputs[i] = copies.emplace_back(Device::cpu(), source.dtype, source.shape);
    download(on_card.device, operands.inputs[i].data, source.data, bytes_of(source));
  }
  for (View& output : operands.outputs) output = copies.emplace_back(Device::cpu(), output.dtype, output.shape);
  kernel.run(operands, call);
  for (size_t i = 0; i < operands.outputs.size(); ++i)
    upload(on_card.device, on_card.outputs[i].data, operands.outputs[i].data, bytes_of(operands.outputs[i]));
}

void plan_kernel(Planner& planner, const KernelBody& kernel) {
  const bool keeps_type = keeps_stored_type(*planner.node().op);
  const Values inputs = keeps_type ? planner.stored_arrays(planner.node().inputs) : planner.arrays(planner.node().inputs);
  const Axes order = kernel.keeps_layout ? memory_order(inputs[0].dense().shape(), inputs[0].dense().strides()) : Axes();
  const Values outputs = keeps_type ? Values{planner.make_output(0, order, inputs[0].dense().dtype())} : make_outputs(planner, order);
  const Views results = layouts(outputs);
  const Operands layout{planner.options().device, layouts(inputs), {results.begin(), results.end()}, {}};
  const bool leaves_card = kernel.is_host_work && layout.device.is_cuda();
  planner.add_step(leaves_card ? "host fallback" : "kernel", joined(inputs, outputs),
                   [&kernel, call = planner.call(), layout, leaves_card](std::byte* const* addresses) {
                     Operands operands = layout;
                     place(operands.outputs, place(operands.inputs, addresses));
                     leaves_card ? run_on_host(kernel, operands, call) : kernel.run(operands, call);
                   });
}

}  // namespace

void plan_program(Planner& planner, std::string_view label, const Program& written, const Shape& shape,
                  const Values& inputs, const Values& outputs) {
  if (is_empty(outputs)) return;
  const Program program = for_stored_types(written, inputs, outputs);
  const Device device = planner.options().device;
  const Views from = layouts(inputs);
  Views to = layouts(outputs);
  for (View& view : to) restore_reduced_axes(view, program.reduced_axes, static_cast<int>(shape.size()));
  const auto launch = [device, shape](const Views& read, const Views& written) -> Launch {
    return {device, shape, {read.data(), read.size()}, {written.data(), written.size()}};
  };
  if (!device.is_cuda())
    return planner.add_step(label, joined(inputs, outputs), cpu::prepare(program, launch(from, to)));
  cuda::announce(program, launch(from, to));
  planner.add_step(label, joined(inputs, outputs), [=](std::byte* const* operands) {
    Views own_from = from;
    Views own_to = to;
    place(own_to, place(own_from, operands));
    run_program(program, launch(own_from, own_to));
  });
}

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
  const bool is_layer = planner.options().device.is_cuda() ? plan_card_layer(planner) : plan_cpu_layer(planner);
  if (!is_layer) plan_kernel(planner, std::get<KernelBody>(node.op->body));
}

}  // namespace ndg::core
