// Ops that show the same elements under another shape, and the one that copies them.
#include "ops/autodiff/rules.h"
#include "ops/compose.h"
#include "ops/core/kernel_attributes.h"
#include "ops/families.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

const InputSpec& any_array() {
  static const InputSpec& spec = *new InputSpec("x", TypeSet::Any);
  return spec;
}

Types same_type(const Call& call) { return {call.input(0)}; }

// ND4J and TensorFlow work a size out from the other sizes that are not 0.
Dim product_without_zeros(Dims shape) {
  for (Dim& size : shape) size = max(size, 1);
  return product(shape);
}

Types reshaped_type(const Call& call) {
  const Dims& wanted = call.sizes("shape");
  const Dim count = product(call.input(0).shape);
  Dims shape = wanted;
  if (const auto unknown = std::ranges::find(shape, Dim(-1)); unknown != shape.end()) {
    *unknown = 1;
    const Dim others = product(shape);
    *unknown = others > 0 ? count / others : product_without_zeros(call.input(0).shape) / product_without_zeros(shape);
  }
  require(std::ranges::all_of(shape, [](const Dim& size) { return size >= 0; }) && product(shape) == count,
          "the shape {} has {} elements, which the shape {} cannot hold exactly", call.input(0).shape, count, wanted);
  return {{call.input(0).dtype, shape}};
}

std::optional<NDArray> reshaped(const NDArray& x, const Shape& shape, const Call& /*call*/) {
  const std::optional<Strides> strides = reshaped_strides(x.shape(), x.strides(), shape);
  return strides ? std::optional(x.view(shape, *strides)) : std::nullopt;
}

Axes permutation(const Call& call) { return permutation_of(call, call.input(0).rank()); }

Types narrowed_type(const Call& call) {
  Type type = call.input(0);
  Dim& size = type.shape[checked_axis(call.integer("axis"), type.rank())];
  const Dim& start = call.size("start");
  const Dim& count = call.size("count");
  const Dim last = start + (count - 1) * call.size("step");
  require(count == 0 || (count > 0 && min(start, last) >= 0 && max(start, last) < size),
          "{} elements from {} in steps of {} do not lie in an axis of size {}", count, start, call.size("step"), size);
  size = count;
  return {type};
}

std::optional<NDArray> narrowed(const NDArray& x, const Shape& shape, const Call& call) {
  const int64_t axis = checked_axis(call.integer("axis"), x.rank());
  Strides strides = x.strides();
  const int64_t shift = shape[axis] > 0 ? call.integer("start") * strides[axis] : 0;
  if (shape[axis] > 1) strides[axis] *= call.integer("step");
  return x.view(shape, strides, shift);
}

Var squeeze(const Inputs& x, const Call& call) {
  const AxisSet axes = checked_axes(call.has("axes") ? call.integers("axes") : Axes(), x[0].rank());
  Dims shape;
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if ((axes.any() && !axes[axis]) || x[0].size(axis) != 1) shape.push_back(x[0].size(axis));
  }
  return reshape(x[0], shape);
}

Var reverse(const Inputs& x, const Call& call) {
  const AxisSet axes = checked_axes(call.integers("axes"), x[0].rank());
  Var result = x[0];
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    if (axes[axis]) result = narrow(result, axis, result.size(axis) - 1, result.size(axis), -1);
  }
  return result;
}

