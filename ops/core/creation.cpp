// Arrays that are made from attributes and shapes alone.
#include <cmath>

#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

Expr fill_value(Terms& x, const Call& call) {
  x.stretch_to(call.sizes("shape"));
  if (call.has_input(0)) return cast(x[0], call.dtype_or("dtype", x[0].dtype()));
  return x.typed(call.parameter("value"), call.dtype_or("dtype", DType::Float32));
}

// The last element is `stop` exactly.
Expr even_spacing(Terms& x, const Call& call) {
  const Dim& count = call.size("count");
  x.stretch_to({count});
  const double start = call.number("start");
  const double stop = call.number("stop");
  const double step = (stop - start) / static_cast<double>(std::max<int64_t>(count.current() - 1, 1));
  const Expr value = cast(x.position(), DType::Float64) * Expr::parameter(step) + Expr::parameter(start);
  return cast(select(x.position() == Terms::number(max(count - 1, 1)), Expr::parameter(stop), value),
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
void place_lone_limit(Nd4jCall& call) {
  if (call.inputs.size() == 1) call.take_input(0, "limit");
  if (call.iargs.size() == 1) call.iargs.insert(call.iargs.begin(), 0);
  if (call.targs.size() == 1) call.targs.insert(call.targs.begin(), 0.0);
}

// ND4J reads all three from one list.
void keep_bounds_together(Nd4jEncoding& call, const Node& node) {
  if (call.targs.empty()) return;
  call.iargs.clear();
  call.targs = {node.attributes.scalar("start"), node.attributes.scalar("limit"), node.attributes.scalar("step")};
}

OpDecl& declare_filled_like(Registry& registry, const char* name, std::initializer_list<const char*> aliases,
                            int value) {
  return registry
      .declare(name, fmt::format("An array of {}s with the shape of x, and its dtype unless one is set.", value))
      .also(aliases)
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::dtype("dtype").darg(0).optional()})
      .composite([value](const Inputs& x, const Call& call) {
        return full(x.builder, {call.dtype_or("dtype", x[0].dtype()), x[0].shape()}, value);
      })
      .sample({SampleInput{{3, 12}}}, {{"dtype", DType::Int8}})
      .sample({SampleInput{{}}}, {{"dtype", DType::Float16}});
}

void declare_measure(Registry& registry, const char* name, const char* doc, DType dtype, Dims (*measure)(const Var&),
                     bool is_list) {
  OpDecl& op = registry.declare(name, doc);
  if (is_list) op.also({"shape"});
  op.inputs({{"x", TypeSet::Any}})
      .attributes({attr::dtype("dtype", dtype).darg(0)})
      .composite([=](const Inputs& x, const Call& call) {
        const Var list =
            invoke_all(x.builder, "integer_list", {}, {{"values", measure(x[0])}, {"dtype", call.get("dtype")}})
                .front();
        return is_list ? list : reshape(list, {});
      })
      .sample({SampleInput{{3, 12}}})
      .sample({SampleInput{{}}});
}

void write_integer_list(const Operands& on, const Call& call) {
  Axes values = call.integers("values");
  for (int64_t value : values)
    require(Scalar(value).fits(on.outputs[0].dtype), "{} does not fit {}", value, on.outputs[0].dtype);
  copy(on.device, {reinterpret_cast<std::byte*>(values.data()), DType::Int64, on.outputs[0].shape, {1}}, on.outputs[0]);
}

}  // namespace

void declare_creation(Registry& registry) {
  registry.declare("fill", "An array of one value, which is float32 unless an input or dtype says otherwise.")
      .inputs({optional("value_array")})
      .attributes({attr::integers("shape").or_input(0), attr::number("value").targ(0).iarg(0).optional(),
                   attr::dtype("dtype").darg(0).optional()})
      .expression(fill_value)
      .known_as(ops::fill)
      .sample({}, {{"shape", Axes{3, 12}}, {"value", 2.5}})
      .sample({SampleInput{{}}}, {{"shape", Axes{3, 12}}});
  declare_filled_like(registry, "zeros_as", {"zeros_like", "zeroslike"}, 0).on_sparse(sparse_rules::zeros_like);
  declare_filled_like(registry, "ones_as", {}, 1);

  registry.declare("iota", "0, 1, ..., count - 1.")
      .not_in_nd4j()
      .attributes({attr::integer("count"), attr::dtype("dtype", DType::Int64)})
      .expression([](Terms& x, const Call& call) {
        x.stretch_to({call.size("count")});
        return cast(x.position(), call.dtype("dtype"));
      })
      .sample({}, {{"count", 37}});

  registry
      .declare(
          "range",
          "start, start + step, ..., short of limit. Unless dtype is set, it is int32 for integers and float32 for "
          "others.")
      .attributes({attr::number("start", 0).iarg(0).targ(0).or_input(0),
                   attr::number("limit").iarg(1).targ(1).or_input(1),
                   attr::number("step", 1).iarg(2).targ(2).or_input(2), attr::dtype("dtype").darg(0).optional()})
      .irregular_nd4j(place_lone_limit)
      .irregular_saving(keep_bounds_together)
      .expression(range)
      .sample({}, {{"limit", 37}})
      .sample({}, {{"start", 2.5}, {"limit", -9}, {"step", -0.25}});

  registry.declare("lin_space", "count evenly spaced numbers, from start to stop. Unless dtype is set, it is float32.")
      .attributes({attr::number("start").targ(0).or_input(0), attr::number("stop").targ(1).or_input(1),
                   attr::integer("count").iarg(0).or_input(2), attr::dtype("dtype").darg(0).optional()})
      .expression(even_spacing)
      .sample({}, {{"start", -1}, {"stop", 2.5}, {"count", 37}});

  registry.declare("integer_list", "A vector of the given integers. It is made on the host, where shapes are read.")
      .not_in_nd4j()
      .attributes({attr::integers("values"), attr::dtype("dtype", DType::Int64)})
      .kernel(
          {.infer = [](const Call& call) { return Types{{call.dtype("dtype"), {std::ssize(call.sizes("values"))}}}; },
           .run = write_integer_list,
           .is_host_work = true})
      .known_as(ops::integer_list)
      .sample({}, {{"values", Axes{3, -1, 7}}});
  declare_measure(registry, "shape_of", "The sizes of x.", DType::Int64, [](const Var& x) { return x.shape(); }, true);
  declare_measure(
      registry, "size", "The number of elements of x.", DType::Int64,
      [](const Var& x) { return Dims{product(x.shape())}; }, false);
  declare_measure(
      registry, "rank", "The number of axes of x.", DType::Int32, [](const Var& x) { return Dims{x.rank()}; }, false);
}

}  // namespace ndg::core
