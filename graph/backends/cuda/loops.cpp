// Loops on CUDA. Each is a JIT-compiled kernel, and two common shapes of work get cheaper ones.
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/planner.h"
#include "loops/cuda/engine.h"

namespace ndg::core::cuda_backend {
namespace {

// Returns the shape with 1 on each axis along which no input of a map varies.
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

// Exporters broadcast a mask to its full size before they are done with it.
void plan_broadcast_map(Planner& planner, const Program& program, const Shape& shape, const Shape& part,
                        Values inputs) {
  for (Value& input : inputs) {
    if (input.is_present())
      input = input.dense().view(part, broadcast_strides(input.dense().shape(), input.dense().strides(), shape));
  }
  Values outputs;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const NDArray& output = outputs.emplace_back(planner.temporary(planner.output_dtype(i), part, {})).dense();
    planner.set_output(i, output.view(shape, broadcast_strides(part, output.strides(), shape)));
  }
  planner.add_loop("loop", program, part, inputs, outputs);
}

// Tells whether a node reads one array, and only to sum it over these axes.
bool only_sums(const Planner& planner, const Node* node, AxisSet axes) {
  if (node == nullptr || !is_pure_loop(*node) || loop_inputs(*node).size() != 1) return false;
  const Program program = planner.loop_of(*node).program;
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
    summed[i] = !is_row_value[written.outputs[i]] && planner.output_dtype(i) == DType::Float32 &&
                only_sums(planner, planner.only_reader(ids[i]), leading);
    outputs.emplace_back(NDArray(planner.output_dtype(i), planner.output_shape(i)));
  }
  if (summed.none()) return false;
  const Program program = for_stored_types(written, inputs, outputs);
  const LoopLayout layout(program, shape, inputs, outputs);
  const Device device = planner.device();
  const int64_t rows = cuda::count_partial_sums(program, layout.launch_on(device), summed);
  if (rows == 0) return false;
  Shape partial = shape;
  std::fill_n(partial.begin(), kept, 1);
  partial[kept - 1] = rows;
  planner.add_step([&] {
    planner.bind_all(inputs);
    for (size_t i = 0; i < ids.size(); ++i) {
      const NDArray output =
          planner.temporary(planner.output_dtype(i), summed[i] ? partial : planner.output_shape(i), {});
      planner.set_output(i, output);
      planner.bind(output);
    }
    return make_kernel("loop with partial sums", [=](const RunContext& run) {
      cuda::run_with_partial_sums(program, layout.with_addresses(run).launch_on(device), summed, rows);
    });
  });
  return true;
}

}  // namespace

std::unique_ptr<Kernel> prepare_jit_loop(std::string_view name, const Program& program, const LoopLayout& layout,
                                         Device device) {
  cuda::precompile(program, layout.launch_on(device));
  return make_kernel(name,
                     [=](const RunContext& run) { cuda::run(program, layout.with_addresses(run).launch_on(device)); });
}

void plan_jit_loop(Planner& planner, const Program& program, const Shape& shape, const Values& inputs) {
  // A loop that sums partial sums has fewer rows to go through than the graph declares.
  const bool has_fewer_rows = inputs.size() == 1 && inputs[0].is_present() &&
                              inputs[0].shape() != planner.declared_shape(loop_inputs(planner.node())[0]);
  const Shape own = has_fewer_rows ? inputs[0].shape() : shape;
  if (const Shape part = varying_part(program, own, inputs); part != own)
    return plan_broadcast_map(planner, program, own, part, inputs);
  if (planner.output_count() > 1 && plan_with_partial_sums(planner, program, own, inputs)) return;
  planner.backend().Backend::plan_loop(planner, program, own, inputs);
}

}  // namespace ndg::core::cuda_backend
