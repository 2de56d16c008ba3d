#include "graph/compiler/plan/converted_constant.h"

#include "graph/backends/backend.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "libnd4j/memory/transfers.h"

namespace ndg::core {

// The device converts a large array, from a copy of the source that it does not keep. The host converts a small one
// sooner than a kernel for its layout could be compiled.
ConvertedConstant::ConvertedConstant(const NDArray& source, Device device, DType dtype, const Axes& order,
                                     const Shape& shape)
    : array(dtype, shape, device, order) {
  constexpr int64_t kMaxOnHost = 1 << 18;
  const ArrayAccess on_host = ArrayAccess::read(source);
  const ArrayAccess whole = ArrayAccess::write(array, device);
  const auto convert = [&](Device where, const View& from, const View& to) {
    if (shape != source.shape()) fill(where, to, 0);
    const View part{to.data, dtype, source.shape(), to.strides};
    run_program(for_stored_types(identity_program(source.dtype()), {source}, {array}),
                {where, part.shape, {&from, 1}, {&part, 1}});
  };
  if (!has_own_memory(device) || array.count() > kMaxOnHost) {
    convert(device, ArrayAccess::read(NDArray::borrow(on_host, Device::cpu(), nullptr, false), device), whole);
  } else if (array.count() > 0) {
    const Scratch converted(Device::cpu(), dtype, shape, order);
    convert(Device::cpu(), on_host, converted);
    upload(device, whole.data, converted.data, array.count() * size_of(dtype));
  }
}

}  // namespace ndg::core
