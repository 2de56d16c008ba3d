// Weights in the layouts that a product with few rows reads, which weight_tiles.cuh describes.
#pragma once

#include <optional>
#include <span>

#include "helpers/cuda/launch.h"

namespace ndg::core::helpers::cuda {

// These are the quantised weights of some columns, as views of [depth, columns].
struct Codes {
  View codes;
  int64_t packed_bits;  // If this is not 0, a byte holds several codes along `packed_axis`, the lowest first.
  int64_t packed_axis;
  View scales;
  std::optional<View> zero_points;  // They have the dtype of the codes.
  int64_t block_depth;              // So many codes of a column share a scale and a zero point. 0 means all of them.
};

struct TileFormat {
  // The depth is a multiple of this, so that a lane's weights are one aligned load.
  static constexpr int64_t kDepthStep = 8;
  static constexpr int64_t kColumns = 16;

  // Tells whether such codes can be packed. It reads no element.
  static bool takes(const Codes& part);
  // Returns the format for the columns of all the parts, whose zero points are on the host.
  static TileFormat for_codes(std::span<const Codes> parts, int64_t depth);

  bool has_codes() const { return bits != 0; }
  int64_t tiles() const { return ceil_divide(ceil_divide(columns, 2), kColumns / 2); }
  int64_t unit_depth() const;
  int64_t unit_bytes() const;
  int64_t units_in_tile() const { return ceil_divide(depth, unit_depth()); }
  int64_t bytes() const { return tiles() * units_in_tile() * unit_bytes(); }

  // These give the kernels' struct for weights at an address.
  std::string type() const;
  Words fields(const std::byte* weights) const;

  int64_t columns;
  int64_t depth;
  DType dtype;  // This is that of floating weights, or of the scales of codes.
  int64_t bits = 0;
  int64_t group_depth = 0;
  std::optional<int64_t> common_zero_point = 0;  // Without one, each group has its own.
};

// The parts' arrays are on the device.
void pack_codes(Device device, std::span<const Codes> parts, const TileFormat& format, std::byte* packed);
// The result is a dense [columns, depth].
void widen_codes(Device device, const TileFormat& format, const std::byte* packed, const View& result);

}  // namespace ndg::core::helpers::cuda
