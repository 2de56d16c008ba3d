#include "graph/runtime/interpreter.h"

#include <algorithm>

#include "graph/backends/backend.h"
#include "graph/compiler/fusion/fusion.h"
#include "graph/runtime/loop_appends.h"
#include "ir/read_counts.h"
#include "libnd4j/array/reused_arrays.h"
#include "libnd4j/deferred_error.h"
#include "libnd4j/interruption.h"

namespace ndg::core {
namespace {

Values look_up(const ValueIds& ids, const Interpreter::Lookup& values) {
  Values found;
  for (ValueId id : ids) found.push_back(id == kAbsent ? Value() : values(id));
  return found;
}

bool is_true(const Value& condition) {
  const NDArray& array = condition.dense();
  require(array.dtype() == DType::Bool && array.count() == 1, "condition: expected one bool, got {}", type_of(array));
  return *ArrayAccess::read(array).data != std::byte{0};
}

int64_t common_length(const Values& sequences) {
  const Shape first = sequences[0].dense().shape();
  for (const Value& sequence : sequences) {
    const Shape shape = sequence.dense().shape();
    require(!shape.empty() && shape[0] == first[0], "sequences: expected equal lengths, got {} and {}", first, shape);
  }
  return first[0];
}

}  // namespace

Values Interpreter::run(const Graph& graph, const Values& inputs, const ValueIds& wanted) const {
  const std::vector<const Node*> nodes = graph.nodes_leading_to(wanted);
  std::vector<int> reads = count_reads(graph, nodes, wanted);
  std::vector<Value> values(graph.values.size());
  std::vector<std::string> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    values[id] = inputs[i];
    if (reads[id] > 0 && !inputs[i].is_present()) missing.push_back(fmt::format("'{}'", graph.values[id].name));
  }
  require(missing.empty(), "missing input {}", fmt::join(missing, ", "));

  const Lookup find = [&](ValueId id) { return values[id].is_present() ? values[id] : graph.values[id].contents; };
  for (const Node* node : nodes) {
    Values results = run_node(graph, *node, find);
    for (size_t i = 0; i < results.size(); ++i) {
      if (reads[node->outputs[i]] > 0) values[node->outputs[i]] = std::move(results[i]);
    }
    for (ValueId used : node->uses()) {
      if (--reads[used] == 0) values[used] = {};
    }
  }
  return look_up(wanted, find);
}

Values Interpreter::run_node(const Graph& graph, const Node& node, const Lookup& values) const {
  return ErrorContext::run([&] { return node.describe(); },
                           [&] {
                             const auto start = profile_ != nullptr ? profile_->now() : Profile::Clock::time_point();
                             Values results = compute(graph, node, values);
                             require(results.size() >= node.outputs.size(), "expected {} results, got {}",
                                     node.outputs.size(), results.size());
                             results.resize(node.outputs.size());
                             Types types;
                             for (size_t i = 0; i < results.size(); ++i) {
                               if (!results[i].is_tensor()) continue;
                               const Value& result = results[i];
                               const DType declared = graph.values[node.outputs[i]].dtype.value_or(result.dtype());
                               if (profile_ != nullptr) types.push_back({declared, to_dims(result.shape())});
                               if (declared != result.dtype()) results[i] = copy_of(result, declared, result.home());
                             }
                             if (profile_ != nullptr) {
                               profile_->record(node, falls_back_to_host(node) ? "host fallback" : "unplanned", types,
                                                start);
                               profile_->outline(graph, node);
                             }
                             return results;
                           });
}

bool Interpreter::falls_back_to_host(const Node& node) const {
  return options_.device && has_own_memory(*options_.device) && node.kind == Node::Kind::Op && node.op->is_host_work();
}

Values Interpreter::compute(const Graph& graph, const Node& node, const Lookup& values) const {
  poll_interruption();
  Values inputs = look_up(node.inputs, values);
  switch (node.kind) {
    case Node::Kind::If: return run_region(node.regions[is_true(inputs[0]) ? 0 : 1], {}, values);
    case Node::Kind::While: return run_while(node, std::move(inputs), values);
    case Node::Kind::Fused:
      if (!options_.optimize) return run_region(node.regions[0], {}, values);
      return run_loop(trace_fused(*node.regions[0].graph, sizes_), look_up(node.regions[0].captures, values), options_);
    default: break;
  }
  Attributes attributes = node.attributes.bound(sizes_);
  for (const auto& [attribute, input] : node.attribute_inputs) attributes.read(attribute, values(input).dense());
  Values supplied;
  for (size_t i = 0; reused_ != nullptr && !node.is_view() && i < node.outputs.size(); ++i) {
    const ValueInfo& output = graph.values[node.outputs[i]];
    supplied.emplace_back(reused_->next(*output.dtype, to_shape(bound(*output.shape, sizes_))));
  }
  return run_op(*node.op, inputs, std::move(attributes), options_, supplied);
}

Values Interpreter::run_region(const Region& region, Values arguments, const Lookup& values) const {
  for (ValueId captured : region.captures) arguments.push_back(values(captured));
  return run_region_ ? run_region_(region, arguments) : Interpreter(options_, sizes_).run(*region.graph, arguments);
}

// With no slices, only what is known or declared about one can give the type.
NDArray Interpreter::stacked(const std::vector<NDArray>& slices, const ValueInfo& slice) const {
  Type type = slices.empty() ? Type{slice.dtype.value_or(DType::Float32), bound(slice.shape.value_or(Dims()), sizes_)}
                             : type_of(slices[0]);
  std::ranges::replace(type.shape, Dim(kAnySize), Dim(0));
  const Device device = options_.device.value_or(Device::cpu());
  const NDArray stack(type.dtype, to_shape(joined({std::ssize(slices)}, type.shape)), device);
  for (int64_t trip = 0; trip < std::ssize(slices); ++trip) {
    require(slices[trip].shape() == slices[0].shape(), "trip {} gives the shape {} to stack, and the first gave {}",
            trip, slices[trip].shape(), type.shape);
    assign(slices[trip], stack[trip], device);
  }
  return stack;
}

Values Interpreter::run_while(const Node& node, Values inputs, const Lookup& values) const {
  const Values sequences(inputs.begin() + static_cast<ptrdiff_t>(node.carried), inputs.end());
  const int64_t length = sequences.empty() ? 0 : common_length(sequences);
  Values carried = std::move(inputs);
  carried.resize(node.carried);
  std::vector<std::vector<NDArray>> slices(std::max(node.outputs.size(), node.carried) - node.carried);
  LoopAppends appends(node, options_);
  for (int64_t trip = 0; sequences.empty() ? is_true(run_region(node.regions[1], carried, values)[0]) : trip < length;
       ++trip) {
    poll_interruption();
    for (const Value& sequence : sequences) carried.emplace_back(sequence.dense()[trip]);
    carried = run_region(node.regions[0], std::move(carried), values);
    for (size_t i = 0; i < slices.size(); ++i) slices[i].push_back(carried[node.carried + i].dense());
    carried.resize(node.carried);
    appends.set_aside(carried);
  }
  appends.put_back(carried);
  const Graph& body = *node.regions[0].graph;
  for (size_t i = 0; i < slices.size(); ++i)
    carried.emplace_back(stacked(slices[i], body.values[body.outputs[node.carried + i]]));
  return carried;
}

}  // namespace ndg::core
