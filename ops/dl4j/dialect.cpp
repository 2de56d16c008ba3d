#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {

// The dialect is never destroyed, since a host's other threads may run ops while the process exits.
const Registry& dialect() {
  static const Registry* const all = [] {
    auto* registry = new Registry;
    for (const auto declare_family :
         {declare_activations, declare_attention, declare_dense, declare_losses, declare_masks, declare_noise,
          declare_recurrent, declare_shapes, declare_windows, declare_yolo}) {
      declare_family(*registry);
    }
    registry->build_indexes();
    return registry;
  }();
  return *all;
}

Var with_gradient_of(const Var& value, const Var& surrogate) {
  static const OpDecl* const op = [] {
    auto* made = new OpDecl{.name = "value with another's gradient", .doc = {}};
    return &made->inputs({"value", "surrogate"})
                .composite([](const Inputs& x, const Call&) { return x[0]; })
                .gradient([](const Backward& at, size_t input) { return input == 1 ? at.dy[0] : Var(); });
  }();
  return value.builder().call(*op, {held_constant(value), surrogate}, {}).front();
}

}  // namespace ndg::core::dl4j
