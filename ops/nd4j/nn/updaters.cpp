// ND4J's updaters. Each takes a gradient and its state, and gives the step to subtract and the next state.
#include <cmath>

#include "ops/families.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

// Holds the inputs of one call in the type that arithmetic is done in, and its settings.
class Update {
 public:
  Update(const Terms& x, const Call& call) : x_(x), call_(call) {
    for (size_t i = 1; i < x.size(); ++i) call.expect_shape(i, call.input(0).shape);
  }

  Expr operator[](size_t input) const { return cast(x_[input], compute_type(call_.common_dtype())); }
  Expr setting(const char* name) const { return Expr::parameter(call_.number(name)); }
  Expr average(const char* decay, const Expr& old, const Expr& now) const {
    return old * setting(decay) + now * Expr::parameter(1 - call_.number(decay));
  }

  // Returns how much of a running average that began at 0 is made of real values.
  double weight_of(const char* decay) const {
    const int64_t iteration = call_.integer("iteration");
    require(iteration >= 0, "attribute 'iteration': expected 0 or more, got {}", iteration);
    const double weight = 1 - std::pow(call_.number(decay), static_cast<double>(iteration) + 1);
    require(weight > 0, "attribute '{}': expected 0 up to 1, got {}", decay, call_.number(decay));
    return weight;
  }
  Expr corrected_rate(double factor = 1) const {
    return Expr::parameter(call_.number("rate") * factor / weight_of("beta1"));
  }
  Expr first_moment() const { return average("beta1", (*this)[2], (*this)[0]); }
  Expr second_moment() const { return average("beta2", (*this)[1], (*this)[0] * (*this)[0]); }
  Expr adam_step(const Expr& first, const Expr& second) const {
    return corrected_rate(std::sqrt(weight_of("beta2"))) * first / (sqrt(second) + setting("epsilon"));
  }

 private:
  const Terms& x_;
  const Call& call_;
};

Exprs sgd(const Update& x) { return {x[0] * x.setting("rate")}; }

Exprs nesterovs(const Update& x) {
  const Expr step = x[0] * x.setting("rate");
  const Expr velocity = x[1] * x.setting("momentum") - step;
  return {step - velocity * x.setting("momentum"), velocity};
}

Exprs scaled_by_root(const Update& x, const Expr& squares) {
  return {x[0] * x.setting("rate") / (sqrt(squares) + x.setting("epsilon")), squares};
}

Exprs ada_grad(const Update& x) { return scaled_by_root(x, x[1] + x[0] * x[0]); }

Exprs rms_prop(const Update& x) { return scaled_by_root(x, x.average("decay", x[1], x[0] * x[0])); }

Exprs ada_delta(const Update& x) {
  const Expr squares = x.average("rho", x[1], x[0] * x[0]);
  const Expr step = x[0] * sqrt((x[2] + x.setting("epsilon")) / (squares + x.setting("epsilon")));
  return {step, squares, x.average("rho", x[2], step * step)};
}

Exprs adam(const Update& x) {
  const Expr first = x.first_moment();
  const Expr second = x.second_moment();
  return {x.adam_step(first, second), second, first};
}

Exprs ams_grad(const Update& x) {
  const Expr first = x.first_moment();
  const Expr second = x.second_moment();
  const Expr largest = max(x[3], second);
  return {x.adam_step(first, largest), second, first, largest};
}

Exprs ada_belief(const Update& x) {
  const Expr first = x.first_moment();
  const Expr surprise = x[0] - first;
  const Expr second = x.average("beta2", x[1], surprise * surprise) + x.setting("epsilon");
  return {x.adam_step(first, second), second, first};
}

Exprs ada_max(const Update& x) {
  const Expr first = x.first_moment();
  const Expr largest = max(x[1] * x.setting("beta2"), abs(x[0])) + 1e-32;
  return {x.corrected_rate() * first / largest, largest, first};
}

