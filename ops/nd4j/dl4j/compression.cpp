// DL4J's encodings of a gradient as steps of one size. Each starts with a header of four int32, the third of which is
// that size as a float32.
#include <bit>

#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr int64_t kHeaderLength = 4;
constexpr int64_t kElementsPerWord = 16;

Var with_header(const Var& words, const Dim& first, const Dim& length, int64_t kind, const Call& call) {
  const auto step = std::bit_cast<int32_t>(static_cast<float>(call.number("threshold")));
  return concat({integer_list(words.builder(), {first, length, step, kind}, DType::Int32), cast(words, DType::Int32)},
                0);
}

Var step_in(const Var& encoded, const Call& call) {
  require(encoded.rank() == 1 && encoded.size(0) >= kHeaderLength && encoded.dtype() == DType::Int32,
          "input 'encoded': expected an int32 vector with a header, got {}", encoded.type());
  return cast(invoke("bitcast", {pick(encoded, 0, 2)}, {{"dtype", DType::Float32}}), call.input(0).dtype);
}

Var body_of(const Var& encoded) { return narrow(encoded, 0, kHeaderLength, encoded.size(0) - kHeaderLength); }

Var reaches_threshold(const Inputs& x, const Call& call) {
  return invoke("greaterthanorequal_scalar", {invoke("abs", x.all)}, {{"scalar", call.get("threshold")}});
}

Var count_steps(const Inputs& x, const Call& call) {
  return invoke("minimum", {invoke("countNonZero", {reaches_threshold(x, call)}),
                            size_value(x.builder, max(call.size("most"), 0))});
}

Vars encode_indices(const Inputs& x, const Call& call) {
  const Var elements = flat(x[0]);
  const Var indices = true_indices(reaches_threshold(x, call), call.size("count"));
  const Var signs = invoke("sign", {take(elements, indices, 0)});
  const Var rest = put(elements, indices, signs * -call.number("threshold"), "add");
  return {reshape(rest, x[0].shape()),
          with_header((indices + 1) * cast(signs, DType::Int64), call.size("count"), elements.size(0), 0, call)};
}

Var decode_indices(const Inputs& x, const Call& call) {
  const Var step = step_in(x[1], call);
  const Var words = cast(body_of(x[1]), DType::Int64);
  return reshape(put(flat(x[0]), invoke("abs", {words}) + -1, step * invoke("sign", {words}), "add"), x[0].shape());
}

// An element has a bit in the low half of its word for a whole step, and one in the high half if that is negative. The
// high bit alone is half a negative step.
Vars encode_bits(const Inputs& x, const Call& call) {
  const Dim length = product(x[0].shape());
  const Vars parts = compute("steps", {x[0], number_like(x[0], call.scalar("threshold"))}, [](Terms& t) {
    const Expr is_whole = abs(t[0]) >= t[1];
    const Expr is_negative = t[0] <= t[1] * -0.5;
    const Expr taken = select(is_whole, select(is_negative, -t[1], t[1]), select(is_negative, t[1] * -0.5, 0));
    return Exprs{t[0] - taken,
                 cast(is_whole, DType::Int64) + cast(is_negative, DType::Int64) * (1 << kElementsPerWord)};
  });
  const Dim words = length / kElementsPerWord + 1;
  const Var rows =
      reshape(pad_axis(flat(parts[1]), 0, 0, words * kElementsPerWord - length), {words, kElementsPerWord});
  const Var packed = reduce("reduce_sum", invoke("shift_bits", {rows, count_to(x.builder, kElementsPerWord)}), {1});
  return {parts[0], with_header(packed, length, length, 1, call),
          cast(invoke("countNonZero", {parts[1]}), DType::Int32)};
}

Var decode_bits(const Inputs& x, const Call& call) {
  const Var step = step_in(x[1], call);
  const Var bits = invoke("rshift_bits", {expand(body_of(x[1]), 1), count_to(x.builder, kElementsPerWord)});
  const Var own = reshape(narrow(flat(bits), 0, 0, product(x[0].shape())), x[0].shape());
  return compute("stepped", {x[0], own, step}, [](Terms& t) {
    const Expr is_negative = (t[1] & 1 << kElementsPerWord) != 0;
    return t[0] + select((t[1] & 1) != 0, select(is_negative, -t[2], t[2]), select(is_negative, t[2] * -0.5, 0));
  });
}

}  // namespace

void declare_nd4j_compression(Registry& registry) {
  const InputSpec real("x", TypeSet::Floating);
  const SampleInput block{{3, 12}};
  registry
      .declare("encode_threshold",
               "Takes a step of threshold out of the first elements, up to some most, whose magnitude reaches it. It "
               "gives what is left, and a header followed by each one's index from 1, with its sign. Setting count "
               "spares counting them.")
      .inputs({real})
      .attributes({attr::number("threshold").targ(0),
                   attr::integer("most", std::numeric_limits<int32_t>::max()).iarg(0),
                   attr::integer("count").optional()})
      .sized_by_data({"count", count_steps})
      .composite(encode_indices)
      .sample({block}, {{"threshold", 2}});
  registry.declare("decode_threshold", "x, plus the steps that encode_threshold took.")
      .inputs({real, {"encoded", TypeSet::Integer}})
      .composite(decode_indices)
      .sample({block, SampleInput{{9}, 1, 36, DType::Int32}});
  registry
      .declare("encode_bitmap",
               "Takes a step of threshold out of each element whose magnitude reaches it, and half a step out of a "
               "negative one that reaches half. It gives what is left, a header followed by two bits for each element, "
               "and the number of steps.")
      .inputs({real})
      .attributes({attr::number("threshold").targ(0)})
      .composite(encode_bits)
      .sample({block}, {{"threshold", 2}});
  registry.declare("decode_bitmap", "x, plus the steps that encode_bitmap took.")
      .inputs({real, {"encoded", TypeSet::Integer}})
      .composite(decode_bits)
      .sample({block, SampleInput{{7}, 1e9, 1.07e9, DType::Int32}});
}

}  // namespace ndg::core
