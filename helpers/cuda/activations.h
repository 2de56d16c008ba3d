#pragma once

#include <array>
#include <string_view>

#include "helpers/epilogue.h"

namespace ndg::core::helpers::cuda {

// Returns the activation's type in activations.cuh.
inline std::string_view function_name(const Activation& activation) {
  constexpr std::array<std::string_view, 9> kNames = {"None",  "Clamp",     "LeakyRelu", "Sigmoid", "Tanh",
                                                      "Swish", "HardSwish", "GeluErf",   "GeluTanh"};
  return kNames.at(static_cast<size_t>(activation.kind));
}

}  // namespace ndg::core::helpers::cuda
