// DequantizePacked, which reads GGML's blocks. Each function below turns all the blocks of one format into floats.
#include <bit>
#include <charconv>

#include "ops/onnx/quantization/gguf_codebooks.h"
#include "ops/onnx/quantization/quantization.h"

namespace ndg::core::onnx {
namespace {

using namespace gguf;

// Every Var here is a matrix with a row for each block.
struct Blocks {
  Var bytes(int64_t offset, int64_t count) const { return narrow(all, 1, offset, count); }
  Var words(int64_t offset, int64_t count, int64_t width) const {
    return from_digits(bytes(offset, count * width), 256, width);
  }
  Var typed(int64_t offset, int64_t count, DType dtype) const {
    const Var parts = size_of(dtype) == 1 ? bytes(offset, count) : expand(bytes(offset, size_of(dtype)), 1);
    return cast(invoke("bitcast", {parts}, {{"dtype", dtype}}), DType::Float32);
  }
  Var half(int64_t offset) const { return typed(offset, 1, DType::Float16); }
  // In each run of `run` bytes, the lowest `bits` bits of every byte come first, and then the next bits of every byte.
  Var planes(int64_t offset, int64_t count, int bits, int64_t run = 1) const {
    const Var digits = to_digits(bytes(offset, count), 1 << bits, 8 / bits);
    return with_axes_merged(permute(with_axis_split(digits, 1, {count / run, run, 8 / bits}), {0, 1, 3, 2}), 1, 3);
  }
  Var look_up(const std::vector<double>& table, const Var& indices) const {
    return take(numbers(all.builder(), table, DType::Float32), indices, 0);
  }

