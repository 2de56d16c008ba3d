#include "graph/build/graph_builder.h"

#include <algorithm>

#include "graph/build/shape_inference.h"
#include "graph/custom/user_ops.h"
#include "graph/eager/plain_inputs.h"
#include "ir/suggestions.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/autodiff/reverse_mode.h"
#include "ops/core/plain_numbers.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

void expect_condition(const ValueInfo& value) {
  const auto is_one = [](const Dim& size) { return size.is(1) || size.is(kAnySize); };
  const Type type{value.dtype.value_or(DType::Bool), value.shape.value_or(Dims())};
  require(type.dtype == DType::Bool && std::ranges::all_of(type.shape, is_one), "condition: expected one bool, got {}",
          type);
}

std::vector<ValueInfo> results_of(const Region& region) {
  std::vector<ValueInfo> results;
  for (const ValueId id : region.graph->outputs) results.push_back(region.graph->values[id]);
  return results;
}

std::vector<ValueInfo> joined(std::vector<ValueInfo> first, const std::vector<ValueInfo>& second,
                              std::string_view what) {
  require(first.size() == second.size(), "{}: expected {} results, got {}", what, first.size(), second.size());
  for (size_t i = 0; i < first.size(); ++i) {
    const DType expected = first[i].dtype.value_or(second[i].dtype.value_or(DType::Bool));
    require(second[i].dtype.value_or(expected) == expected, "{}: expected {} for result {}, got {}", what, expected, i,
            second[i].dtype.value_or(expected));
    first[i] = either(first[i], second[i]);
  }
  return first;
}

}  // namespace

GraphBuilder::GraphBuilder(Graph start) : open_{0} {
  scopes_.push_back({RegionBuilder(), 0});
  graph() = std::move(start);
  for (const ValueInfo& value : graph().values) names_.claim(value.name);
  complete_nodes();
}

// What is wrong with a node that the user did not write is left for a run to report.
void GraphBuilder::complete_nodes() {
  for (const Node& node : graph().nodes) {
    if (std::ranges::all_of(node.outputs, [&](ValueId id) { return graph().values[id].is_typed(); })) continue;
    std::vector<ValueInfo> results;
    try {
      if (node.kind == Node::Kind::Op) results = infer_results(graph(), node);
    } catch (const Error&) {
      results.clear();
    }
    results.resize(node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      ValueInfo& value = graph().values[node.outputs[i]];
      if (value.name.empty()) value.name = names_.make(fmt::format("{}/{}", node.name, node.op_name()));
      if (!value.dtype) value.dtype = results[i].dtype;
      if (!value.shape) value.shape = results[i].shape;
    }
  }
}

const GraphBuilder::Location& GraphBuilder::location_of(Symbol symbol) const {
  require(symbol >= 0 && symbol < std::ssize(locations_), "expected one of the builder's {} symbols, got {}",
          locations_.size(), symbol);
  require(!locations_[symbol].number, "a plain number can only be an op's input; make it a constant");
  return locations_[symbol];
}

std::optional<Scalar> GraphBuilder::number_of(Symbol symbol) const {
  return symbol >= 0 && symbol < std::ssize(locations_) ? locations_[symbol].number : std::nullopt;
}

Symbol GraphBuilder::symbol_for(size_t scope, ValueId id) {
  locations_.push_back({scope, id});
  return static_cast<Symbol>(locations_.size()) - 1;
}

const ValueInfo& GraphBuilder::info(Symbol symbol) const {
  const auto& [scope, id, _] = location_of(symbol);
  return scopes_[scope].builder.graph.values[id];
}

ValueId GraphBuilder::id_here(Symbol symbol) {
  auto [scope, id, _] = location_of(symbol);
  auto inner = std::ranges::find(open_, scope);
  require(inner != open_.end(), "'{}' is used outside the branch or loop that made it", info(symbol).name);
  while (++inner != open_.end()) id = scopes_[*inner].builder.capture(id);
  return id;
}

ValueIds GraphBuilder::ids_here(const Symbols& symbols, bool may_be_absent) {
  ValueIds ids;
  for (const Symbol symbol : symbols) ids.push_back(may_be_absent && symbol == kAbsent ? kAbsent : id_here(symbol));
  return ids;
}

