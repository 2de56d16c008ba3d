// The optimisers of ONNX's preview of training. Each takes a rate, a count of steps, and then the weights, their
// gradients and each kind of state in turn.
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

struct Step {
  const Call& call;
  Var rate;
  Var count;
  Var weights;
  Var gradient;  // This includes the penalty on the weights.
  Vars state;

  Var after_first(const Var& later, const Var& first) const {
    return select(with_scalar("greaterthan_scalar", count, 0), later, first);
  }
};

Vars adagrad(const Step& at) {
  const Var squares = at.state[0] + at.gradient * at.gradient;
  const Var rate = at.rate / (at.count * at.call.scalar("decay_factor") + 1);
  return {at.weights - rate * at.gradient / (invoke("sqrt", {squares}) + at.call.scalar("epsilon")), squares};
}

Vars adam(const Step& at) {
  const double alpha = at.call.number("alpha");
  const double beta = at.call.number("beta");
  const Var mean = at.state[0] * alpha + at.gradient * (1 - alpha);
  const Var squares = at.state[1] * beta + at.gradient * at.gradient * (1 - beta);
  const auto weight_so_far = [&](double decay) {
    return 1.0 - invoke("Pow", {number_like(at.count, decay), at.count});
  };
  const Var rate = at.after_first(at.rate * invoke("sqrt", {weight_so_far(beta)}) / weight_so_far(alpha), at.rate);
  const Var next = at.weights - rate * mean / (invoke("sqrt", {squares}) + at.call.scalar("epsilon"));
  return {next * (1 - at.call.number("norm_coefficient_post")), mean, squares};
}

Vars momentum(const Step& at) {
  const Scalar alpha = at.call.scalar("alpha");
  const Var velocity = at.state[0] * alpha + at.after_first(at.gradient * at.call.scalar("beta"), at.gradient);
  const bool looks_ahead = at.call.choice("mode", {"standard", "nesterov"}) == 1;
  return {at.weights - at.rate * (looks_ahead ? at.gradient + velocity * alpha : velocity), velocity};
}

OpDecl& declare_optimizer(Registry& registry, const char* name, const char* doc, size_t states,
                          Vars (*step)(const Step&)) {
  return declare(registry, name, doc, "R T inputs...", {attr::number("norm_coefficient", 0)})
      .composite([states, step](const Inputs& x, const Call& call) {
        const size_t count = (x.all.size() - 2) / (states + 2);
        require(x.all.size() == 2 + count * (states + 2), "expected {} inputs for each weight, got {} in all",
                states + 2, x.all.size() - 2);
        Vars results(count * (states + 1));
        for (size_t i = 0; i < count; ++i) {
          const auto own = [&](size_t kind) { return widened(x[2 + kind * count + i]); };
          Step at{call,
                  cast(x[0], own(0).dtype()),
                  cast(x[1], own(0).dtype()),
                  own(0),
                  own(1) + own(0) * call.scalar("norm_coefficient"),
                  {}};
          for (size_t kind = 0; kind < states; ++kind) at.state.push_back(own(2 + kind));
          for (size_t kind = 0; const Var& result : step(at))
            results[kind++ * count + i] = cast(result, x[2 + i].dtype());
        }
        return results;
      });
}

}  // namespace

void declare_optimizers(Registry& registry) {
  const SampleInput rate = floats({}, 0.05, 0.1);
  const SampleInput block = floats({3, 5}, 0.5, 2);
  const AttributeSpec epsilon = attr::number("epsilon", 1e-6);
  declare_optimizer(registry, "ai.onnx.preview.training.Adagrad", "One step of AdaGrad.", 1, adagrad)
      .attributes({epsilon, attr::number("decay_factor", 0)})
      .sample({rate, all_equal({}, 2), block, block, block});
  declare_optimizer(registry, "ai.onnx.preview.training.Adam", "One step of Adam.", 2, adam)
      .attributes(
          {epsilon, attr::number("alpha", 0.9), attr::number("beta", 0.999), attr::number("norm_coefficient_post", 0)})
      .sample({rate, all_equal({}, 2), block, block, block, block});
  declare_optimizer(registry, "ai.onnx.preview.training.Momentum", "One step of gradient descent with momentum.", 1,
                    momentum)
      .attributes({attr::number("alpha"), attr::number("beta"), attr::text("mode")})
      .sample({rate, all_equal({}, 2), block, block, block}, {{"alpha", 0.9}, {"beta", 1}, {"mode", "nesterov"}});
}

}  // namespace ndg::core::onnx
