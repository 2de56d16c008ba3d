#include "checks/suite.h"

#include <set>

#include "formats/graphs.h"
#include "formats/samediff/writer.h"
#include "graph/runtime/interpreter.h"

namespace ndg::core::checks {
namespace {

void expect_fresh(OpTest& test, const Values& results, Values others) {
  for (const Value& result : results) {
    test.expect(result.dense().is_dense() && result.dense().is_writable(), "a result is not dense and writable");
    for (const Value& other : others)
      test.expect(!other.is_present() || !result.dense().may_overlap(other.dense()), "a result shares its memory");
    others.push_back(result);
  }
}

void expect_unchanged(OpTest& test, const Values& inputs, const Values& originals) {
  for (size_t i = 0; i < inputs.size(); ++i)
    test.expect(!inputs[i].is_present() || !difference(inputs[i].dense(), originals[i].dense()),
                "an input was changed");
}

void expect_written_into(OpTest& test, const SampleCall& call, Layout layout, const Values& expected) {
  Values outputs;
  for (const Value& each : expected)
    outputs.emplace_back(laid_out(random_array(each.dense().dtype(), each.dense().shape(), 0, 9, 0), layout));
  call.run(test.options, outputs);
  test.expect_agreement(outputs, expected);
  for (const Value& output : outputs) {
    if (layout != Layout::Sliced || output.dense().count() == 0) continue;
    test.expect(!difference(whole_buffer(output.dense()), whole_buffer(laid_out(output.dense(), layout))),
                "what lies between an output's elements was changed");
  }
}

// The call may be wrong, so either both runs refuse it, or they agree.
void expect_same_outcome(OpTest& test, const Sample& sample) {
  const SampleCall call = make_call(test.op, sample, DType::Float32);
  const std::optional<Values> expected = outcome_of(call, kReference);
  const std::optional<Values> actual = outcome_of(call.in_layout(Layout::Fortran), test.options);
  test.expect(actual.has_value() == expected.has_value(), "one run refuses it, and the other does not");
  if (actual && expected) test.expect_agreement(*actual, *expected);
}

void compare_in_layout(OpTest& test, const Sample& sample, DType dtype, Layout layout, const Values& expected) {
  const SampleCall call = make_call(test.op, sample, dtype);
  const SampleCall moved = call.in_layout(layout);
  const Values results = moved.run(test.options);
  test.expect_agreement(results, expected);
  if (test.op.behaviour != Behaviour::View) expect_fresh(test, results, moved.inputs);
  expect_unchanged(test, moved.inputs, call.inputs);
  if (dtype == DType::Float32) expect_written_into(test, call, layout, expected);
}

// float32 meets every layout, and the other dtypes take turns.
void check_dtypes_and_layouts(OpTest& test) {
  size_t turn = 0;
  test.for_each_sample([&](const Sample& sample) {
    for (const DType dtype : dtypes_of(test.op, sample)) {
      const SampleCall call = make_call(test.op, sample, dtype);
      const std::optional<Values> expected = test.is_users ? outcome_of(call, kReference) : call.run(kReference);
      ++turn;
      for (const Layout layout : kLayouts) {
        if (!expected || (dtype != DType::Float32 && layout != kLayouts.at(turn % kLayouts.size()))) continue;
        test.attempt(fmt::format("{}, {}", dtype, layout),
                     [&] { compare_in_layout(test, sample, dtype, layout, *expected); });
      }
    }
  });
}

void check_traced_types(OpTest& test) {
  test.for_each_sample([&](const Sample& sample) {
    const SampleCall call = make_call(test.op, sample);
    if (call.sizes_depend_on_data()) return void(test.skipped = "its sizes depend on data");
    Builder builder;
    const Vars inputs = inputs_on(builder, call);
    std::vector<std::string> traced;
    std::vector<std::string> given;
    for (const Var& result : builder.call(test.op, inputs, Attributes(test.op.attribute_specs, call.attributes)))
      traced.push_back(format_as(result.type()));
    for (const Value& result : call.run(test.options)) given.push_back(format_as(type_of(result.dense())));
    require(traced == given, "it traces to {}, and gives {}", traced, given);
  });
}

Graph graph_of(const SampleCall& call, const Values& results, bool declares_dtypes) {
  Graph graph;
  Node node{.op = call.op, .attributes = Attributes(call.op->attribute_specs, call.attributes)};
  for (const Value& input : call.inputs) {
    node.inputs.push_back(!input.is_present() ? kAbsent
                                              : graph.add_value({.role = ValueInfo::Role::Constant,
                                                                 .dtype = input.dense().dtype(),
                                                                 .shape = to_dims(input.dense().shape()),
                                                                 .contents = input}));
  }
  for (const Value& result : results)
    node.outputs.push_back(
        graph.add_value({.dtype = declares_dtypes ? std::optional(result.dense().dtype()) : std::nullopt}));
  graph.outputs = graph.nodes.emplace_back(node).outputs;
  return graph;
}

void check_saving(OpTest& test) {
  test.for_each_sample([&](const Sample& sample) {
    const SampleCall call = make_call(test.op, sample);
    const Values expected = call.run(kReference);
    for (const bool declares_dtypes : {true, false}) {
      const Graph loaded = read_graph(samediff::graph_to_bytes(graph_of(call, expected, declares_dtypes))).graph;
      restart_generator();
      test.expect_agreement(Interpreter(kReference).run(loaded, {}), expected);
    }
  });
}

void check_overwriting(OpTest& test) {
  test.for_each_sample([&](const Sample& sample) {
    const SampleCall call = make_call(test.op, sample);
    Values outputs = call.run(kReference);
    Values expected;
    for (Value& output : outputs) {
      expected.emplace_back(laid_out(output.dense(), Layout::C));
      output = laid_out(output.dense(), Layout::C);
    }
    const NDArray* input = !call.inputs.empty() && call.inputs[0].is_present() ? &call.inputs[0].dense() : nullptr;
    if (input != nullptr && format_as(type_of(*input)) == format_as(type_of(outputs[0].dense()))) {
      // The output is the same memory backward, so that an element is written before it would be read.
      Strides strides = input->strides();
      for (int64_t& stride : strides) stride = -stride;
      outputs[0] = input->view(input->shape(), strides, input->count() - 1);
    }
    test.expect_agreement(call.run(test.options, outputs), expected);
  });
}

Sample with_sizes(Sample sample, const std::function<int64_t(int64_t)>& change) {
  for (std::optional<SampleInput>& input : sample.inputs) {
    if (input) std::ranges::transform(input->shape, input->shape.begin(), change);
  }
  for (auto& [name, value] : sample.attributes) {
    const std::optional<AttributeValue> sizes = value.converted_to(AttributeType::Integers);
    if (!sizes || (!name.ends_with("shape") && name != "count")) continue;
    Shape shape = to_shape(sizes->as<Dims>());
    std::ranges::transform(shape, shape.begin(), change);
    value = shape;
  }
  return sample;
}

void check_small_sizes(OpTest& test) {
  test.for_each_sample([&](const Sample& sample) {
    std::set<int64_t> sizes;
    with_sizes(sample, [&](int64_t size) { return *sizes.insert(size).first; });
    for (const int64_t from : sizes) {
      for (const int64_t to : {0, 1}) {
        const Sample changed = with_sizes(sample, [&](int64_t size) { return size == from ? to : size; });
        test.attempt(fmt::format("with {} for {}", to, from), [&] { expect_same_outcome(test, changed); });
      }
    }
  });
}

void check_other_ranks_and_attributes(OpTest& test) {
  const Sample& sample = test.op.samples.front();
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    for (const Shape& shape : {Shape{}, Shape{2}, Shape{2, 1, 3, 1, 2, 1}}) {
      Sample changed = sample;
      if (std::optional<SampleInput>& input = changed.inputs[i]) input->shape = shape;
      test.attempt(fmt::format("input {} of shape {}", i, shape), [&] { expect_same_outcome(test, changed); });
    }
  }
  for (const AttributeSpec& spec : test.op.attribute_specs) {
    for (const int64_t far : {-70, 0, 70}) {
      // A large factor would only magnify the devices' differences in rounding.
      const int64_t value = spec.type == AttributeType::Number || test.is_users ? far / 35 : far;
      Sample changed = sample;
      changed.attributes.emplace_back(spec.name, value);
      test.attempt(fmt::format("{} = {}", spec.name, value), [&] { expect_same_outcome(test, changed); });
    }
  }
}

void check_bad_arguments(OpTest& test) {
  const OpDecl& op = test.op;
  const SampleCall good = make_call(op, op.samples.front());
  Values outputs;
  const auto expect_refusal = [&](const std::function<void(SampleCall&)>& spoil, const std::string& message) {
    SampleCall call = good;
    spoil(call);
    std::string actual = "none";
    try {
      call.run(test.options, outputs);
    } catch (const Error& error) {
      actual = error.what();
    }
    test.expect(actual.find(message) != std::string::npos,
                fmt::format("expected an error with {:?}, got {}", message, actual));
  };
  expect_refusal([](SampleCall& call) { call.attributes.emplace_back("no such", 1); }, "unknown attribute 'no such'");
  for (const AttributeSpec& spec : op.attribute_specs) {
    if ((test.is_users || spec.takes_any_text) && spec.type == AttributeType::Text) continue;
    expect_refusal([&](SampleCall& call) { call.attributes.emplace_back(spec.name, "blue"); },
                   "attribute '" + spec.name + "': expected");
  }
  if (!op.is_variadic()) {
    expect_refusal(
        [&](SampleCall& call) { call.inputs.resize(op.input_specs.size() + 1, array_of(DType::Float32, {}, {1})); },
        "expected at most");
  }
  if (!op.input_specs.empty() && op.input_specs[0].arity != Arity::Optional)
    expect_refusal([](SampleCall& call) { call.inputs.clear(); }, "is missing");
  if (!good.inputs.empty() && !accepts(op.input_specs[0].types, DType::Utf8))
    expect_refusal([](SampleCall& call) { call.inputs[0] = NDArray(DType::Utf8, {}); }, "got utf8");
  test.attempt("sample 0", [&] {
    outputs.assign(good.run(test.options).size(), NDArray(DType::Float32, {1, 2, 1, 2, 1, 2, 1}));
    expect_refusal([](SampleCall&) {}, "output 0: expected");
  });
}

}  // namespace

std::span<const Check> all_checks() {
  static constexpr auto kChecks =
      std::to_array<Check>({{"dtypes and layouts", check_dtypes_and_layouts},
                            {"traced types", check_traced_types},
                            {"saving", check_saving},
                            {"overwriting an input", check_overwriting},
                            {"sizes of 0 and 1", check_small_sizes},
                            {"other ranks and attributes", check_other_ranks_and_attributes},
                            {"bad arguments", check_bad_arguments},
                            {"gradients", check_gradients}});
  return kChecks;
}

}  // namespace ndg::core::checks
