#include "helpers/sparse/row_totals.h"

namespace ndg::core::helpers::sparse {
namespace {

Combine combining(Primitive reduction) {
  switch (reduction) {
    case Primitive::Sum: return Combine::Add;
    case Primitive::Product: return Combine::Multiply;
    case Primitive::ReduceMax: return Combine::Max;
    default: return Combine::Min;
  }
}

Expr with_repeats(Primitive reduction, const Expr& total, const Expr& term, const Expr& times) {
  switch (reduction) {
    case Primitive::Sum: return total + term * times;
    case Primitive::Product: return total * pow(term, times);
    case Primitive::ReduceMax: return max(total, term);
    default: return min(total, term);
  }
}

}  // namespace

RowTotals::RowTotals(const ArrayMath& on, const SparseMatrix& pattern, AxisSet axes)
    : on_(on),
      shape_{axes[0] ? 1 : pattern.shape[0], axes[1] ? 1 : pattern.shape[1]},
      length_((axes[0] ? pattern.shape[0] : 1) * (axes[1] ? pattern.shape[1] : 1)),
      rows_(axes[0] && axes[1] ? std::nullopt : std::optional(coordinates_along(on, pattern, axes[0] ? 1 : 0))),
      stored_(combine(Primitive::Sum, on.full(DType::Int64, {}, 1).broadcast_to(pattern.values.shape()))) {}

// A row's terms are added one by one, so floating ones are widened.
NDArray RowTotals::of(const Instruction& reduction, const NDArray& terms, const NDArray& absent) const {
  const DType wide = is_floating(reduction.dtype) ? DType::Float64 : compute_type(reduction.dtype);
  const NDArray totals = combine(reduction.primitive, on_.packed(terms, wide));
  return on_.map(reduction.dtype, shape_, {totals, absent, stored_}, [&](const Exprs& x, const Expr&) {
    const Expr others = Expr::parameter(length_) - x[2];
    return select(others == 0, x[0], with_repeats(reduction.primitive, x[0], cast(x[1], wide), cast(others, wide)));
  });
}

NDArray RowTotals::combine(Primitive reduction, const NDArray& terms) const {
  Formula formula;
  formula.reduce_over(AxisSet().set(0));
  const Program whole = formula.finish({Formula::reduce(reduction, formula.input(0, terms.dtype()))});
  if (!rows_) return shaped(on_.run(whole, terms.shape(), {terms}).front(), shape_);
  const NDArray of_nothing = on_.run(whole, {0}, {part_of(terms, 0, 0)}).front();
  const NDArray totals = on_.copy(of_nothing.broadcast_to({element_count(shape_)}), terms.dtype());
  on_.put(totals, *rows_, terms, combining(reduction));
  return shaped(totals, shape_);
}

}  // namespace ndg::core::helpers::sparse
