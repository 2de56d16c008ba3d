// Packing is quick for a plain matrix, since attention packs its keys and values on every run.
#include <algorithm>
#include <cstring>

#include "helpers/cpu/gemm/packed_weights.h"
#include "helpers/cpu/integer/packed_codes.h"
#include "libnd4j/threads.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/integer/packing_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kRowBytes = 4 * kPanelWidth;

// Copies the whole quads of a whole panel, if the codes are adjacent along one axis, and returns how deep that went.
int64_t copy_quads(const uint8_t* first, int64_t row_stride, int64_t column_stride, int64_t depth, int8_t* panel) {
  if (column_stride != 1 && row_stride != 1) return 0;
  for (int64_t k = 0; k + 4 <= depth; k += 4, panel += kRowBytes) {
    if (column_stride != 1) {
      for (int64_t column = 0; column < kPanelWidth; ++column)
        std::memcpy(panel + 4 * column, first + column * column_stride + k, 4);
      continue;
    }
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const auto row = [&](int64_t i) HWY_ATTR { return load_codes(first + (k + i) * row_stride + lane); };
      const Words quads =
          hn::Or(hn::Or3(row(0), hn::ShiftLeft<8>(row(1)), hn::ShiftLeft<16>(row(2))), hn::ShiftLeft<24>(row(3)));
      store_words(quads, panel + 4 * lane);
    }
  }
  return depth / 4 * 4;
}

// Tells whether 16 bits hold the sums of the pairs of products over some rows, whatever the unsigned bytes are.
template <int Rows>
bool fit_in_shorts(const int8_t* first) {
  const hn::Repartition<int8_t, Ints> codes;
  const hn::Repartition<int16_t, Ints> shorts;
  for (const int8_t* side : {first, first + kRowBytes / 2}) {
    auto positive = hn::Zero(shorts);
    auto negative = hn::Zero(shorts);
    for (int row = 0; row < Rows; ++row) {
      const auto weights = hn::LoadU(codes, side + row * kRowBytes);
      positive = hn::Add(positive, hn::SumsOf2(hn::Max(weights, hn::Zero(codes))));
      negative = hn::Sub(negative, hn::SumsOf2(hn::Min(weights, hn::Zero(codes))));
    }
    if (!hn::AllTrue(shorts, hn::Le(hn::Max(positive, negative), hn::Set(shorts, 128)))) return false;
  }
  return true;
}

}  // namespace

// `offsets` has those of the depth's elements, or is empty if they are `row_stride` apart. What lies past the ends
// becomes 0 once it is flipped.
void pack_panel_of_codes(const uint8_t* first, std::span<const int64_t> offsets, int64_t row_stride,
                         int64_t column_stride, int64_t depth, int64_t columns, int64_t quads, uint8_t flip,
                         int8_t* panel, int32_t* sums) {
  const int64_t done =
      offsets.empty() && columns == kPanelWidth ? copy_quads(first, row_stride, column_stride, depth, panel) : 0;
  std::memset(panel + done * kPanelWidth, flip, (4 * quads - done) * kPanelWidth);
  for (int64_t k = done; k < depth; ++k) {
    const uint8_t* row = first + (offsets.empty() ? k * row_stride : offsets[k]);
    int8_t* to = panel + k / 4 * kRowBytes + k % 4;
    for (int64_t column = 0; column < columns; ++column)
      to[4 * column] = static_cast<int8_t>(row[column * column_stride]);
  }
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    Words total = hn::Zero(Ints());
    for (int8_t* at = panel + 4 * lane; at < panel + quads * kRowBytes; at += kRowBytes) {
      const Words codes = hn::Xor(load_words(at), hn::BitCast(Ints(), hn::Set(Bytes(), flip)));
      store_words(codes, at);
      total = hn::Add(total, hn::SumsOf4(hn::BitCast(hn::Repartition<int8_t, Ints>(), codes)));
    }
    store_words(total, sums + lane);
  }
}

