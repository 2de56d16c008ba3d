#include "helpers/indexing.h"

#include "helpers/cpu/indexing/indexing.h"
#include "helpers/cuda/indexing/indexing.h"
#include "libnd4j/deferred_error.h"
#include "libnd4j/memory/transfers.h"
#include "loops/loops.h"

namespace ndg::core::helpers {
namespace {

// Holds indices as dense int64.
class Positions : public View {
 public:
  Positions(Device device, const View& indices) : View(indices) {
    if (dtype == DType::Int64 && is_c_contiguous()) return;
    static_cast<View&>(*this) =
        copy_.emplace(device, DType::Int64, indices.shape);  // NOLINT(cppcoreguidelines-slicing)
    // An unsigned index past 2^63 must stay out of range, not turn negative.
    evaluate(device, *this, {indices}, [](Formula&, const Exprs& x) {
      return x[0].dtype() == DType::UInt64 ? min(x[0], std::numeric_limits<int64_t>::max()) : x[0];
    });
  }

 private:
  std::optional<Scratch> copy_;
};

cuda::KeyBits deciding_bits(DType dtype) {
  if (is_half(dtype)) return {.first = dtype == DType::BFloat16 ? 16 : 13};
  return dtype == DType::UInt8 || dtype == DType::UInt16 ? cuda::KeyBits{.end = 8 * size_of(dtype)} : cuda::KeyBits();
}

}  // namespace

AxisSplit split_at_axis(const Shape& shape, int64_t axis) {
  return {.outer = element_count({shape.begin(), shape.begin() + axis}),
          .length = shape[axis],
          .inner = element_count({shape.begin() + axis + 1, shape.end()})};
}

void take(Device device, const View& source, const View& indices, int64_t axis, const View& output) {
  if (output.count() == 0) return;
  const DenseInput dense(device, source, source.dtype);
  const Positions positions(device, indices);
  const Take problem{source.dtype,      dense.data, split_at_axis(source.shape, axis), positions.as<int64_t>(),
                     positions.count(), output.data};
  device.is_cuda() ? cuda::take(device, problem) : cpu::take(problem);
}

void check_labels(Device device, const View& labels, int64_t classes, const View& output) {
  if (output.count() == 0) return;
  copy(device, labels, output);
  const std::span<int64_t> numbers(output.as<int64_t>(), output.count());
  if (device.is_cuda()) return cuda::check_labels(device, numbers, classes);
  for (const int64_t label : numbers)
    require(label >= 0 && label < classes, "labels: {}", describe_bad_index(label, classes));
}

void interpolate(Device device, const View& source, const View& indices, const View& weights, int64_t axis,
                 const View& output) {
  if (output.count() == 0) return;
  const DType dtype = compute_type(output.dtype);
  const int64_t taps = indices.shape[1];
  if (taps == 0) return fill(device, output, 0);
  const DenseInput dense(device, source, dtype);
  const DenseInput factors(device, weights, dtype);
  const Positions positions(device, indices);
  write_dense(device, output, dtype, all_axes(output.rank()), [&](const View& sums) {
    const AxisSplit split = split_at_axis(source.shape, axis);
    if (!device.is_cuda())
      return cpu::interpolate({dtype, dense.data, split, positions.as<int64_t>(), positions.count(), sums.data}, taps,
                              factors.data);
    const cuda::Taps along{positions.as<int64_t>(), factors.data, split.length, indices.shape[0], taps};
    cuda::interpolate(device, {dtype, dense.data, split.outer, {along}, split.inner, sums.data});
  });
}

void put(Device device, const View& source, const View& indices, const View& updates, int64_t axis, Combine combine,
         const View& output) {
  const DType dtype = compute_type(output.dtype);
  const Positions positions(device, indices);
  const DenseInput dense(device, updates, dtype);
  write_dense(device, output, dtype, all_axes(output.rank()), [&](const View& target) {
    if (source.data != target.data) copy(device, source, target);
    if (updates.count() == 0) return;
    const Put problem{
        dtype,      target.data, split_at_axis(source.shape, axis), positions.as<int64_t>(), indices.count(),
        dense.data, combine};
    device.is_cuda() ? cuda::put(device, problem) : cpu::put(problem);
  });
}

void argsort_rows(Device device, const View& keys, bool descending, const View& output) {
  if (output.count() == 0) return;
  const DenseInput dense(device, keys, compute_type(keys.dtype));
  const int64_t length = keys.shape.back();
  const Argsort problem{dense.dtype,         dense.data, keys.count() / length, length,
                        output.shape.back(), descending, output.as<int64_t>()};
  device.is_cuda() ? cuda::argsort(device, problem, deciding_bits(keys.dtype)) : cpu::argsort(problem);
}

void cumulative_sum(Device device, const View& source, int64_t axis, bool exclusive, const View& output) {
  if (output.count() == 0) return;
  const DType dtype = compute_type(output.dtype);
  const DenseInput dense(device, source, dtype);
  write_dense(device, output, dtype, all_axes(output.rank()), [&](const View& totals) {
    const Scan problem{dtype, dense.data, split_at_axis(source.shape, axis), exclusive, totals.data};
    device.is_cuda() ? cuda::scan(device, problem) : cpu::scan(problem);
  });
}

void count_up_to(Device device, const View& sorted, const View& values, const View& output) {
  if (output.count() == 0) return;
  const DType dtype = compute_type(promote(sorted.dtype, values.dtype));
  const DenseInput table(device, sorted, dtype);
  const DenseInput keys(device, values, dtype);
  const Search problem{dtype,          table.data,          sorted.shape.back(), keys.data, values.shape.back(),
                       values.count(), output.as<int64_t>()};
  device.is_cuda() ? cuda::search(device, problem) : cpu::search(problem);
}

int64_t read_integer(Device device, const int64_t* element) {
  if (!device.is_cuda()) return *element;
  int64_t value = 0;
  download(device, &value, element, sizeof value);
  return value;
}

}  // namespace ndg::core::helpers
