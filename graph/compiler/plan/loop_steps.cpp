// The steps of expressions and fused nodes.
#include "graph/compiler/fusion/fusion.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/operand_views.h"
#include "graph/compiler/plan/steps.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/memory/transfers.h"
#include "loops/cpu/engine.h"
#include "loops/cuda/engine.h"

namespace ndg::core {
namespace {

ValueIds loop_inputs(const Node& node) {
  return node.kind == Node::Kind::Fused ? node.regions[0].captures : node.inputs;
}

// It outlives the planner.
auto tracer_of(const Planner& planner, const Node& node) {
  const bool is_fused = node.kind == Node::Kind::Fused;
  return [region = is_fused ? node.regions[0].graph : nullptr, sizes = planner.sizes(),
          call = is_fused ? std::nullopt : std::optional(planner.call(node))] {
    return call ? trace_expression(*call) : trace_fused(*region, sizes);
  };
}

// The formula depends on which generator is in use, so it is written for each run.
void plan_random_loop(Planner& planner, const Shape& shape) {
  const Values inputs = planner.arrays(planner.node().inputs);
  const Values outputs = planner.make_outputs(common_order(inputs, shape));
  planner.add_step("random loop", joined(inputs, outputs),
                   [trace = tracer_of(planner, planner.node()), device = planner.options().device,
                    from = layouts(inputs), to = layouts(outputs)](std::byte* const* operands) {
                     const auto borrowed = [&](Views views) {
                       operands = place(views, operands);
                       Values arrays;
                       for (const View& view : views) {
                         const bool is_present = view.data != nullptr || view.count() == 0;
                         arrays.push_back(is_present ? NDArray::borrow(view, device, nullptr, true) : Value());
                       }
                       return arrays;
                     };
                     const Values read = borrowed(from);
                     count_host_step();
                     run_loop(trace(), read, {device}, borrowed(to));
                   });
}

// The shape with 1 on each axis along which no input of a map varies.
Shape varying_part(const Program& program, const Shape& shape, const Values& inputs) {
  if (program.uses(Domain::Reduction) || program.uses(Primitive::Position) || element_count(shape) == 0) return shape;
  Shape part(shape.size(), 1);
  for (const Value& input : inputs) {
    if (!input.is_present()) continue;
    const Strides strides = broadcast_strides(input.dense().shape(), input.dense().strides(), shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) part[axis] = strides[axis] != 0 ? shape[axis] : part[axis];
  }
  return part;
}

// Exporters stretch a mask to its full size before they are done with it.
void plan_stretched_map(Planner& planner, const Program& program, const Shape& shape, const Shape& part,
                        Values inputs) {
  for (Value& input : inputs) {
    if (input.is_present())
      input = input.dense().view(part, broadcast_strides(input.dense().shape(), input.dense().strides(), shape));
  }
  Values outputs;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const NDArray& output = outputs.emplace_back(planner.temporary(planner.stored_type(i), part)).dense();
    planner.set_output(i, output.view(shape, broadcast_strides(part, output.strides(), shape)));
  }
  plan_program(planner, "loop", program, part, inputs, outputs);
}

// Whether a node reads one array, and only to sum it over these axes.
bool only_sums(const Planner& planner, const Node* node, AxisSet axes) {
  if (node == nullptr || !is_pure_loop(*node) || loop_inputs(*node).size() != 1) return false;
  const Program program = tracer_of(planner, *node)().program;
  const auto is_input = [&](int index) { return program.instructions[index].primitive == Primitive::Input; };
  const auto is_fitting = [&](const Instruction& each) {
    const bool reads_input = std::ranges::any_of(each.arguments(), is_input);
    return each.primitive == Primitive::Sum ? reads_input : !reads_input && each.domain() != Domain::Reduction;
  };
  const std::vector<bool> is_row_value = program.row_values();
  return program.reduced_axes == axes && !program.uses(Primitive::Position) &&
         std::ranges::all_of(program.instructions, is_fitting) &&
         std::ranges::all_of(program.outputs, [&](int output) { return is_row_value[output]; });
}

// The gradient of a norm's gain is a sum over the rows that its other gradients are found along. So the loop over the
// rows adds most of that up on the way, and leaves the node that sums them far fewer.
bool plan_with_partial_sums(Planner& planner, const Program& written, const Shape& shape, const Values& inputs) {
  const size_t kept = shape.size() - written.reduced_axes.count();
  const AxisSet leading((uint64_t{1} << kept) - 1);
  if (written.reduced_axes.none() || kept == 0 || (leading & written.reduced_axes).any()) return false;
  const std::vector<bool> is_row_value = written.row_values();
  const ValueIds& ids = planner.node().outputs;
  cuda::OutputSet summed;
  Values outputs;
  for (size_t i = 0; i < ids.size(); ++i) {
    summed[i] = !is_row_value[written.outputs[i]] && planner.stored_type(i) == DType::Float32 &&
                only_sums(planner, planner.only_reader(ids[i]), leading);
    outputs.emplace_back(NDArray(planner.stored_type(i), planner.output_shape(i)));
  }
  if (summed.none()) return false;
  const Program program = for_stored_types(written, inputs, outputs);
  const Views from = layouts(inputs);
  Views to = layouts(outputs);
  for (View& view : to) restore_reduced_axes(view, program.reduced_axes, static_cast<int>(shape.size()));
  const Device device = planner.options().device;
  Shape partial = shape;
  std::fill_n(partial.begin(), kept, 1);
  partial[kept - 1] = cuda::count_partial_sums(program, launch_over(device, shape, from, to), summed);
  if (partial[kept - 1] == 0) return false;
  for (size_t i = 0; i < ids.size(); ++i) {
    outputs[i] = planner.temporary(planner.stored_type(i), summed[i] ? partial : planner.output_shape(i));
    planner.set_output(i, outputs[i].dense());
  }
  planner.add_step("loop with partial sums", joined(inputs, outputs), [=](std::byte* const* operands) {
    Views own_from = from;
    Views own_to = to;
    place(own_to, place(own_from, operands));
    cuda::run_with_partial_sums(program, launch_over(device, shape, own_from, own_to), summed, partial[kept - 1]);
  });
  return true;
}

}  // namespace

