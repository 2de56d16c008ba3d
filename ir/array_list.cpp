#include "ir/array_list.h"

namespace ndg::core {

const NDArray* ArrayList::find(int64_t index) const {
  require(index >= 0 && index < size_, "index: the list has {} entries, and none at {}", size_, index);
  const std::shared_ptr<Block>& block = blocks_[index / kBlockSize];
  return block ? (*block)[index % kBlockSize].get() : nullptr;
}

const NDArray& ArrayList::at(int64_t index) const {
  const NDArray* entry = find(index);
  require(entry != nullptr, "entry {} of the list was never written", index);
  return *entry;
}

void ArrayList::grow_to(int64_t size) {
  require(size >= 0 && size <= kMaxLength, "a list has 0 to {} entries, not {}", kMaxLength, size);
  size_ = std::max(size_, size);
  blocks_.resize((size_ + kBlockSize - 1) / kBlockSize);
}

void ArrayList::set(int64_t index, const NDArray& array) {
  require(index >= 0 && index < kMaxLength, "index: expected 0 to {}, got {}", kMaxLength - 1, index);
  grow_to(index + 1);
  std::shared_ptr<Block>& block = blocks_[index / kBlockSize];
  if (block.use_count() != 1) block = block ? std::make_shared<Block>(*block) : std::make_shared<Block>(kBlockSize);
  (*block)[index % kBlockSize] = std::make_shared<const NDArray>(array);
  dtype = array.dtype();
  entry_shape = array.shape();
}

}  // namespace ndg::core
