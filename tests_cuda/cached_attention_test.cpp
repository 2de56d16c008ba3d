// The kernels for attention over a KV cache give what the op's body does on the CPU.
#include <limits>
#include <numeric>

#include "graph/compiler/compiled_graph.h"
#include "graph/eager/composites.h"
#include "graph/runtime/interpreter.h"
#include "loops/loops.h"
#include "ops/core/fused/cached_attention.h"
#include "tests_cpu/shared/fake_gpu.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

enum class Mask : uint8_t { None, Bias, BiasOfEachHead, Kept };

struct Step {
  std::vector<int64_t> lengths;
  int64_t time = 1;
  int64_t capacity = 300;
  int64_t key_heads = 2;
  int64_t group = 4;
  int64_t features = 64;
  int64_t value_features = features;
  int64_t pairs = features / 2;
  bool interleaves = false;
  bool is_causal = true;
  int64_t window = 0;
  Mask mask = Mask::None;
  DType dtype = DType::Float16;
  DType cache_dtype = dtype;
};

const std::vector<Step>& steps() {
  using enum DType;
  static const auto* const all = new std::vector<Step>{
      {.lengths = {1}},
      {.lengths = {128, 129, 300, -5, 999}},
      {.lengths = {3000, 70}, .capacity = 4096, .features = 128, .dtype = BFloat16},
      {.lengths = {9001, 1}, .capacity = 10'000, .key_heads = 1, .group = 3},
      {.lengths = std::vector<int64_t>(40, 200), .key_heads = 4, .group = 1, .dtype = Float32},
      {.lengths = {290}, .group = 7, .features = 80, .pairs = 16, .interleaves = true},
      {.lengths = {290}, .key_heads = 1, .group = 19, .features = 96, .value_features = 64, .window = 150},
      {.lengths = {77}, .group = 5, .features = 256, .dtype = Float32, .cache_dtype = BFloat16},
      {.lengths = {290, 3}, .features = 4, .dtype = Float32, .cache_dtype = Float16},
      {.lengths = {290}, .features = 7, .pairs = 0, .dtype = Float32},
      {.lengths = {250, 999}, .is_causal = false, .mask = Mask::Bias},
      {.lengths = {250, 9}, .is_causal = false, .mask = Mask::Kept, .dtype = Float32},
      {.lengths = {250, 2}, .time = 5, .group = 3, .mask = Mask::BiasOfEachHead},
      {.lengths = {290, 40}, .time = 70, .window = 33, .dtype = Float32},
      {.lengths = {290, 40}, .time = 70, .features = 256},
      {.lengths = {290, 40, 150}, .time = 150},
      {.lengths = {290, 40}, .time = 70, .features = 80, .window = 33, .dtype = BFloat16},
      {.lengths = {250, 40}, .time = 70, .features = 128, .is_causal = false, .mask = Mask::BiasOfEachHead},
      {.lengths = {999, 40}, .time = 20, .features = 16, .pairs = 0, .mask = Mask::Kept},
  };
  return *all;
}

// What lies past the keys of earlier steps is NaN.
NDArray cache_for(const Step& step, int64_t features, int64_t room, unsigned seed) {
  const Shape shape = {std::ssize(step.lengths), step.key_heads, step.capacity, features};
  const NDArray cache = random_array(step.cache_dtype, shape, -1, 1, seed);
  for (int64_t row = 0; row < shape[0]; ++row) {
    const int64_t filled = std::max<int64_t>(std::min(step.lengths[row], room) - step.time, 0);
    const NDArray rest =
        cache[row].view({shape[1], shape[2] - filled, features}, cache[row].strides(), filled * features);
    fill(Device::cpu(), ArrayAccess::write(rest), std::numeric_limits<double>::quiet_NaN());
  }
  return cache;
}

SampleCall call_for(const Step& step) {
  const int64_t batch = std::ssize(step.lengths);
  const int64_t heads = step.key_heads * step.group;
  const int64_t room = step.mask == Mask::None ? step.capacity : step.capacity - 21;
  // The heads are slices of wider rows, as those of one product are.
  const auto news = [&](int64_t count, int64_t features, unsigned seed) {
    const int64_t width = count * features + 3;
    return random_array(step.dtype, {batch, step.time, width}, -2, 2, seed)
        .view({batch, count, step.time, features}, {step.time * width, features, width, 1}, 3);
  };
  Values inputs = {news(heads, step.features, 1),
                   news(step.key_heads, step.features, 2),
                   news(step.key_heads, step.value_features, 3),
                   cache_for(step, step.features, room, 4),
                   cache_for(step, step.value_features, room, 5),
                   array_of_scalars({step.lengths.begin(), step.lengths.end()}, DType::Int64, {batch})};
  inputs.resize(cached_attention::InputCount);
  if (step.mask != Mask::None) {
    const Shape shape =
        step.mask == Mask::BiasOfEachHead ? Shape{1, heads, step.time, room} : Shape{batch, 1, step.time, room};
    inputs[cached_attention::ScoreBias] = random_array(step.dtype, shape, -3, 3, 6);
  }
  if (step.mask == Mask::Kept) inputs[cached_attention::Kept] = random_array(DType::Bool, {batch, 1, 1, room}, 0, 2, 7);
  for (const unsigned table : {cached_attention::Cosines, cached_attention::Sines}) {
    if (step.pairs > 0) inputs[table] = random_array(step.dtype, {batch, step.time, 2, step.pairs}, -1, 1, table);
  }
  return {&declaration_of(ops::cached_attention),
          inputs,
          {{"scale", 0.25}, {"is_causal", step.is_causal}, {"window", step.window}, {"interleaves", step.interleaves}}};
}

// Returns the graph of the call, and leaves it only the inputs that it has.
Graph graph_of(SampleCall& sample) {
  InputTypes types;
  Values present;
  for (const Value& input : sample.inputs) {
    types.push_back(input.is_present() ? std::optional(type_of(input)) : std::nullopt);
    if (input.is_present()) present.push_back(input);
  }
  sample.inputs = present;
  return graph_of_one_node({*sample.op, types, Attributes(sample.op->attribute_specs, sample.attributes)});
}

Values run_kernel(const Graph& graph, const Values& inputs, Device device) {
  Constants constants;
  Profile profile(device);
  Values results = CompiledGraph(graph, constants, {device}).run(inputs, graph.outputs, &profile);
  EXPECT_THAT(profile.events,
              testing::Contains(testing::Field(&Profile::Event::kernel, testing::StartsWith("cached"))));
  return results;
}

// This is infinite if only one of two elements is NaN.
double greatest_difference(const Value& actual, const Value& expected) {
  const auto difference = [](double a, double b) {
    if (std::isnan(a) || std::isnan(b))
      return std::isnan(a) == std::isnan(b) ? 0 : std::numeric_limits<double>::infinity();
    return std::abs(a - b);
  };
  const std::vector<double> ours = elements_of(actual.dense());
  return std::transform_reduce(ours.begin(), ours.end(), elements_of(expected.dense()).begin(), 0.0, std::ranges::max,
                               difference);
}

class CachedAttention : public DeviceTest, public testing::WithParamInterface<size_t> {};

TEST_P(CachedAttention, GivesWhatItsBodyDoes) {
  const Step& step = steps()[GetParam()];
  SampleCall call = call_for(step);
  const Graph graph = graph_of(call);
  const Values expected = Interpreter({Device::cpu(), false}).run(graph, call.inputs);
  const Values actual = run_kernel(graph, call.inputs, tested_device());
  const double tolerance = step.dtype == DType::Float32 ? 2e-5 : step.dtype == DType::Float16 ? 4e-3 : 3e-2;
  EXPECT_THAT(elements_of(actual[cached_attention::Result].dense()), testing::Each(testing::Not(testing::IsNan())));
  EXPECT_LE(greatest_difference(actual[cached_attention::Result], expected[cached_attention::Result]), tolerance);
  for (const size_t cache : {cached_attention::PresentKeys, cached_attention::PresentValues})
    EXPECT_EQ(greatest_difference(actual[cache], expected[cache]), 0);
  EXPECT_EQ(greatest_difference(run_kernel(graph, call.inputs, tested_device()).front(), actual.front()), 0);
}

INSTANTIATE_TEST_SUITE_P(Steps, CachedAttention, testing::Range(size_t{0}, steps().size()));

class AmpereGpu : public FakeGpu {
 public:
  int architecture() const override { return 80; }
};

TEST(CachedAttentionKernels, CompileForHopperAndAmpere) {
  const std::array devices = {Device::cuda(52), Device::cuda(53)};
  FakeGpu::install(devices[0]);
  FakeGpu::install<AmpereGpu>(devices[1]);
  for (size_t i = 0; i < steps().size(); ++i) {
    SampleCall call = call_for(steps()[i]);
    const Graph graph = graph_of(call);
    run_kernel(graph, call.inputs, devices.at(i % 2));
  }
}

}  // namespace
}  // namespace ndg::core::test
