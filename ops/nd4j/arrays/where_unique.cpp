// Ops that keep some of the elements, so that the size of their results depends on the data.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/integers.h"

namespace ndg::core {
namespace {

using Mask = Var (*)(const Inputs&, const Call&);

// The op's results have an entry for each true element of the mask.
OpDecl& declare_filter(Registry& registry, const char* name, const char* doc, Mask mask, size_t max_inputs = SIZE_MAX) {
  return registry
      .declare(name, fmt::format("{} Setting count, to how many there are or fewer, spares counting them.", doc))
      .attributes({attr::integer("count").optional()})
      .sized_by_data({"count",
                      [mask](const Inputs& x, const Call& call) { return invoke("countNonZero", {mask(x, call)}); },
                      max_inputs});
}

Var first_input(const Inputs& x, const Call& /*call*/) { return x[0]; }

Vars true_coordinates(const Var& mask, const Dim& count) {
  const Var indices = true_indices(mask, count);
  Vars coordinates;
  for (int64_t axis = 0; axis < mask.rank(); ++axis) {
    const Var stride = size_value(mask.builder(), product(slice(mask.shape(), axis + 1, mask.rank())));
    coordinates.push_back(invoke("fmod", {indices / stride, size_value(mask.builder(), mask.size(axis))}));
  }
  return coordinates;
}

Var nonzero(const Inputs& x, const Call& call) {
  if (x[0].rank() == 0) return full(x.builder, {DType::Int64, {call.size("count"), 0}}, 0);
  return invoke("stack", true_coordinates(x[0], call.size("count")), {{"axis", 1}});
}

Vars where_numpy(const Inputs& x, const Call& call) {
  if (!x[1] && !x[2]) return true_coordinates(x[0].rank() > 0 ? x[0] : flat(x[0]), call.size("count"));
  require(x[1] && x[2], "expected 1 or 3 inputs");
  if (x[0].shape() != x[1].shape()) return {invoke("select", x.all)};
  if (product(x[2].shape()) == 1) return {select(x[0], reshape(x[2], {}), x[1])};
  const Var turns = invoke("running_sum", {cast(flat(x[0]), DType::Bool)});
  return {select(x[0], reshape(take(pad_axis(flat(x[2]), 0, 1, 0), turns, 0), x[0].shape()), x[1])};
}

struct Occurrences {
  explicit Occurrences(const Var& array) {
    const Var x = flat(array);
    const Var indices = count_to(x.builder(), x.size(0));
    const Var order = invoke("argsort", {x});
    const Var sorted = take(x, order, 0);
    const Var starts = compute("starts of runs", {sorted, take(sorted, indices + -1, 0)},
                               [](Terms& t) { return (t.position() == 0) | (t[0] != t[1]); });
    const Var runs = invoke("running_sum", {starts}) + -1;
    const Var leaders = put(full(x.builder(), indices.type(), Scalar::highest(DType::Int64)), runs, order, "min");
    first_equal = put(indices, order, take(leaders, runs, 0), "replace");
    is_first = invoke("equals", {first_equal, indices});
  }

