// ND4J's ops that report or compute shapes, its ranges, and its other forms of reshape and identity.
#include <cmath>

#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/limits.h"
#include "ops/nd4j/encoding.h"

namespace ndg::core {
namespace {

Var flatten_all(const Inputs& x, const Call& call) {
  const int64_t order = call.integer("order");
  require(order == 'c' || order == 'f', "attribute 'order': expected 99 or 102, got {}", order);
  Vars parts;
  for (const Var& part : x.all) parts.push_back(flat(order == 'f' ? invoke("permute", {part}) : part));
  return concat(parts, 0);
}

Var flatten_to_matrix(const Inputs& x, const Call& call) {
  const int64_t rank = x[0].rank();
  const int64_t axis = call.integer("axis") == rank ? rank : checked_axis(call.integer("axis"), rank);
  return reshape(x[0], {product(slice(x[0].shape(), 0, axis)), product(slice(x[0].shape(), axis, rank))});
}

Var broadcast_shapes(const Inputs& x, const Call& call) {
  for (const size_t input : {0, 1}) call.expect_rank(input, 1);
  const Dim rank = max(x[0].size(0), x[1].size(0));
  const auto aligned = [&](const Var& shape) {
    return pad_axis(shape, 0, rank - shape.size(0), 0, number_like(shape, 1));
  };
  const Vars met = compute("broadcast sizes", {aligned(x[0]), aligned(x[1])}, [](Terms& t) {
    return Exprs{select(t[0] == 1, t[1], t[0]), (t[0] == 1) | (t[1] == 1) | (t[0] == t[1])};
  });
  return only_if(met[0], met[1], "the shapes do not broadcast");
}

Vars broadcast_axes(const Inputs& x, const Call& call) {
  const Dims both = broadcast(call.sizes("first_shape"), call.sizes("second_shape"));
  Vars results;
  for (const char* name : {"first_shape", "second_shape"}) {
    const Dims own = joined(Dims(both.size() - call.sizes(name).size(), 1), call.sizes(name));
    Dims axes;
    for (int64_t axis = 0; axis < std::ssize(own); ++axis) {
      if (own[axis] == 1 && call.sizes("first_shape") != call.sizes("second_shape")) axes.emplace_back(axis);
    }
    results.push_back(integer_list(x.builder, axes));
  }
  return results;
}

Var reduced_shape(const Inputs& x, const Call& call) {
  const Dims& shape = call.sizes("shape");
  require(std::ssize(shape) <= kMaxRank, "attribute 'shape': expected at most {} sizes, got {}", kMaxRank,
          shape.size());
  const AxisSet axes = call.sizes("axes").empty() ? AxisSet().set() : chosen_axes(call, std::ssize(shape));
  Dims kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!axes[axis] || call.flag("keep_dims")) kept.push_back(axes[axis] ? 1 : shape[axis]);
  }
  while (call.flag("at_least_matrix") && kept.size() < 2) kept.insert(axes[0] ? kept.begin() : kept.end(), 1);
  return integer_list(x.builder, kept);
}

Var limit_of_dtype(const Inputs& x, const Call& call) {
  const DType dtype = call.dtype("dtype");
  require(dtype != DType::Utf8, "attribute 'dtype': expected a numeric or boolean type, got utf8");
  const bool is_largest = call.flag("largest");
  if (!is_floating(dtype))
    return full(x.builder, {dtype, {}}, is_largest ? Scalar::highest(dtype) : Scalar::lowest(dtype));
  const double smallest = info_of(dtype).min_normal;
  return full(x.builder, {dtype, {}}, is_largest ? largest_finite(dtype) : smallest);
}

