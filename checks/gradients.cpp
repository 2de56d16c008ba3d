// First and second derivatives are compared with finite differences in float64.
#include <numeric>

#include "checks/suite.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/autodiff/noise.h"

namespace ndg::core::checks {
namespace {

struct Precision {
  DType dtype;
  double step;
  double relative_error;
  double absolute_error;
};
constexpr Precision kFine = {DType::Float64, 1e-7, 1e-5, 1e-7};
// This is for a user's kernel that refuses float64.
constexpr Precision kCoarse = {DType::Float32, 1e-3, 2e-2, 1e-3};

bool is_real(const Value& value) { return value.is_present() && is_floating(value.dense().dtype()); }

double dot(const Value& a, const Value& b) {
  if (!is_real(a) || !is_real(b)) return 0;
  const std::vector<double> left = elements_of(a.dense());
  return std::inner_product(left.begin(), left.end(), elements_of(b.dense()).begin(), 0.0);
}

NDArray random_like(const Value& value, unsigned seed) {
  return random_array(value.dense().dtype(), value.dense().shape(), -1, 1, seed);
}

NDArray moved(const Value& from, const Value& direction, double distance) {
  std::vector<double> elements = elements_of(from.dense());
  std::ranges::transform(elements, elements_of(direction.dense()), elements.begin(),
                         [&](double start, double slope) { return start + distance * slope; });
  return array_of(from.dense().dtype(), from.dense().shape(), std::move(elements));
}

struct Differences {
  OpTest& test;
  const Attributes& attributes;
  Precision precision;

  // Returns the slope of a sum of the results, with these weights.
  double slope(const OpDecl& op, const Values& inputs, size_t input, const NDArray& direction,
               std::span<const Value> weights) const {
    const auto results_at = [&](double distance) {
      Values changed = inputs;
      changed[input] = moved(inputs[input], direction, distance);
      return run_op(op, changed, attributes, kReference);
    };
    const Values ahead = results_at(precision.step);
    const Values behind = results_at(-precision.step);
    double rise = 0;
    for (size_t i = 0; i < ahead.size(); ++i)
      rise += is_real(ahead[i]) ? dot(moved(ahead[i], behind[i], -1), weights[i]) : 0;
    return rise / (2 * precision.step);
  }

  // The comparison is in a random direction for each input.
  void compare(const OpDecl& op, const Values& inputs, int order) const {
    const Values results = run_op(op, inputs, attributes, kReference);
    const auto is_coarser = [&](const Value& each) { return is_real(each) && each.dense().dtype() != precision.dtype; };
    if (std::ranges::any_of(results, is_coarser)) return;
    std::vector<bool> wanted;
    for (const Value& input : inputs) wanted.push_back(is_real(input));
    Values operands = inputs;
    double size = 0;
    for (const Value& result : results) {
      operands.push_back(is_real(result) ? Value(random_like(result, 100 * order + operands.size())) : Value());
      size += dot(result, result);
    }
    const OpDecl& backward = gradient_of(op, wanted, results.size());
    const Values gradients = run_op(backward, operands, attributes, test.options);

    for (size_t i = 0, given = 0; i < inputs.size(); ++i) {
      if (!wanted[i]) continue;
      const Value& gradient = gradients[given++];
      const std::string type = format_as(type_of(inputs[i].dense()));
      require(!is_real(gradient) || format_as(type_of(gradient.dense())) == type,
              "the gradient of input {}: expected {}, got {}", i, type, type_of(gradient.dense()));
      if (is_coarser(inputs[i])) continue;
      const NDArray direction = random_like(inputs[i], 1000 * order + i);
      const double expected = slope(op, inputs, i, direction, {operands.data() + inputs.size(), results.size()});
      const double actual = dot(gradient, direction);
      const double allowed =
          precision.relative_error * std::abs(expected) + precision.absolute_error * (1 + std::sqrt(size));
      test.expect(std::abs(actual - expected) <= allowed,
                  fmt::format("derivative {} for input {}: finite differences give {}, and the gradient {}", order, i,
                              expected, actual));
    }
    if (order == 1) compare_again(backward, operands);
  }

  // A user's gradient may be a kernel that has none of its own.
  void compare_again(const OpDecl& backward, const Values& operands) const try {
    compare(backward, operands, 2);
  } catch (const Error& error) {
    if (!test.is_users || error.status() != Status::Unsupported) throw;
  }
};

}  // namespace

void check_gradients(OpTest& test) {
  const OpDecl& op = test.op;
  if (!(test.is_users && op.gradient_rule) && !is_differentiable(op)) return void(test.skipped = "it has no gradient");
  test.for_each_sample([&](const Sample& sample) {
    const bool is_fine = !test.is_users || outcome_of(make_call(op, sample, kFine.dtype), kReference);
    const Precision precision = is_fine ? kFine : kCoarse;
    Values inputs = make_call(op, sample, precision.dtype).inputs;
    const Attributes attributes(op.attribute_specs, sample.attributes);
    const OpDecl& pure = op.masking ? with_mask(op, inputs.size()) : op;
    if (op.masking) {
      // With one seed, the op itself must give what its two halves do.
      const Values whole = SampleCall{&op, inputs, sample.attributes}.run({});
      inputs.push_back(SampleCall{&mask_of(op), inputs, sample.attributes}.run({}).front());
      test.expect_agreement({run_op(pure, inputs, attributes, {}).front()}, {whole.front()});
    }
    Differences{test, attributes, precision}.compare(pure, inputs, 1);
  });
}

}  // namespace ndg::core::checks
