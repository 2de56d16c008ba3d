// Folds over any number of arrays of one shape, in one pass over memory.
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/kinks.h"

namespace ndg::core {
namespace {

// Gives input i in the type to which all the inputs promote.
class Operand {
 public:
  Operand(const Terms& x, const Call& call) : x_(x), dtype_(call.common_dtype()) {
    for (size_t i = 1; i < x.size(); ++i) call.expect_shape(i, call.input(0).shape);
  }

  Expr operator()(size_t i) const { return cast(x_[i], dtype_); }

 private:
  const Terms& x_;
  DType dtype_;
};

template <typename Combine>
Expr fold(const Terms& x, const Call& call, const Combine& combine) {
  const Operand operand(x, call);
  Expr result = operand(0);
  for (size_t i = 1; i < x.size(); ++i) result = combine(result, operand(i));
  return result;
}

Expr index_of_largest(Terms& x, const Call& call) {
  const DType dtype = call.dtype("dtype");
  require(is_integer(dtype), "attribute 'dtype': expected an integer type, got {}", dtype);
  const Operand operand(x, call);
  Expr largest = operand(0);
  Expr index = x.typed(0, dtype);
  for (size_t i = 1; i < x.size(); ++i) {
    const Expr value = operand(i);
    // False sorts before true, so this holds if the value is larger or NaN, and no NaN came before it.
    const Expr wins = is_floating(value.dtype()) ? (value <= largest) < (largest == largest) : value > largest;
    index = select(wins, x.typed(i, dtype), index);
    largest = max(largest, value);
  }
  return index;
}

Vars sum_gradients(const Backward& at) { return {at.x.size(), at.dy[0]}; }

Vars mean_gradients(const Backward& at) {
  return {at.x.size(), invoke("div_scalar", at.dy, {{"scalar", std::ssize(at.x)}})};
}

// As in ND4J, the first of equal elements gets the whole gradient.
Vars max_gradients(const Backward& at) {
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

OpDecl& declare_merge(Registry& registry, const char* name, const char* doc) {
  const SampleInput block{{3, 5, 12}};
  return registry.declare(name, doc)
      .inputs({variadic("arrays")})
      .sample({block, block, block})
      .sample({block})
      .sample({SampleInput{{}}, SampleInput{{}}});
}

}  // namespace

void declare_nd4j_merges(Registry& registry) {
  declare_merge(registry, "mergeadd", "The sum of the arrays.")
      .also({"accumulate_n", "accumulaten", "add_n", "addn", "mergesum"})
      .expression([](Terms& x, const Call& call) { return fold(x, call, std::plus<>()); })
      .joint_gradient(sum_gradients);

  declare_merge(registry, "mergeavg", "The mean of the arrays, in a floating type.")
      .expression([](Terms& x, const Call& call) {
        const Expr total =
            fold(x, call, [](const Expr& sum, const Expr& next) { return in_wide_type(sum) + in_wide_type(next); });
        return cast(in_wide_type(total) / x.size(), floating(call.common_dtype()));
      })
      .joint_gradient(mean_gradients);

  declare_merge(registry, "mergemax", "The largest of the arrays, element by element. NaN is the largest of all.")
      .also({"MergeMax"})
      .expression([](Terms& x, const Call& call) {
        // As in ND4J, the first of equal elements gets the whole gradient.
        return fold(x, call, [](const Expr& largest, const Expr& next) { return at_least(next, largest); });
      })
      .joint_gradient(max_gradients);

  declare_merge(registry, "mergemaxindex",
                "For each element, the number of the first array that holds mergemax's result.")
      .also({"MergeMaxIndex"})
      .attributes({attr::dtype("dtype", DType::Int32).iarg(0).darg(0)})
      .expression(index_of_largest)
      .sample({SampleInput{{12}}, SampleInput{{12}}}, {{"dtype", DType::Int64}});
}

}  // namespace ndg::core
