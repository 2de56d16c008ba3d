// What shape functions and composites see of an array, and the rules for shapes and axes that ops share.
#pragma once

#include <string>
#include <string_view>

#include "ir/dim.h"
#include "libnd4j/array/ndarray.h"
#include "libnd4j/array/scalar.h"
#include "loops/program.h"

namespace ndg::core {

class Value;

struct Type {
  DType dtype = DType::Float32;
  Dims shape;

  int64_t rank() const { return std::ssize(shape); }
  // A negative axis counts from the end.
  const Dim& size(int64_t axis) const;
};
using Types = SmallVector<Type, 1>;

std::string format_as(const Type& type);
Type type_of(const NDArray& array);
Type type_of(const Value& array_or_matrix);
// Returns the elements in C order, after waiting for the array's device.
std::vector<Scalar> scalars_of(const NDArray& array);

// These make an array on the host from its elements in C order.
NDArray array_of_scalars(const std::vector<Scalar>& elements, DType dtype, const Shape& shape);
NDArray array_of_texts(std::vector<std::string> elements, const Shape& shape);

Dims to_dims(const Shape& shape);
Shape to_shape(const Dims& dims);
Dims bound(const Dims& dims, SizeBinding binding);
Dim product(const Dims& dims);
Dims slice(const Dims& dims, int64_t begin, int64_t end);
Dims joined(Dims first, const Dims& second);
// Returns whether the two are equal for every shape that a trace serves. Unlike ==, this records no guard.
bool always_equal(const Dims& a, const Dims& b);

// Shapes broadcast by NumPy's rule.
Dims broadcast(const Dims& a, const Dims& b);

// Counts a negative axis from the end. `argument` is what an error calls it.
int64_t checked_axis(int64_t axis, int64_t rank, std::string_view argument = "axis");
// Order and repeats do not matter.
AxisSet checked_axes(const Axes& axes, int64_t rank, std::string_view argument = "axes");

// Fails for a negative size, or a rank or count that is too large.
void check_shape(const Dims& shape);

}  // namespace ndg::core
