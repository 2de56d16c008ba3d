// Formulas run on these precompiled kernels. Each works on one tile, which is a few values of a compute type, packed
// row after row. Every lookup returns the kernel for the best instruction set of this CPU.
#pragma once

#include <array>
#include <cstddef>

#include "loops/program.h"
#include "loops/scalar_random.h"

namespace ndg::core::cpu {

inline constexpr int64_t kTileCapacity = 1024;
inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kMinStreamedBytes = 32 << 20;  // A result of this size bypasses the cache.

// The result overlaps no argument, except that an arithmetic kernel's may be one of them.
struct TileCall {
  void* result;
  std::array<const void*, 3> arguments;
  int64_t count;
  scalar::RandomKey key;
};
using ComputeKernel = void (*)(const TileCall&);

// A Block says where a tile's elements lie in an array.
struct Block {
  int64_t width;
  int64_t rows;
  int64_t step;
  int64_t row_step;

  bool is_packed() const { return (step == 1 || width == 1) && (row_step == width || rows == 1); }
};
using LoadKernel = void (*)(void* tile, const void* first, const Block&);
using StoreKernel = void (*)(const void* tile, void* first, const Block&);
// A StreamKernel writes whole cache lines of a compute type with non-temporal stores, which do not fetch them first.
using StreamKernel = void (*)(const void* tile, void* first, const Block&, int64_t element_size);

using FoldKernel = void (*)(void* totals, const void* tile, int64_t width, int64_t rows);
enum class FoldDirection { AlongRows, DownColumns };

// `dtype` is the compute type of the last argument.
ComputeKernel arithmetic_kernel(Primitive primitive, DType dtype);
// Returns null where Highway offers nothing better than arithmetic_kernel does.
ComputeKernel vector_math_kernel(Primitive primitive, DType dtype);
ComputeKernel random_kernel(Primitive primitive);
ComputeKernel cast_kernel(DType from_compute_type, DType to);

LoadKernel load_kernel(DType stored);
StoreKernel store_kernel(DType stored);
StreamKernel stream_kernel();
// This kernel loads the offsets themselves: `first` points to the first offset.
LoadKernel position_kernel();

// The totals have the tile's type, except that float32 is summed into float64.
FoldKernel fold_kernel(Primitive reduction, DType dtype, FoldDirection direction);

}  // namespace ndg::core::cpu
