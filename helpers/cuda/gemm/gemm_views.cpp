#include "helpers/cuda/gemm/gemm_views.h"

#include <deque>

#include "helpers/cuda/launch.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

bool is_aligned(const View& view, int64_t row_multiple) {
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (stride_of(view, axis) <= 0 || stride_of(view, axis) % row_multiple != 0) return false;
  }
  return lanes_for(view.dtype, view.data) > 1;
}

}  // namespace

void with_aligned(Device device, GemmViews views, const std::function<void(const GemmViews&)>& run) {
  constexpr int64_t kBytes = 16;
  constexpr int64_t kColumns = 8;
  std::deque<Scratch> copies;
  const auto stand_in_for = [&](const View& view, int64_t row_multiple) {
    Shape padded = view.shape;
    padded.back() = ceil_divide(padded.back(), row_multiple) * row_multiple;
    return copies.emplace_back(device, view.dtype, padded).slice(view.rank() - 1, 0, view.shape.back());
  };
  const auto align = [&](View& view, int64_t row_multiple) {
    if (is_aligned(view, row_multiple)) return;
    const View given = std::exchange(view, stand_in_for(view, row_multiple));
    copy(device, given, view);
  };
  for (View* factor : {&views.a, &views.b, &views.gate}) align(*factor, kBytes / size_of(factor->dtype));
  for (View& operand : views.operands) align(operand, kColumns);
  if (is_aligned(views.result, kColumns)) return run(views);
  const View wanted = std::exchange(views.result, stand_in_for(views.result, kColumns));
  run(views);
  copy(device, views.result, wanted);
}

}  // namespace ndg::core::helpers::cuda
