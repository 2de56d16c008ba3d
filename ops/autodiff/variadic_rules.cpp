#include "ops/autodiff/variadic_rules.h"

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
    const Dim size = part.rank() > 0 ? part.size(axis) : 1;
    gradient = narrow(at.dy[0], axis, start, size);
    start = start + size;
  }
  return gradients;
}

Vars of_sum(const Backward& at) { return {at.x.size(), at.dy[0]}; }

Vars of_mean(const Backward& at) { return {at.x.size(), invoke("div_scalar", at.dy, {{"scalar", std::ssize(at.x)}})}; }

// As in ND4J, the first of equal elements gets it all.
Vars of_max(const Backward& at) {
  const Var zero = number_like(at.dy[0], 0);
  Var unclaimed = at.dy[0];
  Vars gradients;
  for (const Var& x : at.x) {
    const Var wins = invoke("equals", {x, at.y[0]});
    gradients.push_back(select(wins, unclaimed, zero));
    unclaimed = select(wins, zero, unclaimed);
  }
  return gradients;
}

}  // namespace

Vars for_all_inputs(const Backward& at) {
  constexpr std::array<std::pair<std::string_view, Vars (*)(const Backward&)>, 4> kRules = {
      {{"concat", of_concat}, {"mergeadd", of_sum}, {"mergeavg", of_mean}, {"mergemax", of_max}}};
  for (const auto& [name, rule] : kRules) {
    if (is_built_in(at.call.op(), name)) return rule(at);
  }
  return {};
}

}  // namespace ndg::core::rules
