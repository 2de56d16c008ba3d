#include "ops/autodiff/noise.h"

#include <algorithm>

#include "ops/autodiff/derived_ops.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/compose.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

void separate(Graph& graph, bool is_region);

ValueIds add_values(Graph& graph, size_t count) {
  ValueIds added;
  while (added.size() < count) added.push_back(graph.add_value({}));
  return added;
}

// Holds a region's graph in two forms: one that draws, and one that takes the draws as inputs, which are not yet
// listed.
struct SplitRegion {
  explicit SplitRegion(const Region& region) : drawing(*region.graph) {
    separate(drawing, true);
    pure = drawing;
    for (const Node& node : drawing.nodes) {
      if (node.is_random()) draws.insert(draws.end(), node.outputs.begin(), node.outputs.end());
    }
    std::erase_if(pure.nodes, std::mem_fn(&Node::is_random));
    for (const ValueId draw : draws) pure.values[draw].role = ValueInfo::Role::Input;
  }

  Graph drawing;
  Graph pure;
  ValueIds draws;
};

void split_mask(Graph& graph, Node pure) {
  Node drawing = pure;
  drawing.op = &mask_of(*pure.op);
  drawing.outputs = add_values(graph, 1);
  pure.op = &with_mask(*pure.op, pure.inputs.size());
  pure.inputs.push_back(drawing.outputs[0]);
  graph.nodes.insert(graph.nodes.end(), {std::move(drawing), std::move(pure)});
}

void split_draw(Graph& graph, const Node& node) {
  const ValueIds draws = graph.nodes.emplace_back(node).outputs = add_values(graph, node.outputs.size());
  for (size_t i = 0; i < draws.size(); ++i) {
    ValueIds inputs = {draws[i]};
    std::ranges::copy_if(node.inputs, std::back_inserter(inputs), [](ValueId input) { return input != kAbsent; });
    graph.nodes.push_back({.name = node.name, .inputs = inputs, .outputs = {node.outputs[i]}, .op = &saved_draw()});
  }
}

// One If gives the draws of both branches, with anything at all for those of the branch that is not taken.
void split_branch(Graph& graph, Node pure) {
  std::array splits = {SplitRegion(pure.regions[0]), SplitRegion(pure.regions[1])};
  Node drawing = pure;
  drawing.outputs.clear();
  for (size_t side = 0; side < 2; ++side) {
    Graph& own = splits.at(side).drawing;
    const ValueIds& draws = splits.at(side).draws;
    const ValueId unused = own.add_value({.role = ValueInfo::Role::Constant,
                                          .dtype = DType::Bool,
                                          .shape = Dims(),
                                          .contents = array_of_scalars({0}, DType::Bool, {})});
    own.outputs.assign(splits.at(1 - side).draws.size(), unused);
    own.outputs.insert(side == 0 ? own.outputs.begin() : own.outputs.end(), draws.begin(), draws.end());
    drawing.regions[side].graph = std::make_shared<Graph>(std::move(own));

    Graph& pure_branch = splits.at(side).pure;
    for (const ValueId draw : draws) {
      pure_branch.inputs.push_back(draw);
      pure.regions[side].captures.push_back(drawing.outputs.emplace_back(graph.add_value({})));
    }
    pure.regions[side].graph = std::make_shared<Graph>(std::move(pure_branch));
  }
  graph.nodes.insert(graph.nodes.end(), {std::move(drawing), std::move(pure)});
}

// One loop stacks each step's draws, and a second steps along them.
void split_loop(Graph& graph, Node pure) {
  SplitRegion body(pure.regions[0]);
  if (body.draws.empty()) {
    // Only the condition is random, so any stack will do to count the steps.
    const OpDecl& count = Registry::get().at("iota");
    body.draws = {body.drawing.add_value({})};
    body.drawing.nodes.push_back(
        {.outputs = body.draws, .op = &count, .attributes = Attributes(count.attribute_specs, {{"count", 1}})});
    body.pure.add_value({.role = ValueInfo::Role::Input});
  }
  Node drawing = pure;
  body.drawing.outputs.resize(pure.carried);
  body.drawing.outputs.insert(body.drawing.outputs.end(), body.draws.begin(), body.draws.end());
  drawing.outputs = add_values(graph, body.drawing.outputs.size());
  drawing.regions[0].graph = std::make_shared<Graph>(std::move(body.drawing));

  body.pure.inputs.insert(body.pure.inputs.begin() + std::ssize(pure.inputs), body.draws.begin(), body.draws.end());
  pure.inputs.insert(pure.inputs.end(), drawing.outputs.begin() + static_cast<ptrdiff_t>(pure.carried),
                     drawing.outputs.end());
  pure.regions = {{std::make_shared<Graph>(std::move(body.pure)), pure.regions[0].captures}};
  graph.nodes.insert(graph.nodes.end(), {std::move(drawing), std::move(pure)});
}

void separate(Graph& graph, bool is_region) {
  if (std::ranges::none_of(graph.nodes, &Node::is_random)) return;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!node.is_random() || (node.kind == Node::Kind::Op && !node.op->masking && !is_region)) {
      graph.nodes.push_back(std::move(node));
    } else if (node.kind == Node::Kind::Op) {
      node.op->masking ? split_mask(graph, std::move(node)) : split_draw(graph, node);
    } else {
      node.kind == Node::Kind::If ? split_branch(graph, std::move(node)) : split_loop(graph, std::move(node));
    }
  }
}

}  // namespace

const OpDecl& mask_of(const OpDecl& op) {
  return derived_op(op, "mask", op.input_specs.size(), [&](OpDecl& derived) {
    derived.name = op.name;
    derived.behaves(Behaviour::Random).composite([&op](const Inputs& x, const Call& call) {
      return op.masking.value().draw(x, forward_call(op, call, call.input_count()));
    });
  });
}

const OpDecl& with_mask(const OpDecl& op, size_t inputs) {
  return derived_op(op, fmt::format("masked {}", inputs), inputs + 1, [&](OpDecl& derived) {
    derived.name = op.name;
    derived.composite([&op, inputs](const Inputs& x, const Call& call) {
      require(call.has_input(inputs), "the mask is missing");
      const Inputs own{x.builder, {x.all.begin(), x.all.begin() + static_cast<ptrdiff_t>(inputs)}};
      const Call forward = forward_call(op, call, inputs);
      Vars results = op.masking.value().apply(own, x[inputs], forward);
      if (op.has_attribute("dtype") && op.is_expression())
        results[0] = cast(results[0], call.dtype_or("dtype", x[0].dtype()));
      return results;
    });
  });
}

void separate_masks(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.kind == Node::Kind::Op && node.op->masking) {
      split_mask(graph, std::move(node));
      continue;
    }
    for (size_t i = 0; node.kind != Node::Kind::Op && i < node.regions.size(); ++i) {
      auto body = std::make_shared<Graph>(*node.regions[i].graph);
      separate_masks(*body);
      node.regions[i].graph = std::move(body);
    }
    graph.nodes.push_back(std::move(node));
  }
}

void separate_noise(Graph& graph) { separate(graph, false); }

}  // namespace ndg::core
