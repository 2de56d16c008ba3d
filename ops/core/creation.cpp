// Arrays that are made from attributes and shapes alone.
#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

Expr fill_value(Terms& x, const Call& call) {
  x.stretch_to(call.sizes("shape"));
  if (call.has_input(0)) return cast(x[0], call.dtype_or("dtype", x[0].dtype()));
  return x.typed(call.parameter("value"), call.dtype_or("dtype", DType::Float32));
}

OpDecl& declare_filled_like(Registry& registry, const char* name, int value) {
  return registry
      .declare(name, fmt::format("An array of {}s with the shape of x, and its dtype unless one is set.", value))

      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::dtype("dtype").optional()})
      .composite([value](const Inputs& x, const Call& call) {
        return full(x.builder, {call.dtype_or("dtype", x[0].dtype()), x[0].shape()}, value);
      })
      .sample({SampleInput{{3, 12}}}, {{"dtype", DType::Int8}})
      .sample({SampleInput{{}}}, {{"dtype", DType::Float16}});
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
      .attributes(
          {attr::integers("shape").or_input(0), attr::number("value").optional(), attr::dtype("dtype").optional()})
      .expression(fill_value)
      .known_as(ops::fill)
      .sample({}, {{"shape", Axes{3, 12}}, {"value", 2.5}})
      .sample({SampleInput{{}}}, {{"shape", Axes{3, 12}}});
  declare_filled_like(registry, "zeros_as", 0).on_sparse(sparse_rules::zeros_like);
  declare_filled_like(registry, "ones_as", 1);

  registry.declare("iota", "0, 1, ..., count - 1.")
      .attributes({attr::integer("count"), attr::dtype("dtype", DType::Int64)})
      .expression([](Terms& x, const Call& call) {
        x.stretch_to({call.size("count")});
        return cast(x.position(), call.dtype("dtype"));
      })
      .known_as(ops::iota)
      .sample({}, {{"count", 37}});

  registry.declare("integer_list", "A vector of the given integers. It is made on the host, where shapes are read.")
      .attributes({attr::integers("values"), attr::dtype("dtype", DType::Int64)})
      .kernel(
          {.infer = [](const Call& call) { return Types{{call.dtype("dtype"), {std::ssize(call.sizes("values"))}}}; },
           .run = write_integer_list,
           .is_host_work = true})
      .known_as(ops::integer_list)
      .sample({}, {{"values", Axes{3, -1, 7}}});
}

}  // namespace ndg::core
