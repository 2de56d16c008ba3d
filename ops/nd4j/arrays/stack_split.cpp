// Looking elements up, joining and splitting arrays, and running totals.
#include <bit>

#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/rows.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

int64_t axis_of(const Call& call) { return checked_axis(call.integer("axis"), call.input(0).rank()); }

Types gathered_type(const Call& call) {
  const Type& source = call.input(0);
  const int64_t axis = axis_of(call);
  const Dims leading = joined(slice(source.shape, 0, axis), call.input(1).shape);
  return {{source.dtype, joined(leading, slice(source.shape, axis + 1, source.rank()))}};
}

Var gather(const Inputs& x, const Call& call) {
  const int64_t axis = call.integer("axis");
  if (x[1]) return take(x[0], x[1], axis);
  if (call.has("index")) return take(x[0], size_value(x.builder, call.size("index")), axis);
  return take(x[0], integer_list(x.builder, call.sizes("index_list")), axis);
}

// For ND4J, one index after the axis is a scalar, which drops that axis.
void place_lone_index(Nd4jCall& call) {
  if (call.iargs.size() != 2) return;
  call.named.emplace_back("index", call.iargs.back());
  call.iargs.pop_back();
}

// So one index is saved as an input, whose rank says whether the axis stays.
void spell_lone_index(Nd4jEncoding& call, const Node& node) {
  const char* name = node.attributes.has("index") ? "index" : "index_list";
  if (call.inputs.size() > 1 || (!node.attributes.has("index") && call.iargs.size() != 2)) return;
  call.iargs.resize(std::min<size_t>(call.iargs.size(), 1));
  call.named.clear();
  call.add_constant(name, node.attributes.get(name));
  call.place_input(name, 1);
}

// A scalar is joined as a vector of one element.
Dims shape_as_part(const Type& part) { return part.rank() > 0 ? part.shape : Dims{1}; }

// An empty array of another shape is let through, since ND4J's graphs start their lists with one.
Types concatenated_type(const Call& call) {
  size_t model = 0;
  while (model + 1 < call.input_count() && product(call.input(model).shape) == 0) ++model;
  Dims shape = shape_as_part(call.input(model));
  const int64_t axis = checked_axis(call.integer("axis"), std::ssize(shape));
  Dim total = 0;
  for (size_t i = 0; i < call.input_count(); ++i) {
    const Dims part = shape_as_part(call.input(i));
    shape[axis] = part.size() == shape.size() ? part[axis] : 0;
    if (part != shape && product(part) == 0) continue;
    if (part != shape) call.expect_shape(i, shape);
    total = total + shape[axis];
  }
  shape[axis] = total;
  return {{call.common_dtype(), shape}};
}

Var stack(const Inputs& x, const Call& call) {
  Vars parts;
  for (const Var& part : x.all) {
    call.expect_shape(parts.size(), x[0].shape());
    parts.push_back(expand(part, call.integer("axis")));
  }
  return invoke("concat", parts, {{"axis", call.get("axis")}});
}

Vars unstack(const Inputs& x, const Call& call) {
  Vars pieces(checked_piece_count(x[0].size(axis_of(call)).value()));
  for (int64_t i = 0; i < std::ssize(pieces); ++i) pieces[i] = pick(x[0], axis_of(call), i);
  return pieces;
}

Vars split(const Inputs& x, const Call& call) {
  const Dim size = x[0].size(axis_of(call));
  const int64_t count = call.integer("count");
  require(count > 0 && size / count * count == size, "attribute 'count': expected a divisor of {}, got {}", size,
          count);
  Vars pieces(checked_piece_count(count));
  for (int64_t i = 0; i < count; ++i) pieces[i] = narrow(x[0], axis_of(call), size / count * i, size / count);
  return pieces;
}

Vars split_by_sizes(const Inputs& x, const Call& call) {
  const Dim size = x[0].size(axis_of(call));
  Dims sizes = call.sizes("sizes");
  Dim rest = size;
  for (const Dim& each : sizes) rest = rest - max(each, 0);
  if (const auto open = std::ranges::find(sizes, Dim(-1)); open != sizes.end()) *open = std::exchange(rest, 0);
  require(rest == 0 && !sizes.empty(), "attribute 'sizes': expected a total of {}, got {}", size, call.sizes("sizes"));
  Vars pieces;
  Dim start = 0;
  for (const Dim& each : sizes) pieces.push_back(narrow(x[0], axis_of(call), std::exchange(start, start + each), each));
  return pieces;
}

