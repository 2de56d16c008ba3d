#include "graph/sessions/sequences.h"

#include <algorithm>
#include <numeric>

#include "graph/eager/dispatch.h"

namespace ndg::core {

int64_t NewTokens::count(int64_t row) const {
  return real.empty() ? time : std::count(real.begin() + row * time, real.begin() + (row + 1) * time, 1);
}

void Sequences::start(int64_t batch, int64_t slots) {
  rows_.assign(batch, {slots});
  slots_ = slots;
}

NewTokens Sequences::read_mask(const NDArray& mask, int64_t time, bool is_restored) {
  const Shape shape = mask.shape();
  require(shape.size() == 2 && shape[0] == batch() && (shape[1] == time || shape[1] >= slots_ + time),
          "expected the shape {} of the new tokens, or {} with the earlier ones, got {}", Shape{batch(), time},
          Shape{batch(), slots_ + time}, shape);
  const int64_t first = shape[1] == time ? 0 : slots_;
  const ArrayAccess flags = ArrayAccess::read(copy_of(mask, DType::Bool, Device::cpu()));
  NewTokens tokens{batch(), time};
  for (int64_t number = 0; Row& row : rows_) {
    const std::span line(flags.as<uint8_t>() + number++ * shape[1], shape[1]);
    require(std::ranges::count(line.subspan(first + time), 1) == 0,
            "expected {} earlier tokens and {} new ones, got the shape {}", slots_, time, shape);
    const auto news = tokens.real.insert(tokens.real.end(), line.begin() + first, line.begin() + first + time);
    if (first == 0) continue;
    if (is_compact_) {
      // The graph itself would only count the ones.
      const int64_t total = std::ranges::count(line, 1);
      if (is_restored) row.length = std::max<int64_t>(total - time, 0);
      const int64_t count = total - row.length;
      require(count >= 0 && count <= time, "expected {} to {} ones in row {}, got {}", row.length, row.length + time,
              number - 1, total);
      if (count != tokens.count(number - 1)) std::fill(std::fill_n(news, count, 1), tokens.real.end(), 0);
      continue;
    }
    row.padding.clear();
    for (int64_t slot = 0; slot < slots_; ++slot) {
      if (line[slot] == 0) row.padding.push_back(slot);
    }
    row.length = slots_ - std::ssize(row.padding);
  }
  return tokens;
}

void Sequences::append(const NewTokens& tokens) {
  int64_t longest = 0;
  for (int64_t number = 0; Row& row : rows_) {
    for (int64_t step = 0; step < tokens.time && !is_compact_; ++step) {
      if (!tokens.is_real(number, step)) row.padding.push_back(slots_ + step);
    }
    longest = std::max(longest, row.length += tokens.count(number++));
  }
  slots_ = is_compact_ ? longest : slots_ + tokens.time;
}

void Sequences::truncate(int64_t length) {
  std::vector<int64_t> ends;
  for (Row& row : rows_) {
    int64_t end = row.length = std::min(row.length, length);
    size_t before = 0;
    for (; before < row.padding.size() && row.padding[before] < end; ++before) ++end;
    row.padding.resize(before);
    ends.push_back(end);
  }
  slots_ = ends.empty() ? 0 : std::ranges::max(ends);
  for (size_t number = 0; number < rows_.size() && !is_compact_; ++number) {
    for (int64_t slot = ends[number]; slot < slots_; ++slot) rows_[number].padding.push_back(slot);
  }
}

// A compact sequence takes all the new tokens for now, since its padding comes last and no real token sees that.
NDArray Sequences::mask(const NewTokens& tokens, int64_t width, ReusedArrays& arrays) const {
  NDArray mask = arrays.next(DType::Int64, {batch(), width});
  const ArrayAccess elements = ArrayAccess::write(mask);
  for (int64_t number = 0; const Row& row : rows_) {
    int64_t* line = elements.as<int64_t>() + number * width;
    std::fill(std::fill_n(line, (is_compact_ ? row.length : slots_) + tokens.time, 1), line + width, 0);
    for (const int64_t slot : row.padding) line[slot] = 0;
    for (int64_t step = 0; step < tokens.time && !is_compact_; ++step)
      line[slots_ + step] = tokens.is_real(number, step) ? 1 : 0;
    ++number;
  }
  return mask;
}

// Padding has the position of the token before it.
NDArray Sequences::positions(const NewTokens& tokens, ReusedArrays& arrays) const {
  NDArray positions = arrays.next(DType::Int64, {batch(), tokens.time});
  const ArrayAccess elements = ArrayAccess::write(positions);
  for (int64_t row = 0; row < batch(); ++row) {
    int64_t count = rows_[row].length;
    for (int64_t step = 0; step < tokens.time; ++step) {
      if (tokens.is_real(row, step)) ++count;
      elements.as<int64_t>()[row * tokens.time + step] = std::max<int64_t>(count - 1, 0);
    }
  }
  return positions;
}

NDArray Sequences::new_slots(int64_t time, ReusedArrays& arrays) const {
  NDArray slots = arrays.next(DType::Int64, {time});
  const ArrayAccess elements = ArrayAccess::write(slots);
  std::iota(elements.as<int64_t>(), elements.as<int64_t>() + time, slots_);
  return slots;
}

}  // namespace ndg::core