  Var all;
};

// Each element of `coarse` serves an equal run of the elements of `fine`.
Var by_runs(const char* op, const Var& coarse, const Var& fine) {
  const Var runs = with_axis_split(cast(fine, DType::Float32), 1, {coarse.size(1), fine.size(1) / coarse.size(1)});
  return with_axes_merged(invoke(op, {expand(cast(coarse, DType::Float32), 2), runs}), 1, 2);
}
Var times(const Var& scales, const Var& codes) { return by_runs("multiply", scales, codes); }
Var plus(const Var& shifts, const Var& values) { return by_runs("add", shifts, values); }
Var low_bits(const Var& x, int bits) { return invoke("fmod", {x, number_like(x, int64_t{1} << bits)}); }
Var high_bits(const Var& x, int dropped) { return x / number_like(x, int64_t{1} << dropped); }

Var five_bits(const Blocks& b, int64_t offset) { return b.planes(offset + 4, 16, 4, 16) + b.planes(offset, 4, 1) * 16; }

Var nonlinear(const Blocks& b, const Var& codes) {
  return b.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

// These are twice the values of E2M1, and the scales are half of what their codes say.
Var doubled_fp4(const Blocks& b, const Var& codes) {
  return b.look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

template <typename Value>
std::vector<double> table_of(int size, const Value& value) {
  std::vector<double> table(size);
  for (int code = 0; code < size; ++code) table[code] = value(code);
  return table;
}

Var with_minimums(const Var& scale, const Var& scales, const Var& least, const Var& minimums, const Var& codes) {
  return plus(invoke("neg", {times(least, minimums)}), times(times(scale, scales), codes));
}

// Twelve bytes hold eight scales and eight minimums of six bits.
Var k_blocks(const Blocks& b, const Var& codes) {
  const Var leading = b.words(4, 8, 1);
  const Var trailing = b.planes(12, 4, 4, 4) + high_bits(leading, 6) * 16;
  const auto six_bits = [&](int64_t first) {
    return concat({narrow(low_bits(leading, 6), 1, first, 4), narrow(trailing, 1, first, 4)}, 1);
  };
  return with_minimums(b.half(0), six_bits(0), b.half(2), six_bits(4), codes);
}

Var q3_k(const Blocks& b) {
  const Var scales = b.planes(96, 8, 4, 8) + b.planes(104, 4, 2, 4) * 16 + -32;
  return times(times(b.half(108), scales), b.planes(32, 64, 2, 32) + b.planes(0, 32, 1, 32) * 4 + -4);
}

// A byte is a fraction whose leading ternary digits are the codes.
Var tq1_0(const Blocks& b) {
  Vars parts;
  for (const auto& [offset, count, digits] : {std::array{0, 32, 5}, {32, 16, 5}, {48, 4, 4}}) {
    for (int digit = 0, factor = 1; digit < digits; ++digit, factor *= 3)
      parts.push_back(high_bits(low_bits(b.words(offset, count, 1) * factor, 8) * 3, 8) + -1);
  }
  return times(b.half(52), concat(parts, 1));
}

Var mxfp4(const Blocks& b) {
  const Var scale = b.look_up(table_of(256, [](int code) { return std::ldexp(1, code - 128); }), b.bytes(0, 1));
  return times(scale, doubled_fp4(b, b.planes(1, 16, 4, 16)));
}

Var nvfp4(const Blocks& b) {
  const auto scale_of = [](int code) {
    const int exponent = code >> 3 & 15;
    return code == 127 ? 0 : std::ldexp((code & 7) + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 11);
  };
  return times(b.look_up(table_of(256, scale_of), b.bytes(0, 4)), doubled_fp4(b, b.planes(4, 32, 4, 8)));
}

Var entries(const Codebook& book, const Var& indices) {
  std::vector<double> elements;
  for (size_t at = 0; at < book.indices.size(); at += 2) {
    int byte = 0;
    std::from_chars(&book.indices[at], &book.indices[at] + 2, byte, 16);
    for (int shift = 0; shift < 8; shift += book.bits)
      elements.push_back(book.levels.at(byte >> shift & ((1 << book.bits) - 1)));
  }
  const Var table = reshape(numbers(indices.builder(), elements, DType::Float32), {-1, book.width});
  return with_axes_merged(take(table, indices, 0), 1, 2);
}

Var with_signs(const Var& values, const Var& sign_bytes) { return times(1 - to_digits(sign_bytes, 2, 8) * 2, values); }

// Only seven of eight signs are stored, since their number is even.
Var with_even_signs(const Blocks& b, const Var& values, const Var& sevens) {
  const auto completed = [](int code) { return code | (std::popcount(static_cast<unsigned>(code)) & 1) << 7; };
  return with_signs(values, b.look_up(table_of(128, completed), sevens));
}

Var iq_scales(const Blocks& b, const Var& nibbles, double factor) {
  return times(b.half(0), cast(nibbles, DType::Float32) + 0.5) * factor;
}

// Each word has the signs of four entries, and then their scale.
Var extra_small(const Blocks& b, const Var& values, const Var& words, double factor) {
  return with_even_signs(b, times(iq_scales(b, high_bits(words, 28), factor), values), to_digits(words, 128, 4));
}

Var iq2_xxs(const Blocks& b) {
  const Var words = b.words(2, 16, 4);
  return extra_small(b, entries(kIq2Xxs, to_digits(narrow(words, 1, 0, 8, 2), 256, 4)), narrow(words, 1, 1, 8, 2),
                     0.25);
}

Var iq2_xs(const Blocks& b) {
  const Var words = b.words(2, 32, 2);
  const Var values = times(iq_scales(b, b.planes(66, 8, 4), 0.25), entries(kIq2Xs, low_bits(words, 9)));
  return with_even_signs(b, values, high_bits(words, 9));
}

Var iq2_s(const Blocks& b) {
  const Var values = entries(kIq2S, b.words(2, 32, 1) + b.planes(66, 8, 2) * 256);
  return with_signs(times(iq_scales(b, b.planes(74, 8, 4), 0.25), values), b.bytes(34, 32));
}

Var iq3_s(const Blocks& b) {
  const Var values = entries(kIq3S, b.words(2, 64, 1) + b.planes(66, 8, 1) * 256);
  return with_signs(times(times(b.half(0), b.planes(106, 4, 4) * 2 + 1), values), b.bytes(74, 32));
}

Var iq1(const Var& scale, const Var& scales, const Var& indices, const Var& is_lowered) {
  const Var shifts = 0.125 - cast(is_lowered, DType::Float32) * 0.25;
  return times(times(scale, scales * 2 + 1), plus(shifts, entries(kIq1, indices)));
}

Var iq1_s(const Blocks& b) {
  const Var words = b.words(34, 8, 2);
  return iq1(b.half(0), low_bits(high_bits(words, 12), 3), b.words(2, 32, 1) + to_digits(words, 8, 4) * 256,
             high_bits(words, 15));
}

// The top nibbles of four words make up the block's scale.
Var iq1_m(const Blocks& b) {
  const Var words = b.words(48, 4, 2);
  const Var scale =
      invoke("bitcast", {cast(from_digits(high_bits(words, 12), 16, 4), DType::UInt16)}, {{"dtype", DType::Float16}});
  const Var nibbles = b.planes(32, 16, 4);
  return iq1(scale, to_digits(words, 8, 4), b.words(0, 32, 1) + low_bits(nibbles, 3) * 256, high_bits(nibbles, 3));
}

Var iq4_xs(const Blocks& b) {
  return times(times(b.half(0), b.planes(4, 4, 4) + b.planes(2, 2, 2) * 16 + -32),
               nonlinear(b, b.planes(8, 128, 4, 16)));
}

Var q2_k(const Blocks& b) {
  const Var both = b.words(0, 16, 1);
  return with_minimums(b.half(80), low_bits(both, 4), b.half(82), high_bits(both, 4), b.planes(16, 64, 2, 32));
}

Var q6_k(const Blocks& b) {
  return times(times(b.half(208), b.typed(192, 16, DType::Int8)),
               b.planes(0, 128, 4, 64) + b.planes(128, 64, 2, 32) * 16 + -32);
}

struct Format {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Var (*decode)(const Blocks&);
};

constexpr auto kFormats = std::to_array<Format>({
    {"q1_0", 128, 18, [](const Blocks& b) { return times(b.half(0), b.planes(2, 16, 1) * 2 + -1); }},
    {"q2_0", 64, 18, [](const Blocks& b) { return times(b.half(0), b.planes(2, 16, 2) + -1); }},
    {"q4_0", 32, 18, [](const Blocks& b) { return times(b.half(0), b.planes(2, 16, 4, 16) + -8); }},
    {"q4_1", 32, 20, [](const Blocks& b) { return plus(b.half(2), times(b.half(0), b.planes(4, 16, 4, 16))); }},
    {"q5_0", 32, 22, [](const Blocks& b) { return times(b.half(0), five_bits(b, 2) + -16); }},
    {"q5_1", 32, 24, [](const Blocks& b) { return plus(b.half(2), times(b.half(0), five_bits(b, 4))); }},
    {"q8_0", 32, 34, [](const Blocks& b) { return times(b.half(0), b.typed(2, 32, DType::Int8)); }},
    {"q8_1", 32, 36, [](const Blocks& b) { return times(b.half(0), b.typed(4, 32, DType::Int8)); }},
    {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},
    {"q4_k", 256, 144, [](const Blocks& b) { return k_blocks(b, b.planes(16, 128, 4, 32)); }},
    {"q5_k", 256, 176,
     [](const Blocks& b) { return k_blocks(b, b.planes(48, 128, 4, 32) + b.planes(16, 32, 1, 32) * 16); }},
    {"q6_k", 256, 210, q6_k},
    {"q8_k", 256, 292,
     [](const Blocks& b) { return times(b.typed(0, 1, DType::Float32), b.typed(4, 256, DType::Int8)); }},
    {"iq1_s", 256, 50, iq1_s},
    {"iq1_m", 256, 56, iq1_m},
    {"iq2_xxs", 256, 66, iq2_xxs},
    {"iq2_xs", 256, 74, iq2_xs},
    {"iq2_s", 256, 82, iq2_s},
    {"iq3_xxs", 256, 98,
     [](const Blocks& b) { return extra_small(b, entries(kIq3Xxs, b.bytes(2, 64)), b.words(66, 8, 4), 0.5); }},
    {"iq3_s", 256, 110, iq3_s},
    {"iq4_nl", 32, 18, [](const Blocks& b) { return times(b.half(0), nonlinear(b, b.planes(2, 16, 4, 16))); }},
    {"iq4_xs", 256, 136, iq4_xs},
    {"tq1_0", 256, 54, tq1_0},
    {"tq2_0", 256, 66, [](const Blocks& b) { return times(b.half(64), b.planes(0, 64, 2, 32) + -1); }},
    {"mxfp4", 32, 17, mxfp4},
    {"nvfp4", 64, 36, nvfp4},
});

Var dequantize_packed(const Inputs& x, const Call& call) {
  const std::string& name = call.text("format");
  const auto* format =
      std::ranges::find_if(kFormats, [&](const Format& each) { return name == fmt::format("gguf:{}", each.name); });
  require(format != kFormats.end(), "attribute 'format': expected one of GGML's, such as \"gguf:q4_0\", got {:?}",
          name);
  const Dims& shape = call.sizes("shape");
  check_shape(shape);
  require(!shape.empty() && shape.back() / format->elements * format->elements == shape.back(),
          "attribute 'shape': expected a last size that is a multiple of {}, got {}", format->elements, shape);
  require(x[0].dtype() == DType::UInt8, "input 'x': expected uint8, got {}", x[0].dtype());
  const Dim count = product(shape) / format->elements;
  call.expect_shape(0, {count * format->bytes});
  return cast(reshape(format->decode({reshape(x[0], {count, format->bytes})}), shape), call.dtype("output_dtype"));
}

}  // namespace

void declare_gguf(Registry& registry) {
  declare(registry, "DequantizePacked", "The floats that a tensor in one of GGML's block formats holds.", "x",
          {attr::text("format"), attr::integers("shape"), attr::dtype("output_dtype", DType::Float32)})
      .composite(dequantize_packed)
      .sample({uint8s({36}, 60)}, {{"format", "gguf:q4_0"}, {"shape", Shape{2, 32}}});
}

}  // namespace ndg::core::onnx
