// The ops that make and read quantised arrays. Every file's spelling of them is lowered onto these, so that passes and
// back ends need know no other.
#include "ops/core/quantized.h"

#include "helpers/integer_epilogue.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Var codes_of(const Var& x, const Call& call) {
  return call.integer("bits") == 0 ? x : unpacked_codes(x, call.integer("bits"));
}

Var centred(const Var& x, const Var& zero_point, DType dtype) {
  return zero_point ? cast(x, dtype) - cast(zero_point, dtype) : cast(x, dtype);
}

Var dequantize(const Inputs& x, const Call& call) {
  const Var codes = codes_of(x[0], call);
  const DType dtype = call.dtype_or("dtype", is_storage_only(x[1].dtype()) ? DType::Float32 : floating(x[1].dtype()));
  const DType wide = compute_type(dtype);
  const auto spread = [&](const Var& parameter) {
    return parameter ? spread_over(parameter, codes.shape(), call.integer("axis"), call.size("block_size")) : parameter;
  };
  const bool are_bytes = helpers::is_byte(codes.dtype()) && (!x[2] || x[2].dtype() == codes.dtype());
  if (are_bytes && wide == DType::Float32) {
    const Var zero_point = x[2] ? spread(x[2]) : number_like(codes, 0);
    return cast(invoke(ops::dequantize_elements, {codes, cast(spread(x[1]), wide), zero_point}), dtype);
  }
  return cast(centred(codes, spread(x[2]), wide) * cast(spread(x[1]), wide), dtype);
}

Var dequantized(const Vars& inputs, const Call& call, int64_t axis, const AttributeValue& dtype) {
  return invoke(ops::dequantize, inputs,
                {{"axis", axis},
                 {"block_size", call.get("block_size")},
                 {"bits", call.get("bits")},
                 {"dtype", dtype},
                 {"allows_int8", call.op().has_attribute("allows_int8") && call.flag("allows_int8")}});
}

// Scales that go along the gathered axis are one block along another.
Var gather_with_own_scales(const Inputs& x, const Call& call, int64_t axis) {
  const int64_t rank = x[0].rank();
  const int64_t other = axis == rank - 1 ? 0 : rank - 1;
  const int64_t codes_in_element = call.integer("bits") != 0 ? 8 / call.integer("bits") : 1;
  const auto as_blocks = [&](const Var& parameter) {
    if (!parameter) return parameter;
    const Var spread = spread_over(parameter, x[0].shape(), axis, 0);
    return spread.rank() == rank ? spread : reshape(spread, Dims(rank, 1));
  };
  return invoke(ops::quantized_gather, {x[0], x[1], as_blocks(x[2]), as_blocks(x[3])},
                {{"axis", axis},
                 {"quantized_axis", other},
                 {"block_size", x[0].size(other) * codes_in_element + 1},
                 {"bits", call.get("bits")},
                 {"dtype", call.get("dtype")}});
}

Vars quantize_dynamically(const Inputs& inputs, const Call& /*call*/) {
  const Var& x = inputs.all[0];
  const Var low = invoke(ops::min_scalar, {invoke("reduce_min", {x})}, {{"scalar", 0}});
  const Var high = invoke("relu", {invoke(ops::reduce_max, {x})});
  const Var width = select(invoke("equals", {high, low}), number_like(low, 255), high - low);
  const Var scale = invoke(ops::divide_scalar, {width}, {{"scalar", 255}});
  const Var zero_point = quantize_to_bytes(0.0 - low, scale, full(inputs.builder, {DType::UInt8, {}}, 0));
  return {quantize_to_bytes(x, scale, zero_point), scale, zero_point};
}

void declare_conversions(Registry& registry) {
  registry.declare_internal(ops::quantize_elements, "quantize", "See quantize_to_bytes.")
      .inputs({"x", "scale", "zero_point"})
      .expression([](Terms& x, const Call& call) {
        const Expr steps = Formula::apply(Primitive::Rint, {x[0] / x[1]});
        return cast(cast(steps, DType::Float32) + cast(x[2], DType::Float32), call.input(2).dtype);
      });
  registry.declare_internal(ops::dequantize_elements, "dequantize", "(x - zero_point) scale, of bytes, as float32.")
      .inputs({"x", "scale", "zero_point"})
      .expression(
          [](Terms& x, const Call&) { return (cast(x[0], DType::Float32) - cast(x[2], DType::Float32)) * x[1]; });
  registry
      .declare_internal(
          ops::quantize_dynamically, "quantize_dynamically",
          "x as uint8 over its own range, which is widened to hold 0, and the scale and zero point of that.")
      .inputs({"x"})
      .composite(quantize_dynamically)
      .sample({SampleInput{{3, 50}, -1, 4}});
}