Symbol GraphBuilder::add_leaf(ValueInfo info) {
  constexpr std::array kStems = {"input", "constant", "variable"};
  require(info.name.empty() || names_.claim(info.name), "another value is named '{}'", info.name);
  if (info.name.empty()) info.name = names_.make(kStems.at(static_cast<size_t>(info.role)));
  Graph& whole = scopes_.front().builder.graph;
  const ValueId id = whole.add_value(std::move(info));
  if (whole.values[id].role == ValueInfo::Role::Input) whole.inputs.push_back(id);
  return symbol_for(0, id);
}

Symbol GraphBuilder::add_number(const Scalar& number) {
  locations_.push_back({0, kAbsent, number});
  return static_cast<Symbol>(locations_.size()) - 1;
}

Symbol GraphBuilder::constant_of(const Scalar& number, DType dtype) {
  return add_leaf({"", ValueInfo::Role::Constant, dtype, Dims(), array_of_scalars({number}, dtype, {})});
}

// If some of the dtypes are not known yet, a node applies the rule once they are.
Symbol GraphBuilder::number_beside(const Scalar& number, const Symbols& others) {
  std::vector<DType> dtypes;
  for (const Symbol other : others) {
    if (const std::optional<DType> known = info(other).dtype) dtypes.push_back(*known);
  }
  if (dtypes.size() == others.size()) return constant_of(number, dtype_beside(number, dtypes));
  const OpDecl& op = Registry::get().at("number_beside");
  Symbols inputs = {constant_of(number, number.is_floating() ? DType::Float64 : dtype_beside(number, {}))};
  inputs.insert(inputs.end(), others.begin(), others.end());
  return call(op, bind_named(op, inputs.size(), {}), inputs).front();
}

Symbols GraphBuilder::with_numbers_typed(const OpDecl& op, const Binding& binding, Symbols given) {
  Symbols arrays;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == kAbsent || number_of(given[i])) continue;
    const InputSpec* spec = spec_of(op, binding, i);
    if (spec == nullptr || spec->types != TypeSet::List) arrays.push_back(given[i]);
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (const std::optional<Scalar> number = number_of(given[i]))
      given[i] = number_beside(*number, takes_data(op, binding, i) ? arrays : Symbols());
  }
  return given;
}

Symbols GraphBuilder::add_node(Node node, std::vector<ValueInfo> results) {
  node.name = names_.make(std::string(node.op_name()));
  Symbols symbols;
  for (ValueInfo& result : results) {
    result.name = symbols.empty() ? node.name : names_.make(fmt::format("{}:{}", node.name, symbols.size()));
    symbols.push_back(symbol_for(open_.back(), node.outputs.emplace_back(graph().add_value(std::move(result)))));
  }
  graph().nodes.push_back(std::move(node));
  return symbols;
}

Symbols GraphBuilder::call(const OpDecl& op, Binding binding, const Symbols& given) {
  Node node{.op = &op};
  hold_op_of(node);
  const ValueIds inputs = ids_here(with_numbers_typed(op, binding, given), true);
  node.bind(std::move(binding), inputs);
  std::vector<ValueInfo> results = infer_results(graph(), node);
  if (results.empty()) results.resize(1);
  return add_node(std::move(node), std::move(results));
}

Symbols GraphBuilder::gradients(const Symbols& results, const Symbols& upstream, const Symbols& sources) {
  require(open_.size() == 1, "gradients cannot be taken inside a branch or a loop");
  const ValueIds from = ids_here(results);
  const ValueIds arriving = ids_here(upstream, true);
  const ValueIds to = ids_here(sources);
  for (const Symbol source : sources) {
    const DType dtype = info(source).dtype.value_or(DType::Float32);
    require(is_floating(dtype), "wrt: expected floating values, and '{}' is {}", info(source).name, dtype);
  }
  ReverseMode reverse(graph(), to);
  for (size_t i = 0; i < from.size(); ++i) {
    reverse.name_nodes(graph().values[from[i]].name);
    reverse.seed(from[i], reverse.add_node(gradient_seed(), {from[i], arriving.at(i)}));
  }
  reverse.run();
  ValueIds found;
  for (const ValueId source : to) {
    reverse.name_nodes(graph().values[source].name);
    const ValueId gradient = found.emplace_back(reverse.gradient_or_zeros(source));
    graph().values[gradient].name = names_.make(graph().values[source].name + "/gradient");
    graph().values[gradient].dtype = graph().values[source].dtype;
    graph().values[gradient].shape = graph().values[source].shape;
  }
  complete_nodes();
  Symbols symbols;
  for (const ValueId gradient : found) symbols.push_back(symbol_for(0, gradient));
  return symbols;
}