void declare_primitive_views(Registry& registry) {
  const SampleInput block{{3, 5, 12}};
  registry
      .declare("reshape",
               "The same elements, in C order, under another shape. One size may be -1, and is then worked out.")
      .inputs({any_array()})
      .attributes({attr::integers("shape", Axes()).or_input(1)})
      .view({.infer = reshaped_type, .look = reshaped})
      .gradient(rules::reshape)
      .on_sparse(sparse_rules::reshape)
      .known_as(ops::reshape)
      .sample({block}, {{"shape", Axes{-1, 4}}})
      .sample({SampleInput{{}}}, {{"shape", Axes{1, 1}}});

  registry.declare("permute", "The axes in another order; with axes unset, reversed.")
      .inputs({any_array()})
      .attributes({attr::integers("axes").or_input(1).optional()})
      .view({.infer =
                 [](const Call& call) {
                   return Types{{call.input(0).dtype, permuted(call.input(0).shape, permutation(call))}};
                 },
             .look = [](const NDArray& x, const Shape&, const Call& call) { return x.permute(permutation(call)); }})
      .gradient(rules::permute)
      .on_sparse(sparse_rules::permute)
      .known_as(ops::permute)
      .sample({block}, {{"axes", Axes{1, -1, 0}}})
      .sample({SampleInput{{}}});

  registry.declare("broadcast_to", "x, stretched to a shape by NumPy's rule.")
      .inputs({any_array()})
      .attributes({attr::integers("shape").or_input(1)})
      .view({.infer =
                 [](const Call& call) {
                   call.expect_broadcast_to(0, call.sizes("shape"));
                   return Types{{call.input(0).dtype, call.sizes("shape")}};
                 },
             .look = [](const NDArray& x, const Shape& shape, const Call&) { return x.broadcast_to(shape); }})
      .gradient(rules::unchanged)
      .on_sparse(sparse_rules::unchanged)
      .known_as(ops::broadcast_to)
      .sample({SampleInput{{5, 1}}}, {{"shape", Axes{3, 5, 12}}});

  registry.declare("narrow", "count elements along an axis, from start, in steps that may be negative.")
      .inputs({any_array()})
      .attributes({attr::integer("axis"), attr::integer("start"), attr::integer("count"), attr::integer("step", 1)})
      .view({.infer = narrowed_type, .look = narrowed})
      .gradient(rules::narrow)
      .on_sparse(sparse_rules::narrow)
      .known_as(ops::narrow)
      .sample({block}, {{"axis", -1}, {"start", 9}, {"count", 4}, {"step", -2}});
}

}  // namespace

void declare_views(Registry& registry) {
  declare_primitive_views(registry);
  const SampleInput block{{3, 1, 12}};

  registry.declare("identity", "x itself.")
      .inputs({any_array()})
      .view({.infer = same_type, .look = [](const NDArray& x, const Shape&, const Call&) { return x; }})
      .gradient(rules::unchanged)
      .on_sparse(sparse_rules::unchanged)
      .known_as(ops::identity)
      .identity()
      .sample({block});

  registry.declare("stop_gradient", "x itself, which no gradient passes back through.")
      .inputs({any_array()})
      .view({.infer = same_type, .look = [](const NDArray& x, const Shape&, const Call&) { return x; }})
      .gradient([](const Backward&, size_t) { return Var(); })
      .on_sparse(sparse_rules::unchanged)
      .sample({block});
  registry.declare("expand_dims", "x with a new axis of size 1.")
      .inputs({any_array()})
      .attributes({attr::integer("axis", 0).or_input(1)})
      .behaves(Behaviour::View)
      .composite([](const Inputs& x, const Call& call) {
        Dims shape = x[0].shape();
        shape.insert(shape.begin() + checked_axis(call.integer("axis"), x[0].rank() + 1), 1);
        return reshape(x[0], shape);
      })
      .sample({block}, {{"axis", -1}})
      .sample({SampleInput{{}}});

  registry.declare("squeeze", "x without those of the axes that have size 1. With axes unset, every axis counts.")
      .inputs({any_array()})
      .attributes({attr::integers("axes").or_input(1).optional()})
      .behaves(Behaviour::View)
      .composite(squeeze)
      .sample({block}, {{"axes", 1}})
      .sample({block});

  registry.declare("reverse", "x, backward along some axes.")
      .inputs({any_array()})
      .attributes({attr::integers("axes", Axes()).or_input(1)})
      .behaves(Behaviour::View)
      .composite(reverse)
      .sample({block}, {{"axes", Axes{0, -1}}});

  registry.declare("contiguous", "A copy of x in C order.")
      .inputs({any_array()})
      .kernel({.infer = same_type})
      .gradient(rules::unchanged)
      .on_sparse(sparse_rules::unchanged)
      .known_as(ops::contiguous)
      .moves_data()
      .precision(PrecisionClass::OfInput)
      .sample({SampleInput{{3, 40, 36}}})
      .sample({SampleInput{{}}});
}

}  // namespace ndg::core
