// Gather and scatter: reading and writing by index along an axis, by element, and by coordinates.
#include "ops/autodiff/rules.h"
#include "ops/compose.h"
#include "ops/core/kernel_attributes.h"
#include "ops/families.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

Types put_type(const Call& call) {
  combine_of(call);
  const Type& x = call.input(0);
  const int64_t axis = checked_axis(call.integer("axis"), x.rank());
  call.expect_shape(2,
                    joined(joined(slice(x.shape, 0, axis), call.input(1).shape), slice(x.shape, axis + 1, x.rank())));
  return {x};
}

// Builds an index in C order from one coordinate after another.
class FlatIndex {
 public:
  // Looking an index up among those of its axis checks it, and counts a negative one from the end.
  void add_indices(const Var& indices, const Dim& size) {
    add(take(count_to(indices.builder(), size), indices, 0), size);
  }

  void add(const Var& coordinate, const Dim& size) {
    index_ = index_ ? index_ * size_value(coordinate.builder(), size) + coordinate : coordinate;
  }

  const Var& index() const { return index_; }

 private:
  Var index_;
};

Var offsets_along_axis(const Inputs& x, const Call& call) {
  call.expect_rank(1, x[0].rank());
  const int64_t along = checked_axis(call.integer("axis"), x[0].rank());
  FlatIndex flat;
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if (axis == along) {
      flat.add_indices(x[1], x[0].size(axis));
      continue;
    }
    require(x[1].size(axis) <= x[0].size(axis), "input 'indices': the shape {} is larger than {} along axis {}",
            x[1].shape(), x[0].shape(), axis);
    flat.add(along_axis(count_to(x.builder, x[1].size(axis)), axis, x[0].rank()), x[0].size(axis));
  }
  return flat.index();
}

// Returns x with its indexed axes merged into the first, and the indices along that axis.
std::pair<Var, Var> flatten_coordinates(const Inputs& x, const Call& call, int64_t batch_axes) {
  call.expect_rank_from(1, 1);
  require(batch_axes >= 0 && batch_axes < x[1].rank(), "attribute 'batch_axes': expected 0 to {}, got {}",
          x[1].rank() - 1, batch_axes);
  const int64_t indexed = batch_axes + x[1].size(-1).value();
  require(indexed <= x[0].rank(), "input 'indices': expected at most {} coordinates, got the shape {}",
          x[0].rank() - batch_axes, x[1].shape());
  FlatIndex flat;
  if (indexed == batch_axes) flat.add(full(x.builder, {DType::Int64, slice(x[1].shape(), 0, x[1].rank() - 1)}, 0), 1);
  for (int64_t axis = 0; axis < indexed; ++axis) {
    if (axis >= batch_axes) {
      flat.add_indices(pick(x[1], -1, axis - batch_axes), x[0].size(axis));
      continue;
    }
    require(x[1].size(axis) == x[0].size(axis), "input 'indices': expected the batch axes of {}, got {}", x[0].shape(),
            x[1].shape());
    flat.add(along_axis(count_to(x.builder, x[0].size(axis)), axis, x[1].rank() - 1), x[0].size(axis));
  }
  const Dims shape = x[0].shape();
  return {reshape(x[0], joined({product(slice(shape, 0, indexed))}, slice(shape, indexed, x[0].rank()))), flat.index()};
}

OpDecl& declare_put(Registry& registry, const char* name, const char* inverse) {
  return registry
      .declare(name, fmt::format("A copy of x, with updates at the elements that {} would read. combine is replace, "
                                 "add, multiply, max or min, and the updates of one element are applied in order.",
                                 inverse))
      .inputs({"x", {"indices", TypeSet::Integer}, "updates"})
      .attributes({attr::text("combine", "replace")});
}

Types gathered_type(const Call& call) {
  const Type& source = call.input(0);
  const int64_t axis = checked_axis(call.integer("axis"), source.rank());
  const Dims leading = joined(slice(source.shape, 0, axis), call.input(1).shape);
  return {{source.dtype, joined(leading, slice(source.shape, axis + 1, source.rank()))}};
}

