#include "loops/loops.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "libnd4j/error.h"
#include "loops/cpu/engine.h"
#include "loops/cuda/engine.h"

namespace ndg::core {
namespace {

void copy_text(const View& from, const View& to) {
  require(from.dtype == to.dtype, "{} cannot be converted to {}", from.dtype, to.dtype);
  if (to.rank() == 0) {
    *to.as<std::string>() = *from.as<std::string>();
    return;
  }
  for (int64_t i = 0; i < to.shape[0]; ++i) copy_text(from.select(0, i), to.select(0, i));
}

// Preparing a loop costs more than writing such an array, and a larger one gains from the loop's threads.
bool is_small_and_contiguous(Device device, const View& view) {
  constexpr int64_t kMaxBytes = 16 << 10;
  return !device.is_cuda() && view.count() <= kMaxBytes / size_of(view.dtype) &&
         is_c_contiguous(view.shape, view.strides);
}

}  // namespace

void run_program(const Program& program, const Launch& launch) {
  if (std::ranges::all_of(launch.outputs, [](const View& output) { return output.count() == 0; })) return;
  if (launch.device.is_cuda()) {
    cuda::run(program, launch);
  } else {
    cpu::run(program, launch);
  }
}

void copy(Device device, const View& from, const View& to) {
  if (to.count() == 0) return;
  if (from.dtype == DType::Utf8 || to.dtype == DType::Utf8) return copy_text(from.broadcast_to(to.shape), to);
  if (from.dtype == to.dtype && from.shape == to.shape && is_small_and_contiguous(device, from) &&
      is_small_and_contiguous(device, to)) {
    std::memmove(to.data, from.data, to.count() * size_of(to.dtype));
    return;
  }
  evaluate(device, to, {from}, [](Formula&, const Exprs& x) { return x[0]; });
}

void fill(Device device, const View& to, Scalar value) {
  if (to.dtype == DType::Float32 && is_small_and_contiguous(device, to)) {
    std::fill_n(to.as<float>(), to.count(), static_cast<float>(value.to_double()));
    return;
  }
  evaluate(device, to, {}, [&](Formula&, const Exprs&) { return Expr::parameter(value); });
}

bool has_dense_order(const View& view, const Axes& order) {
  return is_c_contiguous(permuted(view.shape, order), permuted(view.strides, order));
}

DenseInput::DenseInput(Device device, const View& source, DType wanted_type, const Axes& order)
    : View{source.data, wanted_type, source.shape, dense_strides(source.shape, order)} {
  if (source.dtype == wanted_type && has_dense_order(source, order)) return;
  data = copy_.emplace(device, wanted_type, source.shape, order).data;
  copy(device, source, *this);
}

}  // namespace ndg::core
