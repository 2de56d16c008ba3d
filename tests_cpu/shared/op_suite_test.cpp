// What must hold for every op in the registry. Each is compared with its own unfused run on the CPU in C order; the
// Python tests compare that with NumPy and SciPy.
#include <set>

#include "formats/graphs.h"
#include "formats/samediff/writer.h"
#include "graph/executor.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/files.h"
#include "loops/random_state.h"
#include "ops/registry.h"
#include "tests_cpu/shared/samples.h"

namespace ndg::core::test {
namespace {

constexpr RunOptions kReference = {.device = Device::cpu(), .optimize = false};

class OpSuite : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  const OpDecl& op = Registry::get().at(GetParam());
  const RunOptions options = {.device = tested_device()};
};

void expect_agreement(const Values& actual, const Values& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(agree(actual[i].dense(), expected[i].dense())) << "result " << i;
}

void expect_fresh(const Values& results, Values others) {
  for (const Value& result : results) {
    EXPECT_TRUE(result.dense().is_dense() && result.dense().is_writable());
    for (const Value& other : others) EXPECT_FALSE(other.is_present() && result.dense().may_overlap(other.dense()));
    others.push_back(result);
  }
}

// What lies between a sliced output's elements must be left as it was.
void expect_written_into(const SampleCall& call, const RunOptions& options, Layout layout, const Values& expected) {
  Values outputs;
  for (const Value& each : expected)
    outputs.emplace_back(laid_out(random_array(each.dense().dtype(), each.dense().shape(), 0, 9, 0), layout));
  call.run(options, outputs);
  expect_agreement(outputs, expected);
  for (const Value& output : outputs) {
    if (layout != Layout::Sliced || output.dense().count() == 0) continue;
    EXPECT_TRUE(agree(whole_buffer(output.dense()), whole_buffer(laid_out(output.dense(), layout))));
  }
}

// For a call that may be wrong: either both runs refuse it, or they agree.
void expect_same_outcome(const SampleCall& call, const RunOptions& options) {
  const auto outcome = [](const SampleCall& each, const RunOptions& how) -> std::optional<Values> {
    try {
      Values results = each.run(how);
      synchronize_all();
      return results;
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), Status::InvalidArgument) << error.what();
      return std::nullopt;
    }
  };
  const std::optional<Values> expected = outcome(call, kReference);
  const std::optional<Values> actual = outcome(call.in_layout(Layout::Fortran), options);
  ASSERT_EQ(actual.has_value(), expected.has_value());
  if (actual && expected) expect_agreement(*actual, *expected);
}

TEST_P(OpSuite, HasSamplesAndADoc) {
  EXPECT_FALSE(op.samples.empty());
  EXPECT_THAT(op.doc, testing::EndsWith("."));
}

// float32 meets every layout, and the other dtypes take turns.
TEST_P(OpSuite, AgreesOverDtypesAndLayouts) {
  size_t turn = 0;
  for (const Sample& sample : op.samples) {
    for (const DType dtype : dtypes_of(op, sample)) {
      const SampleCall call = make_call(op, sample, dtype);
      const Values expected = call.run(kReference);
      ++turn;
      for (const Layout layout : kLayouts) {
        if (dtype != DType::Float32 && layout != kLayouts.at(turn % kLayouts.size())) continue;
        SCOPED_TRACE(
            fmt::format("sample {}, {}, layout {}", &sample - op.samples.data(), dtype, static_cast<int>(layout)));
        const SampleCall moved = call.in_layout(layout);
        const Values results = moved.run(options);
        expect_agreement(results, expected);
        if (op.behaviour != Behaviour::View) expect_fresh(results, moved.inputs);
        expect_agreement(Values(moved.inputs.begin(), moved.inputs.begin() + (moved.inputs.empty() ? 0 : 1)),
                         Values(call.inputs.begin(), call.inputs.begin() + (call.inputs.empty() ? 0 : 1)));
        if (dtype == DType::Float32) expect_written_into(call, options, layout, expected);
      }
    }
  }
}

TEST_P(OpSuite, TracesToTheTypesThatItGives) {
  const auto* kernel = std::get_if<KernelBody>(&op.body);
  for (const Sample& sample : op.samples) {
    const SampleCall call = make_call(op, sample);
    Builder builder;
    Vars inputs;
    for (const Value& input : call.inputs)
      inputs.push_back(input.is_present() ? builder.input(type_of(input.dense())) : Var());
    const auto trace = [&] { return builder.call(op, inputs, Attributes(op.attribute_specs, call.attributes)); };
    if (kernel != nullptr && !kernel->infer) {
      EXPECT_THAT(trace, fails_with("depends on data"));
      continue;
    }
    std::vector<std::string> traced;
    std::vector<std::string> given;
    for (const Var& result : trace()) traced.push_back(format_as(result.type()));
    for (const Value& result : call.run(options)) given.push_back(format_as(type_of(result.dense())));
    EXPECT_EQ(traced, given);
  }
}

