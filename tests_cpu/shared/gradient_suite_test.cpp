// Every differentiable op's first and second derivatives, against finite differences in float64.
#include <numeric>

#include "ops/gradients/gradient_ops.h"
#include "ops/gradients/noise.h"
#include "ops/registry.h"
#include "tests_cpu/shared/samples.h"

namespace ndg::core::test {
namespace {

bool is_real(const Value& value) { return value.is_present() && is_floating(value.dense().dtype()); }

double dot(const Value& a, const Value& b) {
  if (!is_real(a) || !is_real(b)) return 0;
  const std::vector<double> left = elements_of(a.dense());
  return std::inner_product(left.begin(), left.end(), elements_of(b.dense()).begin(), 0.0);
}

NDArray random_like(const Value& value, unsigned seed) {
  return random_array(value.dense().dtype(), value.dense().shape(), -1, 1, seed);
}

// Compares the slope of a random sum of the results, in a random direction for each input.
void expect_right_gradients(const OpDecl& op, const Values& inputs, const Attributes& attributes, int order) {
  constexpr double kStep = 1e-7;
  const RunOptions on_cpu = {.device = Device::cpu(), .optimize = false};
  const Values results = run_op(op, inputs, attributes, on_cpu);
  std::vector<bool> wanted;
  for (const Value& input : inputs) wanted.push_back(is_real(input));
  Values operands = inputs;
  for (const Value& result : results)
    operands.push_back(is_real(result) ? Value(random_like(result, 100 * order + operands.size())) : Value());
  if (std::ranges::any_of(results,
                          [](const Value& each) { return is_real(each) && each.dense().dtype() != DType::Float64; }))
    return;
  const OpDecl& backward = gradient_of(op, wanted, results.size());
  const Values gradients = run_op(backward, operands, attributes, {.device = tested_device()});

  for (size_t i = 0, given = 0; i < inputs.size(); ++i) {
    if (!wanted[i]) continue;
    const Value& gradient = gradients[given++];
    if (is_real(gradient)) {
      ASSERT_EQ(format_as(type_of(gradient.dense())), format_as(type_of(inputs[i].dense())));
    }
    if (inputs[i].dense().dtype() != DType::Float64) continue;
    const NDArray direction = random_like(inputs[i], 1000 * order + i);
    const auto moved_by = [&](double step) {
      Values moved = inputs;
      moved[i] = run_one("add", {inputs[i], run_one("mul_scalar", {direction}, {{"scalar", step}})});
      return run_op(op, moved, attributes, on_cpu);
    };
    const Values ahead = moved_by(kStep);
    const Values behind = moved_by(-kStep);
    double slope = 0;
    double size = 0;
    for (size_t k = 0; k < results.size(); ++k) {
      if (!is_real(results[k])) continue;
      slope += dot(run_one("subtract", {ahead[k], behind[k]}), operands[inputs.size() + k]) / (2 * kStep);
      size += dot(results[k], results[k]);
    }
    EXPECT_NEAR(dot(gradient, direction), slope, 1e-5 * std::abs(slope) + 1e-7 * (1 + std::sqrt(size)))
        << op.name << ", input " << i;
  }
  if (order == 1) expect_right_gradients(backward, operands, attributes, 2);
}

class GradientSuite : public DeviceTest, public testing::WithParamInterface<std::string> {};

TEST_P(GradientSuite, AgreesWithFiniteDifferences) {
  const OpDecl& op = Registry::get().at(GetParam());
  for (const Sample& sample : op.samples) {
    SCOPED_TRACE(fmt::format("sample {}", &sample - op.samples.data()));
    Values inputs = make_call(op, sample, DType::Float64).inputs;
    const Attributes attributes(op.attribute_specs, sample.attributes);
    const OpDecl& pure = op.masking ? with_mask(op, inputs.size()) : op;
    if (op.masking) {
      // With one seed, the op itself must give what its two halves do.
      const Values whole = SampleCall{&op, inputs, sample.attributes}.run({});
      inputs.push_back(SampleCall{&mask_of(op), inputs, sample.attributes}.run({}).front());
      EXPECT_TRUE(agree(run_op(pure, inputs, attributes, {}).front().dense(), whole.front().dense()));
    }
    expect_right_gradients(pure, inputs, attributes, 1);
  }
}

std::vector<std::string> differentiable_ops() {
  std::vector<std::string> names = op_names();
  std::erase_if(names, [](const std::string& name) { return !is_differentiable(Registry::get().at(name)); });
  return names;
}

INSTANTIATE_TEST_SUITE_P(Registry, GradientSuite, testing::ValuesIn(differentiable_ops()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ndg::core::test