Var quantized_gather(const Inputs& x, const Call& call) {
  const int64_t rank = x[0].rank();
  const int64_t axis = checked_axis(call.integer("axis"), rank);
  const int64_t quantized = checked_axis(call.integer("quantized_axis"), rank, "quantized_axis");
  const bool has_blocks = call.size("block_size") != 0;
  if (!gathers_codes(call, rank, axis, quantized))
    return take(dequantized({x[0], x[2], x[3]}, call, quantized, call.get("dtype")), x[1], axis);
  if (axis == quantized) return gather_with_own_scales(x, call, axis);
  const auto taken = [&](size_t input) {
    if (!x[input] || (input > 0 && !has_blocks)) return x[input];
    call.expect_rank(input, rank);
    Dims shape = x[input].shape();
    shape[axis] = x[0].size(axis);
    return take(broadcast_to(x[input], shape), x[1], axis);
  };
  return dequantized({taken(0), taken(2), taken(3)}, call, quantized + (quantized > axis ? x[1].rank() - 1 : 0),
                     call.get("dtype"));
}

// A vector stands for one row of a, or one column of b, as in NumPy.
Var product_of(const Var& a, const Var& b, bool transposes_b) {
  if (b.rank() == 1) return pick(product_of(a, expand(b, 1), false), -1, 0);
  if (a.rank() == 1) return pick(product_of(expand(a, 0), b, transposes_b), -2, 0);
  return matmul(a, transposes_b ? transpose_matrices(b) : b);
}

Var quantized_matmul(const Inputs& x, const Call& call) {
  enum : size_t { A, B, AZeroPoint, BZeroPoint, BScale };
  const bool transposes = call.flag("transpose_b");
  if (!is_floating(x[A].dtype())) {
    require(!x[BScale] && call.size("block_size") == 0,
            "input 'a': expected a floating type beside scales or blocks, got {}", x[A].dtype());
    const auto by_rows = [](const Var& zero_point, bool is_wanted) {
      return is_wanted && zero_point && zero_point.rank() == 1 ? expand(zero_point, 1) : zero_point;
    };
    return product_of(centred(x[A], by_rows(x[AZeroPoint], x[A].rank() > 1), DType::Int32),
                      centred(codes_of(x[B], call), by_rows(x[BZeroPoint], transposes), DType::Int32), transposes);
  }
  require(x[BScale] && !x[AZeroPoint], "a floating input 'a' needs 'b_scale', and takes no 'a_zero_point'");
  call.expect_rank_from(A, 1);
  call.expect_rank_from(B, 2);
  const int64_t depth_axis = transposes ? -1 : -2;
  const Dim& block = call.size("block_size");
  Var weights =
      dequantized({x[B], x[BScale], x[BZeroPoint]}, call, block == 0 ? -3 - depth_axis : depth_axis, x[A].dtype());
  // The last block may be padded.
  const Dim excess = weights.size(depth_axis) - x[A].size(-1);
  if (excess > 0 && excess < block) weights = narrow(weights, depth_axis, 0, x[A].size(-1));
  return product_of(x[A], weights, transposes);
}

// float64 holds every such sum exactly.
Var quantized_conv(const Inputs& x, const Call& call) {
  call.expect_rank_from(1, 3);
  NamedAttributes window;
  for (const AttributeSpec& spec : call.specs()) window.emplace_back(spec.name, call.get(spec.name));
  const auto centred_by = [&](size_t input, int64_t axis) {
    const Var zero_point = x[input + 2];
    return centred(x[input], zero_point ? spread_over(zero_point, x[input].shape(), axis, 0) : Var(), DType::Float64);
  };
  return cast(invoke(ops::convolution, {centred_by(0, 1), centred_by(1, 0)}, window), DType::Int32);
}

}  // namespace

bool gathers_codes(const Attributes& packing, int64_t rank, int64_t axis, int64_t quantized_axis) {
  const bool cuts_blocks = packing.size("block_size") != 0 && axis == (quantized_axis + rank) % rank;
  const bool cuts_bytes = packing.size("bits") != 0 && axis == rank - 1;
  return rank > 1 && quantized_axis >= -rank && quantized_axis < rank && !cuts_blocks && !cuts_bytes;
}

Var unpacked_codes(const Var& bytes, int64_t bits) {
  require(bits == 1 || bits == 2 || bits == 4 || bits == 8, "attribute 'bits': expected 1, 2, 4 or 8, got {}", bits);
  require(bytes.dtype() == DType::UInt8 && bytes.rank() > 0, "expected packed codes as uint8 of rank 1 or more, got {}",
          bytes.type());
  if (bits == 8) return bytes;
  const Var shifts = cast(count_to(bytes.builder(), 8 / bits) * bits, DType::UInt8);
  const Var codes = compute("codes", {expand(bytes, -1), shifts, number_like(bytes, (1 << bits) - 1)},
                            [](Terms& t) { return Formula::apply(Primitive::ShiftRight, {t[0], t[1]}) & t[2]; });
  return reshape(codes, joined(slice(bytes.shape(), 0, bytes.rank() - 1), {bytes.size(-1) * (8 / bits)}));
}

