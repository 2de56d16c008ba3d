// ND4J's forms of matmul, and its other products.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/counted_lists.h"
#include "ops/nd4j/encoding.h"

namespace ndg::core {
namespace {

Var nd4j_matmul(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank_from(1, 1);
  const auto as_matrix = [&](const Var& operand, const char* transpose, int64_t new_axis) {
    if (operand.rank() == 1) return expand(operand, new_axis);
    return call.flag(transpose) ? transpose_matrices(operand) : operand;
  };
  Var result = matmul(as_matrix(x[0], "transpose_a", 0), as_matrix(x[1], "transpose_b", 1));
  Dims shape = slice(result.shape(), 0, result.rank() - 2);
  if (x[0].rank() > 1) shape.push_back(result.size(-2));
  if (x[1].rank() > 1) shape.push_back(result.size(-1));
  result = reshape(result, shape);
  if (call.flag("transpose_result") && x[0].rank() > 1 && x[1].rank() > 1) result = transpose_matrices(result);
  if (call.number("alpha") != 1) result = result * call.scalar("alpha");
  if (!x[2] || call.number("beta") == 0) return result;
  call.expect_broadcast_to(2, result.shape());
  return result + x[2] * call.scalar("beta");
}

// The result has the axes that are not summed over, and then those that are, in the order given.
Var with_summed_axes_last(const Var& x, const Axes& summed, const char* name) {
  const AxisSet chosen = checked_axes(summed, x.rank(), name);
  require(chosen.count() == summed.size(), "attribute '{}': expected each axis once, got {}", name, summed);
  Axes order;
  std::ranges::copy_if(all_axes(x.rank()), std::back_inserter(order), [&](int64_t axis) { return !chosen[axis]; });
  order.insert(order.end(), summed.begin(), summed.end());
  return permute(x, order);
}

Var tensor_product(const Inputs& x, const Call& call) {
  const Var a = with_summed_axes_last(x[0], call.integers("axes_a"), "axes_a");
  const Var b = with_summed_axes_last(x[1], call.integers("axes_b"), "axes_b");
  const Dims rows = slice(a.shape(), 0, a.rank() - std::ssize(call.sizes("axes_a")));
  const Dims columns = slice(b.shape(), 0, b.rank() - std::ssize(call.sizes("axes_b")));
  const Dims summed = slice(a.shape(), std::ssize(rows), a.rank());
  require(summed == slice(b.shape(), std::ssize(columns), b.rank()), "the axes {} of {} and {} of {} differ in size",
          call.sizes("axes_a"), x[0].shape(), call.sizes("axes_b"), x[1].shape());
  return reshape(matmul(reshape(a, {product(rows), product(summed)}),
                        transpose_matrices(reshape(b, {product(columns), product(summed)}))),
                 joined(rows, columns));
}

Var dense_layer(const Inputs& x, const Call& call) {
  call.expect_rank(1, 2);
  const Var weights = call.flag("transpose_weights") ? transpose_matrices(x[1]) : x[1];
  require(product(x[2].shape()) == weights.size(1), "input 'bias': expected {} elements, got the shape {}",
          weights.size(1), x[2].shape());
  return matmul(x[0], weights) + flat(x[2]);
}

Vars batched_products(const Inputs& x, const Call& call) {
  const int64_t group = call.flag("with_addends") ? 3 : 2;
  const int64_t count = (std::ssize(x.all) - 2) / group;
  require(count > 0 && std::ssize(x.all) == 2 + count * group,
          "expected two inputs, and then {} matrices for each product, got {}", group, x.all.size());
  const Var scales = broadcast_to(flat(x[0]), {count});
  Vars products;
  for (int64_t i = 0; i < count; ++i) {
    const Var result = invoke("matmul", {x[2 + i], x[2 + count + i]},
                              {{"transpose_a", call.get("transpose_a")}, {"transpose_b", call.get("transpose_b")}});
    products.push_back(result * cast(pick(scales, 0, i), result.dtype()));
    if (!call.flag("with_addends")) continue;
    call.expect_shape(2 + 2 * count + i, result.shape());
    const Var beta = cast(pick(broadcast_to(flat(x[1]), {count}), 0, i), result.dtype());
    products.back() = select(beta, products.back() + x[2 + 2 * count + i] * beta, products.back());
  }
  return products;
}

Var cross_product(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  require(x[0].size(-1) == 3, "input 'a': expected a last size of 3, got the shape {}", x[0].shape());
  call.expect_shape(1, x[0].shape());
  const auto turned = [](const Var& v, int64_t by) { return invoke("roll", {v}, {{"shifts", -by}, {"axes", -1}}); };
  return compute("cross", {turned(x[0], 1), turned(x[1], 2), turned(x[0], 2), turned(x[1], 1)},
                 [](Terms& t) { return t[0] * t[1] - t[2] * t[3]; });
}

bool lacks_addend(Binding& binding) { return binding.operands.size() == 2 && binding.attributes.number("beta") != 0; }

bool ask_for_addends(Binding& binding) {
  if (binding.attributes.flag("with_addends")) return false;
  binding.attributes.set(binding.attributes.index_of("with_addends"), true);
  return true;
}

void declare_other_products(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  registry.declare("tensormmul", "The sum of products over pairs of axes. The other axes of a come before those of b.")
      .also({"tensordot"})
      .inputs({"a", "b"})
      .attributes({attr::integers("axes_a", Axes()), attr::integers("axes_b", Axes())})
      .irregular_nd4j(bind_counted_lists(0, {"axes_a", "axes_b"}))
      .irregular_saving(encode_counted_lists({"axes_a", "axes_b"}))
      .composite(tensor_product)
      .sample({SampleInput{{3, 5, 4}}, SampleInput{{4, 7, 3}}}, {{"axes_a", Axes{2, 0}}, {"axes_b", Axes{0, 2}}});

  const SampleInput rows{{5, 12}};
  const SampleInput weights{{12, 7}};
  registry.declare("xw_plus_b", "x weights + bias.")
      .inputs({{"x", kReal}, {"weights", kReal}, {"bias", kReal}})
      .attributes({attr::flag("transpose_weights").iarg(0)})
      .composite(dense_layer)
      .sample({rows, weights, SampleInput{{7}}});
  registry.declare("relu_layer", "The larger of x weights + bias and cutoff.")
      .inputs({{"x", kReal}, {"weights", kReal}, {"bias", kReal}})
      .attributes({attr::number("cutoff", 0).targ(0)})
      .composite([](const Inputs& x, const Call& call) {
        return invoke("relu", {invoke("xw_plus_b", x.all)}, {{"cutoff", call.get("cutoff")}});
      })
      .sample({rows, weights, SampleInput{{7}}});

  registry
      .declare("batched_gemm",
               "alpha a b + beta c for several pairs. The inputs are the alphas, the betas, each a, each b, and "
               "with_addends each c. Without that, c is as in matmul.")
      .inputs({variadic("arrays", kReal)})
      .attributes({attr::flag("transpose_a").iarg(0), attr::flag("transpose_b").iarg(1), attr::flag("with_addends")})
      .irregular_nd4j([](Nd4jCall& call) { std::ranges::replace(call.iargs, 111, 0); })  // 111 is CblasNoTrans.
      .not_in_nd4j()
      .composite(batched_products)
      .adds_to_outputs(ask_for_addends)
      .sample({SampleInput{{2}}, SampleInput{{2}}, rows, rows, weights, weights});

  registry.declare("cross", "The cross products of the vectors in the last axis.")
      .inputs({"a", "b"})
      .composite(cross_product)
      .sample({SampleInput{{5, 3}}, SampleInput{{5, 3}}});
}

}  // namespace

void declare_nd4j_matmul(Registry& registry) {
  declare_other_products(registry);

  registry
      .declare(
          "matmul",
          "alpha a b + beta c, where a, b and their product may be transposed. A vector is a row on the left and a "
          "column on the right. With no c, it is what the output holds if the caller gives one, and else 0.")
      .also({"dot", "gemm", "gemv", "mMul", "mmul"})
      .inputs({"a", "b", optional("c")})
      .attributes({attr::flag("transpose_a").iarg(0), attr::flag("transpose_b").iarg(1),
                   attr::flag("transpose_result").iarg(2), attr::number("alpha", 1).targ(0),
                   attr::number("beta", 0).targ(1)})
      .irregular_saving([](Nd4jEncoding& call, const Node&) {
        if (call.inputs.size() > 2) call.named.emplace_back("c", true);  // ND4J would ignore the third input.
      })
      .composite(nd4j_matmul)
      .adds_to_outputs(lacks_addend)
      .sample({SampleInput{{12, 5}}, SampleInput{{7, 12}}},
              {{"transpose_a", true}, {"transpose_b", true}, {"transpose_result", true}})
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{12}}}, {{"alpha", 2}})
      .sample({SampleInput{{5, 12}}, SampleInput{{12, 7}}, SampleInput{{7}}}, {{"beta", 2}})
      .sample({SampleInput{{12}}, SampleInput{{12}}});
}

}  // namespace ndg::core
