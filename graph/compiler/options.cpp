#include "graph/compiler/options.h"

#include <algorithm>
#include <array>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"float32", "tf32", "bfloat16", "float16", "float8"};

}  // namespace

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  require(found != kNames.end(), "precision: expected 'float32', 'tf32', 'bfloat16', 'float16' or 'float8', got '{}'",
          name);
  return static_cast<Precision>(found - kNames.begin());
}

std::string_view format_as(Precision precision) { return kNames.at(static_cast<size_t>(precision)); }

}  // namespace ndg::core