Var spread_over(const Var& parameter, const Dims& shape, int64_t axis, const Dim& block_size) {
  require(block_size >= 0, "attribute 'block_size': expected 0 or more, got {}", block_size);
  if (block_size == 0 && product(parameter.shape()) == 1) return reshape(parameter, {});
  const int64_t rank = std::ssize(shape);
  axis = checked_axis(axis, rank);
  if (block_size == 0) {
    require(parameter.shape() == Dims{shape[axis]}, "expected one scale and zero point, or {}, got the shape {}",
            shape[axis], parameter.shape());
    return along_axis(parameter, axis, rank);
  }
  Dims blocked = shape;
  blocked[axis] = divide_up(shape[axis], block_size);
  require(parameter.rank() == rank && parameter.size(axis) == blocked[axis] &&
              broadcast(parameter.shape(), blocked) == blocked,
          "expected scales and zero points of the shape {}, got {}", blocked, parameter.shape());
  if (blocked[axis] == 1) return parameter;
  return take(parameter, count_to(parameter.builder(), shape[axis]) / size_value(parameter.builder(), block_size),
              axis);
}

void declare_quantized(Registry& registry) {
  declare_conversions(registry);
  constexpr TypeSet kCodes = TypeSet::Castable;
  const std::initializer_list<AttributeSpec> packing = {attr::integer("block_size", 0), attr::integer("bits", 0)};
  const auto bytes = [](Shape shape, double high = 256) {
    return SampleInput{std::move(shape), 0, high, DType::UInt8};
  };
  const auto scales = [](Shape shape) { return SampleInput{std::move(shape), 0.05, 0.1, DType::Float32}; };
  const NamedAttributes nibbles = {{"block_size", 8}, {"bits", 4}};

  registry
      .declare("dequantize",
               "(x - zero_point) scale. Those two are one number or a vector along the axis, or with a block_size have "
               "an element for each block along it. If bits is not 0, each byte of x holds codes of that many bits "
               "along the last axis, the lowest first. allows_int8 is as in quantized_matmul, for one that reads the "
               "result.")
      .inputs({{"x", kCodes}, {"scale", kCodes}, optional("zero_point", kCodes)})
      .attributes(packing)
      .attributes({attr::integer("axis", -1), attr::dtype("dtype").optional(), attr::flag("allows_int8")})
      .composite(dequantize)
      .known_as(ops::dequantize)
      .sample({bytes({3, 12}), scales({12}), bytes({12})})
      .sample({bytes({3, 8}), scales({3, 2}), bytes({3, 2}, 16)}, nibbles);
  registry.declare("quantized_gather", "take of dequantize, which converts only the slices that are taken.")
      .inputs({{"x", kCodes}, {"indices", TypeSet::Integer}, {"scale", kCodes}, optional("zero_point", kCodes)})
      .attributes(packing)
      .attributes({attr::integer("axis", 0), attr::integer("quantized_axis", -1), attr::dtype("dtype").optional()})
      .composite(quantized_gather)
      .known_as(ops::quantized_gather)
      .sample({bytes({5, 8}), SampleInput{{2, 3}, -5, 5, DType::Int32}, scales({5, 2}), bytes({5, 2}, 16)}, nibbles);
  registry
      .declare("quantized_matmul",
               "For an integer a, the exact int32 product of a and b less their zero points, which are numbers or "
               "have one for each row of a and column of b. For a floating a, its product with b as dequantize gives "
               "that, by columns or in blocks along the depth. With allows_int8, a floating a may first be rounded to "
               "int8, with a scale for each block.")
      .inputs(
          {"a", {"b", kCodes}, optional("a_zero_point"), optional("b_zero_point", kCodes), optional("b_scale", kCodes)})
      .attributes(packing)
      .attributes({attr::flag("transpose_b"), attr::flag("allows_int8")})
      .composite(quantized_matmul)
      .known_as(ops::quantized_matmul)
      .sample({bytes({3, 12}), bytes({12, 5}), bytes({}), bytes({5})})
      .sample(
          {SampleInput{{3, 16}, -1, 1, DType::Float32}, bytes({5, 8}), std::nullopt, bytes({5, 2}, 16), scales({5, 2})},
          {{"block_size", 8}, {"bits", 4}, {"transpose_b", true}});
  OpDecl& conv = registry.declare("quantized_conv",
                                  "The exact int32 convolution of x and the weights less their zero points, of which "
                                  "the weights may have one for each filter.");
  conv.attribute_specs = registry.declared("convolution").attribute_specs;
  conv.inputs({{"x", TypeSet::Integer},
               {"weights", TypeSet::Integer},
               optional("x_zero_point", TypeSet::Integer),
               optional("weights_zero_point", TypeSet::Integer)})
      .composite(quantized_conv)
      .known_as(ops::quantized_conv)
      .sample({bytes({2, 4, 9, 8}), bytes({6, 2, 3, 3}), bytes({}), bytes({6})}, {{"groups", 2}, {"pads_before", 1}});
}

}  // namespace ndg::core
