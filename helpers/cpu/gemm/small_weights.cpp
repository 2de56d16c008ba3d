#include "helpers/cpu/gemm/small_weights.h"

#include <algorithm>
#include <cstring>

namespace ndg::core::helpers::cpu {
namespace {

SmallWeights::Format format_of(DType dtype, int64_t code_bits) {
  using enum SmallWeights::Format;
  return dtype == DType::Float16 ? Float16 : dtype == DType::BFloat16 ? BFloat16 : code_bits == 8 ? Bytes : Nibbles;
}

// These two take the position of a code in bits. No code of a byte or less lies across two bytes.
uint32_t read_code(const uint8_t* array, int64_t bit, int64_t bits) {
  const uint8_t* at = array + (bit >> 3);
  return bits == 16 ? at[0] | at[1] << 8 : (*at >> (bit & 7)) & ((1 << bits) - 1);
}

void add_code(uint8_t* zeroed, int64_t bit, int64_t bits, uint32_t code) {
  uint8_t* at = zeroed + (bit >> 3);
  at[0] |= code << (bit & 7);
  if (bits == 16) at[1] = code >> 8;
}

}  // namespace

// Calls visit(panel, bit in the panel, bit in the stored array) for each code.
template <typename Visit>
void SmallWeights::for_each_code(const View& stored, const Visit& visit) const {
  const int64_t element_bits = 8 * size_of(stored.dtype);
  Strides strides = stored.strides;
  for (int64_t& stride : strides) stride *= element_bits;
  if (codes_in_element_ > 1) strides[packed_axis_] = code_bits_;
  const std::vector<int64_t> offsets = depth_offsets(shape_, strides);
  const int64_t own_bits = bits();
  const int64_t column_step = own_bits == 16 ? 16 : 32;
  const auto position_of = [&](int64_t k) {
    if (own_bits == 16) return k * width_ * 16;
    return own_bits == 8 ? k / 4 * width_ * 32 + k % 4 * 8 : k / 8 * width_ * 32 + k % 4 * 8 + k % 8 / 4 * 4;
  };
  constexpr int64_t kCodesPerThread = 1 << 15;
  const int64_t column_stride = strides.back();
  const auto visit_panels = [&](int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; ++number) {
      const int64_t first = number % panels_ * width_;
      const int64_t columns = std::min(width_, shape_.back() - first);
      uint8_t* panel = mutable_panel(number);
      for (int64_t k = 0; k < std::ssize(offsets); ++k) {
        const int64_t own = position_of(k);
        const int64_t theirs = number / panels_ * strides.front() + first * column_stride + offsets[k];
        for (int64_t column = 0; column < columns; ++column)
          visit(panel, own + column * column_step, theirs + column * column_stride);
      }
    }
  };
  parallel_for(shape_.front() * panels_, ceil_divide(kCodesPerThread, padded_depth() * width_), visit_panels);
}

void SmallWeights::copy_zero_points(const std::optional<NDArray>& given) {
  zero_points_.assign(shape_.front() * panels_ * blocks_ * width_, sign_bit_);
  if (!given) return;
  const ArrayAccess from = ArrayAccess::read(*given);
  const uint32_t mask = (1 << info_of(from.dtype).bits) - 1;
  for (int64_t number = 0; number < shape_.front() * panels_; ++number) {
    const int64_t first = number % panels_ * width_;
    for (int64_t column = first; column < std::min(first + width_, shape_.back()); ++column) {
      const uint8_t* own = from.as<uint8_t>() + number / panels_ * from.strides[0] + column * from.strides[2];
      for (int64_t block = 0; block < blocks_; ++block)
        zero_points_[(number * blocks_ + block) * width_ + column - first] ^= own[block * from.strides[1]] & mask;
    }
  }
}

SmallWeights::SmallWeights(const NDArray& stored, const Meaning& meaning)
    : code_bits_(meaning.bits != 0 ? meaning.bits : info_of(stored.dtype()).bits),
      codes_in_element_(meaning.bits != 0 ? 8 / meaning.bits : 1),
      packed_axis_(meaning.packed_axis),
      sign_bit_(is_signed_integer(stored.dtype()) ? 1 << (code_bits_ - 1) : 0),
      format_(format_of(stored.dtype(), code_bits_)),
      shape_(stored.shape()),
      allows_int8_(meaning.allows_int8),
      scales_(meaning.scales) {
  shape_[packed_axis_] *= codes_in_element_;
  panels_ = ceil_divide(shape_.back(), width_);
  const int64_t depth = element_count(shape_) / shape_.front() / shape_.back();
  block_size_ = meaning.block_size != 0 ? meaning.block_size : ceil_divide(depth, kDepthMultiple) * kDepthMultiple;
  blocks_ = ceil_divide(depth, block_size_);
  const int64_t bytes = shape_.front() * panels_ * padded_depth() * row_bytes();
  memory_ = Memory(Device::cpu(), bytes);
  std::memset(memory_.data(), 0, bytes);
  const ArrayAccess from = ArrayAccess::read(stored);
  for_each_code(from, [codes = from.as<uint8_t>(), from_bits = code_bits_, to_bits = bits(), sign = sign_bit_](
                          uint8_t* panel, int64_t own, int64_t theirs) {
    add_code(panel, own, to_bits, read_code(codes, theirs, from_bits) ^ sign);
  });
  if (scales_) copy_zero_points(meaning.zero_points);
}

// Two panels may share a byte of the stored array, so this runs on one thread.
void SmallWeights::unpack(const View& stored) const {
  const ThreadLimit alone(1);
  const Extent extent = extent_of(stored.shape, stored.strides);
  std::memset(stored.data + extent.begin * size_of(stored.dtype), 0, stored.count() * size_of(stored.dtype));
  for_each_code(stored, [&](const uint8_t* panel, int64_t own, int64_t theirs) {
    add_code(stored.as<uint8_t>(), theirs, code_bits_, read_code(panel, own, bits()) ^ sign_bit_);
  });
}

}  // namespace ndg::core::helpers::cpu