void declare_gathers(Registry& registry) {
  registry
      .declare("take",
               "The slices of x at some indices along an axis. A negative index counts from the end; one out of range "
               "is an error.")
      .inputs({{"x", TypeSet::Any}, {"indices", TypeSet::Integer}})
      .attributes({attr::integer("axis", 0)})
      .kernel({.infer = gathered_type})
      .gradient(rules::take)
      .on_sparse(sparse_rules::take)
      .known_as(ops::take)
      .moves_data()
      .precision(PrecisionClass::OfInput)
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{2, 7}, -5, 5, DType::Int32}}, {{"axis", 1}})
      .sample({SampleInput{{3, 5}}, SampleInput{{}, 0, 5, DType::UInt8}}, {{"axis", -1}});
  registry
      .declare_internal(ops::check_labels, "labels",
                        "The labels as int64. Unlike an index, a label that is negative is an error.")
      .inputs({{"labels", TypeSet::Integer}})
      .attributes({attr::integer("classes")})
      .kernel({.infer = [](const Call& call) { return Types{{DType::Int64, call.input(0).shape}}; }});
}

}  // namespace

void declare_gather_scatter(Registry& registry) {
  const SampleInput block{{3, 5, 12}};
  const SampleInput elements{{3, 7, 4}, -5, 5, DType::Int32};
  const SampleInput coordinates{{3, 7, 2}, -3, 3, DType::Int64};

  registry
      .declare(
          "take_along_axis",
          "For each index, the element of x at the index's own position, but for one axis along which it is at the "
          "index.")
      .inputs({{"x", TypeSet::Any}, {"indices", TypeSet::Integer}})
      .attributes({attr::integer("axis", 0)})
      .composite([](const Inputs& x, const Call& call) { return take(flat(x[0]), offsets_along_axis(x, call), 0); })
      .sample({block, elements}, {{"axis", 1}});

  registry
      .declare("gather_nd",
               "The slices of x at the coordinates in the last axis of indices. The two share their first batch_axes "
               "axes.")
      .inputs({{"x", TypeSet::Any}, {"indices", TypeSet::Integer}})
      .attributes({attr::integer("batch_axes", 0)})
      .composite([](const Inputs& x, const Call& call) {
        const auto [slices, offsets] = flatten_coordinates(x, call, call.integer("batch_axes"));
        return take(slices, offsets, 0);
      })
      .sample({block, coordinates})
      .sample({block, coordinates}, {{"batch_axes", 1}});

  declare_put(registry, "put", "take")
      .attributes({attr::integer("axis", 0)})
      .kernel({.infer = put_type})
      .gradient(rules::put)
      .known_as(ops::put)
      .sample({block, SampleInput{{7}, -5, 5, DType::Int32}, SampleInput{{3, 7, 12}}}, {{"axis", 1}})
      .sample({SampleInput{{5}}, SampleInput{{2, 9}, 0, 5, DType::UInt8}, SampleInput{{2, 9}}}, {{"combine", "add"}});

  declare_put(registry, "put_along_axis", "take_along_axis")
      .attributes({attr::integer("axis", 0)})
      .composite([](const Inputs& x, const Call& call) {
        const Var offsets = offsets_along_axis(x, call);
        return reshape(invoke("put", {flat(x[0]), offsets, x[2]}, {{"combine", call.get("combine")}}), x[0].shape());
      })
      .sample({block, elements, SampleInput{{3, 7, 4}}}, {{"axis", 1}, {"combine", "max"}});

  declare_put(registry, "put_nd", "gather_nd")
      .composite([](const Inputs& x, const Call& call) {
        const auto [slices, offsets] = flatten_coordinates(x, call, 0);
        return reshape(invoke("put", {slices, offsets, x[2]}, {{"combine", call.get("combine")}}), x[0].shape());
      })
      .sample({block, coordinates, SampleInput{{3, 7, 12}}}, {{"combine", "min"}});
  declare_gathers(registry);
}

}  // namespace ndg::core