Vars tear(const Inputs& x, const Call& call) {
  const AxisSet kept = checked_axes(call.integers("axes"), x[0].rank());
  Dims shape;
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if (kept[axis]) shape.push_back(x[0].size(axis));
  }
  const Var rows = as_rows(x[0], kept);
  return invoke_all(x.builder, "unstack", {reshape(rows, joined({rows.size(0)}, shape))});
}

Var running_sum(const Var& x, int64_t axis, bool exclusive) {
  return invoke("running_sum", {x}, {{"axis", axis}, {"exclusive", exclusive}});
}

// Each pass doubles the reach. Nothing is divided, so the gradient holds at zeros.
Var running_product(const Var& x, int64_t axis, bool exclusive) {
  Var result = cast(x, x.dtype() == DType::Bool ? DType::Int64 : compute_type(x.dtype()));
  const auto delayed = [&](int64_t steps) { return pad_axis(result, axis, steps, -steps, number_like(result, 1)); };
  if (exclusive) result = delayed(1);
  for (int64_t reach = 1; reach < x.size(axis); reach *= 2) result = result * delayed(reach);
  return x.dtype() == DType::Bool ? result : cast(result, x.dtype());
}

void declare_nd4j_scan(Registry& registry, const char* name, const char* total,
                       Var (*scan)(const Var&, int64_t, bool)) {
  registry
      .declare(name, fmt::format("The running {} along an axis, or in C order over several, or with axis unset over "
                                 "all. It may start from the end, and leave each element out of its own.",
                                 total))
      .inputs({"x"})
      .attributes({attr::integers("axis").iargs(2).or_input(1).optional(), attr::flag("exclusive").iarg(0),
                   attr::flag("reverse").iarg(1)})
      .composite([scan](const Inputs& x, const Call& call) {
        const AxisSet axes =
            checked_axes(call.has("axis") ? call.integers("axis") : all_axes(x[0].rank()), x[0].rank(), "axis");
        const auto along = [&](const Var& lines, int64_t axis) {
          const auto in_order = [&](const Var& each) { return call.flag("reverse") ? flipped(each, axis) : each; };
          return in_order(scan(in_order(lines), axis, call.flag("exclusive")));
        };
        return axes.count() == 1 ? along(x[0], std::countr_zero(axes.to_ullong()))
                                 : from_rows(along(as_rows(x[0], axes), 1), x[0].shape(), axes);
      })
      .sample({SampleInput{{3, 5, 12}, -2, 2}}, {{"axis", 1}, {"exclusive", true}, {"reverse", true}})
      .sample({SampleInput{{3, 5}, -2, 2}});
}

Types search_type(const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank(1, call.input(0).rank());
  call.expect_shape(1, joined(slice(call.input(0).shape, 0, call.input(0).rank() - 1), {call.input(1).size(-1)}));
  return {{DType::Int64, call.input(1).shape}};
}

void declare_lookups(Registry& registry) {
  registry
      .declare("take",
               "The slices of x at some indices along an axis. A negative index counts from the end; one out of range "
               "is an error.")
      .not_in_nd4j()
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

  registry.declare("gather", "take, with the indices as an input, as index_list, or as one index that drops the axis.")
      .inputs({{"x", TypeSet::Any}, optional("indices", TypeSet::Integer)})
      .attributes({attr::integer("axis", 0).iarg(0).or_input(2), attr::integers("index_list").iargs(1).optional(),
                   attr::integer("index").optional()})
      .irregular_nd4j(place_lone_index)
      .irregular_saving(spell_lone_index)
      .composite(gather)
      .sample({SampleInput{{5, 12}}, SampleInput{{7}, 0, 5, DType::Int64}})
      .sample({SampleInput{{5, 12}}}, {{"axis", 1}, {"index_list", Axes{3, 0}}});

  registry
      .declare("searchsorted",
               "For each value, how many elements of its sorted row are at or below it. Rows are along the last axis.")
      .not_in_nd4j()
      .inputs({"sorted", "values"})
      .kernel({.infer = search_type})
      .known_as(ops::searchsorted)
      .sample({SampleInput{{3, 5}, 1, 1}, SampleInput{{3, 12}}});

  registry
      .declare("embedding_lookup",
               "take along the first axis. The last input is the indices, and the others are one table. Or they are "
               "its rows, and the indices are then flattened.")
      .inputs({variadic("arrays")})
      .irregular_saving([](Nd4jEncoding& call, const Node&) { call.iargs = {0}; })
      .composite([](const Inputs& x, const Call&) {
        require(x.all.size() > 1, "the input of indices is missing");
        const Vars rows(x.all.begin(), x.all.end() - 1);
        return rows.size() > 1 ? take(invoke("stack", rows), flat(x.all.back()), 0) : take(rows[0], x.all.back(), 0);
      })
      .sample({SampleInput{{5, 12}}, SampleInput{{7}, 0, 5, DType::Int64}});
  registry
      .declare_internal(ops::check_labels, "labels",
                        "The labels as int64. Unlike an index, a label that is negative is an error.")
      .inputs({{"labels", TypeSet::Integer}})
      .attributes({attr::integer("classes")})
      .kernel({.infer = [](const Call& call) { return Types{{DType::Int64, call.input(0).shape}}; }});
}

