#include "helpers/sparse/construction.h"

#include <algorithm>

#include "helpers/sparse/conversion.h"
#include "libnd4j/error.h"
#include "loops/dispatch.h"
#include "loops/scalar_math.h"

namespace ndg::core::helpers::sparse {
namespace {

void expect_shape(std::string_view name, const NDArray& array, const Shape& shape) {
  require(array.shape() == shape, "input '{}': expected the shape {}, got {}", name, shape, array.shape());
}

// Returns a copy on the host as int32. The copy is what is checked, since the caller may change the original.
NDArray checked_below(std::string_view name, const NDArray& given, int64_t count, int64_t end) {
  expect_shape(name, given, {count});
  const ArrayMath host(Device::cpu());
  NDArray copy = host.map(DType::Int32, {count}, {given}, [](const Exprs& x, const Expr&) {
    return clamp(cast(x[0], DType::Int64), -1, std::numeric_limits<int32_t>::max());
  });
  const ArrayAccess access = ArrayAccess::read(copy);
  const std::span numbers(access.as<int32_t>(), count);
  const int64_t bad =
      std::ranges::find_if(numbers, [&](int32_t each) { return each < 0 || each >= end; }) - numbers.begin();
  if (bad < count)
    fail(Status::InvalidArgument, "input '{}': expected 0 to {}, got {} at {}", name, end - 1, host.read(given, bad),
         bad);
  return copy;
}

// Sorts each line, adds its duplicates, and returns the count of entries that are left. The work is done in place, so
// it needs no more memory than the longest line.
template <typename T>
int64_t sort_lines(std::span<int32_t> offsets, int32_t* indices, T* values) {
  std::vector<std::pair<int32_t, T>> line;
  int32_t kept = 0;
  for (int32_t start = 0; int32_t& end : offsets.subspan(1)) {
    line.clear();
    for (; start < end; ++start) line.emplace_back(indices[start], values[start]);
    if (!std::ranges::is_sorted(line, {}, &std::pair<int32_t, T>::first))
      std::ranges::stable_sort(line, {}, &std::pair<int32_t, T>::first);
    for (const int32_t first = kept; const auto& [index, value] : line) {
      if (kept > first && indices[kept - 1] == index) {
        values[kept - 1] = scalar::add(values[kept - 1], value);
      } else {
        indices[kept] = index;
        values[kept++] = value;
      }
    }
    end = kept;
  }
  return kept;
}

}  // namespace

SparseMatrix from_parts(SparseFormat format, const Shape& shape, const NDArray& values, const NDArray& indices,
                        const std::optional<NDArray>& offsets) {
  const ArrayMath host(Device::cpu());
  check_sparse_shape(shape);
  const int64_t count = indices.count();
  const int64_t lines = shape[format.axis];
  const int64_t length = shape[1 - format.axis];
  check_entry_count(count);
  require(offsets.has_value() != format.is_block, "input 'offsets': the format {} {}", format,
          format.is_block ? "has none" : "needs them");
  expect_shape("values", values, format.is_block ? Shape{count, length} : Shape{count});
  if (!offsets) return from_keys(host, format, shape, checked_below("indices", indices, count, lines), values);

  const NDArray positions = checked_below("indices", indices, count, length);
  const NDArray bounds = checked_below("offsets", *offsets, lines + 1, count + 1);
  const NDArray numbers = host.copy(values, compute_type(values.dtype()));
  const BufferAccess bounds_access(bounds.buffer(), Device::cpu(), Access::Write);
  const std::span starts(reinterpret_cast<int32_t*>(bounds_access.data()), lines + 1);
  require(starts.front() == 0 && starts.back() == count,
          "input 'offsets': expected them to run from 0 to {}, got {} to {}", count, starts.front(), starts.back());
  if (const auto fall = std::ranges::is_sorted_until(starts); fall != starts.end())
    fail(Status::InvalidArgument, "input 'offsets': expected them not to fall, got {} after {}", *fall, fall[-1]);
  const BufferAccess positions_access(positions.buffer(), Device::cpu(), Access::Write);
  const BufferAccess numbers_access(numbers.buffer(), Device::cpu(), Access::Write);
  const int64_t kept = with_compute_type(numbers.dtype(), [&]<typename T>(T) {
    return sort_lines(starts, reinterpret_cast<int32_t*>(positions_access.data()),
                      reinterpret_cast<T*>(numbers_access.data()));
  });
  return {format, shape, host.packed(part_of(numbers, 0, kept), values.dtype()), part_of(positions, 0, kept), bounds};
}

SparseMatrix from_coordinates(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& values,
                              const NDArray& rows, const NDArray& columns) {
  check_sparse_shape(shape);
  const int64_t count = values.count();
  expect_shape("values", values, {count});
  const std::vector coordinates = {checked_below("rows", rows, count, shape[0]),
                                   checked_below("columns", columns, count, shape[1])};
  const NDArray keys = on.integers(count, coordinates, [&](const Exprs& x, const Expr&) {
    return cast(x[format.axis], DType::Int64) * Expr::parameter(shape[1 - format.axis]) + x[1 - format.axis];
  });
  return converted(on, from_keys(on, format.compressed(), shape, keys, values), format);
}

}  // namespace ndg::core::helpers::sparse
