#include "graph/training/finite.h"

#include <map>

#include "graph/eager/dispatch.h"
#include "ops/sparse/support.h"

namespace ndg::core {
namespace {

// Arrays of one type share a loop, since launches would otherwise cost a GPU more than the reading does.
constexpr size_t kMaxArraysInLoop = 16;

NDArray elements_of(const Value& value) { return value.is_sparse() ? value.sparse().values : value.dense(); }

// Adds up the flaws in vectors of one length.
template <typename Flaw>
void sum_flaws(const Values& arrays, const Flaw& flaw, const NDArray& flag, Device device) {
  const Shape shape = arrays.front().shape();
  Formula formula;
  formula.reduce_over(AxisSet().set(0));
  Exprs x;
  for (const Value& array : arrays) x.push_back(formula.input(x.size(), array.dtype()));
  const Loop loop{formula.finish({cast(row_sum(flaw(x)), flag.dtype())}), to_dims(shape), {type_of(flag)}, {}};
  run_loop(loop, arrays, {device}, {flag});
}

bool are_clear(const NDArray& flags) {
  return std::ranges::all_of(scalars_of(flags), [](const Scalar& flag) { return flag.to_double() == 0; });
}

}  // namespace

bool add_finite_check(Batches& batches, const Values& values, Device device) {
  if (!Batches::suit(values, device)) return false;
  ArraySets sets;
  for (const Value& value : values) sets.arrays.push_back(&value.dense());
  Formula formula;
  return batches.add_check(formula.finish({flaw_in(formula.input(0, DType::Float32))}), sets);
}

bool are_finite(const Values& values, Device device) {
  if (Batches batches(device); add_finite_check(batches, values, device)) {
    batches.launch();
    return batches.have_passed();
  }
  std::vector<Values> groups;
  std::map<std::pair<DType, int64_t>, size_t> open_groups;
  for (const Value& value : values) {
    const NDArray elements = ArrayMath(device).flat(elements_of(value));
    if (elements.count() == 0) continue;
    size_t& group = open_groups.try_emplace({elements.dtype(), elements.count()}, groups.size()).first->second;
    if (group < groups.size() && groups[group].size() == kMaxArraysInLoop) group = groups.size();
    (group < groups.size() ? groups[group] : groups.emplace_back()).emplace_back(elements);
  }
  const auto flaw_in_any = [](const Exprs& x) {
    Expr flaw = flaw_in(x[0]);
    for (size_t i = 1; i < x.size(); ++i) flaw = flaw + flaw_in(x[i]);
    return flaw;
  };
  if (groups.empty()) return true;
  const NDArray flags(DType::Float32, {std::ssize(groups)}, device);
  for (int64_t i = 0; i < std::ssize(groups); ++i) sum_flaws(groups[i], flaw_in_any, flags[i], device);
  return are_clear(flags);
}

bool stays_finite(const NDArray& before, const Value& after, Device device) {
  const ArrayMath on(device);
  const NDArray old = after.is_sparse() ? sparse::whole_at_entries(on, before, after.sparse()) : before;
  const NDArray flag(DType::Float32, {}, device);
  const auto new_flaw = [](const Exprs& x) { return select(x[0] == x[1], 0, flaw_in(x[1])); };
  sum_flaws({on.flat(old), on.flat(elements_of(after))}, new_flaw, flag, device);
  return are_clear(flag);
}

}  // namespace ndg::core