void declare_reports(Registry& registry) {
  const SampleInput block{{3, 5, 12}};
  registry.declare("shapes_of", "The sizes of each input.")
      .also({"shape_n"})
      .inputs({variadic("arrays", TypeSet::Any)})
      .composite([](const Inputs& x, const Call&) {
        Vars shapes;
        for (const Var& each : x.all) shapes.push_back(integer_list(x.builder, each.shape()));
        return shapes;
      })
      .sample({block, SampleInput{{}}});
  registry.declare("size_at", "The size of one axis of x.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .composite([](const Inputs& x, const Call& call) {
        return size_value(x.builder, x[0].size(checked_axis(call.integer("axis"), x[0].rank())));
      })
      .sample({block}, {{"axis", -1}});
  registry.declare("is_numeric_tensor", "Whether x holds numbers, and not booleans or text.")
      .inputs({{"x", TypeSet::Any}})
      .composite([](const Inputs& x, const Call&) {
        return full(x.builder, {DType::Bool, {}}, is_floating(x[0].dtype()) || is_integer(x[0].dtype()) ? 1 : 0);
      })
      .sample({block});
  registry
      .declare("min_max_datatype",
               "The largest finite value of a dtype, or its smallest: for a float, the smallest positive normal one.")
      .attributes({attr::dtype("dtype").iarg(0), attr::flag("largest").iarg(1)})
      .composite(limit_of_dtype)
      .sample({}, {{"dtype", DType::Float16}});

  registry.declare("broadcast_dynamic_shape", "The shape to which two shapes broadcast.")
      .inputs({{"first_shape", TypeSet::Integer}, {"second_shape", TypeSet::Integer}})
      .composite(broadcast_shapes)
      .sample({SampleInput{{2}, 1, 2}, SampleInput{{3}, 1, 9}});
  registry
      .declare("broadcastgradientargs",
               "For each of two shapes that differ, the axes of their broadcast along which it has a size of 1.")
      .also({"BroadcastGradientArgs"})
      .attributes({attr::integers("first_shape").or_input(0), attr::integers("second_shape").or_input(1)})
      .composite(broadcast_axes)
      .sample({}, {{"first_shape", Axes{2, 1, 3}}, {"second_shape", Axes{4, 1}}});
  registry
      .declare("evaluate_reduction_shape", "The shape that reducing some axes leaves. With no axes, all are reduced.")
      .attributes({attr::integers("shape").or_input(0), attr::integers("axes").or_input(1),
                   attr::flag("keep_dims").barg(0), attr::flag("at_least_matrix").barg(1)})
      .composite(reduced_shape)
      .sample({}, {{"shape", Axes{2, 5, 3}}, {"axes", 1}});
}

// The last element is `stop` exactly.
Expr even_spacing(Terms& x, const Call& call) {
  const Dim& count = call.size("count");
  x.stretch_to({count});
  const double start = call.number("start");
  const double stop = call.number("stop");
  const double step = (stop - start) / static_cast<double>(std::max<int64_t>(count.current() - 1, 1));
  const Expr value = cast(x.position(), DType::Float64) * Expr::parameter(step) + Expr::parameter(start);
  return cast(select(x.position() == x.number(max(count - 1, 1)), Expr::parameter(stop), value),
              call.dtype_or("dtype", DType::Float32));
}

// Whole numbers are counted in integers, which stay exact past 2^53.
Expr range(Terms& x, const Call& call) {
  const Scalar start = call.scalar("start");
  const Scalar step = call.scalar("step");
  const Scalar limit = call.scalar("limit");
  const bool is_whole = !start.is_floating() && !step.is_floating() && !limit.is_floating();
  const Scalar steps = std::ceil((limit.to_double() - start.to_double()) / step.to_double());
  require(steps.fits(DType::Int64), "steps of {} do not lead from {} to {}", step, start, limit);
  const Dim sign = step.to_double() > 0 ? 1 : -1;
  x.stretch_to({max(is_whole ? divide_up((Dim(limit.to_int64()) - start.to_int64()) * sign, sign * step.to_int64())
                             : steps.to_int64(),
                    0)});

  const DType whole_type = start.fits(DType::Int32) && limit.fits(DType::Int32) ? DType::Int32 : DType::Int64;
  const Expr position = cast(x.position(), is_whole ? DType::Int64 : DType::Float64);
  return cast(position * Expr::parameter(step) + Expr::parameter(start),
              call.dtype_or("dtype", is_whole ? whole_type : DType::Float32));
}

