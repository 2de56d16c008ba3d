#include "graph/compiler/steps/rotary.h"

#include "graph/compiler/passes/rotary.h"
#include "ops/core/fused/cached_attention.h"

namespace ndg::core {

void take_rotary_embedding(Rewriter& graph, const Node& node, ValueIds& inputs, NamedAttributes& attributes) {
  namespace cached = cached_attention;
  const std::optional<Rotation> queries = rotation_of(graph, inputs[cached::Queries]);
  const std::optional<Rotation> keys = queries ? rotation_of(graph, inputs[cached::Keys]) : std::nullopt;
  if (!keys || keys->cosines != queries->cosines || keys->sines != queries->sines ||
      keys->interleaves != queries->interleaves)
    return;
  const auto by_halves = [&](ValueId table) {
    const Type type = graph.type(table);
    const int64_t halves = keys->shares_tables ? 1 : 2;
    const Dims shape = {type.size(0), type.size(2), halves, type.size(3) / halves};
    return graph.add_before(node, ops::reshape, {table}, {{"shape", shape}}, {type.dtype, shape});
  };
  inputs[cached::Queries] = queries->x;
  inputs[cached::Keys] = keys->x;
  inputs[cached::Cosines] = by_halves(keys->cosines);
  inputs[cached::Sines] = by_halves(keys->sines);
  attributes.emplace_back("interleaves", keys->interleaves);
}

}  // namespace ndg::core
