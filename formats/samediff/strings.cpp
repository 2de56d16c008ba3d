#include "formats/samediff/strings.h"

#include "formats/raw_array.h"
#include "libnd4j/error.h"

namespace ndg::core::samediff {

constexpr size_t kOffsetBytes = sizeof(int64_t);

// The offsets are little-endian whatever the file says, except in an older form, which starts with the count.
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

// A 0 comes first, then the offsets of the strings' ends, and then the strings.
std::string joined_strings(std::span<const std::string> strings) {
  std::vector<uint64_t> offsets = {0};
  std::string text;
  for (const std::string& each : strings) offsets.push_back((text += each).size());
  return std::string(reinterpret_cast<const char*>(offsets.data()), offsets.size() * sizeof(uint64_t)) + text;
}

}  // namespace ndg::core::samediff
