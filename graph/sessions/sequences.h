// Keeps count of the sequences in a session's batch, and makes their masks and positions. A slot is a place along the
// caches' axis of time, which holds a token of each sequence, or padding.
#pragma once

#include <vector>

#include "libnd4j/array/reused_arrays.h"

namespace ndg::core {

// Says which of a step's tokens are padding.
struct NewTokens {
  bool is_real(int64_t row, int64_t step) const { return real.empty() || real[row * time + step] != 0; }
  int64_t count(int64_t row) const;

  int64_t batch;
  int64_t time;
  std::vector<uint8_t> real{};  // This is [batch, time], or empty if there is no padding.
};

class Sequences {
 public:
  // Compact sequences keep no padding, so each fills the first slots of its row.
  explicit Sequences(bool is_compact) : is_compact_(is_compact) {}

  int64_t batch() const { return std::ssize(rows_); }
  int64_t slots() const { return slots_; }
  int64_t length(int64_t row) const { return rows_[row].length; }

  // Starts again, with sequences that fill so many slots.
  void start(int64_t batch, int64_t slots);
  // Reads a caller's mask, which covers the new tokens or all the slots. The latter also says where the earlier padding
  // is. `is_restored` tells that the lengths so far are only a guess.
  NewTokens read_mask(const NDArray& mask, int64_t time, bool is_restored);
  void append(const NewTokens& tokens);
  void truncate(int64_t length);

  // These are int64. The mask has zeros after the new tokens, if it is wider.
  NDArray mask(const NewTokens& tokens, int64_t width, ReusedArrays& arrays) const;
  NDArray positions(const NewTokens& tokens, ReusedArrays& arrays) const;
  NDArray new_slots(int64_t time, ReusedArrays& arrays) const;

 private:
  struct Row {
    int64_t length = 0;
    std::vector<int64_t> padding{};  // These are slots, in order.
  };

  bool is_compact_;
  int64_t slots_ = 0;
  std::vector<Row> rows_;
};

}  // namespace ndg::core