void declare_joins(Registry& registry) {
  const SampleInput block{{3, 4, 12}};
  registry.declare("concat", "The arrays, one after another along an axis. A scalar counts as a vector of one element.")
      .also({"ParallelConcat", "concat_v2", "concatv2"})
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .irregular_nd4j([](Nd4jCall& call) {
        if (!call.bargs.empty() && call.bargs[0]) call.take_input(call.inputs.size() - 1, "axis");
      })
      .irregular_saving([](Nd4jEncoding& call, const Node&) {
        if (call.place_input("axis", call.inputs.size())) call.bargs = {true};
      })
      .kernel({.infer = concatenated_type})
      .joint_gradient(rules::concat)
      .on_sparse(sparse_rules::concat)
      .known_as(ops::concat)
      .moves_data()
      .sample({block, SampleInput{{3, 2, 12}}, block}, {{"axis", -2}});

  registry.declare("stack", "The arrays, side by side along a new axis.")
      .also({"Pack", "pack"})
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .composite(stack)
      .sample({block, block}, {{"axis", -1}})
      .sample({SampleInput{{}}, SampleInput{{}}});

  registry.declare("unstack", "Each slice of x along an axis, which is dropped.")
      .also({"unpack"})
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .behaves(Behaviour::View)
      .composite(unstack)
      .sample({block}, {{"axis", 1}});

  registry.declare("split", "x in count equal pieces along an axis.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integer("count").iarg(0), attr::integer("axis", 0).iarg(1)})
      .irregular_nd4j([](Nd4jCall& call) {
        if (call.inputs.size() == 2) call.take_input(0, "axis");
      })
      .irregular_saving([](Nd4jEncoding& call, const Node&) { call.place_input("axis", 0); })
      .behaves(Behaviour::View)
      .composite(split)
      .sample({block}, {{"count", 2}, {"axis", 2}});

  registry.declare("split_v", "x in pieces of some sizes along an axis. One size may be -1, and is then what is left.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("sizes").or_input(1), attr::integer("axis", 0).iarg(0).or_input(2)})
      .behaves(Behaviour::View)
      .composite(split_by_sizes)
      .sample({block}, {{"sizes", Axes{5, -1, 3}}, {"axis", 2}});

  registry.declare("tear", "Each slice of x that spans some axes, in C order.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("axes").iargs()})
      .behaves(Behaviour::View)
      .composite(tear)
      .sample({block}, {{"axes", Axes{0, 2}}});

  registry.declare("parallel_stack", "stack along a new first axis.")
      .inputs({variadic("arrays", TypeSet::Any)})
      .composite([](const Inputs& x, const Call&) { return invoke("stack", x.all); })
      .sample({block, block});
}

}  // namespace

void declare_nd4j_stack_split(Registry& registry) {
  declare_lookups(registry);
  declare_joins(registry);

  registry
      .declare("running_sum",
               "For each element, the sum of those before it along an axis, and of itself unless exclusive.")
      .not_in_nd4j()
      .inputs({"x"})
      .attributes({attr::integer("axis", -1), attr::flag("exclusive")})
      .kernel({.infer =
                   [](const Call& call) {
                     axis_of(call);
                     return Types{{call.input(0).dtype == DType::Bool ? DType::Int64 : call.input(0).dtype,
                                   call.input(0).shape}};
                   }})
      .gradient(rules::running_sum)
      .known_as(ops::running_sum)
      .sample({SampleInput{{3, 300}}}, {{"exclusive", true}})
      .sample({SampleInput{{3, 5, 12}}}, {{"axis", 1}});

  declare_nd4j_scan(registry, "cumsum", "sum", running_sum);
  declare_nd4j_scan(registry, "cumprod", "product", running_product);
}

}  // namespace ndg::core
