// Conversions between dtypes, by value and by bits.
#include "loops/loops.h"
#include "ops/core/size_rules.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Types reinterpreted_type(const Call& call) {
  const Type& x = call.input(0);
  const DType dtype = call.dtype("dtype");
  require(dtype != DType::Utf8 && dtype != DType::Bool, "attribute 'dtype': expected a numeric type, got {}", dtype);
  if (size_of(dtype) == size_of(x.dtype)) return {{dtype, x.shape}};
  if (size_of(dtype) < size_of(x.dtype)) return {{dtype, joined(x.shape, {size_of(x.dtype) / size_of(dtype)})}};
  const int64_t parts = size_of(dtype) / size_of(x.dtype);
  require(x.rank() > 0 && x.size(-1) == parts, "input 'x': expected a last size of {}, got the shape {}", parts,
          x.shape);
  return {{dtype, slice(x.shape, 0, x.rank() - 1)}};
}

// The copy is of integers, since one of floats need not keep the bits of a NaN.
void reinterpret(const Operands& on, const Call& /*call*/) {
  View from = on.inputs[0];
  const int64_t bytes = size_of(from.dtype);
  from.dtype = bytes == 1 ? DType::Int8 : bytes == 2 ? DType::Int16 : bytes == 4 ? DType::Int32 : DType::Int64;
  copy(on.device, from, {on.outputs[0].data, from.dtype, from.shape, c_strides(from.shape)});
}

}  // namespace

void declare_cast(Registry& registry) {
  registry
      .declare(
          "cast",
          "x as another dtype. An integer wraps. A float that becomes an integer is cut toward zero and saturates, "
          "and NaN gives 0.")
      .inputs({{"x", TypeSet::Castable}})
      .attributes({attr::dtype("dtype")})
      .expression([](Terms& x, const Call& call) { return cast(x[0], call.dtype("dtype")); })
      .known_as(ops::cast)
      .on_sizes(size_rules::unchanged)
      .sample({SampleInput{{3, 5, 12}}}, {{"dtype", DType::Int16}})
      .sample({SampleInput{{3, 5, 12}}}, {{"dtype", DType::BFloat16}})
      .sample({SampleInput{{}}}, {{"dtype", DType::Bool}});
  registry
      .declare("bitcast",
               "The bytes of x, read as another dtype. A narrower one adds a last axis, and a wider one uses it up.")
      .inputs({{"x", TypeSet::Castable}})
      .attributes({attr::dtype("dtype")})
      .kernel({.infer = reinterpreted_type, .run = reinterpret})
      .sample({SampleInput{{3, 12}}}, {{"dtype", DType::UInt8}})
      .sample({SampleInput{{3, 4}, -99, 99, DType::Int16}}, {{"dtype", DType::Int64}});
}

}  // namespace ndg::core
