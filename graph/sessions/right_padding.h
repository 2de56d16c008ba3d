#pragma once

#include "graph/sessions/sequences.h"
#include "ir/value.h"

namespace ndg::core {

// A compact cache needs its padding on the right. So a step that is padded on the left has each row turned around by
// its count of padding, and its results turned back.
class RightPadding {
 public:
  RightPadding() = default;
  // Moves the padding of the tokens. It fails if some lies between two real ones.
  explicit RightPadding(NewTokens& tokens);

  bool moves_any() const { return !shifts_.empty(); }
  // These leave alone a value whose shape does not start with [batch, time].
  Value moved(const Value& value) const { return turned(value, false); }
  Value restored(const Value& value) const { return turned(value, true); }

 private:
  Value turned(const Value& value, bool is_back) const;

  int64_t time_ = 0;
  std::vector<int64_t> shifts_;
};

}  // namespace ndg::core