// A single argument is the limit.
void bind_lone_limit(Nd4jCall& call) {
  if (call.inputs.size() == 1) call.take_input(0, "limit");
  if (call.iargs.size() == 1) call.iargs.insert(call.iargs.begin(), 0);
  if (call.targs.size() == 1) call.targs.insert(call.targs.begin(), 0.0);
}

// ND4J reads the start, the limit and the step from one list.
void keep_bounds_together(Nd4jEncoding& call, const Node& node) {
  if (call.targs.empty()) return;
  call.iargs.clear();
  call.targs = {node.attributes.scalar("start"), node.attributes.scalar("limit"), node.attributes.scalar("step")};
}

// The result has the dtype of the start, except that a start of 0 beside a step of 0.5 must not make integers.
void follow_start(Binding& binding, const Values& given) {
  const auto is_real = [](const Value& each) { return each.is_dense() && is_floating(each.dtype()); };
  if ((is_real(given[0]) || std::ranges::none_of(given, is_real)) && !binding.attributes.has("dtype"))
    binding.attributes.set(binding.attributes.index_of("dtype"), given[0].dtype());
}

void follow_floating_start(Binding& binding, const Values& given) {
  if (is_floating(given[0].dtype())) follow_start(binding, given);
}

void declare_ranges(Registry& registry) {
  registry
      .declare(
          "range",
          "start, start + step, ..., short of limit. Unless dtype is set, it is int32 for integers and float32 for "
          "others.")
      .attributes({attr::number("start", 0).iarg(0).targ(0).or_input(0),
                   attr::number("limit").iarg(1).targ(1).or_input(1),
                   attr::number("step", 1).iarg(2).targ(2).or_input(2), attr::dtype("dtype").darg(0).optional()})
      .irregular_nd4j(bind_lone_limit)
      .irregular_saving(keep_bounds_together)
      .expression(range)
      .follows_arrays(follow_start)
      .sample({}, {{"limit", 37}})
      .sample({}, {{"start", 2.5}, {"limit", -9}, {"step", -0.25}});
  registry.declare("lin_space", "count evenly spaced numbers, from start to stop. Unless dtype is set, it is float32.")
      .attributes({attr::number("start").targ(0).or_input(0), attr::number("stop").targ(1).or_input(1),
                   attr::integer("count").iarg(0).or_input(2), attr::dtype("dtype").darg(0).optional()})
      .expression(even_spacing)
      .follows_arrays(follow_floating_start)
      .sample({}, {{"start", -1}, {"stop", 2.5}, {"count", 37}});
}

void declare_size_query(Registry& registry, const char* name, const char* doc, DType dtype,
                        Dims (*sizes_of)(const Var&), bool is_list) {
  OpDecl& op = registry.declare(name, doc);
  if (is_list) op.also({"shape"});
  op.inputs({{"x", TypeSet::Any}})
      .attributes({attr::dtype("dtype", dtype).darg(0)})
      .composite([=](const Inputs& x, const Call& call) {
        const Var list =
            invoke_all(x.builder, "integer_list", {}, {{"values", sizes_of(x[0])}, {"dtype", call.get("dtype")}})
                .front();
        return is_list ? list : reshape(list, {});
      })
      .sample({SampleInput{{3, 12}}})
      .sample({SampleInput{{}}});
}

}  // namespace

