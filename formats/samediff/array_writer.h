#pragma once

#include <deque>

#include "formats/samediff/schema_generated.h"
#include "libnd4j/array/ndarray.h"

namespace ndg::core::samediff {

// A FlatBuffer ends at 2 GiB, and the nodes need some of that.
inline constexpr size_t kMaxInlineBytes = (size_t{1} << 31) - (size_t{1} << 25);

// Writes arrays little-endian and in C order, the one form that ND4J reads rightly for every dtype.
class ArrayWriter {
 public:
  // With `appends`, the elements of large arrays go after the FlatBuffer.
  ArrayWriter(flatbuffers::FlatBufferBuilder& out, bool appends) : out_(out), appends_(appends) {}

  flatbuffers::Offset<FlatArray> write(const NDArray& array) { return write(array, appends_); }
  // An attribute's array is always inside the FlatBuffer.
  flatbuffers::Offset<FlatArray> write_inline(const NDArray& array) { return write(array, false); }
  // They last as long as this does.
  const std::vector<std::string_view>& appended() const { return appended_; }

 private:
  flatbuffers::Offset<FlatArray> write(const NDArray& array, bool may_append);

  flatbuffers::FlatBufferBuilder& out_;
  bool appends_;
  std::deque<ArrayAccess> accesses_;
  std::vector<std::string_view> appended_;
  int64_t appended_bytes_ = 0;
};

}  // namespace ndg::core::samediff