Symbols GraphBuilder::begin_region(const Symbols& like) {
  require(open_.size() <= kMaxRegionDepth, "branches and loops may nest at most {} deep", kMaxRegionDepth);
  std::vector<ValueInfo> arguments;
  for (const Symbol symbol : like) arguments.push_back(either(info(symbol), info(symbol)));
  scopes_.push_back({RegionBuilder(&scopes_[open_.back()].builder), open_.back()});
  open_.push_back(scopes_.size() - 1);
  Symbols symbols;
  for (ValueInfo& argument : arguments) {
    argument.name = names_.make("carried");
    argument.role = ValueInfo::Role::Input;
    symbols.push_back(symbol_for(open_.back(), graph().inputs.emplace_back(graph().add_value(std::move(argument)))));
  }
  return symbols;
}

int32_t GraphBuilder::end_region(const Symbols& results) {
  require(open_.size() > 1, "no region has begun");
  graph().outputs = ids_here(results);
  const size_t number = open_.back();
  scopes_[number].region = scopes_[number].builder.finish_region();
  open_.pop_back();
  return static_cast<int32_t>(number);
}

void GraphBuilder::abandon_region() {
  require(open_.size() > 1, "no region has begun");
  open_.pop_back();
}

const Region& GraphBuilder::region_at(int32_t number, size_t arguments) const {
  const Scope* scope = number >= 0 && number < std::ssize(scopes_) ? &scopes_[number] : nullptr;
  if (scope == nullptr || !scope->region || scope->parent != open_.back())
    fail(Status::InvalidArgument, "expected a region that has ended in this graph or region, got {}", number);
  const size_t taken = scope->region->graph->inputs.size() - scope->region->captures.size();
  require(taken == arguments, "expected a region of {} arguments, got one of {}", arguments, taken);
  return *scope->region;
}

Symbols GraphBuilder::branch(Symbol condition, int32_t if_true, int32_t if_false) {
  expect_condition(info(condition));
  Node node{.kind = Node::Kind::If,
            .inputs = ids_here({condition}),
            .regions = {region_at(if_true, 0), region_at(if_false, 0)}};
  std::vector<ValueInfo> results =
      joined(results_of(node.regions[0]), results_of(node.regions[1]), "the second branch");
  require(!results.empty(), "the branches have no results");
  return add_node(std::move(node), std::move(results));
}

Symbols GraphBuilder::loop(const Symbols& initial, int32_t condition, int32_t body) {
  require(!initial.empty(), "a loop needs a value to carry");
  Node node{.kind = Node::Kind::While,
            .inputs = ids_here(initial),
            .regions = {region_at(body, initial.size()), region_at(condition, initial.size())},
            .carried = initial.size()};
  const std::vector<ValueInfo> tested = results_of(node.regions[1]);
  require(tested.size() == 1, "condition: expected one result, got {}", tested.size());
  expect_condition(tested[0]);
  std::vector<ValueInfo> carried;
  for (const Symbol symbol : initial) carried.push_back(info(symbol));
  std::vector<ValueInfo> results = joined(carried, results_of(node.regions[0]), "the loop's body");
  return add_node(std::move(node), std::move(results));
}

Symbol GraphBuilder::find(const std::string& name) {
  const std::vector<ValueInfo>& values = scopes_.front().builder.graph.values;
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (found == values.end())
    fail(Status::InvalidArgument, "the graph has no value '{}'{}", name,
         suggest_value(scopes_.front().builder.graph, name));
  return symbol_for(0, static_cast<ValueId>(found - values.begin()));
}

void GraphBuilder::rename(Symbol symbol, const std::string& name) {
  const auto& [scope, id, _] = location_of(symbol);
  Graph& own = scopes_[scope].builder.graph;
  std::string& old = own.values[id].name;
  if (old == name) return;
  require(!name.empty(), "a name may not be empty");
  require(names_.claim(name), "another value is named '{}'", name);
  for (Node& node : own.nodes) {
    if (node.name == old) node.name = name;
  }
  for (UpdaterState& state : own.updater_states) {
    if (state.weight == old) state.weight = name;
  }
  names_.release(std::exchange(old, name));
}

Graph GraphBuilder::finish(const Symbols& outputs, const Symbols& losses) {
  require(open_.size() == 1, "a region has not ended");
  Graph finished = graph();
  if (!outputs.empty()) finished.outputs = ids_here(outputs);
  if (!losses.empty()) finished.losses = ids_here(losses);
  return finished;
}

}  // namespace ndg::core
