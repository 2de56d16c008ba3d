// Looking elements up, joining and splitting arrays, and running totals.
#include "helpers/indexing.h"

#include "ir/nd4j_spelling.h"
#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/gradients/rules.h"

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
  const Var indices =
      x[1] ? x[1] : invoke_all(x.builder, "integer_list", {}, {{"values", call.sizes("index_list")}}).front();
  return invoke("take", {x[0], indices}, {{"axis", call.get("axis")}});
}

// An empty array of another shape is let through, since ND4J's graphs start their lists with one.
Types concatenated_type(const Call& call) {
  size_t model = 0;
  while (model + 1 < call.input_count() && product(call.input(model).shape) == 0) ++model;
  call.expect_rank_from(model, 1);
  const int64_t axis = checked_axis(call.integer("axis"), call.input(model).rank());
  Dims shape = call.input(model).shape;
  Dim total = 0;
  for (size_t i = 0; i < call.input_count(); ++i) {
    const Type& part = call.input(i);
    shape[axis] = part.rank() == std::ssize(shape) ? part.shape[axis] : 0;
    if (part.shape != shape && product(part.shape) == 0) continue;
    call.expect_shape(i, shape);
    total = total + shape[axis];
  }
  shape[axis] = total;
  return {{call.common_dtype(), shape}};
}

