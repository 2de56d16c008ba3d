#include "helpers/cuda/indexing/indexing.h"

#include <fmt/ranges.h>

#include <bit>

#include "helpers/cuda/launch.h"
#include "libnd4j/deferred_error.h"
#include "libnd4j/index_checks.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {

using core::cuda::type_name;

namespace {

// The kernel's last two arguments say where and how to report a bad index.
template <typename... Arguments>
void launch_checked(Device device, std::string_view input, const std::string& kernel, int64_t items,
                    const Arguments&... arguments) {
  IndexChecks::launch(device, [&](ErrorWord* word) {
    launch(device, sources::indexing, kernel, Grid::of_items(items), arguments..., word,
           ErrorContext::register_site(input));
  });
}

}  // namespace

void check_labels(Device device, std::span<int64_t> labels, int64_t classes) {
  launch_checked(device, "labels", "CheckLabels", std::ssize(labels), labels.data(), std::ssize(labels), classes);
}

void take(Device device, const Take& problem) {
  constexpr std::array<std::string_view, 5> kWords = {"U8", "U16", "U32", "U64", "uint4"};
  const int64_t slice_bytes = problem.split.inner * size_of(problem.dtype);
  const int alignment = std::countr_zero(reinterpret_cast<uintptr_t>(problem.source) |
                                         reinterpret_cast<uintptr_t>(problem.output) | slice_bytes | 16);
  const int64_t inner = slice_bytes >> alignment;
  const int64_t items = problem.split.outer * problem.index_count * inner;
  launch_checked(device, "indices", fmt::format("Take<{}, {}>", kWords.at(alignment), index_type(items)), items,
                 problem.source, problem.indices, problem.output, problem.split.outer, problem.split.length, inner,
                 problem.index_count);
}

void interpolate(Device device, const Interpolation& problem) {
  constexpr int64_t kMaxUnrolledTaps = 4;
  constexpr int64_t kColours = 3;
  const int64_t lanes = problem.inner == kColours ? kColours
                                                  : lanes_for(problem.dtype, problem.source, problem.output,
                                                              problem.inner * size_of(problem.dtype));
  int64_t items = problem.outer * problem.inner / lanes;
  Words axes;
  Shape unrolled;
  for (const Taps& axis : problem.axes) {
    items *= axis.count;
    append(axes, axis.indices);
    append(axes, axis.weights);
    append(axes, std::array{axis.length, axis.count, axis.taps});
    unrolled.push_back(axis.taps <= kMaxUnrolledTaps ? axis.taps : 0);
  }
  launch_checked(device, "indices",
                 fmt::format("Interpolation<{}, {}, {}, {}>", type_name(problem.dtype), lanes, index_type(items),
                             fmt::join(unrolled, ", ")),
                 items, problem.source, problem.output, items, problem.inner / lanes, axes);
}

// Sorted indices bring each element's updates together, so one thread can apply them in order.
void put(Device device, const Put& problem) {
  constexpr int64_t kStretch = 64;
  constexpr int64_t kManyUpdates = 512;
  const auto [outer, length, inner] = problem.split;
  const View given{
      reinterpret_cast<std::byte*>(const_cast<int64_t*>(problem.indices)), DType::Int64, {problem.index_count}, {1}};
  const Scratch positions(device, DType::Int64, given.shape);
  const Scratch order(device, DType::Int64, given.shape);
  evaluate(device, positions, {given}, [&](Formula&, const Exprs& index) {
    const Expr size = Expr::parameter(length);
    const Expr position = select(index[0] < 0, index[0] + size, index[0]);
    return select(position < 0, size, min(position, size));
  });
  argsort(device,
          {DType::Int64, positions.data, 1, problem.index_count, problem.index_count, false, order.as<int64_t>()},
          {.end = std::bit_width(static_cast<uint64_t>(length))});
  const int64_t lanes = lanes_for(problem.dtype, problem.target, problem.updates, inner * size_of(problem.dtype));
  const int64_t items = outer * problem.index_count * inner / lanes;
  const bool sums =
      problem.combine == Combine::Add && is_floating(problem.dtype) && problem.index_count >= kManyUpdates;
  const std::string form =
      fmt::format("<{}, {}, {}, {}>", type_name(problem.dtype), lanes, index_type(items), sums ? kStretch : 0);
  const Scratch totals(device, problem.dtype, {outer, sums ? problem.index_count / kStretch : 0, inner});
  if (totals.count() > 0) {
    launch(device, sources::indexing, "SumStretches" + form, Grid::of_items(totals.count() / lanes), totals.data,
           positions.data, order.data, problem.updates, outer, inner / lanes, problem.index_count);
  }
  launch_checked(device, "indices", "Put" + form, items, problem.target, problem.indices, positions.data, order.data,
                 problem.updates, totals.data, outer, length, inner / lanes, problem.index_count, problem.combine);
}

void search(Device device, const Search& problem) {
  launch(device, sources::indexing, fmt::format("Search<{}>", type_name(problem.dtype)),
         Grid::of_items(problem.value_count), problem.sorted, problem.values, problem.output, problem.sorted_per_row,
         problem.values_per_row, problem.value_count);
}

}  // namespace ndg::core::helpers::cuda
