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
    region.graph.outputs = at.read_body(at.saved.graph(branch), region, {});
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
  ValueIds results = at.read_body(at.saved.graph("body"), body, ValueIds(body.graph.inputs));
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

void lower_scan(const Lowering& at, const char* input_directions) {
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
    input = in_order(input, input_directions, i);
  }
  for (size_t i = 0; i + node.carried < node.outputs.size(); ++i) {
    const ValueId stack = node.outputs[node.carried + i] = outer.add_computed();
    with_axis_moved(outer, in_order(stack, "scan_output_directions", i), 0, at.saved.integer_at("scan_output_axes", i),
                    at.outputs[node.carried + i]);
  }
  RegionBuilder body(&outer);
  add_inputs(body, at.inputs.size());
  body.graph.outputs = at.read_body(at.saved.graph("body"), body, ValueIds(body.graph.inputs));
  check_file(body.graph.outputs.size() >= std::max(node.carried, node.outputs.size()), "its body has too few outputs");
  node.regions = {body.finish_region()};
  outer.graph.nodes.push_back(std::move(node));
}

// Opset 8's Scan has a batch axis first, along which an outer loop steps, and each row may have a length of its own.
void lower_batched_scan(const Lowering& at) {
  expect_present(at.inputs, 1);
  const int64_t sequences = at.saved.integer("num_scan_inputs", 0);
  const int64_t states = std::ssize(at.inputs) - 1 - sequences;
  check_file(sequences >= 1 && states >= 0, "attribute 'num_scan_inputs': expected 1 to {}, got {}",
             at.inputs.size() - 1, sequences);
  const bool has_lengths = at.inputs[0] != kAbsent;
  Node batch{.kind = Node::Kind::While,
             .name = at.builder.node_name,
             .inputs = {at.inputs.begin() + (has_lengths ? 0 : 1), at.inputs.end()},
             .outputs = at.outputs};
  RegionBuilder row(&at.builder);
  row.node_name = batch.name;
  add_inputs(row, batch.inputs.size());
  const ValueIds given = row.graph.inputs;
  Lowering inner{at.saved, row, {given.begin() + (has_lengths ? 1 : 0), given.end()}, {}, at.read_body};
  for (size_t i = states; has_lengths && i < inner.inputs.size(); ++i) {
    inner.inputs[i] = call_dialect(row, "(first steps)", {inner.inputs[i], given[0]});
  }
  for (size_t i = 0; i < at.outputs.size(); ++i) inner.outputs.push_back(row.add_computed());
  lower_scan(inner, "directions");
  for (size_t i = 0; const ValueId result : inner.outputs) {
    const bool is_padded = has_lengths && std::cmp_greater_equal(i++, states);
    const ValueId output = is_padded ? call_dialect(row, "(pad steps)", {result, given.back()}) : result;
    row.graph.outputs.push_back(output);
  }
  batch.regions = {row.finish_region()};
  at.builder.graph.nodes.push_back(std::move(batch));
}

// The loop carries a position and the sequences so far.
void lower_sequence_map(const Lowering& at) {
  check_file(!at.inputs.empty(), "an input is missing");
  expect_present(at.inputs, 0);
  RegionBuilder& outer = at.builder;
  Node node{
      .kind = Node::Kind::While, .name = outer.node_name, .outputs = at.outputs, .carried = at.outputs.size() + 1};
  node.inputs = {outer.call("fill", {}, {{"shape", Axes()}, {"dtype", DType::Int64}, {"value", 0}})};
  node.inputs.resize(node.carried, call_dialect(outer, "SequenceEmpty", {}));
  node.outputs.insert(node.outputs.begin(), outer.add_computed());

  RegionBuilder body(&outer);
  body.node_name = node.name;
  add_inputs(body, node.carried);
  const ValueIds carried = body.graph.inputs;
  ValueIds entries;
  for (const ValueId input : at.inputs)
    entries.push_back(call_dialect(body, "(entry or tensor)", {body.capture(input), carried[0]}));
  ValueIds results = at.read_body(at.saved.graph("body"), body, entries);
  expect_count("outputs of the body", at.outputs.size(), results.size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = call_dialect(body, "SequenceInsert", {carried[i + 1], results[i]});
  results.insert(results.begin(), body.call("add_scalar", {carried[0]}, {{"scalar", 1}}));
  body.graph.outputs = results;

  const ValueId length = call_dialect(outer, "SequenceLength", {at.inputs[0]});
  RegionBuilder test(&outer);
  add_inputs(test, node.carried);
  test.graph.outputs = {test.call("less", {test.graph.inputs[0], test.capture(length)})};
  node.regions = {body.finish_region(), test.finish_region()};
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

void lower_flex_attention(const Lowering& at) {
  expect_arity(at, 3);
  const auto modified = [&](ValueId scores, const char* attribute) {
    if (!at.saved.attributes.contains(attribute)) return scores;
    const ValueIds results = at.read_body(at.saved.graph(attribute), at.builder, {scores});
    expect_count("outputs of a modifier", 1, results.size());
    return results[0];
  };
  NamedAttributes scoring;
  if (at.saved.attributes.contains("scale"))
    scoring.emplace_back("scale", ndg_onnx_Attribute_number(at.saved.attributes.at("scale")));
  if (const int64_t precision = at.saved.integer("softmax_precision", 0))
    scoring.emplace_back("softmax_precision", dtype_of(precision));
  const ValueId scores =
      modified(call_dialect(at.builder, "(flex scores)", {at.inputs[0], at.inputs[1]}, scoring), "score_mod");
  call_dialect(at.builder, "(flex mix)", {modified(at.builder.call("softmax", {scores}), "prob_mod"), at.inputs[2]}, {},
               at.outputs[0]);
}

}  // namespace

ValueId call_dialect(RegionBuilder& builder, std::string_view op, const ValueIds& inputs,
                     const NamedAttributes& attributes, ValueId output) {
  output = builder.call("identity", inputs, {}, output);
  Node& node = builder.graph.nodes.back();
  node.op = &dialect().at(op);
  node.attributes = Attributes(node.op->attribute_specs, attributes);
  bind_attribute_inputs(node);
  return output;
}

bool lower_special_op(const Lowering& lowering, int64_t opset) {
  static const std::map<std::string_view, void (*)(const Lowering&)> ops = {
      {"Compress", lower_compress},
      {"If", lower_if},
      {"Loop", lower_loop},
      {"NonZero", lower_nonzero},
      {"Scan", [](const Lowering& at) { lower_scan(at, "scan_input_directions"); }},
      {"SequenceMap", lower_sequence_map},
      {"ai.onnx.preview.FlexAttention", lower_flex_attention}};
  const auto found = ops.find(lowering.saved.full_name());
  if (found == ops.end()) return false;
  (found->first == "Scan" && opset == 8 ? lower_batched_scan : found->second)(lowering);
  return true;
}

}  // namespace ndg::core::onnx
