#include "formats/samediff/frames.h"

namespace ndg::core::samediff {

const Registry& logic_ops() {
  static const Registry* const all = [] {
    auto* ops = new Registry;
    const AttributeSpec frame = attr::text("frame", "");
    ops->declare("switch", "").inputs({"data", "condition"});
    ops->declare("merge", "").inputs({"first", "second"});
    ops->declare("enter", "").inputs({"value"}).attributes({frame, attr::flag("is_constant")});
    for (const char* name : {"exit", "next_iteration", "loop_cond"}) ops->declare(name, "").inputs({"value"});
    for (const char* name : {"enter slices", "exit stack"})
      ops->declare(name, "").inputs({"value"}).attributes({frame}).not_in_nd4j();
    ops->build_indexes();
    return ops;
  }();
  return *all;
}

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
