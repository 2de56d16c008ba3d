// The discrete Fourier transform, of which the real and short-time forms are composed.
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Types fft_type(const Call& call) {
  // The CPU's library counts in 32 bits, and may pad to four times the length.
  constexpr int64_t kMaxLength = 1 << 28;
  call.expect_rank_from(0, 2);
  const Type& x = call.input(0);
  require(x.size(-1) == 2 && x.size(-2) <= kMaxLength,
          "input 'x': expected a shape that ends in a length of at most {} and then 2, got {}", kMaxLength, x.shape);
  return {x};
}

}  // namespace

void declare_fourier(Registry& registry) {
  registry
      .declare("fft",
               "The discrete Fourier transform of [..., length, 2], whose last axis has the real and the imaginary "
               "part. The inverse is not divided by the length.")
      .inputs({{"x", TypeSet::Floating}})
      .attributes({attr::flag("inverse")})
      .kernel({.infer = fft_type})
      .gradient(
          [](const Backward& at, size_t) { return invoke(ops::fft, at.dy, {{"inverse", !at.call.flag("inverse")}}); })
      .known_as(ops::fft)
      .sample({SampleInput{{3, 12, 2}, -1, 1}})
      .sample({SampleInput{{67, 2}, -1, 1}}, {{"inverse", true}});
}

}  // namespace ndg::core
