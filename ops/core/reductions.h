// How a reduction is declared, in the core or in a dialect.
#pragma once

#include "loops/first_position.h"
#include "ops/axes.h"
#include "ops/registry.h"

namespace ndg::core {

inline Expr countable(const Expr& x) { return x.dtype() == DType::Bool ? cast(x, DType::Int64) : x; }

// The dtype of a result is that of the input, a floating one, or whatever the formula gives.
enum class ResultType { SameType, Floating, Own };

inline OpDecl& declare_reduction(Registry& registry, const char* name, const char* doc, ResultType result,
                                 const std::function<Expr(const Terms&, const Call&)>& formula) {
  const SampleInput block{{3, 5, 20}, -2, 2};
  return registry.declare(name, fmt::format("{} With axes unset, over all of them.", doc))
      .inputs({"x"})
      .attributes({attr::integers("axes").or_input(1).optional(), attr::flag("keep_dims")})
      .expression([formula, result](Terms& x, const Call& call) {
        x.reduce_over(chosen_axes(call, x.rank()), call.flag("keep_dims"));
        const Expr value = formula(x, call);
        if (result == ResultType::Own) return value;
        return cast(value, result == ResultType::Floating ? floating(x[0].dtype()) : countable(x[0]).dtype());
      })
      .sample({block}, {{"axes", Axes{2}}})
      .sample({block}, {{"axes", Axes{0}}, {"keep_dims", true}})
      .sample({block}, {{"axes", Axes{0, -1}}})
      .sample({SampleInput{{7, 2}, -2, 2}})
      .sample({SampleInput{{}}});
}

inline OpDecl& declare_reduction(Registry& registry, const char* name, const char* doc, ResultType result,
                                 Expr (*formula)(const Expr&)) {
  return declare_reduction(registry, name, doc, result,
                           [formula](const Terms& x, const Call&) { return formula(x[0]); });
}

inline Expr first_position_of(const Terms& x, const Call& call, const Expr& value, const Expr& extreme) {
  const DType dtype = call.dtype("dtype");
  require(is_integer(dtype), "attribute 'dtype': expected an integer type, got {}", dtype);
  require(x.row_length() > 0, "the axes to reduce are empty, in the shape {}", x.shape());
  require(Scalar(x.row_length().current() - 1).fits(dtype), "attribute 'dtype': {} cannot number {} elements", dtype,
          x.row_length());
  return cast(first_position(value, extreme, x.position_in_row()), dtype);
}

inline OpDecl& declare_position(Registry& registry, const char* name, const char* extreme, Expr (*key)(const Expr&),
                                Expr (*find)(const Expr&)) {
  return declare_reduction(
             registry, name,
             fmt::format("The position of the first {}, counted in C order over the axes.", extreme).c_str(),
             ResultType::Own,
             [=](const Terms& x, const Call& call) {
               const Expr value = key(x[0]);
               return first_position_of(x, call, value, find(value));
             })
      .attributes({attr::dtype("dtype", DType::Int64)});
}

}  // namespace ndg::core
