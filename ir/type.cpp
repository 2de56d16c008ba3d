#include "ir/type.h"

#include <algorithm>

#include "ir/value.h"
#include "loops/loops.h"

namespace ndg::core {

std::string format_as(const Type& type) { return fmt::format("{}{}", type.dtype, type.shape); }

Type type_of(const NDArray& array) { return {array.dtype(), to_dims(array.shape())}; }
Type type_of(const Value& array_or_matrix) { return {array_or_matrix.dtype(), to_dims(array_or_matrix.shape())}; }

std::vector<Scalar> scalars_of(const NDArray& array) {
  const DType wide = is_floating(array.dtype())       ? DType::Float64
                     : array.dtype() == DType::UInt64 ? DType::UInt64
                                                      : DType::Int64;
  const ArrayAccess access = ArrayAccess::read(array);
  const DenseInput staged(Device::cpu(), access, wide);
  const int64_t count = array.count();
  if (wide == DType::Float64) return {staged.as<double>(), staged.as<double>() + count};
  if (wide == DType::UInt64) return {staged.as<uint64_t>(), staged.as<uint64_t>() + count};
  return {staged.as<int64_t>(), staged.as<int64_t>() + count};
}

NDArray array_of_scalars(const std::vector<Scalar>& elements, DType dtype, const Shape& shape) {
  NDArray array(dtype, shape);
  const ArrayAccess written = ArrayAccess::write(array);
  const View line = written.reshape({written.count()});
  for (int64_t i = 0; i < std::ssize(elements); ++i) fill(Device::cpu(), line.select(0, i), elements[i]);
  return array;
}

NDArray array_of_texts(std::vector<std::string> elements, const Shape& shape) {
  NDArray array(DType::Utf8, shape);
  std::ranges::move(elements, ArrayAccess::write(array).as<std::string>());
  return array;
}

Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }

Shape to_shape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) shape.push_back(dim.value());
  return shape;
}

Dims bound(const Dims& dims, SizeBinding binding) {
  Dims numbers;
  for (const Dim& dim : dims) numbers.push_back(dim.bound(binding));
  return numbers;
}

Dim product(const Dims& dims) {
  Dim count = 1;
  for (const Dim& dim : dims) count = count * dim;
  return count;
}

Dims slice(const Dims& dims, int64_t begin, int64_t end) { return {dims.begin() + begin, dims.begin() + end}; }

bool always_equal(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, &Dim::is); }

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Dims broadcast(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& size = result[result.size() - shorter.size() + i];
    // A fixed 1 comes first, as comparing with it would tie a trace to whether the other size is 1 too.
    if (size.is(1)) size = shorter[i];
    if (shorter[i].is(1) || shorter[i] == size || shorter[i] == 1) continue;
    require(size == 1, "the shapes {} and {} do not broadcast", a, b);
    size = shorter[i];
  }
  return result;
}

const Dim& Type::size(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "expected an array of rank {} or more, got {}", axis < 0 ? -axis : axis + 1,
          *this);
  return shape[axis < 0 ? axis + rank() : axis];
}

int64_t checked_axis(int64_t axis, int64_t rank, std::string_view argument) {
  require(rank > 0, "{}: an array of rank 0 has no axis {}", argument, axis);
  require(axis >= -rank && axis < rank, "{}: expected {} to {}, got {}", argument, -rank, rank - 1, axis);
  return axis < 0 ? axis + rank : axis;
}

AxisSet checked_axes(const Axes& axes, int64_t rank, std::string_view argument) {
  require(rank <= kMaxRank, "{}: the rank {} is past the limit of {}", argument, rank, kMaxRank);
  AxisSet set;
  for (int64_t axis : axes) set.set(checked_axis(axis, rank, argument));
  return set;
}

void check_shape(const Dims& shape) {
  Shape current;
  for (const Dim& dim : shape) current.push_back(dim.current());
  element_count(current);
}

}  // namespace ndg::core