// With the results' dtypes known, and without.
TEST_P(OpSuite, ReadsBackFromAFile) {
  const std::string path = fmt::format("{}{}-{}.fb", testing::TempDir(), op.name, getpid());
  for (const Sample& sample : op.samples) {
    const SampleCall call = make_call(op, sample);
    const Values expected = call.run(kReference);
    for (const bool is_typed : {true, false}) {
      Graph graph;
      Node node{.op = &op, .attributes = Attributes(op.attribute_specs, call.attributes)};
      for (const Value& input : call.inputs) {
        node.inputs.push_back(!input.is_present() ? kAbsent
                                                  : graph.add_value({.role = ValueInfo::Role::Constant,
                                                                     .dtype = input.dense().dtype(),
                                                                     .contents = input}));
      }
      for (const Value& result : expected)
        node.outputs.push_back(
            graph.add_value({.dtype = is_typed ? std::optional(result.dense().dtype()) : std::nullopt}));
      graph.outputs = graph.nodes.emplace_back(node).outputs;
      samediff::write_graph(graph, path);
      set_seed(2026, Generator::Philox);
      expect_agreement(Executor(kReference).run(read_graph(read_file(path)), {}), expected);
    }
  }
  std::filesystem::remove(path);
}

TEST_P(OpSuite, MayOverwriteItsInput) {
  for (const Sample& sample : op.samples) {
    const SampleCall call = make_call(op, sample);
    Values outputs = call.run(kReference);
    Values expected;
    for (Value& output : outputs) {
      expected.emplace_back(laid_out(output.dense(), Layout::C));
      output = laid_out(output.dense(), Layout::C);
    }
    if (!call.inputs.empty() && format_as(type_of(call.inputs[0].dense())) == format_as(type_of(outputs[0].dense()))) {
      // The same memory, backward, so that an element is written before it would be read.
      const NDArray& input = call.inputs[0].dense();
      Strides strides = input.strides();
      for (int64_t& stride : strides) stride = -stride;
      outputs[0] = input.view(input.shape(), strides, input.count() - 1);
    }
    expect_agreement(call.run(options, outputs), expected);
  }
}

TEST_P(OpSuite, TakesOrRefusesSizesOfZeroAndOne) {
  for (const Sample& sample : op.samples) {
    std::set<int64_t> sizes;
    const auto for_each_size = [](Sample& changed, const auto& visit) {
      for (std::optional<SampleInput>& input : changed.inputs) {
        if (input) std::ranges::for_each(input->shape, visit);
      }
      for (auto& [name, value] : changed.attributes) {
        if (!name.ends_with("shape") && name != "count") continue;
        Shape shape = to_shape(value.converted_to(AttributeType::Integers).value().template as<Dims>());
        std::ranges::for_each(shape, visit);
        value = shape;
      }
    };
    Sample unchanged = sample;
    for_each_size(unchanged, [&](int64_t size) { sizes.insert(size); });
    for (const int64_t from : sizes) {
      for (const int64_t to : {0, 1}) {
        SCOPED_TRACE(fmt::format("sample {}, with {} for {}", &sample - op.samples.data(), to, from));
        Sample changed = sample;
        for_each_size(changed, [&](int64_t& size) { size = size == from ? to : size; });
        expect_same_outcome(make_call(op, changed, DType::Float32), options);
      }
    }
  }
}

TEST_P(OpSuite, TakesOrRefusesOtherRanksAndAttributes) {
  const Sample& sample = op.samples.front();
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    for (const Shape& shape : {Shape{}, Shape{2}, Shape{2, 1, 3, 1, 2, 1}}) {
      SCOPED_TRACE(fmt::format("input {} of shape {}", i, shape));
      Sample changed = sample;
      if (std::optional<SampleInput>& input = changed.inputs[i]) input->shape = shape;
      expect_same_outcome(make_call(op, changed, DType::Float32), options);
    }
  }
  for (const AttributeSpec& spec : op.attribute_specs) {
    for (const int64_t value : {-70, 0, 70}) {
      SCOPED_TRACE(fmt::format("{} = {}", spec.name, value));
      Sample changed = sample;
      // A large factor would only magnify the devices' differences in rounding.
      changed.attributes.emplace_back(spec.name, spec.type == AttributeType::Number ? value / 35 : value);
      expect_same_outcome(make_call(op, changed, DType::Float32), options);
    }
  }
}

TEST_P(OpSuite, NamesBadArguments) {
  const SampleCall good = make_call(op, op.samples.front());
  const auto expect_refusal = [&](const auto& spoil, const std::string& message) {
    SampleCall call = good;
    spoil(call);
    EXPECT_THAT([&] { call.run(options); }, fails_with(message));
  };
  expect_refusal([](SampleCall& call) { call.attributes.emplace_back("colour", 1); }, "unknown attribute 'colour'");
  for (const AttributeSpec& spec : op.attribute_specs) {
    expect_refusal([&](SampleCall& call) { call.attributes.emplace_back(spec.name, "blue"); },
                   "attribute '" + spec.name + "': expected");
  }
  if (!op.is_variadic()) {
    expect_refusal([](SampleCall& call) { call.inputs.resize(20, array_of(DType::Float32, {}, {1})); },
                   "expected at most");
  }
  if (!op.input_specs.empty() && op.input_specs[0].arity != Arity::Optional) {
    expect_refusal([](SampleCall& call) { call.inputs.clear(); }, "is missing");
  }
  if (!good.inputs.empty() && op.input_specs[0].types != TypeSet::Any) {
    expect_refusal([](SampleCall& call) { call.inputs[0] = NDArray(DType::Utf8, call.inputs[0].dense().shape()); },
                   "got utf8");
  }
  const Values misshapen(good.run(options).size(), NDArray(DType::Float32, {1, 2, 1, 2, 1, 2, 1}));
  EXPECT_THAT([&] { good.run(options, misshapen); }, fails_with("output 0: expected"));
}

INSTANTIATE_TEST_SUITE_P(Registry, OpSuite, testing::ValuesIn(op_names()), [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ndg::core::test
