#include "graph/compiler/options.h"

#include <algorithm>
#include <array>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"float32", "tf32", "bfloat16", "float16"};

}  // namespace

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  require(found != kNames.end(), "precision: expected 'float32', 'tf32', 'bfloat16' or 'float16', got '{}'", name);
  return static_cast<Precision>(found - kNames.begin());
}

std::string_view format_as(Precision precision) { return kNames.at(static_cast<size_t>(precision)); }

DType CompileOptions::working_type(DType declared) const {
  if (!device.is_cuda() || declared != DType::Float32) return declared;
  return precision == Precision::Float16    ? DType::Float16
         : precision == Precision::BFloat16 ? DType::BFloat16
                                            : declared;
}

bool CompileOptions::uses_tensor_cores(DType declared) const {
  return device.is_cuda() && (is_half(declared) || (declared == DType::Float32 && precision != Precision::Float32));
}

}  // namespace ndg::core
