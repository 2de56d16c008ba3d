#include "formats/samediff/array_writer.h"

#include <bit>

#include "formats/samediff/strings.h"
#include "graph/eager/dispatch.h"

namespace ndg::core::samediff {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMinAppendedBytes = 1 << 10;

}  // namespace

flatbuffers::Offset<FlatArray> ArrayWriter::write(const NDArray& array, bool may_append) {
  const ShapeInfo layout(array.dtype(), array.shape(), c_strides(array.shape()));
  const auto shape = out_.CreateVector(layout.words().data(), layout.words().size());
  const auto dtype = static_cast<int8_t>(array.dtype());
  if (array.count() == 0) return CreateFlatArray(out_, shape, 0, dtype);

  ArrayAccess elements = ArrayAccess::read(in_c_order(array.with_home(Device::cpu())));
  const bool is_text = array.dtype() == DType::Utf8;
  const std::string text =
      is_text ? joined_strings({elements.as<std::string>(), static_cast<size_t>(array.count())}) : "";
  const std::string_view bytes =
      is_text ? text : std::string_view(elements.as<char>(), array.count() * size_of(array.dtype()));
  if (may_append && !is_text && bytes.size() >= kMinAppendedBytes) {
    accesses_.push_back(std::move(elements));
    appended_.push_back(bytes);
    return CreateFlatArray(out_, shape, 0, dtype, ByteOrder::Little,
                           std::exchange(appended_bytes_, appended_bytes_ + std::ssize(bytes)));
  }
  if (out_.GetSize() + bytes.size() > kMaxInlineBytes)
    fail(Status::Unsupported, "the graph's text and small arrays are past 2 GiB");
  return CreateFlatArray(out_, shape, out_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()),
                         dtype);
}

}  // namespace ndg::core::samediff
