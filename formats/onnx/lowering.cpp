#include "formats/onnx/lowering.h"

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

void expect_count(std::string_view what, size_t expected, size_t actual) {
  check_file(actual == expected, "expected {} {}, got {}", expected, what, actual);
}

void expect_present(const ValueIds& inputs, size_t first) {
  check_file(
      inputs.size() >= first && std::count(inputs.begin() + static_cast<ptrdiff_t>(first), inputs.end(), kAbsent) == 0,
      "an input is missing");
}

void add_inputs(RegionBuilder& region, size_t count) {
  for (size_t i = 0; i < count; ++i) region.add_input();
}

void lower_if(const Lowering& at) {
  expect_count("inputs", 1, at.inputs.size());
  expect_present(at.inputs, 0);
  Node node{.kind = Node::Kind::If, .name = at.builder.node_name, .inputs = at.inputs, .outputs = at.outputs};
  for (const char* branch : {"then_branch", "else_branch"}) {
    RegionBuilder region(&at.builder);
    region.graph.outputs = at.read_body(at.saved.graph(branch), region);
    expect_count("outputs of a branch", at.outputs.size(), region.graph.outputs.size());
    node.regions.push_back(region.finish_region());
  }
  at.builder.graph.nodes.push_back(std::move(node));
}

// The trip's number and the condition are carried before the loop's own values.
void lower_loop(const Lowering& at) {
  expect_present(at.inputs, 2);
  RegionBuilder& outer = at.builder;
  const ValueId most_trips = at.inputs[0];
  const ValueId condition = at.inputs[1];
  const auto scalar = [&](DType dtype, int value) {
    return outer.call("fill", {}, {{"shape", Axes()}, {"dtype", dtype}, {"value", value}});
  };
  Node node{.kind = Node::Kind::While, .name = outer.node_name, .inputs = at.inputs, .carried = at.inputs.size()};
  node.inputs[0] = scalar(DType::Int64, 0);
  if (condition == kAbsent) node.inputs[1] = scalar(DType::Bool, 1);
  node.outputs = {outer.add_computed(), outer.add_computed()};
  node.outputs.insert(node.outputs.end(), at.outputs.begin(), at.outputs.end());

  RegionBuilder body(&outer);
  add_inputs(body, node.carried);
  ValueIds results = at.read_body(at.saved.graph("body"), body);
  check_file(results.size() + 1 >= std::max(node.carried, node.outputs.size()), "its body has too few outputs");
  results.insert(results.begin(), body.call("add_scalar", {body.graph.inputs[0]}, {{"scalar", 1}}));
  body.graph.outputs = results;

  RegionBuilder test(&outer);
  add_inputs(test, node.carried);
  ValueId goes_on = test.graph.inputs[1];
  if (most_trips != kAbsent)
    goes_on = test.call("boolean_and", {goes_on, test.call("less", {test.graph.inputs[0], test.capture(most_trips)})});
  test.graph.outputs = {goes_on};

  node.regions = {body.finish_region(), test.finish_region()};
  outer.graph.nodes.push_back(std::move(node));
}

ValueId with_axis_moved(RegionBuilder& builder, ValueId x, int64_t from, int64_t to, ValueId output) {
  return call_dialect(builder, "(move axis)", {x}, {{"from", from}, {"to", to}}, output);
}

void lower_scan(const Lowering& at) {
  expect_present(at.inputs, 0);
  RegionBuilder& outer = at.builder;
  const int64_t sequences = at.saved.integer("num_scan_inputs", 0);
  check_file(sequences >= 1 && sequences <= std::ssize(at.inputs),
             "attribute 'num_scan_inputs': expected 1 to {}, got {}", at.inputs.size(), sequences);
  const auto in_order = [&](ValueId steps, const char* directions, size_t index) {
    return at.saved.integer_at(directions, index) != 0 ? outer.call("reverse", {steps}, {{"axes", 0}}) : steps;
  };
  Node node{.kind = Node::Kind::While,
            .name = outer.node_name,
            .inputs = at.inputs,
            .outputs = at.outputs,
            .carried = at.inputs.size() - sequences};
  for (size_t i = 0; i + node.carried < node.inputs.size(); ++i) {
    ValueId& input = node.inputs[node.carried + i];
    input = with_axis_moved(outer, input, at.saved.integer_at("scan_input_axes", i), 0, outer.add_computed());
    input = in_order(input, "scan_input_directions", i);
  }
  for (size_t i = 0; i + node.carried < node.outputs.size(); ++i) {
    const ValueId stack = node.outputs[node.carried + i] = outer.add_computed();
    with_axis_moved(outer, in_order(stack, "scan_output_directions", i), 0, at.saved.integer_at("scan_output_axes", i),
                    at.outputs[node.carried + i]);
  }
  RegionBuilder body(&outer);
  add_inputs(body, at.inputs.size());
  body.graph.outputs = at.read_body(at.saved.graph("body"), body);
  check_file(body.graph.outputs.size() >= std::max(node.carried, node.outputs.size()), "its body has too few outputs");
  node.regions = {body.finish_region()};
  outer.graph.nodes.push_back(std::move(node));
}

void expect_arity(const Lowering& at, size_t inputs) {
  expect_count("inputs", inputs, at.inputs.size());
  expect_count("outputs", 1, at.outputs.size());
  expect_present(at.inputs, 0);
}

void lower_nonzero(const Lowering& at) {
  expect_arity(at, 1);
  at.builder.call("permute", {at.builder.call("nonzero", at.inputs)}, {}, at.outputs[0]);
}

void lower_compress(const Lowering& at) {
  expect_arity(at, 2);
  const auto flat = [&](ValueId x) { return at.builder.call("reshape", {x}, {{"shape", -1}}); };
  const ValueId source = at.saved.attributes.contains("axis") ? at.inputs[0] : flat(at.inputs[0]);
  at.builder.call("take", {source, flat(at.builder.call("nonzero", {flat(at.inputs[1])}))},
                  {{"axis", at.saved.integer("axis", 0)}}, at.outputs[0]);
}

}  // namespace

ValueId call_dialect(RegionBuilder& builder, std::string_view op, const ValueIds& inputs,
                     const NamedAttributes& attributes, ValueId output) {
  output = builder.call("identity", inputs, {}, output);
  Node& node = builder.graph.nodes.back();
  node.op = &dialect().at(op);
  node.attributes = Attributes(node.op->attribute_specs, attributes);
  return output;
}

bool lower_special_op(const Lowering& lowering) {
  constexpr std::array<std::pair<std::string_view, void (*)(const Lowering&)>, 5> kOps = {
      {{"If", lower_if},
       {"Loop", lower_loop},
       {"Scan", lower_scan},
       {"NonZero", lower_nonzero},
       {"Compress", lower_compress}}};
  const auto* found = std::ranges::find_if(kOps, [&](const auto& op) { return lowering.saved.is(op.first); });
  if (found != kOps.end()) found->second(lowering);
  return found != kOps.end();
}

}  // namespace ndg::core::onnx
