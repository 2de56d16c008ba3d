#include "graph/compiler/plan/converted_constant.h"

#include "graph/backends/backend.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "libnd4j/memory/transfers.h"
#include "libnd4j/threads.h"

namespace ndg::core {

bool ConvertedConstant::HostBudget::covers(int64_t count) {
  constexpr int64_t kSmall = 1 << 18;
  if (count <= kSmall) return true;
  if (count > elements) return false;
  elements -= count;
  return true;
}

// The device converts from a copy of the source that it does not keep.
ConvertedConstant::ConvertedConstant(const NDArray& source, Device device, DType dtype, const Axes& order,
                                     const Shape& shape, HostBudget* budget)
    : array(dtype, shape, device, order) {
  const ArrayAccess on_host = ArrayAccess::read(source);
  const ArrayAccess whole = ArrayAccess::write(array, device);
  const auto convert = [&](Device where, const View& from, const View& to) {
    if (shape != source.shape()) fill(where, to, 0);
    const View part{to.data, dtype, source.shape(), to.strides};
    run_program(for_stored_types(identity_program(source.dtype()), {source}, {array}),
                {where, part.shape, {&from, 1}, {&part, 1}});
  };
  if (!has_own_memory(device) || !budget->covers(array.count())) {
    convert(device, ArrayAccess::read(NDArray::borrow(on_host, Device::cpu(), nullptr, false), device), whole);
  } else if (array.count() > 0) {
    const ThreadLimit alone(1);  // The other cores are compiling.
    const Scratch converted(Device::cpu(), dtype, shape, order);
    convert(Device::cpu(), on_host, converted);
    upload(device, whole.data, converted.data, array.count() * size_of(dtype));
  }
}

}  // namespace ndg::core
