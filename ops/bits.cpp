// Ops on the bits of integers.
#include "ops/families.h"

namespace ndg::core {
namespace {

void declare_pairwise(Registry& ops, const char* name, const char* doc, Primitive primitive) {
  ops.declare(name, doc)
      .inputs({{"x", TypeSet::Integer}, {"y", TypeSet::Integer}})
      .expression([primitive](Terms& x, const Call& call) {
        const DType dtype = call.common_dtype();
        const auto wide = [&](size_t input) { return cast(cast(x[input], dtype), compute_type(dtype)); };
        return cast(Formula::apply(primitive, {wide(0), wide(1)}), dtype);
      })
      .sample({SampleInput{{3, 5, 12}, -100, 100}, SampleInput{{12}, 0, 70}});
}

}  // namespace

void declare_bits(Registry& ops) {
  declare_pairwise(ops, "bitwise_and", "The bits that are set in both x and y.", Primitive::And);
  declare_pairwise(ops, "bitwise_or", "The bits that are set in x or y.", Primitive::Or);
  declare_pairwise(ops, "bitwise_xor", "The bits that are set in just one of x and y.", Primitive::Xor);
  declare_pairwise(ops, "shift_bits", "x shifted left by y bits. A y that is negative or past the width gives 0.",
                   Primitive::ShiftLeft);
  declare_pairwise(ops, "rshift_bits",
                   "x shifted right by y bits, keeping its sign. A y that is negative or past the width gives 0 or -1.",
                   Primitive::ShiftRight);

  ops.declare("toggle_bits", "x with every bit inverted.")
      .inputs({{"x", TypeSet::Integer}})
      .expression([](Terms& x, const Call&) { return -x[0] - 1; })
      .sample({SampleInput{{3, 5, 12}, -100, 100}});
}

}  // namespace ndg::core
