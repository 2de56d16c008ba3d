// Pack and Unpack, which keep groups of small codes as a stream of bits.
#include <bit>

#include "ops/onnx/quantization/quantization.h"

namespace ndg::core::onnx {
namespace {

Var powers_of(Builder& builder, int64_t radix, int64_t count) {
  Dims powers = {1};
  while (std::ssize(powers) < count) powers.push_back(powers.back() * radix);
  return integer_list(builder, powers);
}

Var with_last_size(const Var& x, const Dim& size) { return pad_axis(x, x.rank() - 1, 0, size - x.size(-1)); }

struct Coding {
  explicit Coding(const Call& call) {
    require(
        call.has("bits") ? !call.has("radix") && !call.has("group_size") : call.has("radix") && call.has("group_size"),
        "expected the attribute 'bits', or else both 'radix' and 'group_size'");
    const int64_t bits = call.has("bits") ? call.integer("bits") : 1;
    require(bits >= 1 && bits <= 8, "attribute 'bits': expected 1 to 8, got {}", bits);
    radix = call.has("bits") ? 1 << bits : call.integer("radix");
    group = call.has("bits") ? 1 : call.integer("group_size");
    require(radix >= 2 && radix <= 256, "attribute 'radix': expected 2 to 256, got {}", radix);
    int64_t states = 1;
    for (int64_t i = 0; i < group && states > 0; ++i) states = states <= INT64_MAX / radix ? states * radix : 0;
    require(states > 1, "attribute 'group_size': expected 1 or more, and groups that fit 63 bits, got {}", group);
    width = std::bit_width(static_cast<uint64_t>(states - 1));
  }

  int64_t radix;
  int64_t group;
  int64_t width;  // A group takes this many bits.
};

int64_t word_bits(DType dtype) {
  require(dtype == DType::UInt8 || dtype == DType::UInt32, "expected words of uint8 or uint32, got {}", dtype);
  return info_of(dtype).bits;
}

Var pack(const Inputs& x, const Call& call) {
  const Coding coding(call);
  const DType dtype = call.dtype("output_type");
  const Var groups = from_digits(move_axis(x[0], call.integer("axis"), -1), coding.radix, coding.group);
  return move_axis(cast(from_digits(to_digits(groups, 2, coding.width), 2, word_bits(dtype)), dtype), -1,
                   call.integer("axis"));
}

Var unpack(const Inputs& x, const Call& call) {
  const Coding coding(call);
  const Var words = move_axis(x[0], call.integer("axis"), -1);
  const Dim& count = call.size("count");
  const Dim bits = divide_up(count, coding.group) * coding.width;
  const Dim needed = divide_up(bits, word_bits(words.dtype()));
  require(count >= 0 && words.size(-1) == needed, "input 'X': {} codes need {} words, and there are {}", count, needed,
          words.size(-1));
  const Var groups = from_digits(narrow(to_digits(words, 2, word_bits(words.dtype())), -1, 0, bits), 2, coding.width);
  const Var codes = narrow(to_digits(groups, coding.radix, coding.group), -1, 0, count);
  return move_axis(cast(codes, DType::UInt8), -1, call.integer("axis"));
}

}  // namespace

Var to_digits(const Var& x, int64_t radix, int64_t count) {
  const Var digits = expand(cast(x, DType::Int64), -1) / powers_of(x.builder(), radix, count);
  return with_axes_merged(invoke("fmod", {digits, number_like(digits, radix)}), x.rank() - 1, 2);
}

// A last group that is short is filled with zeros.
Var from_digits(const Var& digits, int64_t radix, int64_t count) {
  const Dim groups = divide_up(digits.size(-1), count);
  const Var whole = with_last_size(cast(digits, DType::Int64), groups * count);
  return reduce("reduce_sum",
                with_axis_split(whole, whole.rank() - 1, {groups, count}) * powers_of(digits.builder(), radix, count),
                {-1});
}

void declare_packing(Registry& registry) {
  const std::initializer_list<AttributeSpec> coding = {attr::integer("axis", -1), attr::integer("bits").optional(),
                                                       attr::integer("radix").optional(),
                                                       attr::integer("group_size").optional()};
  declare(registry, "Pack", "Packs small codes along an axis into words, the lowest bit first.", "X", coding)
      .attributes({attr::dtype("output_type", DType::UInt8)})
      .composite(pack)
      .sample({uint8s({3, 5}, 8)}, {{"bits", 3}});
  declare(registry, "Unpack", "The codes that Pack has packed.", "X count", coding)
      .attributes({attr::integer("count").or_input(1)})
      .composite(unpack)
      .sample({uint8s({3, 2}), all_equal({}, 5)}, {{"bits", 3}, {"count", 5}});
}

}  // namespace ndg::core::onnx
