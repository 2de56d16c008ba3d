#include "graph/training/update.h"

#include "graph/eager/dispatch.h"
#include "graph/training/finite.h"
#include "ops/sparse/support.h"

namespace ndg::core {

namespace {

Program adding_up(DType gradient, double factor, bool has_total) {
  Formula formula;
  const DType real = compute_type(gradient);
  const Expr scaled = cast(formula.input(0, gradient), real) * Expr::parameter(factor);
  return formula.finish({has_total ? formula.input(1, real) + scaled : scaled});
}

bool add_up_in_place(const Values& gradients, double factor, const Values& totals, Device device) {
  if (!Batches::suit(gradients, device) || !Batches::suit(totals, device)) return false;
  ArraySets sets{totals.empty() ? 1U : 2U};
  for (size_t i = 0; i < gradients.size(); ++i) {
    sets.arrays.push_back(&gradients[i].dense());
    if (!totals.empty()) sets.arrays.push_back(&totals[i].dense());
  }
  Batches batches(device);
  if (!batches.add_in_place(adding_up(DType::Float32, factor, !totals.empty()), sets)) return false;
  batches.launch();
  return true;
}

Values first_of(const ArraySets& sets) {
  Values set;
  while (set.size() < sets.width) set.emplace_back(*sets.arrays[set.size()]);
  return set;
}

}  // namespace

Values added_up(Values gradients, double factor, const Values& totals, Device device) {
  if (add_up_in_place(gradients, factor, totals, device)) return gradients;
  for (size_t i = 0; i < gradients.size(); ++i) {
    Value& gradient = gradients[i];
    Values inputs = {gradient.is_sparse() ? gradient.sparse().values : gradient.dense()};
    if (!totals.empty()) inputs.push_back(totals[i]);
    const Type result{compute_type(gradient.dtype()), to_dims(inputs[0].shape())};
    const Loop loop{adding_up(gradient.dtype(), factor, !totals.empty()), result.shape, {result}, {}};
    const NDArray sum = run_loop(loop, inputs, {device}).front().dense();
    gradient = gradient.is_sparse() ? Value(gradient.sparse().with_values(sum)) : Value(sum);
  }
  return gradients;
}

Update::Update(const TrainingConfiguration& configuration, size_t group)
    : op_(*configuration.groups[group].updater.op),
      attributes_(op_.attribute_specs),
      minimizes_(configuration.minimizes) {
  const Progress now{configuration.progress.iterations / configuration.accumulation.steps,
                     configuration.progress.epochs};
  for (const auto& [name, schedule] : configuration.groups[group].updater.settings)
    attributes_.set(attributes_.index_of(name), schedule(now));
  const double rate = op_.has_attribute("rate") ? attributes_.number("rate") : 1;
  for (const auto& [kind, coefficient] : configuration.groups[group].penalties) {
    std::optional<double>& total = kind == Penalty::Kind::L1 ? l1_ : kind == Penalty::Kind::L2 ? l2_ : decay_;
    total = total.value_or(0) + coefficient(now) * (kind == Penalty::Kind::DecayTimesRate ? rate : 1);
  }
}

Values Update::apply(const Value& gradient, const Values& held, int64_t steps, Device device) const {
  if (!gradient.is_sparse()) return apply_to_all(gradient.dense(), held, steps, device);
  const ArrayMath on(device);
  const SparseMatrix& entries = gradient.sparse();
  Values touched;
  for (const Value& each : held) touched.emplace_back(sparse::whole_at_entries(on, each.dense(), entries));
  Values results = apply_to_all(entries.values, touched, steps, device);
  for (Value& result : results) result = entries.with_values(on.packed(result.dense(), result.dtype()));
  return results;
}

Values Update::apply_to_all(const NDArray& gradient, const Values& held, int64_t steps, Device device) const {
  Values inputs = held;
  inputs.emplace_back(gradient);
  Formula formula;
  const Exprs results = next_values(formula, inputs, steps);
  Loop loop{{}, to_dims(gradient.shape()), {}, {}};
  for (const Expr& result : results) loop.outputs.push_back({result.dtype(), loop.shape});
  loop.program = formula.finish(results);
  return run_loop(loop, inputs, {device});
}

// A weight that is infinite, as one in a mask may be, passes if it stays as it is.
bool Update::add_check(Batches& batches, const Sets& sets) const {
  return std::ranges::all_of(sets, [&](const auto& each) {
    const auto& [steps, own] = each;
    Formula formula;
    const Expr next = next_values(formula, first_of(own), steps).front();
    const Expr flaw = select(next == formula.input(0, DType::Float32), 0, flaw_in(next));
    return batches.add_check(formula.finish({flaw + flaw_in(formula.input(own.width - 1, DType::Float32))}), own);
  });
}

bool Update::add_in_place(Batches& batches, const Sets& sets) const {
  return std::ranges::all_of(sets, [&](const auto& each) {
    const auto& [steps, own] = each;
    Formula formula;
    return batches.add_in_place(formula.finish(next_values(formula, first_of(own), steps)), own);
  });
}

Exprs Update::next_values(Formula& formula, const Values& inputs, int64_t steps) const {
  const auto input = [&](size_t index) { return formula.input(index, inputs[index].dense().dtype()); };
  const DType real = compute_type(inputs.back().dtype());
  const Expr weight = cast(input(0), real);
  Expr slope = cast(input(inputs.size() - 1), real);
  if (l1_)
    slope = slope + select(weight == 0, weight,
                           select(weight > 0, Expr::parameter(*l1_), formula.convert(Expr::parameter(-*l1_), real)));
  if (l2_) slope = slope + weight * Expr::parameter(*l2_);

  InputTypes types;
  for (size_t i = 0; i + 1 < inputs.size(); ++i) types.emplace_back(type_of(inputs[i].dense()));
  types.front().value().dtype = real;
  Attributes attributes = attributes_;
  if (op_.has_attribute("iteration")) attributes.set(attributes.index_of("iteration"), steps);
  const Call call(op_, types, std::move(attributes));
  Terms terms(formula, call, [&](size_t index) { return index == 0 ? slope : input(index); });
  Exprs results = std::get<ExpressionBody>(op_.body).write(terms, call);
  const Expr step = decay_ ? results[0] + weight * Expr::parameter(*decay_) : results[0];
  Expr next = minimizes_ ? weight - step : weight + step;
  // An infinite second moment would otherwise only stop the weight for good.
  for (size_t i = 1; i < results.size(); ++i) next = next + results[i] * 0;
  results[0] = cast(next, inputs.front().dtype());
  return results;
}

}  // namespace ndg::core
