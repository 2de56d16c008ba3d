// Support vector machines in LIBSVM's form, which has a classifier for each pair of classes.
#include <numeric>

#include "loops/loops.h"
#include "ops/onnx/ml/ml.h"

namespace ndg::core::onnx {
namespace {

Var floats_of(const Inputs& x, const Call& call, const char* name, const Dims& shape) {
  require(length_of(call, name) == product(shape), "attribute '{}': expected {} numbers, got {}", name, product(shape),
          length_of(call, name));
  return reshape(cast(constant_of(x.builder, call, name), DType::Float32), shape);
}

// Returns the kernel of each row and each support vector.
Var kernel_values(const Inputs& x, const Call& call, const Dim& count) {
  enum : size_t { Linear, Polynomial, Radial };
  const size_t kernel = call.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> parameters = numbers_in(call, "kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const Var rows = feature_rows(x, call);
  const Var vectors = floats_of(x, call, "support_vectors", {count, rows.size(1)});
  if (kernel == Radial)
    return invoke(ops::exp,
                  {reduce("reduce_sum", invoke(ops::squared_difference, {expand(rows, 1), vectors}), {2}) * -gamma});
  Var products = matmul(rows, transpose_matrices(vectors));
  if (kernel == Linear) return products;
  const Var shifted = products * gamma + parameters[1];
  return kernel == Polynomial ? with_scalar("pow", shifted, parameters[2]) : invoke(ops::tanh, {shifted});
}

// With no support vectors, the coefficients are those of the features.
Var linear_scores(const Inputs& x, const Call& call, const Dim& columns) {
  const Var rows = feature_rows(x, call);
  return matmul(rows, transpose_matrices(floats_of(x, call, "coefficients", {columns, rows.size(1)}))) +
         floats_of(x, call, "rho", {1});
}

Var regress(const Inputs& x, const Call& call) {
  const Dim& count = call.size("n_supports");
  const Var scores = count > 0 ? matmul(kernel_values(x, call, count), floats_of(x, call, "coefficients", {count, 1})) +
                                     floats_of(x, call, "rho", {1})
                               : linear_scores(x, call, 1);
  return call.flag("one_class")
             ? compute("side", {scores}, [](Terms& t) { return cast(select(t[0] > 0, 1, -1), DType::Float32); })
             : transformed(scores, transform_of(call));
}

// This is the second method of Wu, Lin and Weng. It stops where LIBSVM does, since that is short of the fixed point by
// more than rounding. `wins` has the probability that the first class of each pair beats the second.
void couple(const float* wins, std::span<float> p) {
  constexpr int kMaxRounds = 100;
  const size_t classes = p.size();
  std::vector<double> q(classes * classes);
  for (size_t i = 0; i < classes; ++i) {
    for (size_t j = i + 1; j < classes; ++j) {
      const double first = std::clamp<double>(*wins++, 1e-7, 1 - 1e-7);
      q[i * classes + i] += (1 - first) * (1 - first);
      q[j * classes + j] += first * first;
      q[i * classes + j] = q[j * classes + i] = -first * (1 - first);
    }
  }
  std::vector<double> weights(classes, 1.0 / static_cast<double>(classes));
  std::vector<double> slopes(classes);
  const auto update_slopes = [&] {
    for (size_t i = 0; i < classes; ++i)
      slopes[i] = std::inner_product(weights.begin(), weights.end(), &q[i * classes], 0.0);
    return std::inner_product(weights.begin(), weights.end(), slopes.begin(), 0.0);
  };
  for (int round = 0; round < kMaxRounds; ++round) {
    double level = update_slopes();
    if (std::ranges::all_of(
            slopes, [&](double slope) { return std::abs(slope - level) < 0.005 / static_cast<double>(classes); }))
      break;
    for (size_t i = 0; i < classes; ++i) {
      const double step = (level - slopes[i]) / q[i * classes + i];
      weights[i] += step;
      for (size_t j = 0; j < classes; ++j) {
        slopes[j] = (slopes[j] + step * q[i * classes + j]) / (1 + step);
        weights[j] /= 1 + step;
      }
      level = std::inner_product(weights.begin(), weights.end(), slopes.begin(), 0.0);
    }
  }
  std::ranges::copy(weights, p.begin());
}

Types coupled_type(const Call& call) {
  call.expect_rank(0, 2);
  const Dim& classes = call.size("classes");
  require(classes >= 2, "attribute 'classes': expected 2 or more, got {}", classes);
  call.expect_shape(0, {call.input(0).size(0), classes * (classes - 1) / 2});
  return {{DType::Float32, {call.input(0).size(0), classes}}};
}

void couple_rows(const Operands& on, const Call& /*call*/) {
  const DenseInput wins(Device::cpu(), on.inputs[0], DType::Float32);
  const int64_t classes = on.outputs[0].shape[1];
  for (int64_t row = 0; row < wins.shape[0]; ++row)
    couple(wins.as<float>() + row * wins.shape[1], std::span(on.outputs[0].as<float>() + row * classes, classes));
}

// Row j - 1 of the coefficients has those of class i against a later class j, and row i those of j against i.
Vars classify(const Inputs& x, const Call& call) {
  constexpr int64_t kMaxClasses = 1 << 10;
  const int64_t classes = length_of(call, labels_attribute(call));
  const std::vector<int64_t> counts = integers_in(call, "vectors_per_class");
  if (counts.empty()) {
    const Var scores = linear_scores(x, call, classes);
    return classified(best_of(scores), transformed(scores, transform_of(call)), call);
  }
  require(std::ssize(counts) == classes && classes >= 2 && classes <= kMaxClasses,
          "attribute 'vectors_per_class': expected a count for each of 2 to {} labels, got {} for {}", kMaxClasses,
          counts.size(), classes);
  const Dim vectors = std::accumulate(counts.begin(), counts.end(), Dim(0));
  const Var kernels = kernel_values(x, call, vectors);
  const Var coefficients = transpose_matrices(floats_of(x, call, "coefficients", {classes - 1, vectors}));
  Vars sums;
  std::array<std::vector<double>, 2> pairs;
  for (int64_t i = 0, start = 0; i < classes; start += counts[i++]) {
    sums.push_back(matmul(narrow(kernels, 1, start, counts[i]), narrow(coefficients, 0, start, counts[i])));
    for (int64_t j = i + 1; j < classes; ++j) {
      pairs[0].push_back(static_cast<double>(i));
      pairs[1].push_back(static_cast<double>(j));
    }
  }
  const Var first = numbers(x.builder, pairs[0], DType::Int64);
  const Var second = numbers(x.builder, pairs[1], DType::Int64);
  const Var all = concat(sums, 1);
  const Var margins = take(all, first * (classes - 1) + second + -1, 1) + take(all, second * (classes - 1) + first, 1) +
                      floats_of(x, call, "rho", first.shape());

  const Var wins = cast(with_scalar("greaterthan_scalar", margins, 0), DType::Int32);
  const Var votes = put(put(full(x.builder, {DType::Int32, {margins.size(0), classes}}, 0), first, wins, "add", 1),
                        second, 1 - wins, "add", 1);
  const Transform transform = transform_of(call);
  if (length_of(call, "prob_a") == 0)
    return classified(best_of(votes),
                      classes == 2 ? of_both_classes(margins, transform, transform == Transform::None ? 0 : 1)
                                   : transformed(margins, transform),
                      call);
  const Var chances = invoke(ops::sigmoid, {invoke("neg", {margins * floats_of(x, call, "prob_a", first.shape()) +
                                                           floats_of(x, call, "prob_b", first.shape())})});
  return classified(best_of(votes),
                    transformed(invoke_onnx(x.builder, "(couple pairs)", {chances}, {{"classes", classes}}), transform),
                    call);
}

}  // namespace

void declare_svms(Registry& registry) {
  const std::initializer_list<AttributeSpec> machine = {attr::array("coefficients"),
                                                        attr::array("rho"),
                                                        list("support_vectors"),
                                                        list("kernel_params"),
                                                        attr::text("kernel_type", "LINEAR"),
                                                        attr::text("post_transform", "NONE")};
  const SampleInput rows{{5, 2}, -2, 2, DType::Float32};
  const auto sample = [](NamedAttributes own) {
    own.insert(own.end(), {{"support_vectors", std::vector{1.0, 0.0, -1.0, 0.5}},
                           {"coefficients", std::vector{1.0, -1.0}},
                           {"rho", std::vector{0.1}},
                           {"kernel_type", "RBF"},
                           {"kernel_params", std::vector{0.5, 0.0, 0.0}}});
    return own;
  };
  declare(registry, "ai.onnx.ml.SVMClassifier",
          "The label that wins most pairs, and the pairs' margins or the classes' probabilities.", "X", machine)
      .attributes({list("classlabels_ints"), list("classlabels_strings"), list("vectors_per_class"), list("prob_a"),
                   list("prob_b")})
      .composite(classify)
      .sample({rows}, sample({{"classlabels_ints", Axes{4, 5}}, {"vectors_per_class", Axes{1, 1}}}));
  declare(registry, "ai.onnx.ml.SVMRegressor", "A weighted sum of kernels, or for one class its sign.", "X", machine)
      .attributes({attr::integer("n_supports", 0), attr::flag("one_class")})
      .composite(regress)
      .sample({rows}, sample({{"n_supports", 2}}));
  declare(registry, "(couple pairs)", "The probabilities of the classes, from those within each pair.", "wins",
          {attr::integer("classes")})
      .kernel({.infer = coupled_type, .run = couple_rows, .is_host_work = true})
      .sample({SampleInput{{5, 3}, 0.1, 0.9, DType::Float32}}, {{"classes", 3}});
}

}  // namespace ndg::core::onnx
