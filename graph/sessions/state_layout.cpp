#include "graph/sessions/state_layout.h"

#include <set>
#include <unordered_set>

#include "graph/build/optional_inputs.h"
#include "loops/loops.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

using Kind = StateLayout::State::Kind;

bool contains(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

bool is_of_encoder(std::string_view name) {
  return name.starts_with("encoder_") || contains(name, ".encoder.") || contains(name, "_cross_");
}

std::vector<std::string> usual_outputs(const std::string& input) {
  std::vector<std::string> names;
  for (const auto& [from, to] :
       std::initializer_list<std::pair<std::string_view, std::string_view>>{{"past_key_values", "present"},
                                                                            {"past", "present"},
                                                                            {"past", "new"},
                                                                            {"initial", "final"},
                                                                            {"_in", "_out"},
                                                                            {"in_", "out_"}}) {
    if (const size_t at = input.rfind(from); at != std::string::npos)
      names.push_back(std::string(input).replace(at, from.size(), to));
  }
  for (const char* prefix : {"present_", "new_", "next_"}) names.push_back(prefix + input);
  // These are the names of PyTorch's recurrent layers, and of Silero's.
  if (input == "h0" || input == "c0" || input == "h" || input == "c") names.push_back(input.substr(0, 1) + "n");
  if (input == "state") names.emplace_back("stateN");
  return names;
}

// Returns the node that joins more to the end of an input, if one gives this output.
const Node* extension(const Graph& graph, ValueId input, ValueId output) {
  const auto found = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return node.kind == Node::Kind::Op && (node.is(ops::concat) || node.op->name == "Concat") &&
           node.outputs[0] == output && node.inputs.front() == input;
  });
  return found != graph.nodes.end() ? &*found : nullptr;
}

StatePairs find_pairs(const Graph& graph) {
  StatePairs pairs;
  for (const ValueId input : graph.inputs) {
    const std::string& name = graph.values[input].name;
    const std::vector<std::string> usual = usual_outputs(name);
    auto output = std::ranges::find_if(
        graph.outputs, [&](ValueId id) { return std::ranges::count(usual, graph.values[id].name) > 0; });
    // PyTorch's exporter names an output after its last op, unless it is told otherwise.
    if (output == graph.outputs.end() && (contains(name, "past") || contains(name, "cache")))
      output = std::ranges::find_if(graph.outputs, [&](ValueId id) { return extension(graph, input, id) != nullptr; });
    if (output != graph.outputs.end()) pairs.emplace_back(name, graph.values[*output].name);
  }
  return pairs;
}

bool is_free(const ValueInfo& value, size_t axis) { return value.shape && (*value.shape)[axis] == kAnySize; }

std::string_view size_name(const ValueInfo& value, size_t axis) {
  return axis < value.size_names.size() ? value.size_names[axis] : std::string_view();
}

// Returns the axis along which a state grows, if it does.
std::optional<int64_t> growing_axis(const Graph& graph, ValueId input, ValueId output) {
  const ValueInfo& past = graph.values[input];
  const int64_t rank = past.shape ? std::ssize(*past.shape) : 0;
  if (const Node* concat = rank > 0 ? extension(graph, input, output) : nullptr) {
    const int64_t axis = checked_axis(concat->attributes.integer("axis"), rank);
    return is_free(past, axis) ? std::optional(axis) : std::nullopt;
  }
  if (rank < 4 && !contains(past.name, "past")) return std::nullopt;
  // The last axis but one is the usual one, and some files have their keys transposed.
  for (const int64_t axis : {rank - 2, rank - 1, rank - 3}) {
    if (axis < 1 || !is_free(past, axis)) continue;
    const std::string_view name = size_name(past, axis);
    const bool keeps_size = !name.empty() && name == size_name(graph.values[output], axis);
    if (!contains(name, "batch") && (!keeps_size || contains(past.name, "past"))) return axis;
  }
  return std::nullopt;
}

bool has_op(const Graph& graph, std::string_view name) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.op_name() == name ||
           std::ranges::any_of(node.regions, [&](const Region& region) { return has_op(*region.graph, name); });
  });
}

}  // namespace

std::shared_ptr<const Model> with_state_as_inputs(std::shared_ptr<const Model> model, StatePairs& pairs) {
  const Graph& graph = model->graph();
  const OptionalInputs optional = optional_inputs(graph);
  if (optional.empty()) return model;
  if (pairs.empty() && find_pairs(graph).empty()) {
    std::unordered_set<std::string_view> computed;
    for (const ValueInfo& value : graph.values) {
      if (value.role == ValueInfo::Role::Computed) computed.insert(value.name);
    }
    for (const auto& [id, shape] : optional) {
      const std::vector<std::string> usual = usual_outputs(graph.values[id].name);
      const auto output = std::ranges::find_if(usual, [&](const std::string& name) { return computed.contains(name); });
      if (output != usual.end()) pairs.emplace_back(graph.values[id].name, *output);
    }
  }
  NamedValues state;
  for (const auto& [input, output] : pairs) state.emplace_back(input, Value());
  const std::shared_ptr<const Model> other = model->overridden_by(state);
  return other ? other : model;
}

