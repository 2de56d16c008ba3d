#include "graph/direct/direct_loop.h"

#include "graph/backends/backend.h"
#include "graph/compiler/fusion/fusion.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/planner.h"
#include "libnd4j/array/overlap.h"

namespace ndg::core {
namespace {

// This is one of a loop's inputs: a view of one of the call's inputs, a constant, or neither if it is absent.
struct Source {
  Value array{};
  int input = kAbsent;
  int64_t first_offset = 0;  // The input's first element lies this far into the array's buffer.

  int64_t shift() const { return (array.dense().offset() - first_offset) * size_of(array.dtype()); }
};
using Sources = SmallVector<Source, 4>;

Source source_for(const Views& inputs, int input) {
  const NDArray array = array_like(inputs[input]);
  return {array, input, array.offset()};
}

// Gives the program one result for each output, of that output's dtype.
Program for_outputs(const Program& program, const Views& outputs) {
  Formula formula;
  formula.reduce_over(program.reduced_axes);
  const std::vector<Expr> values =
      formula.copy(program, [&](size_t index, DType dtype) { return formula.input(index, dtype); });
  Exprs results;
  for (const View& output : outputs) results.push_back(cast(values[program.outputs[results.size()]], output.dtype));
  return formula.finish(results);
}

bool reads(const Program& program, size_t source) {
  return std::ranges::any_of(program.instructions, [&](const Instruction& each) {
    return each.primitive == Primitive::Input && each.immediate == source;
  });
}

bool has_same_elements(const View& input, const View& output, const Shape& shape) {
  const Strides strides = broadcast_strides(input.shape, input.strides, shape);
  const auto agrees = [&](int64_t axis) { return shape[axis] == 1 || strides[axis] == output.strides[axis]; };
  return input.data == output.data && size_of(input.dtype) == size_of(output.dtype) && output.shape == shape &&
         std::ranges::all_of(all_axes(output.rank()), agrees);
}

// Notes whether the loop overwrites what it reads, and returns false if it would do so before reading it.
bool settle_overlap(LoopLayout& layout, const Program& program, const Sources& sources, const Views& inputs) {
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].input == kAbsent || !reads(program, i)) continue;
    const View& whole = inputs[sources[i].input];
    View read = layout.inputs[i];
    read.data = whole.data + sources[i].shift();
    for (const View& output : layout.outputs) {
      if (!may_overlap(whole, output)) continue;
      if (whole.data != output.data || !has_same_elements(read, output, layout.shape)) return false;
      layout.is_in_place = true;
    }
  }
  const auto is_input = [&](int result) { return program.instructions[result].primitive == Primitive::Input; };
  return !layout.is_in_place || program.outputs.size() == 1 || std::ranges::none_of(program.outputs, is_input);
}

DirectCall with_addresses(std::shared_ptr<const Kernel> kernel, const Sources& sources, size_t first_output,
                          size_t output_count) {
  struct Place {
    int operand;
    intptr_t offset;  // For a constant, this is its address.
  };
  SmallVector<Place, 4> places;
  const auto constants = std::make_shared<std::vector<ArrayAccess>>();
  for (const Source& source : sources) {
    if (source.input != kAbsent) {
      places.push_back({source.input, source.shift()});
    } else {
      const std::byte* data =
          source.array.is_present() ? constants->emplace_back(ArrayAccess::read(source.array.dense())).data : nullptr;
      places.push_back({kAbsent, reinterpret_cast<intptr_t>(data)});
    }
  }
  for (size_t i = 0; i < output_count; ++i) places.push_back({static_cast<int>(first_output + i), 0});
  return [kernel = std::move(kernel), places, constants](std::byte* const* operands) {
    SmallVector<std::byte*, 8> addresses;
    for (const auto [operand, offset] : places) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      addresses.push_back(operand != kAbsent ? operands[operand] + offset : reinterpret_cast<std::byte*>(offset));
    }
    kernel->run({addresses.data()});
  };
}

DirectCall prepare(const Loop& loop, const Sources& sources, const Views& inputs, const Views& outputs) {
  if (loop.program.uses(Domain::Random)) return {};
  Values written;
  for (const View& output : outputs) {
    const Shape shape = to_shape(loop.outputs[written.size()].shape);
    const std::optional<Strides> strides = reshaped_strides(output.shape, output.strides, shape);
    if (!strides || element_count(shape) == 0) return {};
    written.emplace_back(array_like({nullptr, output.dtype, shape, *strides}));
  }
  Values read;
  for (const Source& source : sources) read.push_back(source.array);
  const Program program = for_outputs(loop.program, outputs);
  LoopLayout layout(program, to_shape(loop.shape), read, written);
  for (size_t i = 0; i < outputs.size(); ++i) layout.outputs[i].data = outputs[i].data;
  if (!settle_overlap(layout, program, sources, inputs)) return {};
  return with_addresses(backend_for(Device::cpu()).prepare_loop("loop", program, layout, Device::cpu()), sources,
                        inputs.size(), outputs.size());
}

}  // namespace

DirectCall prepare_direct_loop(const Loop& loop, const Call& call, const Views& inputs, const Views& outputs) {
  Sources sources;
  for (int next = 0; sources.size() < call.input_count();)
    sources.push_back(call.has_input(sources.size()) ? source_for(inputs, next++) : Source());
  return prepare(loop, sources, inputs, outputs);
}

DirectCall prepare_direct_loop(const Graph& graph, SizeBinding sizes, const Views& inputs, const Views& outputs) {
  std::vector<Source> known(graph.values.size());
  for (size_t id = 0; id < known.size(); ++id) known[id].array = graph.values[id].contents;
  for (int input = 0; const ValueId id : graph.inputs) known[id] = source_for(inputs, input++);
  for (const Node& node : graph.nodes) {
    if (is_pure_loop(node) && node.outputs == graph.outputs) {
      Sources sources;
      for (const ValueId id : loop_inputs(node)) sources.push_back(id != kAbsent ? known[id] : Source());
      return prepare(bound_loop(graph, node, sizes), sources, inputs, outputs);
    }
    const auto* view = node.kind == Node::Kind::Op ? std::get_if<ViewBody>(&node.op->body) : nullptr;
    if (view == nullptr) return {};
    Source seen = known[node.inputs[0]];
    const Shape shape = to_shape(bound(*graph.values[node.outputs[0]].shape, sizes));
    const std::optional<NDArray> array = view->look(seen.array.dense(), shape, bound_call(graph, node, sizes));
    if (!array) return {};
    seen.array = *array;
    known[node.outputs[0]] = seen;
  }
  if (graph.outputs.size() != 1) return {};
  const Source& result = known[graph.outputs[0]];
  const Type type = type_of(result.array.dense());
  return prepare({identity_program(type.dtype), type.shape, {type}, {}}, {result}, inputs, outputs);
}

}  // namespace ndg::core
