#include "formats/samediff/array.h"

#include "formats/raw_array.h"
#include "formats/samediff/strings.h"
#include "libnd4j/error.h"
#include "libnd4j/platform/files.h"

namespace ndg::core::samediff {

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