  Var first_equal;  // For each element, this holds the index of the first that equals it.
  Var is_first;
};

Vars unique(const Inputs& x, const Call& call, bool gives_counts) {
  const Occurrences found(x[0]);
  const Var numbers = take(invoke("running_sum", {found.is_first}, {{"exclusive", true}}), found.first_equal, 0);
  Vars results = {take(flat(x[0]), true_indices(found.is_first, call.size("count")), 0), numbers};
  if (!gives_counts) return results;
  const Var counts = put(zeros_like(numbers), numbers, full(x.builder, numbers.type(), 1), "add");
  results.push_back(narrow(counts, 0, 0, call.size("count")));
  return results;
}

Var is_unlisted(const Inputs& x, const Call& call) {
  call.expect_rank(0, 1);
  const Var listed =
      select(invoke("isnan", {flat(x[1])}), number_like(x[1], Scalar::highest(x[1].dtype())), flat(x[1]));
  const Var order = invoke("argsort", {listed});
  const Var below = invoke("searchsorted", {take(listed, order, 0), x[0]});
  const Var nearest = take(pad_axis(take(flat(x[1]), order, 0), 0, 1, 0), below, 0);
  return compute("unlisted", {x[0], below, nearest}, [](Terms& t) { return (t[1] == 0) | (t[0] != t[2]); });
}

Var is_chosen(const Inputs& x, const Call& call) {
  Vars operands = x.all;
  // ND4J pairs the elements in C order, whatever the shapes, until those of x run out.
  if (x[1] && product(x[1].shape()) >= product(x[0].shape())) {
    operands[1] = reshape(narrow(flat(x[1]), 0, 0, product(x[0].shape())), x[0].shape());
  } else if (x[1]) {
    call.expect_broadcast_to(1, x[0].shape());
  }
  return invoke("match_condition_transform", operands, {{"mode", call.get("mode")}, {"compare", call.get("compare")}});
}

Var checked_parts(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, x[1].rank());
  call.expect_shape(1, slice(x[0].shape(), 0, x[1].rank()));
  require(call.integer("parts") > 0, "attribute 'parts': expected 1 or more, got {}", call.size("parts"));
  return take(count_to(x.builder, checked_piece_count(call.integer("parts"))), flat(as_indices(x[1], "ids")), 0);
}

Var part_sizes(const Inputs& x, const Call& call) {
  const Var parts = checked_parts(x, call);
  return put(full(x.builder, {DType::Int64, {call.size("parts")}}, 0), parts, full(x.builder, parts.type(), 1), "add");
}

Var slices_of(const Var& data, int64_t leading_axes) {
  return reshape(
      data, joined({product(slice(data.shape(), 0, leading_axes))}, slice(data.shape(), leading_axes, data.rank())));
}

Vars partition(const Inputs& x, const Call& call) {
  const Var order = invoke("argsort", {checked_parts(x, call)});
  return invoke_all(x.builder, "split_v", {take(slices_of(x[0], x[1].rank()), order, 0)},
                    {{"sizes", per_axis(call, "sizes", call.integer("parts"), 0)}});
}

Var stitched_indices(const Inputs& x, const Call& /*call*/) {
  require(x.all.size() % 2 == 0, "expected as many arrays of data as of indices, got {} inputs", x.all.size());
  Vars indices;
  for (size_t i = 0; i < x.all.size() / 2; ++i) indices.push_back(flat(x[i]));
  return concat(indices, 0);
}

Var stitch(const Inputs& x, const Call& call) {
  const Var indices = stitched_indices(x, call);
  const size_t parts = x.all.size() / 2;
  Vars slices;
  for (size_t i = 0; i < parts; ++i) {
    call.expect_rank_from(parts + i, x[i].rank());
    call.expect_shape(i, slice(x[parts + i].shape(), 0, x[i].rank()));
    slices.push_back(slices_of(x[parts + i], x[i].rank()));
  }
  const Var data = concat(slices, 0);
  const Dims shape = joined({call.size("count")}, slice(data.shape(), 1, data.rank()));
  return put(full(x.builder, {data.dtype(), shape}, 0), indices, data, "replace");
}

void declare_partitions(Registry& registry) {
  registry
      .declare(
          "Switch",
          "x as its first result if the condition is false, and as its second if it is true. The other is empty. In "
          "one of ND4J's files it starts a branch instead. Setting side spares reading the condition.")
      .also({"if", "switch"})
      .not_in_nd4j()
      .inputs({{"x", TypeSet::Any}, "condition"})
      .attributes({attr::integer("side").optional()})
      .sized_by_data({"side", [](const Inputs& x,
                                 const Call&) { return cast(cast(reshape(x[1], {}), DType::Bool), DType::Int64); }})
      .behaves(Behaviour::View)
      .composite([](const Inputs& x, const Call& call) {
        const Var empty = narrow(flat(x[0]), 0, 0, 0);
        return call.integer("side") != 0 ? Vars{empty, x[0]} : Vars{x[0], empty};
      })
      .sample({SampleInput{{3, 12}}, SampleInput{{}, 0, 2, DType::Bool}})
      .sample({SampleInput{{3, 12}}, SampleInput{{}, 1, 2, DType::Bool}}, {{"side", 1}});

  registry
      .declare("dynamic_partition",
               "For each part, the slices of x whose id is its number, in order. Setting sizes, to how many each has, "
               "spares counting them.")
      .inputs({{"x", TypeSet::Any}, "ids"})
      .attributes({attr::integer("parts", 2).iarg(0), attr::integers("sizes").optional()})
      .sized_by_data({"sizes", part_sizes})
      .composite(partition)
      .sample({SampleInput{{7, 12}}, SampleInput{{7}, 0, 3, DType::Int32}}, {{"parts", 3}})
      .sample({SampleInput{{7, 12}}, SampleInput{{7}, 1, 2, DType::Int32}}, {{"sizes", Axes{0, 7}}});

  const SampleInput indices{{4}, 0, 6, DType::Int32};
  const SampleInput data{{4, 12}};
  registry
      .declare("dynamic_stitch",
               "The slices of the second half of the inputs, each at its index in the first half, where the last "
               "prevails. count, if unset, is one more than the largest index.")
      .inputs({variadic("arrays")})
      .attributes({attr::integer("count").optional()})
      .sized_by_data(
          {"count", [](const Inputs& x, const Call& call) { return count_spanned_by(stitched_indices(x, call)); }})
      .composite(stitch)
      .sample({indices, indices, data, data})
      .sample({indices, data}, {{"count", 6}});
}

}  // namespace

