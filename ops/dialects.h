// ONNX's, SystemML's and DL4J's ops have registries of their own, since some of their names mean other things in ND4J.
#pragma once

#include <array>

#include "ops/dl4j/dialect.h"
#include "ops/onnx/dialect.h"
#include "ops/systemml/dialect.h"

namespace ndg::core {

struct NamedRegistry {
  std::string_view name;  // Saved graphs store this.
  const Registry& (*get)();
};

inline constexpr auto kDialects =
    std::to_array<NamedRegistry>({{"onnx", onnx::dialect}, {"systemml", systemml::dialect}, {"dl4j", dl4j::dialect}});

// A built-in op is ruled out first, so that asking about one builds no other registry.
inline bool is_of_dialect(const OpDecl& op) {
  const auto is_in = [&](const Registry& registry) { return registry.find(op.name) == &op; };
  return !is_in(Registry::get()) &&
         std::ranges::any_of(kDialects, [&](const NamedRegistry& each) { return is_in(each.get()); });
}

}  // namespace ndg::core
