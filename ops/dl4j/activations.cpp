// DL4J's IActivation classes, its PReLU layer, and the maximum that maxout layers take.
#include <cmath>

#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

struct Form {
  std::string_view name;
  const char* op;
  const char* setting = nullptr;  // This is the op's attribute for the activation's one setting.
};

// Outside training, DL4J's RReLU is a ReLU whose cutoff is its mean slope.
constexpr auto kForms = std::to_array<Form>({{"cube", "cube"},
                                             {"elu", "elu", "alpha"},
                                             {"gelu", "gelu"},
                                             {"hardsigmoid", "hardsigmoid"},
                                             {"hardtanh", "hardtanh"},
                                             {"identity", "identity"},
                                             {"lrelu", "lrelu", "alpha"},
                                             {"mish", "mish"},
                                             {"precisegelu", "nd4j_precise_gelu"},
                                             {"rationaltanh", "rationaltanh"},
                                             {"rectifiedtanh", "rectifiedtanh"},
                                             {"relu", "relu"},
                                             {"relu6", "relu6"},
                                             {"rrelu", "relu", "cutoff"},
                                             {"selu", "selu"},
                                             {"sigmoid", "sigmoid"},
                                             {"softmax", "softmax"},
                                             {"softplus", "softplus"},
                                             {"softsign", "softsign"},
                                             {"swish", "swish"},
                                             {"tanh", "tanh"},
                                             {"thresholdedrelu", "thresholdedrelu", "cutoff"}});

// Keras's ReLU has a threshold, a slope below that, and perhaps a maximum.
Var general_relu(const Var& x, const std::vector<double>& settings) {
  const double threshold = settings[0];
  const double slope = settings[1];
  Var y = slope == 0 ? invoke("relu", {x}) : invoke("lrelu", {x}, {{"alpha", slope}});
  if (threshold != 0) {
    y = compute("thresholded ReLU", {x, number_like(x, threshold), number_like(x, slope)},
                [](Terms& t) { return select(t[0] >= t[1], t[0], (t[0] - t[1]) * t[2]); });
  }
  return settings.size() > 2 ? invoke("scalar_min", {y}, {{"scalar", settings[2]}}) : y;
}

Var prelu(const Inputs& x, const Call& call) {
  call.expect_rank(0, x[1].rank() + 1);
  call.expect_broadcast_to(1, x[0].shape());
  return compute("PReLU", x.all, [](Terms& t) { return select(t[0] < 0, t[0] * t[1], t[0]); });
}

// DL4J gives the whole gradient to the first of equal maxima.
Var maximum(const Inputs& x, const Call& /*call*/) {
  Var largest = x[0];
  for (size_t i = 1; i < x.all.size(); ++i)
    largest =
        compute("maximum", {largest, x[i]}, [](Terms& t) { return select((t[1] > t[0]) | is_nan(t[1]), t[1], t[0]); });
  return largest;
}

}  // namespace

bool is_activation(std::string_view name) { return std::ranges::count(kForms, name, &Form::name) > 0; }

OpDecl& with_activation(OpDecl& op, const std::string& attribute, const char* usual) {
  return op.attributes({attr::text(attribute, usual), attr::numbers(attribute + "_settings", std::vector<double>())});
}

Var activate(const Var& x, const Call& call, const std::string& attribute) {
  const std::string& name = call.text(attribute);
  const std::vector<double>& settings = call.numbers(attribute + "_settings");
  const auto* form = std::ranges::find(kForms, name, &Form::name);
  require(form != kForms.end(), "attribute '{}': expected one of DL4J's activations, got {:?}", attribute, name);
  if (name == "identity") return x;
  if (name == "relu" && settings.size() >= 2) return general_relu(x, settings);
  if (form->setting == nullptr || settings.empty()) return invoke(form->op, {x});
  return invoke(form->op, {x}, {{form->setting, settings[0]}});
}

void declare_activations(Registry& registry) {
  const SampleInput block{{3, 5, 4}};
  with_activation(registry.declare("Activation", "One of DL4J's activations. Softmax runs along an axis."),
                  "activation", "identity")
      .inputs({real("x")})
      .attributes({attr::integer("axis", -1)})
      .composite([](const Inputs& x, const Call& call) {
        const bool is_softmax = call.text("activation") == "softmax";
        return is_softmax ? invoke("softmax", {x[0]}, {{"axis", call.get("axis")}}) : activate(x[0], call);
      })
      .sample({block}, {{"activation", "softmax"}, {"axis", 1}})
      .sample({block}, {{"activation", "relu"}, {"activation_settings", std::vector{0.5, 0.25, 3.0}}});

  registry.declare("PReLU", "x, times alpha where it is negative. alpha broadcasts to an example.")
      .inputs({real("x"), real("alpha")})
      .composite(prelu)
      .sample({block, SampleInput{{5, 1}}});
  registry.declare("Maximum", "The largest of some arrays, element by element.")
      .inputs({variadic("arrays", TypeSet::Floating)})
      .composite(maximum)
      .sample({block, block, SampleInput{{5, 1}}});
}

}  // namespace ndg::core::dl4j
