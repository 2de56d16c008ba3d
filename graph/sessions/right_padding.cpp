#include "graph/sessions/right_padding.h"

#include <algorithm>

#include "graph/eager/dispatch.h"

namespace ndg::core {

RightPadding::RightPadding(NewTokens& tokens) : time_(tokens.time) {
  for (int64_t row = 0; row < tokens.batch && !tokens.real.empty() && time_ > 0; ++row) {
    const std::span line = std::span(tokens.real).subspan(row * time_, time_);
    const int64_t shift = shifts_.emplace_back((std::ranges::find(line, 1) - line.begin()) % time_);
    std::ranges::rotate(line, line.begin() + shift);
    require(
        std::ranges::is_sorted(line, std::greater()),
        "the attention mask: expected padding only before and after the new tokens, got some between those of row {}",
        row);
  }
  if (std::ranges::count(shifts_, 0) == std::ssize(shifts_)) shifts_.clear();
}

Value RightPadding::turned(const Value& value, bool is_back) const {
  if (!moves_any() || !value.is_dense()) return value;
  const NDArray& from = value.dense();
  if (from.rank() < 2 || from.shape()[0] != std::ssize(shifts_) || from.shape()[1] != time_) return value;
  const NDArray to(from.dtype(), from.shape(), from.home());
  const auto steps = [](const NDArray& row, int64_t first, int64_t count) {
    Shape shape = row.shape();
    shape[0] = count;
    return row.view(shape, row.strides(), first * row.strides()[0]);
  };
  for (int64_t row = 0; row < std::ssize(shifts_); ++row) {
    const int64_t shift = is_back ? (time_ - shifts_[row]) % time_ : shifts_[row];
    assign(steps(from[row], shift, time_ - shift), steps(to[row], 0, time_ - shift), from.home());
    if (shift > 0) assign(steps(from[row], 0, shift), steps(to[row], time_ - shift, shift), from.home());
  }
  return to;
}

}  // namespace ndg::core