void declare_nd4j_shapes(Registry& registry) {
  declare_reports(registry);
  const SampleInput block{{3, 5, 12}};
  const InputSpec array("x", TypeSet::Any);
  const auto declare_identities = [&](const char* name) -> OpDecl& {
    return registry.declare(name, "The inputs themselves.")
        .inputs({variadic("arrays", TypeSet::Any)})
        .behaves(Behaviour::View)
        .composite([](const Inputs& x, const Call&) { return x.all; })
        .sample({block, SampleInput{{}}});
  };
  declare_identities("identity_n");
  declare_identities("expose").also({"Enter", "enter"});

  registry.declare("reshapeas", "x with the shape of another array.")
      .also({"reshape_as"})
      .inputs({array, {"model", TypeSet::Any}})
      .behaves(Behaviour::View)
      .composite([](const Inputs& x, const Call&) { return reshape(x[0], x[1].shape()); })
      .sample({block, SampleInput{{12, 5, 3}}});
  registry.declare("set_shape", "reshape, with the shape as an input.")
      .inputs({array})
      .attributes({attr::integers("shape").or_input(1)})
      .behaves(Behaviour::View)
      .composite([](const Inputs& x, const Call& call) { return reshape(x[0], call.sizes("shape")); })
      .sample({block}, {{"shape", Axes{12, -1}}});
  registry.declare("flatten_2d", "x as a matrix, whose rows span the axes from one onward.")
      .inputs({array})
      .attributes({attr::integer("axis", 1).iarg(0)})
      .behaves(Behaviour::View)
      .composite(flatten_to_matrix)
      .sample({block}, {{"axis", 2}});
  registry
      .declare("flatten",
               "The elements of all the inputs, as one vector. order is 99 for C order, and 102 for Fortran's.")
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::integer("order", int64_t{'c'}).iarg(0)})
      .composite(flatten_all)
      .sample({block, SampleInput{{3, 4}}}, {{"order", int64_t{'f'}}});
  registry.declare("order", "A copy of x, which is in C order in memory, or in Fortran's.")
      .inputs({array})
      .attributes({attr::flag("fortran").iarg(0)})
      .composite([](const Inputs& x, const Call& call) {
        const auto turned = [&](const Var& each) { return call.flag("fortran") ? invoke("permute", {each}) : each; };
        return turned(invoke("contiguous", {turned(x[0])}));
      })
      .sample({block}, {{"fortran", true}});

  registry.declare("fill_as", "An array of one value, with the shape and dtype of x.")
      .also({"fill_like", "filllike"})
      .inputs({"x"})
      .attributes({attr::number("value", 0).targ(0).iarg(0)})
      .composite([](const Inputs& x, const Call& call) { return full(x.builder, x[0].type(), call.scalar("value")); })
      .sample({block}, {{"value", 1}});
  registry.declare("create", "An array of zeros.")
      .attributes({attr::integers("shape").or_input(0), attr::dtype("dtype", DType::Float32).iarg(1).darg(0)})
      .irregular_saving([](Nd4jEncoding& call, const Node&) {
        call.iargs[0] = 'c';
        call.bargs = {true};
      })
      .composite([](const Inputs& x, const Call& call) {
        return full(x.builder, {call.dtype("dtype"), call.sizes("shape")}, 0);
      })
      .sample({}, {{"shape", Axes{3, 12}}});
  declare_ranges(registry);
  declare_size_query(
      registry, "shape_of", "The sizes of x.", DType::Int64, [](const Var& x) { return x.shape(); }, true);
  declare_size_query(
      registry, "size", "The number of elements of x.", DType::Int64,
      [](const Var& x) { return Dims{product(x.shape())}; }, false);
  declare_size_query(
      registry, "rank", "The number of axes of x.", DType::Int32, [](const Var& x) { return Dims{x.rank()}; }, false);
  registry.declare("noop", "0. It serves as a node for others to wait for.")
      .irregular_nd4j([](Nd4jCall& call) { call.inputs.clear(); })
      .composite([](const Inputs& x, const Call&) { return full(x.builder, {DType::Float32, {}}, 0); })
      .sample({});
}

}  // namespace ndg::core
