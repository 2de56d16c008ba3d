#include "helpers/cuda/gemm/weight_tiles.h"

#include <numeric>
#include <set>

#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

using core::cuda::type_name;

enum Axis : uint8_t { Depth, Columns };

constexpr int64_t kCacheLine = 128;
constexpr int64_t kChunkDepth = 32;
constexpr int64_t kCodeBytesInUnit = 1024;

// Returns 0 for a dtype that holds no codes.
int64_t bits_of(DType dtype) {
  switch (dtype) {
    case DType::Int8:
    case DType::UInt8: return 8;
    case DType::Int4:
    case DType::UInt4: return 4;
    case DType::Int2:
    case DType::UInt2: return 2;
    default: return 0;
  }
}

int64_t bits_of(const Codes& part) { return part.packed_bits != 0 ? part.packed_bits : bits_of(part.codes.dtype); }
int64_t codes_in_byte(const Codes& part, Axis axis) {
  return part.packed_bits != 0 && part.packed_axis == axis ? 8 / part.packed_bits : 1;
}
int64_t columns_of(const Codes& part) { return part.codes.shape[Columns] * codes_in_byte(part, Columns); }
int64_t zero_point_mask(const Codes& part) { return (int64_t{1} << bits_of(part.codes.dtype)) - 1; }

// Flipping this bit of a signed code and of its zero point makes both unsigned, and keeps their difference.
int64_t sign_bit(const Codes& part) {
  const DType dtype = part.codes.dtype;
  return dtype == DType::Int8 || dtype == DType::Int4 || dtype == DType::Int2 ? int64_t{1} << (bits_of(dtype) - 1) : 0;
}

// Returns the least and the greatest of the zero points, as they will be packed, or a wider range.
std::pair<int64_t, int64_t> range_of_zero_points(const Codes& part) {
  if (!part.zero_points) return {sign_bit(part), sign_bit(part)};
  const auto [begin, end] = extent_of(part.zero_points->shape, part.zero_points->strides);
  const auto packed = [mask = zero_point_mask(part), sign = sign_bit(part)](uint8_t byte) {
    return (byte & mask) ^ sign;
  };
  const auto [least, greatest] = std::ranges::minmax(std::span(part.zero_points->as<uint8_t>() + begin, end - begin) |
                                                     std::views::transform(packed));
  return {least, greatest};
}

Grid warp_for_each_unit(const TileFormat& format) {
  constexpr int64_t kWarpsInBlock = Grid::kBlock / 32;
  return {ceil_divide(format.tiles() * format.units_in_tile(), kWarpsInBlock)};
}

}  // namespace

bool TileFormat::takes(const Codes& part) {
  return bits_of(part.codes.dtype) != 0 && part.block_depth % kChunkDepth == 0 &&
         (is_half(part.scales.dtype) || part.scales.dtype == DType::Float32);
}

TileFormat TileFormat::for_codes(std::span<const Codes> parts, int64_t depth) {
  TileFormat format{.columns = 0, .depth = depth, .dtype = parts.front().scales.dtype, .bits = 4};
  std::set<int64_t> zero_points;
  for (const Codes& part : parts) {
    const auto [least, greatest] = range_of_zero_points(part);
    zero_points.insert({least, greatest});
    if (bits_of(part) > 4 || greatest > 15) format.bits = 8;
    format.columns += columns_of(part);
    format.group_depth = std::gcd(format.group_depth, part.block_depth);
  }
  format.group_depth = std::gcd(format.group_depth, format.unit_depth());
  format.common_zero_point = zero_points.size() == 1 ? std::optional(*zero_points.begin()) : std::nullopt;
  return format;
}

int64_t TileFormat::unit_depth() const {
  return has_codes() ? kCodeBytesInUnit * 8 / kColumns / bits : kCacheLine / size_of(dtype);
}

int64_t TileFormat::unit_bytes() const {
  if (!has_codes()) return kColumns * kCacheLine;
  return kCodeBytesInUnit + kColumns * (unit_depth() / group_depth) * (size_of(dtype) + (common_zero_point ? 0 : 1));
}

std::string TileFormat::type() const {
  if (!has_codes()) return fmt::format("FloatTiles<{}, {}>", type_name(dtype), depth);
  return fmt::format("CodeTiles<{}, {}, {}, {}, {}>", bits, group_depth, type_name(dtype), !common_zero_point, depth);
}

Words TileFormat::fields(const std::byte* weights) const {
  Words words;
  append(words, weights);
  append(words, columns);
  if (has_codes()) append(words, common_zero_point.value_or(0));
  return words;
}

void pack_codes(Device device, std::span<const Codes> parts, const TileFormat& format, std::byte* packed) {
  Words words = format.fields(packed);
  for (const Codes& part : parts) {
    const View zero_points = part.zero_points.value_or(View{nullptr, part.codes.dtype, {}, {0, 0}});
    append(words, std::array{part.codes.data, part.scales.data, zero_points.data});
    append(words, std::array{part.codes.strides, part.scales.strides, zero_points.strides});
    append(words, std::array{codes_in_byte(part, Depth), codes_in_byte(part, Columns), bits_of(part), sign_bit(part),
                             zero_point_mask(part), part.block_depth != 0 ? part.block_depth : format.depth,
                             columns_of(part)});
  }
  launch_words(device, sources::weight_tiles,
               fmt::format("PackCodes<{}, {}, {}>", format.type(), type_name(format.dtype), parts.size()),
               warp_for_each_unit(format), words);
}

void widen_codes(Device device, const TileFormat& format, const std::byte* packed, const View& result) {
  launch(device, sources::weight_tiles, fmt::format("WidenCodes<{}, {}>", format.type(), type_name(result.dtype)),
         warp_for_each_unit(format), format.fields(packed), result.data);
}

}  // namespace ndg::core::helpers::cuda