StateLayout::StateLayout(const Model& model, const StatePairs& pairs) : results(model.graph().outputs) {
  const Graph& graph = model.graph();
  std::set<ValueId> taken;
  for (const auto& [input_name, output_name] : pairs.empty() ? find_pairs(graph) : pairs) {
    const size_t input = model.input_index(input_name);
    const ValueId output = model.find({output_name}).front();
    require(taken.insert(graph.inputs[input]).second && taken.insert(output).second,
            "state: expected each value once, got '{}' or '{}' again", input_name, output_name);
    const std::optional<int64_t> axis = growing_axis(graph, graph.inputs[input], output);
    const bool is_constant = is_of_encoder(input_name) && contains(input_name, "past");
    states.push_back({is_constant ? Kind::Encoder
                      : axis      ? Kind::Cache
                                  : Kind::Replaced,
                      input, output, axis.value_or(0)});
  }
  require(!states.empty(),
          "the graph has no input and output with the usual names of state, such as "
          "'past_key_values.0.key' and 'present.0.key', so `state` must name some");
  results.erase(std::remove_if(results.begin(), results.end(), [&](ValueId id) { return taken.contains(id); }),
                results.end());

  const auto find = [&](std::initializer_list<std::string_view> names) -> std::optional<size_t> {
    for (const std::string_view name : names) {
      const auto found =
          std::ranges::find(graph.inputs, name, [&](ValueId id) -> std::string_view { return graph.values[id].name; });
      if (found != graph.inputs.end() && !taken.contains(*found)) return found - graph.inputs.begin();
    }
    return std::nullopt;
  };
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const ValueId id = graph.inputs[input];
    if (!taken.contains(id) && is_of_encoder(graph.values[id].name)) states.push_back({Kind::Encoder, input, kAbsent});
  }
  tokens = find({"decoder_input_ids", "input_ids", "tokens", "token_ids", "inputs_embeds"});
  is_compact = has_op(graph, "com.microsoft.GroupQueryAttention") || has_op(graph, "com.microsoft.SparseAttention");
  branch = find({"use_cache_branch"});
  if (!tokens) return;
  mask = find({"decoder_input_ids"}) ? find({"decoder_attention_mask"}) : find({"attention_mask"});
  if (mask && graph.values[graph.inputs[*mask]].shape.value_or(Dims(2)).size() != 2) mask.reset();
  const auto time_name = [&](size_t input) { return size_name(graph.values[graph.inputs[input]], 1); };
  masks_only_new_tokens =
      mask && !has(Kind::Cache) && !time_name(*mask).empty() && time_name(*mask) == time_name(*tokens);
  positions = find({"position_ids"});
  cache_positions = find({"cache_position"});
  // BLOOM and OPT find their positions by a running sum of the mask.
  ignores_padding = mask && !has(Kind::Replaced) && (is_compact || positions || has_op(graph, "CumSum"));
}

NDArray StateLayout::initial(const Model& model, const State& state, const Values& inputs) const {
  const Graph& graph = model.graph();
  const ValueInfo& info = graph.values[graph.inputs[state.input]];
  require(
      info.is_typed() && info.container.kind == Container::Kind::Tensor,
      "input '{}': the graph does not declare it as an array of some dtype and rank, so the first step must feed it",
      info.name);
  const auto named_size = [&](std::string_view name) -> std::optional<int64_t> {
    for (size_t input = 0; input < inputs.size() && !name.empty(); ++input) {
      const std::vector<std::string>& names = graph.values[graph.inputs[input]].size_names;
      const size_t axis = std::ranges::find(names, name) - names.begin();
      if (inputs[input].is_dense() && axis < names.size()) return inputs[input].shape()[axis];
    }
    return std::nullopt;
  };
  const auto has_axes = [](const Value& input) { return input.is_dense() && input.dense().rank() > 0; };
  const auto example = tokens && has_axes(inputs[*tokens]) ? inputs.begin() + static_cast<ptrdiff_t>(*tokens)
                                                           : std::ranges::find_if(inputs, has_axes);
  Shape shape = to_shape(*info.shape);
  if (state.kind != Kind::Replaced && state.axis < std::ssize(shape) && is_free(info, state.axis))
    shape[state.axis] = 0;
  bool has_batch = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != kAnySize) continue;
    std::optional<int64_t> size = named_size(size_name(info, axis));
    // The first size that may vary is taken for the batch.
    if (!std::exchange(has_batch, true) && !size && example != inputs.end()) size = example->shape().front();
    if (!size && state.kind == Kind::Cache) size = 0;
    require(size.has_value(), "input '{}': no feed shows the size of its axis {}, so the first step must feed it",
            info.name, axis);
    shape[axis] = *size;
  }
  NDArray zeros(*info.dtype, shape, model.device());
  if (zeros.count() > 0) fill(model.device(), ArrayAccess::write(zeros, model.device()), 0);
  return zeros;
}

}  // namespace ndg::core
