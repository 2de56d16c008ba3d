// Ops on the bits of integers.
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

void declare_pairwise(Registry& registry, const char* name, const char* doc, Primitive primitive) {
  registry.declare(name, doc)
      .inputs({{"x", TypeSet::Integer}, {"y", TypeSet::Integer}})
      .expression([primitive](Terms& x, const Call& call) {
        const DType dtype = call.common_dtype();
        const auto wide = [&](size_t input) { return cast(cast(x[input], dtype), compute_type(dtype)); };
        return cast(Formula::apply(primitive, {wide(0), wide(1)}), dtype);
      })
      .sample({SampleInput{{3, 5, 12}, -100, 100}, SampleInput{{12}, 0, 70}});
}

Expr shift_left(const Expr& x, const Expr& count) { return Formula::apply(Primitive::ShiftLeft, {x, count}); }
Expr shift_right(const Expr& x, const Expr& count) { return Formula::apply(Primitive::ShiftRight, {x, count}); }

// Returns the bits of an integer's own width, with none above them.
Expr own_bits(const Expr& x) { return cast(x, DType::UInt64) & ~uint64_t{0} >> (64 - 8 * size_of(x.dtype())); }

void declare_rotation(Registry& registry, const char* name, const char* doc, bool goes_left) {
  registry.declare(name, doc)
      .inputs({{"x", TypeSet::Integer}, {"y", TypeSet::Integer}})
      .expression([goes_left](Terms& x, const Call&) {
        const auto width = static_cast<uint64_t>(8 * size_of(x[0].dtype()));
        const Expr count = cast(x[1], DType::UInt64);
        const Expr left = (goes_left ? count : -count) & (width - 1);
        const Expr bits = own_bits(x[0]);
        return cast(shift_left(bits, left) | shift_right(bits, width - left), x[0].dtype());
      })
      .sample({SampleInput{{3, 5, 12}, -100, 100}, SampleInput{{12}, 0, 70}});
}

// Neighbouring fields are added, and double in width each time.
Expr count_set_bits(Expr bits) {
  for (unsigned width = 1; width < 64; width *= 2) {
    const uint64_t mask = ~uint64_t{0} / ((uint64_t{1} << width) + 1);
    bits = (bits & mask) + (shift_right(bits, width) & mask);
  }
  return cast(bits, DType::Int64);
}

Var hamming_distance(const Inputs& x, const Call& call) {
  call.expect_shape(1, x[0].shape());
  return sum_all(compute("differing bits", x.all, [](Terms& t) { return count_set_bits(own_bits(t[0] ^ t[1])); }));
}

Var pack_comparisons(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  const Dim bytes = x[0].size(-1) / 8;
  require(bytes * 8 == x[0].size(-1), "input 'x': expected a last size that is a multiple of 8, got {}", x[0].shape());
  // This is not a conditional expression, in which GCC destroys a half-built list after its storage has ended.
  Var bits = x[0];
  if (bits.dtype() != DType::Bool) bits = invoke("greater", {x[0], reshape(x[1], {})});
  return compute("packed bits", {with_axis_split(bits, bits.rank() - 1, {bytes, 8})}, [](Terms& t) {
    t.reduce_over(AxisSet().set(t.rank() - 1), false);
    return cast(row_sum(shift_left(cast(t[0], DType::Int64), 7 - t.position_in_row())), DType::UInt8);
  });
}

// Each block of 32 is hashed as Java hashes a list, and then the blocks' hashes are, until one is left.
Var hash_code(const Inputs& x, const Call& /*call*/) {
  constexpr int64_t kBlock = 32;
  Var level = flat(cast(x[0], is_half(x[0].dtype()) ? DType::Float32 : x[0].dtype()));
  if (is_floating(level.dtype()))
    level = invoke("bitcast", {level}, {{"dtype", level.dtype() == DType::Float32 ? DType::Int32 : DType::Int64}});
  do {
    const Dim count = level.size(0);
    const Dim blocks = max(divide_up(count, kBlock), 1);
    const Var rows = reshape(pad_axis(level, 0, 0, blocks * kBlock - count), {blocks, kBlock});
    level = compute("hash of a block", {rows, size_value(x.builder, count)}, [](Terms& t) {
      t.reduce_over(AxisSet().set(1), false);
      const Expr length = min(t[1] - (t.position() - t.position_in_row()), kBlock);
      const Expr first = select(t.position_in_row() == 0, pow(31, length), 0);
      return row_sum(first + cast(t[0], DType::Int64) * pow(31, max(length - 1 - t.position_in_row(), 0)));
    });
  } while (level.size(0) > 1);
  return reshape(level, {});
}

void declare_packings(Registry& registry) {
  registry
      .declare("compare_and_bitpack",
               "Whether each element is above a threshold, or is true, with eight of the last axis to a byte and the "
               "first as its highest bit.")
      .inputs({"x", "threshold"})
      .composite(pack_comparisons)
      .sample({SampleInput{{3, 16}}, SampleInput{{}}});
  registry.declare("hashcode", "ND4J's 64-bit hash of the elements of x.")
      .inputs({"x"})
      .composite(hash_code)
      .sample({SampleInput{{3, 25}}});
}

}  // namespace

void declare_nd4j_bits(Registry& registry) {
  declare_pairwise(registry, "bitwise_and", "The bits that are set in both x and y.", Primitive::And);
  declare_pairwise(registry, "bitwise_or", "The bits that are set in x or y.", Primitive::Or);
  declare_pairwise(registry, "bitwise_xor", "The bits that are set in just one of x and y.", Primitive::Xor);
  declare_pairwise(registry, "shift_bits", "x shifted left by y bits. A y that is negative or past the width gives 0.",
                   Primitive::ShiftLeft);
  declare_pairwise(registry, "rshift_bits",
                   "x shifted right by y bits, keeping its sign. A y that is negative or past the width gives 0 or -1.",
                   Primitive::ShiftRight);
  declare_rotation(registry, "cyclic_shift_bits", "x rotated left by y bits.", true);
  declare_rotation(registry, "cyclic_rshift_bits", "x rotated right by y bits.", false);
  declare_packings(registry);

  registry.declare("bits_hamming_distance", "How many bits differ between x and y.")
      .inputs({{"x", TypeSet::Integer}, {"y", TypeSet::Integer}})
      .composite(hamming_distance)
      .sample({SampleInput{{3, 12}, -100, 100}, SampleInput{{3, 12}, -100, 100}});
  registry.declare("toggle_bits", "Each array, with every bit inverted.")
      .inputs({variadic("arrays", TypeSet::Integer)})
      .composite([](const Inputs& x, const Call&) {
        Vars results;
        for (const Var& each : x.all) results.push_back(compute("toggled", {each}, [](Terms& t) { return -t[0] - 1; }));
        return results;
      })
      .sample({SampleInput{{3, 5, 12}, -100, 100}});
}

}  // namespace ndg::core
