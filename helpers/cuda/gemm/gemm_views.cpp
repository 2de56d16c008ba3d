#include "helpers/cuda/gemm/gemm_views.h"

#include "helpers/cuda/aligned.h"

namespace ndg::core::helpers::cuda {
namespace {

bool has_rows_apart_by(const View& view, int64_t row_multiple) {
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (stride_of(view, axis) <= 0 || stride_of(view, axis) % row_multiple != 0) return false;
  }
  return true;
}

}  // namespace

void with_aligned(Device device, GemmViews views, const std::function<void(const GemmViews&)>& run) {
  constexpr int64_t kBytes = 16;
  constexpr int64_t kColumns = 8;
  AlignedCopies copies(device);
  for (View* factor : {&views.a, &views.b, &views.gate})
    copies.align_input(*factor, has_rows_apart_by(*factor, kBytes / size_of(factor->dtype)));
  for (View& operand : views.operands) copies.align_input(operand);
  copies.align_result(views.result, has_rows_apart_by(views.result, kColumns));
  run(views);
  copies.write_back();
}

}  // namespace ndg::core::helpers::cuda
