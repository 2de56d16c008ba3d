#include "formats/samediff/array.h"

#include <string>

#include "formats/raw_array.h"
#include "libnd4j/error.h"
#include "libnd4j/platform/files.h"

namespace ndg::core::samediff {
namespace {

constexpr size_t kOffsetBytes = sizeof(int64_t);

// Offsets come first, and then the strings. The offsets are little-endian whatever the file says, except in an older
// form, which starts with the count.
NDArray read_strings(std::string_view bytes, const Shape& shape, const Axes& order) {
  const int64_t count = element_count(shape);
  const bool starts_with_count = bytes.substr(0, kOffsetBytes).find_first_not_of('\0') != std::string_view::npos;
  if (starts_with_count) bytes.remove_prefix(std::min(kOffsetBytes, bytes.size()));
  const ArrayAccess offsets = ArrayAccess::read(array_from_bytes(
      bytes, starts_with_count ? std::endian::big : std::endian::little, DType::UInt64, {count + 1}, {0}));
  bytes.remove_prefix((count + 1) * kOffsetBytes);

  NDArray array(DType::Utf8, shape, Device::cpu(), order);
  const ArrayAccess strings = ArrayAccess::write(array);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t begin = offsets.as<uint64_t>()[i];
    const uint64_t end = offsets.as<uint64_t>()[i + 1];
    require(begin <= end && end <= bytes.size(), "string {} runs from byte {} to {}, of {}", i, begin, end,
            bytes.size());
    strings.as<std::string>()[i] = bytes.substr(begin, end - begin);
  }
  return array;
}

}  // namespace

DType checked_dtype(int64_t number) {
  const std::optional<DType> dtype = dtype_from_number(number);
  if (!dtype) fail(Status::Unsupported, "ND4J's data type {} is not supported", number);
  return *dtype;
}

NDArray read_array(const FlatArray& flat, std::optional<DType> declared, std::string_view appended) {
  require(flat.shape_info() != nullptr, "an array has no shape");
  const DType dtype = checked_dtype(flat.dtype());
  const ShapeInfo info = ShapeInfo::parse(elements<int64_t>(flat.shape_info()), dtype);
  const Shape shape = info.shape();
  if (element_count(shape) == 0) return {declared.value_or(dtype), shape};

  if (flat.buffer() == nullptr && flat.appended_offset() >= 0 && dtype != DType::Utf8) {
    const std::string_view rest = appended.substr(std::min<size_t>(flat.appended_offset(), appended.size()));
    NDArray array = array_from_bytes(rest, std::endian::little, dtype, shape, all_axes(std::ssize(shape)));
    discard_pages(rest.substr(0, array.buffer()->bytes()));
    return array;
  }
  require(flat.buffer() != nullptr, "an array of shape {} has no data", shape);
  require(is_dense(shape, info.strides()), "the strides {} do not pack the shape {}", info.strides(), shape);
  const std::string_view bytes(reinterpret_cast<const char*>(flat.buffer()->data()), flat.buffer()->size());
  const Axes order = memory_order(shape, info.strides());
  if (dtype == DType::Utf8) return read_strings(bytes, shape, order);
  return array_from_bytes(bytes, flat.byte_order() == ByteOrder::Big ? std::endian::big : std::endian::little, dtype,
                          shape, order);
}

}  // namespace ndg::core::samediff
