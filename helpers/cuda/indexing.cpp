#include "helpers/cuda/indexing.h"

#include <algorithm>
#include <bit>

#include "libnd4j/deferred_error.h"
#include "loops/cuda/embedded_sources.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

using core::cuda::type_name;

constexpr int64_t kBlock = 256;
constexpr int64_t kMostBlocks = 1 << 20;

template <typename T>
uint64_t as_word(T value) {
  if constexpr (std::is_pointer_v<T>)
    return reinterpret_cast<uintptr_t>(value);
  else
    return static_cast<uint64_t>(value);
}

// `type` is one of the structs in indexing_kernels.cuh.
template <typename... Fields>
void launch(Device device, const std::string& type, int64_t threads, Fields... fields) {
  const core::cuda::Kernel kernel(device, type, [&] {
    return fmt::format("{}\nextern \"C\" __global__ void kernel(const {} problem) {{ problem.run(); }}",
                       core::cuda::kIndexingKernelSource, type);
  });
  const std::array words = {as_word(fields)...};
  const auto blocks = static_cast<uint32_t>(std::min(ceil_divide(threads, kBlock), kMostBlocks));
  kernel.launch({.grid = {blocks, 1}, .block = {kBlock, 1}}, words.data());
}

}  // namespace

void take(Device device, const Take& problem) {
  constexpr std::array<std::string_view, 5> kWords = {"U8", "U16", "U32", "U64", "uint4"};
  const int64_t slice_bytes = problem.lines.inner * size_of(problem.dtype);
  const int alignment = std::countr_zero(as_word(problem.source) | as_word(problem.output) | as_word(slice_bytes) | 16);
  const int64_t inner = slice_bytes >> alignment;
  launch(device, fmt::format("Take<{}>", kWords.at(alignment)), problem.lines.outer * problem.index_count * inner,
         problem.source, problem.indices, problem.output, problem.lines.outer, problem.lines.length, inner,
         problem.index_count, cuda_driver(device).error_word(), ErrorContext::register_site("indices"));
}

// Sorted indices bring each element's updates together, so one thread can apply them in order.
void put(Device device, const Put& problem) {
  const auto [outer, length, inner] = problem.lines;
  const View given{
      reinterpret_cast<std::byte*>(const_cast<int64_t*>(problem.indices)), DType::Int64, {problem.index_count}, {1}};
  const Scratch places(device, DType::Int64, given.shape);
  const Scratch order(device, DType::Int64, given.shape);
  evaluate(device, places, {given}, [&](Formula&, const Exprs& index) {
    const Expr from_end = index[0] + Expr::parameter(length);
    return select((index[0] < 0) & (from_end >= 0), from_end, index[0]);
  });
  rank(device, {DType::Int64, places.data, 1, problem.index_count, problem.index_count, false, order.as<int64_t>()});
  launch(device, fmt::format("Put<{}>", type_name(problem.dtype)), outer * problem.index_count * inner, problem.target,
         places.data, order.data, problem.updates, outer, length, inner, problem.index_count, problem.combine,
         cuda_driver(device).error_word(), ErrorContext::register_site("indices"));
}

void rank(Device device, const Ranking& problem) {
  const Shape shape = {problem.rows, problem.length};
  std::array orders = {Scratch(device, DType::Int64, shape), Scratch(device, DType::Int64, shape)};
  evaluate(device, orders[0], {}, [](Formula& formula, const Exprs&) { return formula.position(AxisSet().set(1)); });
  for (int64_t run = 1; run < problem.length; run *= 2) {
    launch(device, fmt::format("Merge<{}>", type_name(problem.dtype)), problem.rows * problem.length, problem.keys,
           orders[0].data, orders[1].data, problem.rows, problem.length, run, problem.descending);
    std::swap(orders[0], orders[1]);
  }
  copy(device, orders[0].slice(1, 0, problem.kept),
       {reinterpret_cast<std::byte*>(problem.output), DType::Int64, {problem.rows, problem.kept}, {problem.kept, 1}});
}

void scan(Device device, const Scan& problem) {
  const auto [outer, length, inner] = problem.lines;
  // A thread for each line reads well only where lines lie side by side, and fills the card only if they are many.
  const bool block_per_line = length >= kBlock / 4 && (inner < 8 || outer * inner < kBlock);
  const DType total = is_floating(problem.dtype) ? DType::Float64 : problem.dtype;
  launch(device, fmt::format("Scan<{}, {}>", type_name(problem.dtype), type_name(total)),
         outer * inner * (block_per_line ? kBlock : 1), problem.source, problem.output, outer, length, inner,
         problem.exclusive, block_per_line);
}

void search(Device device, const Search& problem) {
  launch(device, fmt::format("Search<{}>", type_name(problem.dtype)), problem.value_count, problem.sorted,
         problem.values, problem.output, problem.sorted_per_row, problem.values_per_row, problem.value_count);
}

}  // namespace ndg::core::helpers::cuda
