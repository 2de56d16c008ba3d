// The file has two blocks of one form, all big-endian: the shapeInfo, and then the elements.
#include "formats/nd4j_array.h"

#include <algorithm>

#include "formats/raw_array.h"
#include "graph/eager/dispatch.h"

namespace ndg::core {
namespace {

// The first two count their elements in 64 bits, and the older ones in 32.
constexpr std::array<std::string_view, 5> kModes = {"MIXED_DATA_TYPES", "LONG_SHAPE", "DIRECT", "HEAP", "JAVACPP"};

void append_reversed(std::string& out, const void* element, size_t width) {
  std::reverse_copy(static_cast<const char*>(element), static_cast<const char*>(element) + width,
                    std::back_inserter(out));
}

void append_block(std::string& out, DType dtype, int64_t count, const void* elements) {
  static_assert(std::endian::native == std::endian::little);
  require(!is_storage_only(dtype), "ND4J's files cannot hold {}; cast the array first", dtype);
  const auto append_text = [&](std::string_view text) {
    out.append({'\0', static_cast<char>(text.size())}).append(text);
  };
  append_text(kModes[0]);
  append_reversed(out, &count, sizeof count);
  append_text(info_of(dtype).nd4j_name);
  const int64_t width = size_of(dtype);
  out.reserve(out.size() + count * width);
  for (int64_t i = 0; i < count; ++i) append_reversed(out, static_cast<const char*>(elements) + i * width, width);
}

}  // namespace

std::string_view Nd4jReader::take(size_t count) {
  if (count > rest_.size()) fail(Status::BadFile, "the array is truncated");
  return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

uint64_t Nd4jReader::number(size_t width) {
  uint64_t value = 0;
  for (const unsigned char byte : take(width)) value = value << 8 | byte;
  return value;
}

std::pair<DType, int64_t> Nd4jReader::header() {
  const std::string_view mode = text();
  const auto* known_mode = std::ranges::find(kModes, mode);
  if (known_mode == kModes.end())
    fail(Status::BadFile, "the array is damaged: a block starts with {:?}", mode.substr(0, 20));
  const auto count = static_cast<int64_t>(number(known_mode < kModes.begin() + 2 ? 8 : 4));
  const std::string_view name = text();
  const std::optional<DType> dtype = find_dtype(&DTypeInfo::nd4j_name, name);
  if (!dtype || dtype == DType::Utf8)
    fail(Status::Unsupported, "ND4J's data type {:?} is not supported", name.substr(0, 20));
  return {*dtype, count};
}

NDArray Nd4jReader::elements(DType dtype, const Shape& shape, const Axes& order) {
  NDArray array = array_from_bytes(rest_, std::endian::big, dtype, shape, order);
  take(array.count() * size_of(dtype));
  return array;
}

bool is_nd4j_array(std::string_view bytes) {
  return std::ranges::any_of(kModes, [&](std::string_view mode) {
    return bytes.starts_with(std::string{'\0', static_cast<char>(mode.size())}.append(mode));
  });
}

NDArray Nd4jReader::array() {
  const auto [word_type, word_count] = header();
  if (!is_integer(word_type) || word_count < 4 || word_count > 2 * kMaxRank + 4)
    fail(Status::BadFile, "the array is damaged: its shape is {} words of {}", word_count, word_type);
  std::vector<int64_t> words;
  std::ranges::transform(scalars_of(elements(word_type, {word_count}, {0})), std::back_inserter(words),
                         &Scalar::to_int64);

  // An empty array of rank 0 has no second block.
  const auto [dtype, count] = rest_.empty() ? std::pair(DType::Float32, int64_t{0}) : header();
  const ShapeInfo info = ShapeInfo::parse(words, dtype);
  const Shape shape = info.shape();
  if (element_count(shape) == 0) return {dtype, shape};
  if (count != element_count(shape) || !is_dense(shape, info.strides()))
    fail(Status::BadFile, "the array is damaged or truncated: it has {} elements for the shape {} and strides {}",
         count, shape, info.strides());
  return elements(dtype, shape, memory_order(shape, info.strides()));
}

NDArray read_nd4j_array(std::string_view bytes) { return Nd4jReader(bytes).array(); }

std::string write_nd4j_array(const NDArray& array) {
  require(array.dtype() != DType::Utf8, "ND4J's array files cannot hold text");
  const ShapeInfo layout(array.dtype(), array.shape(), c_strides(array.shape()));
  std::string out;
  append_block(out, DType::Int64, std::ssize(layout.words()), layout.words().data());
  append_block(out, array.dtype(), array.count(), ArrayAccess::read(in_c_order(array.with_home(Device::cpu()))).data);
  return out;
}

}  // namespace ndg::core
