#include "ir/builder.h"

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

Types types_of(const Vars& vars) {
  Types types;
  for (const Var& var : vars) types.push_back(var.type());
  return types;
}

void expect_leading_types(const Types& expected, const Types& actual, std::string_view what) {
  const auto same = [](const Type& a, const Type& b) { return a.dtype == b.dtype && a.shape == b.shape; };
  require(actual.size() >= expected.size() && std::equal(expected.begin(), expected.end(), actual.begin(), same),
          "{}: expected {}, got {}", what, expected, actual);
}

void expect_condition(const Types& types) {
  require(types.size() == 1 && types[0].dtype == DType::Bool && product(types[0].shape) == 1,
          "condition: expected one bool, got {}", types);
}

Types infer(const Call& call) {
  const OpDecl& op = call.op();
  if (op.is_expression()) return trace_expression(call).outputs;
  if (const auto* view = std::get_if<ViewBody>(&op.body)) return view->infer(call);
  return std::get<KernelBody>(op.body).infer(call);
}

}  // namespace

Var Builder::new_var(const Type& type, ValueInfo::Role role) {
  check_shape(type.shape);
  Var var;
  var.builder_ = this;
  var.depth_ = scopes_.size() - 1;
  var.id_ = scopes_.back().graph.add_value({.role = role, .dtype = type.dtype, .shape = type.shape});
  var.type_ = type;
  return var;
}

Var Builder::input(const Type& type) {
  Var var = new_var(type, ValueInfo::Role::Input);
  scopes_.back().graph.inputs.push_back(var.id_);
  return var;
}

Vars Builder::inputs_like(const Vars& models) {
  Vars made;
  for (const Var& model : models) made.push_back(model ? input(model.type()) : Var());
  return made;
}

Var Builder::constant(const NDArray& array) {
  Var var = new_var(type_of(array), ValueInfo::Role::Constant);
  scopes_.back().graph.values[var.id_].contents = array;
  return var;
}

Var Builder::var_of(ValueId id) {
  Var var;
  if (id == kAbsent) return var;
  var.builder_ = this;
  var.id_ = id;
  var.type_ = graph().values[id].type();
  return var;
}

ValueId Builder::id_here(const Var& var) {
  if (!var) return kAbsent;
  require(var.builder_ == this && var.depth_ < scopes_.size(),
          "a value is used outside the graph or region that made it");
  ValueId id = var.id_;
  for (size_t depth = var.depth_ + 1; depth < scopes_.size(); ++depth) {
    Scope& scope = scopes_[depth];
    const auto [known, is_new] = scope.captured.try_emplace(id);
    if (is_new) {
      known->second =
          scope.graph.add_value({.role = ValueInfo::Role::Input, .dtype = var.dtype(), .shape = var.shape()});
      scope.graph.inputs.push_back(known->second);
      scope.captures.push_back(id);
    }
    id = known->second;
  }
  return id;
}

Vars Builder::add_node(Node node, const Vars& inputs, const Types& outputs) {
  for (const Var& var : inputs) node.inputs.push_back(id_here(var));
  Vars results;
  for (const Type& type : outputs) {
    results.push_back(new_var(type, ValueInfo::Role::Computed));
    node.outputs.push_back(results.back().id_);
  }
  scopes_.back().graph.nodes.push_back(std::move(node));
  return results;
}

Vars Builder::call(const OpDecl& op, const Vars& inputs, Attributes attributes) {
  InputTypes types;
  for (const Var& var : inputs) types.push_back(var ? std::optional(var.type()) : std::nullopt);
  const Call call(op, std::move(types), std::move(attributes));
  if (op.sizes_depend_on_data(call, call.input_count()))
    fail(Status::Unsupported, "its size depends on data, so a composite cannot call it");
  if (const auto* composite = std::get_if<CompositeBody>(&op.body)) {
    if ((scopes_.size() > 1 && !op.gradient_rule) || !keeps_whole(call)) return composite->trace({*this, inputs}, call);
    Builder apart;
    const Types outputs = types_of(composite->trace({apart, apart.inputs_like(inputs)}, call));
    return scopes_.size() == 1 ? add_op(call, inputs, outputs) : Builder::add_op(call, inputs, outputs);
  }
  return scopes_.size() == 1 ? add_op(call, inputs, infer(call)) : Builder::add_op(call, inputs, infer(call));
}

Vars Builder::add_op(const Call& call, const Vars& inputs, const Types& outputs) {
  return add_node({.op = &call.op(), .attributes = static_cast<const Attributes&>(call)}, inputs, outputs);
}

Types Builder::trace_region(Node& node, const Types& parameters, const Body& body) {
  scopes_.emplace_back();
  Vars arguments;
  for (const Type& type : parameters) arguments.push_back(input(type));
  const Vars results = body(arguments);
  auto graph = std::make_shared<Graph>(finish(results));
  node.regions.push_back({std::move(graph), scopes_.back().captures});
  scopes_.pop_back();
  return types_of(results);
}

Vars Builder::branch(const Var& condition, const Body& if_true, const Body& if_false) {
  expect_condition({condition.type()});
  Node node{.kind = Node::Kind::If};
  const Types results = trace_region(node, {}, if_true);
  expect_leading_types(results, trace_region(node, {}, if_false), "the second branch's results");
  return add_node(std::move(node), {condition}, results);
}

Vars Builder::repeat_while(const Vars& carried, const Body& condition, const Body& body) {
  Node node{.kind = Node::Kind::While, .carried = carried.size()};
  const Types types = types_of(carried);
  expect_leading_types(types, trace_region(node, types, body), "the carried values");
  expect_condition(trace_region(node, types, condition));
  return add_node(std::move(node), carried, types);
}

Vars Builder::scan(const Vars& carried, const Vars& sequences, const Body& body) {
  require(!sequences.empty(), "a scan needs a sequence");
  Types parameters = types_of(carried);
  for (const Var& sequence : sequences) {
    require(sequence.rank() > 0 && sequence.size(0) == sequences[0].size(0),
            "sequences: expected equal lengths, got {}", types_of(sequences));
    parameters.push_back({sequence.dtype(), slice(sequence.shape(), 1, sequence.rank())});
  }
  Node node{.kind = Node::Kind::While, .carried = carried.size()};
  Types results = trace_region(node, parameters, body);
  expect_leading_types(types_of(carried), results, "the carried values");
  for (size_t i = carried.size(); i < results.size(); ++i)
    results[i].shape = joined({sequences[0].size(0)}, results[i].shape);

  Vars inputs = carried;
  inputs.insert(inputs.end(), sequences.begin(), sequences.end());
  return add_node(std::move(node), inputs, results);
}

Graph Builder::finish(const Vars& outputs) {
  for (const Var& output : outputs) {
    const ValueId id = id_here(output);
    scopes_.back().graph.outputs.push_back(id);
  }
  return std::move(scopes_.back().graph);
}

}  // namespace ndg::core
