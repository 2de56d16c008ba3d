#include "helpers/sparse/array_math.h"

#include "helpers/indexing.h"

namespace ndg::core::helpers::sparse {

NDArray part_of(const NDArray& x, int64_t start, int64_t count) {
  Shape shape = x.shape();
  shape[0] = count;
  return x.view(shape, x.strides(), count > 0 ? start * x.strides()[0] : 0);
}

NDArray shaped(const NDArray& x, const Shape& shape) { return x.view(shape, c_strides(shape)); }

std::vector<NDArray> ArrayMath::run(const Program& program, const Shape& shape,
                                    const std::vector<NDArray>& inputs) const {
  Shape row_shape = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (program.reduced_axes[axis]) row_shape[axis] = 1;
  }
  const std::vector<bool> is_row_value = program.row_values();
  std::vector<ArrayAccess> accesses;
  std::vector<NDArray> results;
  accesses.reserve(inputs.size() + program.outputs.size());
  for (const NDArray& input : inputs) accesses.push_back(ArrayAccess::read(input, device_));
  for (const int output : program.outputs) {
    results.emplace_back(program.instructions[output].dtype, is_row_value[output] ? row_shape : shape, device_);
    accesses.push_back(ArrayAccess::write(results.back(), device_));
  }
  const std::vector<View> views(accesses.begin(), accesses.end());
  run_program(program, {device_, shape, std::span(views).first(inputs.size()), std::span(views).last(results.size())});
  return results;
}

NDArray ArrayMath::copy(const NDArray& x, DType dtype) const {
  NDArray result(dtype, x.shape(), device_);
  core::copy(device_, ArrayAccess::read(x, device_), ArrayAccess::write(result, device_));
  return result;
}

NDArray ArrayMath::packed(const NDArray& x, DType dtype) const {
  return x.dtype() == dtype && is_c_contiguous(x.shape(), x.strides()) ? x.with_home(device_) : copy(x, dtype);
}

NDArray ArrayMath::flat(const NDArray& x) const { return shaped(packed(x, x.dtype()), {x.count()}); }

NDArray ArrayMath::full(DType dtype, const Shape& shape, Scalar value) const {
  NDArray result(dtype, shape, device_);
  fill(device_, ArrayAccess::write(result, device_), value);
  return result;
}

NDArray ArrayMath::sequence(int64_t count, int64_t first, int64_t step) const {
  return integers(count, {}, [&](const Exprs&, const Expr& position) {
    return position * Expr::parameter(step) + Expr::parameter(first);
  });
}

NDArray ArrayMath::join(const std::vector<NDArray>& parts, DType dtype) const {
  Shape shape = parts.front().shape();
  shape[0] = 0;
  for (const NDArray& part : parts) shape[0] += part.shape()[0];
  NDArray result(dtype, shape, device_);
  const ArrayAccess whole = ArrayAccess::write(result, device_);
  for (int64_t start = 0; const NDArray& part : parts) {
    const int64_t size = part.shape()[0];
    core::copy(device_, ArrayAccess::read(part, device_), whole.slice(0, std::exchange(start, start + size), size));
  }
  return result;
}

NDArray ArrayMath::take(const NDArray& x, const NDArray& indices, int64_t axis) const {
  Shape shape = x.shape();
  shape[axis] = indices.count();
  NDArray result(x.dtype(), shape, device_);
  helpers::take(device_, ArrayAccess::read(x, device_), ArrayAccess::read(indices, device_), axis,
                ArrayAccess::write(result, device_));
  return result;
}

void ArrayMath::put(const NDArray& target, const NDArray& indices, const NDArray& updates, Combine combine,
                    int64_t axis) const {
  const ArrayAccess before = ArrayAccess::read(target, device_);
  helpers::put(device_, before, ArrayAccess::read(indices, device_), ArrayAccess::read(updates, device_), axis, combine,
               ArrayAccess::write(target, device_));
}

NDArray ArrayMath::stable_order(const NDArray& keys) const {
  NDArray order(DType::Int64, keys.shape(), device_);
  argsort_rows(device_, ArrayAccess::read(keys, device_), false, ArrayAccess::write(order, device_));
  return order;
}

NDArray ArrayMath::totals(const NDArray& counts) const {
  NDArray result(DType::Int64, {counts.count() + 1}, device_);
  const ArrayAccess sums = ArrayAccess::write(result, device_);
  fill(device_, sums.slice(0, 0, 1), 0);
  cumulative_sum(device_, ArrayAccess::read(counts, device_), 0, false, sums.slice(0, 1, counts.count()));
  return result;
}

NDArray ArrayMath::count_up_to(const NDArray& sorted, const NDArray& values) const {
  NDArray counts(DType::Int64, values.shape(), device_);
  helpers::count_up_to(device_, ArrayAccess::read(sorted, device_), ArrayAccess::read(values, device_),
                       ArrayAccess::write(counts, device_));
  return counts;
}

NDArray ArrayMath::true_indices(const NDArray& mask) const {
  const NDArray found = totals(mask);
  return count_up_to(part_of(found, 1, mask.count()), sequence(read(found, mask.count())));
}

int64_t ArrayMath::read(const NDArray& integers, int64_t index) const {
  const ArrayAccess element = ArrayAccess::read(packed(integers[index], DType::Int64), device_);
  return read_integer(device_, element.as<int64_t>());
}

}  // namespace ndg::core::helpers::sparse
