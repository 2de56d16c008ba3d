#pragma once

#include <optional>
#include <vector>

#include "ir/value.h"

namespace ndg::core {

// An ArrayList holds arrays of any shapes, and its entries may be unset. A copy shares its blocks of entries with the
// original, so that a loop that makes a new list on each step does not copy the whole of it each time.
class ArrayList {
 public:
  static constexpr int64_t kMaxLength = 1 << 24;

  int64_t size() const { return size_; }
  // Returns null if the entry is unset.
  const NDArray* find(int64_t index) const;
  // Fails if the entry is unset.
  const NDArray& at(int64_t index) const;

  // Both lengthen the list if they must.
  void grow_to(int64_t size);
  void set(int64_t index, const NDArray& array);

  // An array that is stacked from no entries has this dtype, and these sizes after its first.
  DType dtype = DType::Float32;
  Shape entry_shape;

 private:
  static constexpr int64_t kBlockSize = 128;
  using Block = std::vector<std::shared_ptr<const NDArray>>;

  int64_t size_ = 0;
  std::vector<std::shared_ptr<Block>> blocks_;  // A block is null if none of its entries is set.
};

}  // namespace ndg::core