// Where two quads are too large to be joined, the second is spilled whole. That pays only if they are few.
void spill_large_weights(int8_t* panel, int64_t quads, Spill& spill) {
  constexpr int64_t kQuadsForEachSpill = 8;
  const auto row_of = [&](int64_t quad) { return panel + quad * kRowBytes; };
  for (int64_t quad = 0; quad < quads; ++quad) {
    if (fit_in_shorts<1>(row_of(quad))) continue;
    SpilledRow& row = spill.rows.emplace_back(SpilledRow{quad, {}});
    for (int64_t i = 0; i < kRowBytes; ++i) {
      row.codes[i] = static_cast<int8_t>(row_of(quad)[i] / 2);
      row_of(quad)[i] = static_cast<int8_t>(row_of(quad)[i] - row.codes[i]);
    }
  }
  SmallVector<int64_t, 64> too_large;
  for (int64_t quad = 1; quad < quads; quad += 2) {
    if (!fit_in_shorts<2>(row_of(quad - 1))) too_large.push_back(quad);
  }
  spill.joins_quads = std::ssize(too_large) * kQuadsForEachSpill <= quads;
  if (!spill.joins_quads) return;
  for (const int64_t quad : too_large)
    std::swap_ranges(row_of(quad), row_of(quad + 1), spill.rows.emplace_back(SpilledRow{quad, {}}).codes.begin());
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

namespace {

uint8_t flip_of(const View& weights) { return weights.dtype == DType::UInt8 ? 0x80 : 0; }

}  // namespace

PackedCodes::PackedCodes(const View& weights)
    : groups_(weights.shape.front()),
      columns_(weights.shape.back()),
      depth_(weights.count() / groups_ / columns_),
      quads_(ceil_divide(depth_, kernels_.depth_multiple) * kernels_.depth_multiple / 4),
      panels_(ceil_divide(columns_, kernels_.width)),
      memory_(Device::cpu(), groups_ * panels_ * panel_bytes()),
      sums_(groups_ * panels_ * kernels_.width),
      spills_(kernels_.saturates ? groups_ * panels_ : 0) {
  constexpr int64_t kBytesPerThread = 1 << 16;
  const bool has_one_depth_axis = depth_ == weights.shape[weights.rank() - 2];
  const std::vector<int64_t> offsets =
      has_one_depth_axis ? std::vector<int64_t>() : depth_offsets(weights.shape, weights.strides);
  parallel_for(groups_ * panels_, ceil_divide(kBytesPerThread, panel_bytes()), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t column = panel % panels_ * kernels_.width;
      NDG_DISPATCH(pack_panel_of_codes)(
          weights.as<uint8_t>() + panel / panels_ * weights.strides.front() + column * weights.strides.back(), offsets,
          weights.strides[weights.rank() - 2], weights.strides.back(), depth_,
          std::min(kernels_.width, columns_ - column), quads_, flip_of(weights), mutable_panel(panel),
          &sums_[panel * kernels_.width]);
      if (kernels_.saturates) NDG_DISPATCH(spill_large_weights)(mutable_panel(panel), quads_, spills_[panel]);
    }
  });
}

void PackedCodes::unpack(const View& weights) const {
  const std::vector<int64_t> offsets = depth_offsets(weights.shape, weights.strides);
  const int64_t width = kernels_.width;
  for (int64_t number = 0; number < groups_ * panels_; ++number) {
    std::vector<int8_t> codes(panel(number), panel(number + 1));
    for (const SpilledRow& row : spills_.empty() ? std::span<const SpilledRow>() : spills_[number].rows) {
      for (int64_t i = 0; i < 4 * width; ++i) codes[4 * row.quad * width + i] += row.codes[i];
    }
    const int64_t first = number % panels_ * width;
    for (int64_t column = first; column < std::min(first + width, columns_); ++column) {
      uint8_t* to =
          weights.as<uint8_t>() + number / panels_ * weights.strides.front() + column * weights.strides.back();
      for (int64_t k = 0; k < depth_; ++k)
        to[offsets[k]] = codes[(k / 4 * width + column - first) * 4 + k % 4] ^ flip_of(weights);
    }
  }
}

}  // namespace ndg::core::helpers::cpu
#endif
