#include "libnd4j/array/shape_info.h"

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

constexpr int64_t kEmptyFlag = 1 << 3;
constexpr int64_t kDTypeFlags = 0xFFFF00;

}  // namespace

ShapeInfo::ShapeInfo(DType dtype, const Shape& shape, const Strides& strides) : dtype_(dtype) {
  const bool empty = element_count(shape) == 0;
  require(shape.size() == strides.size(), "expected {} strides for the shape {}, got {}", shape.size(), shape, strides);
  const bool c_order = is_c_contiguous(shape, strides);
  const bool f_order = !c_order && strides == f_strides(shape);
  words_.push_back(std::ssize(shape));
  words_.insert(words_.end(), shape.begin(), shape.end());
  words_.insert(words_.end(), strides.begin(), strides.end());
  words_.push_back(info_of(dtype).nd4j_flags | (empty ? kEmptyFlag : 0));
  words_.push_back(!empty && (c_order || f_order) ? 1 : 0);
  words_.push_back(f_order ? 'f' : 'c');
}

size_t ShapeInfo::length_for(int64_t rank) {
  require(rank >= 0 && rank <= kMaxRank, "expected a rank from 0 to {}, got {}", kMaxRank, rank);
  return 2 * rank + 4;
}

ShapeInfo ShapeInfo::parse(const int64_t* words) {
  const size_t length = length_for(words[0]);
  const int64_t flags = words[length - 3] & kDTypeFlags;
  const std::optional<DType> dtype = flags != 0 ? find_dtype(&DTypeInfo::nd4j_flags, flags) : std::nullopt;
  require(dtype.has_value(), "the flags {:#x} of a shapeInfo record name no dtype", words[length - 3]);
  return parse({words, length}, *dtype);
}

ShapeInfo ShapeInfo::parse(std::span<const int64_t> words, DType dtype) {
  require(!words.empty(), "the shapeInfo record is empty");
  const int64_t rank = words[0];
  require(words.size() >= length_for(rank), "expected a shapeInfo record of {} words for rank {}, got {}",
          length_for(rank), rank, words.size());
  const Shape shape(words.begin() + 1, words.begin() + 1 + rank);
  if (element_count(shape) == 0) return {dtype, shape, c_strides(shape)};
  if ((words[2 * rank + 1] & kEmptyFlag) != 0) {
    require(rank == 0, "the array is marked empty, but has the shape {}", shape);
    return {dtype, {0}, {1}};
  }
  return {dtype, shape, Strides(words.begin() + 1 + rank, words.begin() + 1 + 2 * rank)};
}

}  // namespace ndg::core