Exprs nadam(const Update& x) {
  const Expr first = x.first_moment();
  const Expr second = x.second_moment();
  return {x.corrected_rate() * x.average("beta1", first, x[0]) / (sqrt(second) + x.setting("epsilon")), second, first};
}

// The settings are ND4J's tArgs, or else inputs after the state.
OpDecl& declare_updater(Registry& registry, const char* name, const char* doc, Exprs (*rule)(const Update&),
                        std::initializer_list<const char*> state,
                        std::initializer_list<std::pair<const char*, double>> settings) {
  OpDecl& op = registry.declare(name, fmt::format("{} It gives the step to subtract{}.", doc,
                                                  state.size() > 0 ? ", and then the next state" : ""));
  op.inputs({{"gradient", TypeSet::Floating}}).on_sparse(sparse_rules::update).sample({SampleInput{{5, 12}}});
  for (const char* input : state) {
    op.input_specs.emplace_back(input, TypeSet::Floating);
    op.samples[0].inputs.emplace_back(SampleInput{{5, 12}, 0.5, 2});
  }
  for (int position = 0; const auto& [setting, usual] : settings) {
    op.attributes(
        {attr::number(setting, usual).targ(position).or_input(static_cast<int>(op.input_specs.size()) + position)});
    ++position;
  }
  return op.expression([rule](Terms& x, const Call& call) {
    Exprs results = rule(Update(x, call));
    for (size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], call.input(i).dtype);
    return results;
  });
}

}  // namespace

void declare_nd4j_updaters(Registry& registry) {
  declare_updater(registry, "sgd_updater", "Plain gradient descent.", sgd, {}, {{"rate", 1e-3}});
  declare_updater(registry, "nesterovs_updater", "Nesterov's momentum.", nesterovs, {"velocity"},
                  {{"rate", 0.1}, {"momentum", 0.9}});
  declare_updater(registry, "ada_grad_updater", "AdaGrad.", ada_grad, {"squares"}, {{"rate", 0.1}, {"epsilon", 1e-6}});
  declare_updater(registry, "rms_prop_updater", "RMSProp.", rms_prop, {"squares"},
                  {{"rate", 0.1}, {"decay", 0.95}, {"epsilon", 1e-8}});
  declare_updater(registry, "ada_delta_updater", "AdaDelta.", ada_delta, {"squares", "squared_steps"},
                  {{"rho", 0.95}, {"epsilon", 1e-6}});

  const auto declare_like_adam = [&](const char* name, const char* doc, Exprs (*rule)(const Update&),
                                     std::initializer_list<const char*> state = {"second_moment", "first_moment"},
                                     double epsilon = 1e-8) {
    declare_updater(registry, name, doc, rule, state,
                    {{"rate", 1e-3}, {"beta1", 0.9}, {"beta2", 0.999}, {"epsilon", epsilon}})
        .attributes({attr::integer("iteration", 0).iarg(0)});
  };
  declare_like_adam("adam_updater", "Adam.", adam);
  declare_like_adam("ada_max_updater", "AdaMax, which has no use for epsilon.", ada_max);
  declare_like_adam("nadam_updater", "Nadam. As in ND4J, the second moment gets no bias correction.", nadam);
  declare_like_adam("ams_grad_updater", "AMSGrad.", ams_grad,
                    {"second_moment", "first_moment", "largest_second_moment"});
  declare_like_adam("adabelief_updater", "AdaBelief.", ada_belief, {"second_moment", "first_moment"}, 1e-14);

  registry.declare("apply_sgd", "x - rate gradient.")
      .also({"ApplyGradientDescent"})
      .inputs({{"x", TypeSet::Floating}, {"gradient", TypeSet::Floating}})
      .attributes({attr::number("rate").targ(0).or_input(2)})
      .expression([](Terms& x, const Call& call) {
        call.expect_shape(1, call.input(0).shape);
        return x[0] - x[1] * call.parameter("rate");
      })
      .sample({SampleInput{{5, 12}}, SampleInput{{5, 12}}}, {{"rate", 0.1}});
}

}  // namespace ndg::core
