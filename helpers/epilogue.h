// The element-wise work that a GEMM or a convolution does on its totals before it stores them.
#pragma once

#include <cstdint>
#include <limits>

namespace ndg::core::helpers {

struct Activation {
  enum class Kind : uint8_t { None, Clamp, LeakyRelu, Sigmoid, Tanh, Swish, HardSwish, GeluErf, GeluTanh };
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  static Activation clamp(double low, double high) {
    return {Kind::Clamp, static_cast<float>(low), static_cast<float>(high)};
  }
  static Activation leaky_relu(double slope) { return {Kind::LeakyRelu, static_cast<float>(slope)}; }

  bool is_none() const { return kind == Kind::None; }
  bool is_relu() const { return kind == Kind::Clamp && low == 0 && high == kInfinity; }

  Kind kind = Kind::None;
  float low = -kInfinity;  // This is Clamp's lower limit, or LeakyRelu's slope.
  float high = kInfinity;
};

// The result is activation(((total + bias) scale + shift) + residual). Each array is of the result's dtype, and a null
// one is left out. The first three have a value for each column or channel, and the residual has the result's layout.
struct Epilogue {
  const void* bias = nullptr;
  const void* scale = nullptr;
  const void* shift = nullptr;
  const void* residual = nullptr;
  Activation activation{};

  bool is_empty() const {
    return bias == nullptr && scale == nullptr && shift == nullptr && residual == nullptr && activation.is_none();
  }
};

}  // namespace ndg::core::helpers