void plan_loop(Planner& planner) {
  const Node& node = planner.node();
  const Loop loop = tracer_of(planner, node)();
  Shape shape = to_shape(loop.shape);
  if (loop.program.uses(Domain::Random)) return plan_random_loop(planner, shape);
  const Values inputs = planner.stored_arrays(loop_inputs(node));
  if (planner.options().device.is_cuda()) {
    if (inputs.size() == 1 && planner.holds_partial_sums(loop_inputs(node)[0])) shape = inputs[0].dense().shape();
    if (const Shape part = varying_part(loop.program, shape, inputs); part != shape)
      return plan_stretched_map(planner, loop.program, shape, part, inputs);
    if (node.outputs.size() > 1 && plan_with_partial_sums(planner, loop.program, shape, inputs)) return;
  }
  plan_program(planner, "loop", loop.program, shape, inputs, planner.make_outputs(common_order(inputs, shape)));
}

void plan_program(Planner& planner, std::string_view label, const Program& written, const Shape& shape,
                  const Values& inputs, const Values& outputs) {
  if (std::ranges::all_of(outputs, [](const Value& array) { return array.dense().count() == 0; })) return;
  const Program program = for_stored_types(written, inputs, outputs);
  const Device device = planner.options().device;
  const Views from = layouts(inputs);
  Views to = layouts(outputs);
  for (View& view : to) restore_reduced_axes(view, program.reduced_axes, static_cast<int>(shape.size()));
  if (!device.is_cuda())
    return planner.add_step(label, joined(inputs, outputs),
                            cpu::prepare(program, launch_over(device, shape, from, to)));
  cuda::precompile(program, launch_over(device, shape, from, to));
  planner.add_step(label, joined(inputs, outputs), [=](std::byte* const* operands) {
    Views own_from = from;
    Views own_to = to;
    place(own_to, place(own_from, operands));
    run_program(program, launch_over(device, shape, own_from, own_to));
  });
}

}  // namespace ndg::core
