#include "helpers/fft.h"

#include "helpers/cpu/fft/fft.h"
#include "helpers/cuda/fft/fft.h"
#include "loops/loops.h"

namespace ndg::core::helpers {

void fft(Device device, const View& input, bool inverse, const View& output) {
  if (output.count() == 0) return;
  // A copy has the alignment of a complex number, which a view may lack.
  const Scratch rows(device, compute_type(input.dtype), input.shape);
  copy(device, input, rows);
  const int64_t length = input.shape[input.rank() - 2];
  const Fft problem{rows.dtype, rows.data, rows.count() / (2 * length), length, inverse};
  if (length > 1) device.is_cuda() ? cuda::fft(device, problem) : cpu::fft(problem);
  copy(device, rows, output);
}

}  // namespace ndg::core::helpers
