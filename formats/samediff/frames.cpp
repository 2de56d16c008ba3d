#include "formats/samediff/frames.h"

namespace ndg::core::samediff {

std::optional<Logic> logic_of(const Node& node) {
  for (uint8_t number = 0; const OpDecl& op : logic_ops().all()) {
    if (node.op == &op) return static_cast<Logic>(number);
    ++number;
  }
  return std::nullopt;
}

int64_t number_of(Logic logic) {
  constexpr std::array kNumbers = {30, 60, 100, 90, 80, 70};
  return kNumbers.at(static_cast<size_t>(logic));
}

}  // namespace ndg::core::samediff