void concatenate(const Operands& on, const Call& call) {
  const View& output = on.outputs[0];
  const int64_t axis = checked_axis(call.integer("axis"), output.rank());
  int64_t start = 0;
  for (const View& part : on.inputs) {
    if (part.count() == 0) continue;
    copy(on.device, part, output.slice(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
}

Var stack(const Inputs& x, const Call& call) {
  Vars parts;
  for (const Var& part : x.all) {
    call.expect_shape(parts.size(), x[0].shape());
    parts.push_back(expand(part, call.integer("axis")));
  }
  return invoke("concat", parts, {{"axis", call.get("axis")}});
}

// Each piece is a value of the graph, so their number has a limit.
int64_t checked_piece_count(int64_t count) {
  constexpr int64_t kMostPieces = 1 << 16;
  require(count >= 0 && count <= kMostPieces, "expected at most {} pieces, got {}", kMostPieces, count);
  return count;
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

Var nd4j_cumsum(const Inputs& x, const Call& call) {
  const bool is_flat = !call.has("axis");
  const AttributeValue axis = is_flat ? 0 : call.get("axis");
  const auto in_order = [&](const Var& line) {
    return call.flag("reverse") ? invoke("reverse", {line}, {{"axes", axis}}) : line;
  };
  const Var lines = in_order(is_flat ? reshape(x[0], {product(x[0].shape())}) : x[0]);
  return reshape(in_order(invoke("running_sum", {lines}, {{"axis", axis}, {"exclusive", call.get("exclusive")}})),
                 x[0].shape());
}

Types search_type(const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank(1, call.input(0).rank());
  call.expect_shape(1, joined(slice(call.input(0).shape, 0, call.input(0).rank() - 1), {call.input(1).size(-1)}));
  return {{DType::Int64, call.input(1).shape}};
}

// The k-th non-zero element is where the running count of them first passes k.
void find_nonzero(const Operands& on, const Call& /*call*/) {
  const View& x = on.inputs[0];
  const Scratch marks(on.device, DType::Int64, x.shape);
  const Scratch counts(on.device, DType::Int64, {x.count()});
  evaluate(on.device, marks, {x}, [](Formula&, const Exprs& element) { return element[0] != 0; });
  helpers::cumulative_sum(on.device, marks.reshape(counts.shape), 0, false, counts);
  const int64_t found = x.count() > 0 ? helpers::read_integer(on.device, counts.as<int64_t>() + x.count() - 1) : 0;

  const Scratch ranks(on.device, DType::Int64, {found});
  const Scratch places(on.device, DType::Int64, {found});
  evaluate(on.device, ranks, {}, [](Formula& formula, const Exprs&) { return formula.position(); });
  helpers::count_up_to(on.device, counts, ranks, places);
  const View indices = on.allocate(DType::Int64, {found, x.rank()});
  const Strides strides = c_strides(x.shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    evaluate(on.device, indices.select(1, axis), {places}, [&](Formula&, const Exprs& place) {
      return place[0] / Expr::parameter(strides[axis]) % Expr::parameter(x.shape[axis]);
    });
  }
}

void declare_lookups(Registry& ops) {
  ops.declare("take",
              "The slices of x at some indices along an axis. A negative index counts from the end; one out of range "
              "is an error.")
      .not_in_nd4j()
      .inputs({{"x", TypeSet::Any}, {"indices", TypeSet::Integer}})
      .attributes({attr::integer("axis", 0)})
      .kernel({.infer = gathered_type,
               .run =
                   [](const Operands& on, const Call& call) {
                     helpers::take(on.device, on.inputs[0], on.inputs[1], axis_of(call), on.outputs[0]);
                   }})
      .gradient(rules::take)
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{2, 7}, -5, 5, DType::Int32}}, {{"axis", 1}})
      .sample({SampleInput{{3, 5}}, SampleInput{{}, 0, 5, DType::UInt8}}, {{"axis", -1}});

  ops.declare("gather", "take, with the indices as an input or as index_list.")
      .inputs({{"x", TypeSet::Any}, optional("indices", TypeSet::Integer)})
      .attributes({attr::integer("axis", 0).iarg(0).or_input(2), attr::integers("index_list").iargs(1).optional()})
      .composite(gather)
      .sample({SampleInput{{5, 12}}, SampleInput{{7}, 0, 5, DType::Int64}})
      .sample({SampleInput{{5, 12}}}, {{"axis", 1}, {"index_list", Axes{3, 0}}});

  ops.declare("searchsorted",
              "For each value, how many elements of its sorted row are at or below it. Rows are along the last axis.")
      .not_in_nd4j()
      .inputs({"sorted", "values"})
      .kernel({.infer = search_type,
               .run = [](const Operands& on,
                         const Call&) { helpers::count_up_to(on.device, on.inputs[0], on.inputs[1], on.outputs[0]); }})
      .sample({SampleInput{{3, 5}, 1, 1}, SampleInput{{3, 12}}});

  ops.declare("nonzero", "The indices of the non-zero elements, in C order, as [count, rank].")
      .not_in_nd4j()
      .inputs({"x"})
      .kernel({.infer = {}, .run = find_nonzero})
      .sample({SampleInput{{3, 5, 12}, 0, 2, DType::Int32}})
      .sample({SampleInput{{}}});
}

void declare_joins(Registry& ops) {
  const SampleInput block{{3, 4, 12}};
  ops.declare("concat", "The arrays, one after another along an axis.")
      .also({"ParallelConcat", "concat_v2", "concatv2"})
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .irregular_nd4j([](Nd4jCall& call) {
        if (!call.bargs.empty() && call.bargs[0]) call.take_input(call.inputs.size() - 1, "axis");
      })
      .irregular_saving([](Nd4jSpelling& call, const Node&) {
        if (call.place_input("axis", call.inputs.size())) call.bargs = {true};
      })
      .kernel({.infer = concatenated_type, .run = concatenate})
      .gradient(rules::concat)
      .sample({block, SampleInput{{3, 2, 12}}, block}, {{"axis", -2}});

  ops.declare("stack", "The arrays, side by side along a new axis.")
      .also({"Pack", "pack"})
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .composite(stack)
      .sample({block, block}, {{"axis", -1}})
      .sample({SampleInput{{}}, SampleInput{{}}});

  ops.declare("unstack", "Each slice of x along an axis, which is dropped.")
      .also({"unpack"})
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .behaves(Behaviour::View)
      .composite(unstack)
      .sample({block}, {{"axis", 1}});

  ops.declare("split", "x in count equal pieces along an axis.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integer("count").iarg(0), attr::integer("axis", 0).iarg(1)})
      .irregular_nd4j([](Nd4jCall& call) {
        if (call.inputs.size() == 2) call.take_input(0, "axis");
      })
      .irregular_saving([](Nd4jSpelling& call, const Node&) { call.place_input("axis", 0); })
      .behaves(Behaviour::View)
      .composite(split)
      .sample({block}, {{"count", 2}, {"axis", 2}});
}

}  // namespace

void declare_indexing(Registry& ops) {
  declare_lookups(ops);
  declare_joins(ops);

  ops.declare("running_sum",
              "For each element, the sum of those before it along an axis, and of itself unless exclusive.")
      .not_in_nd4j()
      .inputs({"x"})
      .attributes({attr::integer("axis", -1), attr::flag("exclusive")})
      .kernel({.infer =
                   [](const Call& call) {
                     axis_of(call);
                     return Types{{call.input(0).dtype == DType::Bool ? DType::Int64 : call.input(0).dtype,
                                   call.input(0).shape}};
                   },
               .run =
                   [](const Operands& on, const Call& call) {
                     helpers::cumulative_sum(on.device, on.inputs[0], axis_of(call), call.flag("exclusive"),
                                             on.outputs[0]);
                   }})
      .gradient(rules::running_sum)
      .sample({SampleInput{{3, 300}}}, {{"exclusive", true}})
      .sample({SampleInput{{3, 5, 12}}}, {{"axis", 1}});

  ops.declare("cumsum",
              "running_sum, which may start from the end. With axis unset, it runs over all the elements in C order.")
      .inputs({"x"})
      .attributes({attr::integer("axis").iarg(2).or_input(1).optional(), attr::flag("exclusive").iarg(0),
                   attr::flag("reverse").iarg(1)})
      .composite(nd4j_cumsum)
      .sample({SampleInput{{3, 5, 12}}}, {{"axis", 1}, {"exclusive", true}, {"reverse", true}})
      .sample({SampleInput{{3, 5}}});
}

}  // namespace ndg::core
