// The op that runs a decision forest. Its arrays hold indices that no kernel checks, so no file may call it.
#include "ops/families.h"

namespace ndg::core {

void declare_trees(Registry& registry) {
  registry
      .declare_internal(ops::tree_ensemble, "tree_ensemble",
                        "For each row, the combined weights of the leaves that it reaches. helpers/trees.h has the "
                        "layout of the nodes and the weights.")
      .inputs({{"rows", TypeSet::Floating}, "nodes", "roots", "weights"})
      .attributes({attr::integer("targets"), attr::text("combine")})
      .kernel({.infer = [](const Call& call) {
        return Types{{call.input(0).dtype, {call.input(0).size(0), call.size("targets")}}};
      }});
}

}  // namespace ndg::core
