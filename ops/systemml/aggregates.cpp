// These opcodes reduce a matrix, its rows or its columns, or give running sums or the statistics of a column.
#include <limits>

#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A reduction over both axes gives a scalar.
struct Over {
  Axes axes;
  Var operator()(const char* op, const Var& a) const { return reduce(op, a, axes, axes.size() == 1); }
  Dim count(const Var& a) const { return axes.size() == 1 ? a.size(axes[0]) : product(a.shape()); }
};
using Aggregate = Var (*)(const Var&, const Over&, const Call&);

// SystemML's GPU instructions pass over NaN.
Var extreme(const char* op, double loser, const Var& a, const Over& over, const Call& call) {
  return over(op, call.flag("gpu") ? invoke("replace_nans", {a}, {{"scalar", loser}}) : a);
}

Var centred(const Var& a, const Over& over) { return a - over("reduce_mean", a); }

Var variance(const Var& a, const Over& over, const Call& call) {
  const Dim degrees = call.flag("gpu") ? over.count(a) - 1 : max(over.count(a) - 1, 1);
  return over("reduce_sqnorm", centred(a, over)) / as_real(size_value(a.builder(), degrees));
}

Var last_index_of(const char* op, const Var& a) {
  return as_real(size_value(a.builder(), a.size(1)) - reduce(op, flipped(a, 1), {1}, true));
}

// Each round looks twice as far back as the one before.
Var running_extreme(const char* op, double loser, Var a) {
  for (int64_t reach = 1; reach < a.size(0); reach *= 2)
    a = invoke(op, {a, pad_axis(a, 0, reach, -reach, number_like(a, loser))});
  return a;
}

Var running_sum_of_products(const Var& a) {
  require(a.size(1) == 2, "input 'a': expected 2 columns, got {}", a.type());
  const Var start = full(a.builder(), {a.dtype(), {1}}, 0);
  return a.builder().scan({start}, {narrow(a, 1, 0, 1), narrow(a, 1, 1, 1)}, [](const Vars& now) {
    const Var next = now[1] + now[2] * now[0];
    return Vars{next, next};
  })[1];
}

Var column_at(const Inputs& x, const Call& call, size_t index) {
  call.expect_shape(index, {matrix_at(x, call, 0).size(0), 1});
  return as_real(x[index]);
}

Var quantile(const Inputs& x, const Call& call) {
  const bool is_median = call.choice("kind", {"MEDIAN", "VALUEPICK"}) == 0;
  require(is_median || x[1], "VALUEPICK needs the share to pick at");
  const Var sorted = flat(column_at(x, call, 0));
  const Dim count = sorted.size(0);
  const Var last = size_value(x.builder, count - 1);
  const Var shares = is_median ? number_like(sorted, 0.5) : as_real(x[1]);
  const Var number = cast(invoke("ceil", {shares * as_real(last + 1)}), DType::Int64);
  const Var index = invoke("max_scalar", {number + -1}, {{"scalar", 0}});
  const Var next = invoke("minimum", {index + (count / 2 * 2 == count ? 1 : 0), last});
  return (take(sorted, index, 0) + take(sorted, next, 0)) * 0.5;
}

void declare_families(Dialect& opcodes) {
  const auto declare = [&](const char* name, Aggregate aggregate) {
    for (const auto& [prefix, axes] :
         {std::pair("ua", Axes{0, 1}), std::pair("uar", Axes{1}), std::pair("uac", Axes{0})}) {
      opcodes.declare(fmt::format("{}{}", prefix, name).c_str(), "a out")
          .composite([aggregate, over = Over{axes}](const Inputs& x, const Call& call) {
            return aggregate(matrix_at(x, call, 0), over, call);
          })
          .sample({floats({3, 5})});
    }
  };
  for (const char* name : {"k+", "+"})
    declare(name, [](const Var& a, const Over& over, const Call&) { return over("reduce_sum", a); });
  declare("sqk+", [](const Var& a, const Over& over, const Call&) { return over("reduce_sqnorm", a); });
  declare("mean", [](const Var& a, const Over& over, const Call&) { return over("reduce_mean", a); });
  declare("*", [](const Var& a, const Over& over, const Call&) { return over("reduce_prod", a); });
  declare("max", [](const Var& a, const Over& over, const Call& call) {
    return extreme("reduce_max", -kInfinity, a, over, call);
  });
  declare("min", [](const Var& a, const Over& over, const Call& call) {
    return extreme("reduce_min", kInfinity, a, over, call);
  });
  declare("var", variance);
  for (const auto& [opcode, axes] : {std::pair("tak+*", Axes{0, 1}), std::pair("tack+*", Axes{0})}) {
    opcodes.declare(opcode, "a b c out")
        .composite([over = Over{axes}](const Inputs& x, const Call& call) {
          return over("reduce_sum", matrix_at(x, call, 0) * as_real(x[1]) * as_real(x[2]));
        })
        .sample({floats({3, 5}), floats({3, 5}), floats({3, 5})});
  }
}

}  // namespace

void declare_aggregates(Dialect& opcodes) {
  declare_families(opcodes);
  const auto declare = [&](const char* opcode, Var (*formula)(const Var&), const Shape& shape = {3, 5}) {
    opcodes.declare(opcode, "a out")
        .composite([formula](const Inputs& x, const Call& call) { return formula(matrix_at(x, call, 0)); })
        .sample({floats(shape)});
  };
  declare("nrow", [](const Var& a) { return size_value(a.builder(), a.size(0)); });
  declare("ncol", [](const Var& a) { return size_value(a.builder(), a.size(1)); });
  declare("length", [](const Var& a) { return size_value(a.builder(), product(a.shape())); });
  declare("uaktrace", [](const Var& a) { return invoke("trace", {a}); }, {3, 3});
  declare("uarimax", [](const Var& a) { return last_index_of("argmax", a); });
  declare("uarimin", [](const Var& a) { return last_index_of("argmin", a); });
  declare("ucumk+", [](const Var& a) { return invoke("cumsum", {a}, {{"axis", 0}}); });
  declare("ucum*", [](const Var& a) { return invoke("cumprod", {a}, {{"axis", 0}}); });
  declare("ucummax", [](const Var& a) { return running_extreme("maximum", -kInfinity, a); });
  declare("ucummin", [](const Var& a) { return running_extreme("minimum", kInfinity, a); });
  declare("ucumk+*", running_sum_of_products, {5, 2});

  opcodes.declare("cov", "x y out")
      .composite([](const Inputs& x, const Call& call) {
        const Over all{{0, 1}};
        const Var products = centred(column_at(x, call, 0), all) * centred(column_at(x, call, 1), all);
        return sum_all(products) / as_real(size_value(x.builder, x[0].size(0) - 1));
      })
      .sample({floats({6, 1}), floats({6, 1})});
  opcodes.declare("cm", "x order out")
      .composite([](const Inputs& x, const Call& call) {
        const Over all{{0, 1}};
        return all("reduce_mean", invoke("Pow", {centred(column_at(x, call, 0), all), as_real(x[1])}));
      })
      .sample({floats({6, 1}), all_equal({}, 3)});
  opcodes.declare("qsort", "x out")
      .composite([](const Inputs& x, const Call& call) {
        const Var column = column_at(x, call, 0);
        return take(column, invoke("argsort", {flat(column)}), 0);
      })
      .sample({floats({6, 1})});
  opcodes.declare("qpick", "sorted out $kind | sorted share? out $kind")
      .composite(quantile)
      .sample({floats({6, 1})}, {{"kind", "MEDIAN"}});
}

}  // namespace ndg::core::systemml
