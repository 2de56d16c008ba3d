// These opcodes make sequences and random matrices. The values come from our generator, so only their distribution is
// SystemML's.
#include <cmath>

#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

// A plan's -1 asks for any stream, as our 0 does. Each draw of one instruction gets a seed of its own.
int64_t seed_of(const Call& call, int64_t draw) {
  const int64_t seed = call.integer("seed");
  return seed == -1 ? 0 : (seed & ((int64_t{1} << 60) - 1)) * 2 + 1 + draw;
}

Var uniform(Builder& builder, const Dims& shape, int64_t seed) {
  return invoke_all(builder, "randomuniform", {}, {{"shape", shape}, {"dtype", DType::Float64}, {"seed", seed}})[0];
}

Var drawn(Builder& builder, const Call& call, const Dims& shape) {
  const size_t kind = call.choice("pdf", {"uniform", "normal", "poisson"});
  const int64_t seed = seed_of(call, 0);
  if (kind == 1)
    return invoke_all(builder, "distribution_gaussian", {},
                      {{"shape", shape}, {"dtype", DType::Float64}, {"seed", seed}})[0];
  if (kind == 2) {
    const Var rate = full(builder, {DType::Float64, {}}, call.number("parameter"));
    return invoke("random_poisson", {rate}, {{"sample_shape", shape}, {"dtype", DType::Float64}, {"seed", seed}});
  }
  const double low = call.number("min");
  const double high = call.number("max");
  const bool is_constant = low == high || std::isnan(low);
  return is_constant ? full(builder, {DType::Float64, shape}, low) : uniform(builder, shape, seed) * (high - low) + low;
}

Var random_matrix(const Inputs& x, const Call& call) {
  const Dims shape = {call.size("rows"), call.size("cols")};
  check_shape(shape);
  const double share = call.number("sparsity");
  require(share >= 0 && share <= 1, "attribute 'sparsity': expected 0 to 1, got {}", share);
  Var values = drawn(x.builder, call, shape);
  if (share == 1) return values;
  return select(invoke("lessthan_scalar", {uniform(x.builder, shape, seed_of(call, 1))}, {{"scalar", share}}), values,
                number_like(values, 0));
}

Var sequence(const Inputs& x, const Call& call) {
  constexpr double kMaxSteps = 1e15;
  const double from = call.number("from");
  const double distance = call.number("to") - from;
  const double step = call.number("step") == 1 && distance < 0 ? -1 : call.number("step");  // 1 is also the default.
  const double steps = std::floor(distance / step * (1 + 1e-15));
  require(steps >= 0 && steps < kMaxSteps, "expected a step that leads from {} to {}, got {}", from, call.number("to"),
          step);
  return expand(as_real(count_to(x.builder, static_cast<int64_t>(steps) + 1)) * step + from, 1);
}

Var sample(const Inputs& x, const Call& call) {
  const Dim& range = call.size("range");
  const Dim& size = call.size("size");
  require(range > 0 && size >= 0 && (call.flag("replace") || size <= range), "cannot draw {} of {} numbers{}", size,
          range, call.flag("replace") ? "" : " without replacing them");
  const Var draws = uniform(x.builder, {call.flag("replace") ? size : range}, seed_of(call, 0));
  const Var indices =
      call.flag("replace") ? invoke("Floor", {draws * range.value()}) : invoke("argsort", {draws}, {{"count", size}});
  return expand(as_real(indices) + 1, 1);
}

}  // namespace

// The layouts of 2017 have a second block size.
void declare_generators(Dialect& opcodes) {
  opcodes
      .declare("rand",
               "#rows #cols - %min %max %sparsity #seed $pdf %parameter? - out | "
               "#rows #cols - - %min %max %sparsity #seed $pdf %parameter? - out")
      .behaves(Behaviour::Random)
      .composite(random_matrix)
      .sample({},
              {{"rows", 3}, {"cols", 5}, {"min", -1}, {"max", 1}, {"sparsity", 0.5}, {"seed", 7}, {"pdf", "uniform"}});
  opcodes.declare("seq", "- - - %from %to %step out | - - - - %from %to %step out")
      .composite(sequence)
      .sample({}, {{"from", 1}, {"to", 4}, {"step", 0.5}});
  opcodes.declare("sample", "#range #size !replace #seed - out | #range #size !replace #seed - - out")
      .behaves(Behaviour::Random)
      .composite(sample)
      .sample({}, {{"range", 9}, {"size", 4}, {"seed", 7}});
}

}  // namespace ndg::core::systemml