void declare_nd4j_where_unique(Registry& registry) {
  declare_partitions(registry);
  const SampleInput mask{{3, 12}, 0, 2, DType::Bool};
  const SampleInput block{{3, 12}};
  const SampleInput line{{12}};

  declare_filter(registry, "nonzero", "The indices of the non-zero elements, in C order, as [count, rank].",
                 first_input)
      .not_in_nd4j()
      .inputs({"x"})
      .composite(nonzero)
      .sample({SampleInput{{3, 5, 12}, 0, 2, DType::Int32}})
      .sample({SampleInput{{}}});
  declare_filter(registry, "Where", "With three inputs, select. With one, nonzero.", first_input, 1)
      .inputs({"condition", optional("x"), optional("y")})
      .composite(
          [](const Inputs& x, const Call& call) { return x[1] || x[2] ? invoke("select", x.all) : nonzero(x, call); })
      .sample({mask, block, block})
      .sample({mask});
  declare_filter(registry, "where_np",
                 "With three inputs, x, in which those that meet the condition are replaced by the elements of y in "
                 "turn. With one, the columns of nonzero.",
                 first_input, 1)
      .inputs({"condition", optional("x"), optional("y")})
      .composite(where_numpy)
      .sample({mask, block, block})
      .sample({mask});

  for (const bool gives_counts : {false, true}) {
    declare_filter(
        registry, gives_counts ? "unique_with_counts" : "unique",
        gives_counts
            ? "unique, and how often each value occurs."
            : "The distinct values in the order of their first occurrence, and each element's index among them.",
        [](const Inputs& x, const Call&) { return Occurrences(x[0]).is_first; })
        .inputs({"x"})
        .composite([gives_counts](const Inputs& x, const Call& call) { return unique(x, call, gives_counts); })
        .sample({line})
        .sample({line}, {{"count", 1}});
  }

  declare_filter(registry, "listdiff", "The elements of x that are not in y, and their indices.", is_unlisted)
      .inputs({"x", "y"})
      .composite([](const Inputs& x, const Call& call) {
        const Var indices = true_indices(is_unlisted(x, call), call.size("count"));
        return Vars{take(x[0], indices, 0), indices};
      })
      .sample({line, SampleInput{{3}}})
      .sample({line, SampleInput{{3}}}, {{"count", 0}});

  declare_filter(registry, "choose",
                 "The elements that meet the condition of match_condition_transform, and their number.", is_chosen)
      .inputs({"x", optional("compare_array")})
      .attributes({attr::integer("mode", 0).iarg(0), attr::number("compare", 0).targ(0)})
      .composite([](const Inputs& x, const Call& call) {
        const Dim& count = call.size("count");
        return Vars{take(flat(x[0]), true_indices(is_chosen(x, call), count), 0), size_value(x.builder, count)};
      })
      .sample({block, block}, {{"mode", 3}})
      .sample({block}, {{"mode", 5}, {"count", 2}});
}

}  // namespace ndg::core
