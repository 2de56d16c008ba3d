// Eigen's mixed-radix FFT, and Bluestein's algorithm over it for lengths with a large prime factor.
#include "helpers/cpu/fft/fft.h"

#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::cpu {
namespace {

// Eigen's work for each element grows with the sum of the length's prime factors.
bool has_small_factors(int64_t length) {
  constexpr int64_t kLargestFactor = 61;
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

template <typename T>
class Transform {
 public:
  using Complex = std::complex<T>;

  Transform(int64_t length, bool inverse) : length_(length), inverse_(inverse), work_(length) {
    eigen_.SetFlag(Eigen::FFT<T>::Unscaled);
    if (!has_small_factors(length)) prepare_chirp();
  }

  void operator()(Complex* row) {
    if (!chirp_.empty()) return convolve_with_chirp(row);
    inverse_ ? eigen_.inv(work_.data(), row, length_) : eigen_.fwd(work_.data(), row, length_);
    std::ranges::copy(work_, row);
  }

 private:
  void prepare_chirp() {
    const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length_ - 1)));
    work_.assign(padded, 0);
    for (int64_t k = 0; k < length_; ++k) {
      // The square is reduced while it is exact, since a large angle would lose its fraction.
      const double angle = std::numbers::pi * static_cast<double>(k * k % (2 * length_)) / static_cast<double>(length_);
      chirp_.emplace_back(std::polar(1.0, inverse_ ? angle : -angle));
      work_[k] = work_[(padded - k) % padded] = std::conj(chirp_.back()) / static_cast<T>(padded);
    }
    eigen_.fwd(filter_, work_);
    spectrum_.resize(padded);
  }

  void convolve_with_chirp(Complex* row) {
    std::fill(std::transform(row, row + length_, chirp_.begin(), work_.begin(), std::multiplies()), work_.end(), 0);
    eigen_.fwd(spectrum_, work_);
    std::ranges::transform(spectrum_, filter_, spectrum_.begin(), std::multiplies());
    eigen_.inv(work_, spectrum_);
    std::ranges::transform(chirp_, work_, row, std::multiplies());
  }

  Eigen::FFT<T> eigen_;
  int64_t length_;
  bool inverse_;
  std::vector<Complex> work_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;  // This is the spectrum of the conjugate chirp.
  std::vector<Complex> spectrum_;
};

template <typename T>
void transform_rows(const Fft& problem) {
  constexpr int64_t kElementsPerThread = 1 << 13;
  parallel_for(problem.rows, ceil_divide(kElementsPerThread, problem.length), [&](int64_t begin, int64_t end) {
    Transform<T> transform(problem.length, problem.inverse);
    for (int64_t row = begin; row < end; ++row) {
      held_limits().check();
      transform(reinterpret_cast<std::complex<T>*>(problem.data) + row * problem.length);
    }
  });
}

}  // namespace

void fft(const Fft& problem) {
  problem.dtype == DType::Float64 ? transform_rows<double>(problem) : transform_rows<float>(problem);
}

}  // namespace ndg::core::helpers::cpu
