#include "formats/packed_bits.h"

#include <span>
#include <utility>

#include "graph/eager/dispatch.h"

namespace ndg::core {

int64_t stored_bytes(DType dtype, int64_t count) {
  return count / 8 * info_of(dtype).bits + (count % 8 * info_of(dtype).bits + 7) / 8;
}

NDArray unpack_bits(const uint8_t* next, DType dtype, const Shape& shape) {
  const NDArray array(dtype, shape);
  const ArrayAccess to = ArrayAccess::write(array);
  const int bits = info_of(dtype).bits;
  unsigned held = 0;
  int count = 0;
  for (uint8_t& element : std::span(to.as<uint8_t>(), to.count())) {
    if (count < bits) held |= unsigned{*next++} << std::exchange(count, count + 8);
    element = held & ((1U << bits) - 1);
    held >>= bits;
    count -= bits;
  }
  return array;
}

NDArray pack_bits(const NDArray& array) {
  const int bits = info_of(array.dtype()).bits;
  if (bits >= 8) return in_c_order(array);
  NDArray stream(DType::UInt8, {stored_bytes(array.dtype(), array.count())});
  const ArrayAccess from = ArrayAccess::read(in_c_order(array));
  const ArrayAccess to = ArrayAccess::write(stream);
  auto* next = to.as<uint8_t>();
  unsigned held = 0;
  int count = 0;
  for (const uint8_t element : std::span(from.as<uint8_t>(), from.count())) {
    held |= (element & ((1U << bits) - 1)) << std::exchange(count, count + bits);
    if (count < 8) continue;
    *next++ = std::exchange(held, held >> 8);
    count -= 8;
  }
  if (count > 0) *next = held;
  return stream;
}

}  // namespace ndg::core
