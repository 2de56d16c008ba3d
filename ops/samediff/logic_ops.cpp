#include "ops/samediff/logic_ops.h"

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

}  // namespace ndg::core::samediff
