// Weights of 8 bits or fewer with a scale for each block, beside floating activations.
#include "ops/core/quantized.h"
#include "ops/onnx/casts.h"
#include "ops/onnx/microsoft/microsoft.h"

namespace ndg::core::onnx {
namespace {

int64_t bits_of(const Call& call) {
  const int64_t bits = call.integer("bits");
  require(bits == 2 || bits == 4 || bits == 8, "attribute 'bits': expected 2, 4 or 8, got {}", bits);
  return bits;
}

// Zero points of uint8 are packed along the last axis, with each row padded to a whole byte. By default they are half
// of the range.
Var zero_points_like(const Var& scales, const Var& given, int64_t bits) {
  if (!given) return full(scales.builder(), {DType::UInt8, scales.shape()}, 1 << (bits - 1));
  if (given.dtype() != DType::UInt8) return reshape(given, scales.shape());
  const Dims bytes = joined(slice(scales.shape(), 0, scales.rank() - 1), {divide_up(scales.size(-1) * bits, 8)});
  return narrow(unpacked_codes(reshape(given, bytes), bits), -1, 0, scales.size(-1));
}

Var times_blocks(const Var& a, const Vars& codes_zeros_scales, const Dim& block_size, int64_t bits, const Var& bias,
                 bool allows_int8 = false) {
  const Var sums =
      invoke(ops::quantized_matmul, {a, codes_zeros_scales[0], {}, codes_zeros_scales[1], codes_zeros_scales[2]},
             {{"block_size", block_size}, {"bits", bits}, {"transpose_b", true}, {"allows_int8", allows_int8}});
  return bias ? sums + bias : sums;
}

// Accuracy level 4 lets the activations be rounded to int8. The levels that allow half types run in float32.
Var matmul_n_bits(const Inputs& x, const Call& call) {
  enum : size_t { A, B, Scales, ZeroPoints, Groups, Bias };
  expect_defaults(call, {"weight_prepacked"});
  const int64_t bits = bits_of(call);
  const Dim& depth = call.size("K");
  const Dim& block = call.size("block_size");
  call.expect_rank_from(A, 1);
  require(block > 0, "attribute 'block_size': expected 1 or more, got {}", block);
  require(x[A].size(-1) == depth, "input 'A': expected a last size of {}, got the shape {}", depth, x[A].shape());
  const Dim blocks = divide_up(depth, block);
  const Var codes = reshape(x[B], {call.size("N"), blocks * block * bits / 8});
  const Var scales = reshape(x[Scales], {call.size("N"), blocks});
  const Var zero_points = zero_points_like(scales, x[ZeroPoints], bits);
  if (!x[Groups])
    return times_blocks(x[A], {codes, zero_points, scales}, block, bits, x[Bias], call.integer("accuracy_level") == 4);
  const Var groups = narrow(x[Groups], 0, 0, depth);
  return times_blocks(
      x[A], {narrow(unpacked_codes(codes, bits), 1, 0, depth), take(zero_points, groups, 1), take(scales, groups, 1)},
      1, 0, x[Bias]);
}

// An index that is out of range gives zeros.
Var gather_blocks(const Inputs& x, const Call& call) {
  const bool is_packed = x[0].dtype() == DType::UInt8;
  const int64_t bits = is_packed ? bits_of(call) : 0;
  const int64_t axis = checked_axis(call.integer("gather_axis"), x[0].rank(), "gather_axis");
  const int64_t quantized = checked_axis(call.integer("quantize_axis"), x[0].rank(), "quantize_axis");
  call.expect_rank(2, x[0].rank());
  const Var is_inside = compute("is inside", {x[1], size_value(x.builder, x[0].size(axis))},
                                [](Terms& t) { return (t[0] >= -t[1]) & (t[0] < t[1]); });
  const Var rows =
      invoke(ops::quantized_gather,
             {x[0], select(is_inside, x[1], number_like(x[1], 0)), x[2],
              is_packed ? zero_points_like(x[2], x[3], bits) : x[3]},
             {{"axis", axis},
              {"quantized_axis", quantized},
              {"bits", bits},
              {"block_size", call.size("block_size") > 0 ? call.size("block_size") : x[0].size(quantized)}});
  return select(reshape(is_inside, joined(x[1].shape(), Dims(x[0].rank() - axis - 1, 1))), rows, number_like(rows, 0));
}

// bitsandbytes keeps the first code in the high nibble, and its blocks run on from row to row.
Var matmul_bnb4(const Inputs& x, const Call& call) {
  const std::vector<double> fp4 = {0,    1.0 / 192,  2.0 / 3,  1,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
                                   -0.0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
  const std::vector<double> nf4 = {-1,
                                   -0.6961928009986877,
                                   -0.5250730514526367,
                                   -0.39491748809814453,
                                   -0.28444138169288635,
                                   -0.18477343022823334,
                                   -0.09105003625154495,
                                   0,
                                   0.07958029955625534,
                                   0.16093020141124725,
                                   0.24611230194568634,
                                   0.33791524171829224,
                                   0.44070982933044434,
                                   0.5626170039176941,
                                   0.7229568362236023,
                                   1};
  const Dims shape = {call.size("N"), call.size("K")};
  const Var codes = narrow(flat(flipped(unpacked_codes(expand(flat(x[1]), 1), 4), 1)), 0, 0, product(shape));
  const Var levels = take(numbers(x.builder, call.flag("quant_type") ? nf4 : fp4, DType::Float32), codes, 0);
  const Var weights =
      invoke(ops::dequantize, {levels, flat(x[2])}, {{"block_size", call.get("block_size")}, {"dtype", x[0].dtype()}});
  return invoke("matmul", {x[0], reshape(weights, shape)}, {{"transpose_b", call.get("transB")}});
}

Var matmul_fp8(const Inputs& x, const Call& call) {
  const Var a =
      x[3] ? cast(widened(saturating_cast(widened(x[0]) / x[3], DType::Float8E4M3)) * x[3], x[0].dtype()) : x[0];
  return times_blocks(a, {x[1], {}, x[2]}, call.size("block_size"), 0, x[4]);
}

Var matmul_fp4(const Inputs& x, const Call& call) {
  const auto as = [](const Var& bytes, DType dtype) { return invoke("bitcast", {bytes}, {{"dtype", dtype}}); };
  return times_blocks(x[0],
                      {as(unpacked_codes(x[1], 4), DType::Float4E2M1), {}, widened(as(x[2], DType::Float8E4M3)) * x[3]},
                      call.size("block_size"), 0, x[5]);
}

}  // namespace

void declare_contrib_small_weights(Registry& registry) {
  const SampleInput rows = floats({3, 32}, -1, 1);
  const SampleInput scales = floats({5, 2}, 0.05, 0.1);
  const std::initializer_list<AttributeSpec> sizes = {attr::integer("K"), attr::integer("N"),
                                                      attr::integer("block_size")};
  const NamedAttributes sample = {{"K", 32}, {"N", 5}, {"block_size", 16}};
  declare_contrib(registry, "MatMulNBits", "A times the transpose of packed weights.",
                  "A B scales zero_points? g_idx? bias?", sizes)
      .attributes({attr::integer("bits", 4), attr::integer("accuracy_level", 0), attr::integer("weight_prepacked", 0)})
      .composite(matmul_n_bits)
      .sample({rows, uint8s({5, 2, 8}), scales, uint8s({5, 1})}, sample);
  declare_contrib(registry, "MatMulBnb4", "A times weights in the FP4 or NF4 of bitsandbytes.", "A B absmax", sizes)
      .attributes({attr::flag("quant_type"), attr::flag("transB", true), attr::flag("training_mode")})
      .composite(matmul_bnb4)
      .sample({rows, uint8s({80}), floats({10}, 0.5, 1)}, sample);
  declare_contrib(registry, "GatherBlockQuantized", "Gather of weights that are quantised in blocks.",
                  "data indices scales zero_points?",
                  {attr::integer("bits", 4), attr::integer("block_size", 128), attr::integer("gather_axis", 0),
                   attr::integer("quantize_axis", 1)})
      .composite(gather_blocks)
      .sample({uint8s({5, 16}), int64s({2, 3}, -5, 5), scales}, {{"block_size", 16}});
  declare_contrib(registry, "MatMulBlockQuantizedFp8Weight",
                  "A times the transpose of float8 weights with a scale for each block.", "A B b_scale a_scale? bias?",
                  {attr::integer("block_size", 128)})
      .composite(matmul_fp8)
      .sample({rows, SampleInput{{5, 32}, -4, 4, DType::Float8E4M3}, SampleInput{{5, 2}, 0.05, 0.1, DType::Float32}},
              {{"block_size", 16}});
  declare_contrib(registry, "MatMulBlockQuantizedFp4Weight", "A times the transpose of NVFP4 weights.",
                  "A B weight_scale weight_scale_2 input_scale? bias?", {attr::integer("block_size", 16)})
      .composite(matmul_fp4)
      .sample({rows, uint8s({5, 16}), uint8s({5, 2}, 64), all_equal({}, 0.5, DType::Float32)});
}

}  // namespace ndg::core::onnx
