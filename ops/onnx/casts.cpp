// Conversions between ONNX's types, by value and by bits.
#include "ops/onnx/casts.h"

namespace ndg::core::onnx {
namespace {

// The code is a float32's exponent, rounded by its fraction.
Var to_e8m0(const Var& x, const Call& call) {
  constexpr std::array kCarries = {0x7FFFFF, 0, 0x400000};
  const int carry = kCarries.at(call.choice("round_mode", {"up", "down", "nearest"}));
  const Var bits = invoke("bitcast", {invoke("abs", {cast(x, DType::Float32)})}, {{"dtype", DType::Int32}});
  const Var codes =
      compute("e8m0", {bits, number_like(bits, carry), number_like(bits, call.flag("saturate"))}, [](Terms& t) {
        // The least value, 2^-127, is subnormal in float32, so its bit must not carry.
        const Expr code = select(t[0] <= 0x400000, 0, (t[0] + t[1]) / (1 << 23));
        const Expr in_range = select(t[2] != 0, min(code, 0xFE), select(t[0] == 0, 0xFF, code));
        return cast(select(t[0] > 0x7F800000, 0xFF, in_range), DType::UInt8);
      });
  return invoke("bitcast", {codes}, {{"dtype", DType::Float8E8M0}});
}

// ONNX leaves the result open for a float that is out of range. Its reference gives 0.
Var to_few_bits(const Var& x, DType dtype) {
  const Var whole = cast(x, DType::Int32);
  const Var narrow = cast(whole, dtype);
  return cast(select(invoke("equals", {cast(narrow, DType::Int32), whole}), whole, number_like(whole, 0)), dtype);
}

Var converted(Var x, DType dtype, const Call& call) {
  call.choice("round_mode", {"up", "down", "nearest"});
  if (x.dtype() == dtype) return x;
  if (dtype == DType::Utf8) return invoke_onnx(x.builder(), "(format numbers)", {x});
  if (x.dtype() == DType::Utf8) {
    const DType exact = dtype == DType::UInt64 ? dtype : is_integer(dtype) ? DType::Int64 : DType::Float64;
    x = invoke_onnx(x.builder(), "(parse numbers)", {x}, {{"dtype", exact}});
  }
  if (dtype == DType::Float8E8M0) return to_e8m0(x, call);
  if (is_floating(x.dtype()) && is_integer(dtype) && is_storage_only(dtype)) return to_few_bits(x, dtype);
  return call.flag("saturate") ? saturating_cast(x, dtype) : cast(x, dtype);
}

Var bit_cast(const Inputs& x, const Call& call) {
  const DType dtype = call.dtype("to");
  require(info_of(dtype).bits == info_of(x[0].dtype()).bits, "attribute 'to': expected a type of {} bits, got {}",
          info_of(x[0].dtype()).bits, dtype);
  return cast(invoke("bitcast", x.all, {{"dtype", dtype == DType::Bool ? DType::UInt8 : dtype}}), dtype);
}

}  // namespace

Var saturating_cast(const Var& x, DType dtype) {
  if (!is_floating(dtype) || !is_storage_only(dtype)) return cast(x, dtype);
  const Var real = cast(x, x.dtype() == DType::Float64 ? x.dtype() : DType::Float32);
  return cast(compute("saturate", {real, number_like(real, info_of(dtype).max_finite)},
                      [](Terms& t) { return select(t[0] > t[1], t[1], select(t[0] < -t[1], -t[1], t[0])); }),
              dtype);
}

void declare_casts(Registry& registry) {
  // These two attributes concern only the 8-bit floating types.
  const std::initializer_list<AttributeSpec> rounding = {attr::flag("saturate", true), attr::text("round_mode", "up")};
  declare(registry, "Cast", "Converts to a dtype.", "input", rounding)
      .attributes({attr::dtype("to")})
      .composite([](const Inputs& x, const Call& call) { return converted(x[0], call.dtype("to"), call); })
      .sample({floats({3, 5})}, {{"to", DType::Int32}});
  declare(registry, "CastLike", "Converts to another array's dtype.", "input target_type", rounding)
      .composite([](const Inputs& x, const Call& call) { return converted(x[0], x[1].dtype(), call); })
      .sample({int64s({3, 5}, -4, 4), floats({2})});
  declare(registry, "BitCast", "The same bits, read as another type of that width.", "input", {attr::dtype("to")})
      .composite(bit_cast)
      .sample({uint8s({3, 5})}, {{"to", DType::Int8}});
  declare(registry, "(widen)", "A half type as float32, and any other as it is.", "input")
      .composite([](const Inputs& x, const Call&) { return is_half(x[0].dtype()) ? widened(x[0]) : x[0]; })
      .sample({floats({3, 5})});
}

}  // namespace ndg::core::onnx
