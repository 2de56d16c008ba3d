#include "ops/gradients/variadic_rules.h"

#include "ops/compose.h"

namespace ndg::core::rules {
namespace {

Vars of_concat(const Backward& at) {
  const int64_t axis = checked_axis(at.call.integer("axis"), at.y[0].rank());
  Vars gradients;
  Dim start = 0;
  for (const Var& part : at.x) {
    Var& gradient = gradients.emplace_back();
    if (product(part.shape()) == 0) continue;
    gradient = narrow(at.dy[0], axis, start, part.size(axis));
    start = start + part.size(axis);
  }
  return gradients;
}

Vars of_sum(const Backward& at) { return {at.x.size(), at.dy[0]}; }

Vars of_mean(const Backward& at) { return {at.x.size(), invoke("div_scalar", at.dy, {{"scalar", std::ssize(at.x)}})}; }

Vars of_max(const Backward& at) {
  Vars wins;
  for (const Var& x : at.x) wins.push_back(invoke("equals", {x, at.y[0]}));
  Var count = cast(wins[0], compute_type(at.y[0].dtype()));
  for (size_t i = 1; i < wins.size(); ++i) count = count + cast(wins[i], count.dtype());
  const Var share = at.dy[0] / count;
  const Var zero = number_like(share, 0);
  for (Var& each : wins) each = select(each, share, zero);
  return wins;
}

}  // namespace

Vars for_all_inputs(const Backward& at) {
  constexpr std::array<std::pair<std::string_view, Vars (*)(const Backward&)>, 4> kRules = {
      {{"concat", of_concat}, {"mergeadd", of_sum}, {"mergeavg", of_mean}, {"mergemax", of_max}}};
  for (const auto& [name, rule] : kRules) {
    if (at.call.op().name == name && Registry::get().find(name) == &at.call.op()) return rule(at);
  }
  return {};
}

}  // namespace ndg::core::rules
