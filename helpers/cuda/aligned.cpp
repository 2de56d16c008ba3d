#include "helpers/cuda/aligned.h"

#include "helpers/cuda/launch.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

bool starts_aligned(const View& view) { return lanes_for(view.dtype, view.data) > 1; }

}  // namespace

void AlignedCopies::align_input(View& view, bool strides_suit) {
  if (strides_suit && starts_aligned(view)) return;
  const View given = std::exchange(view, stand_in_for(view, strides_suit));
  copy(device_, given, view);
}

void AlignedCopies::align_result(View& view, bool strides_suit) {
  if (strides_suit && starts_aligned(view)) return;
  const View wanted = std::exchange(view, stand_in_for(view, strides_suit));
  results_.emplace_back(view, wanted);
}

void AlignedCopies::write_back() const {
  for (const auto& [written, wanted] : results_) copy(device_, written, wanted);
}

View AlignedCopies::stand_in_for(const View& view, bool strides_suit) {
  constexpr int64_t kRowMultiple = 16;
  View result = view;
  if (!strides_suit) {
    Shape padded = view.shape;
    padded.back() = ceil_divide(padded.back(), kRowMultiple) * kRowMultiple;
    result.strides = c_strides(padded);
  }
  result.data = copies_.emplace_back(device_, view.dtype, Shape{extent_of(result.shape, result.strides).end}).data;
  return result;
}

}  // namespace ndg::core::helpers::cuda
