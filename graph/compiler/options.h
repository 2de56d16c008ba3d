#pragma once

#include <cstdint>
#include <string_view>

#include "libnd4j/device.h"

namespace ndg::core {

// This is the narrowest form in which a plan may do the float32 matmuls and convolutions of a graph.
enum class Precision : uint8_t { Float32, TensorFloat32, BFloat16, Float16, Float8 };
Precision parse_precision(std::string_view name);
std::string_view format_as(Precision precision);

struct CompileOptions {
  Device device;
  Precision precision = Precision::Float32;
  bool tunes = false;
};

}  // namespace ndg::core
