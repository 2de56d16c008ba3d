#include "helpers/cuda/gemm/codes.h"

#include <fmt/format.h>

#include "helpers/cuda/launch.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

using core::cuda::type_name;

std::string_view source() { return joined_sources<sources::activations, sources::codes>(); }

}  // namespace

void look_up_codes(Device device, const std::byte* table, const View& codes, std::byte* result) {
  launch(device, source(), fmt::format("LookUpCodes<{}>", type_name(codes.dtype)), Grid::of_items(codes.count()), table,
         codes.data, result, codes.count());
}

void quantize_dynamically(Device device, const View& x, std::byte* codes, std::byte* scale, std::byte* zero_point) {
  constexpr int64_t kBlocksOnSm = 4;
  const int64_t lanes = lanes_for(x.dtype, x.data, codes, x.count() * size_of(x.dtype));
  const int64_t packs = x.count() / lanes;
  const Grid grid{std::min(Grid::of_items(packs).blocks, kBlocksOnSm * cuda_driver(device).multiprocessors())};
  const Scratch ranges(device, DType::Float32, {grid.blocks, 2});
  const std::string types = fmt::format("<{}, {}>", type_name(x.dtype), lanes);
  launch(device, source(), "FindRanges" + types, grid, x.data, ranges.data, packs);
  launch(device, source(), "QuantizeInRange" + types, grid, x.data, ranges.data, packs, codes, scale, zero_point);
}

}  // namespace ndg::core::helpers::cuda
