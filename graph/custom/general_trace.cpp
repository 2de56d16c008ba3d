#include "graph/custom/general_trace.h"

#include <set>

#include "graph/build/shape_inference.h"
#include "graph/compiler/tracer.h"
#include "graph/custom/digest.h"
#include "libnd4j/host_failures.h"

namespace ndg::core {
namespace {

// Returns nothing if the work fails by the fault of the op.
template <typename Work>
auto attempt(const Work& work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error& error) {
    if (error.status() == kInterrupted || error.status() == Status::OutOfMemory) throw;
    return std::nullopt;
  }
}

void infer_shapes(Graph& graph);

// Gives what is known of the region's results.
std::vector<ValueInfo> infer_region(const Graph& outer, Region& region, const ValueIds& arguments) {
  auto body = std::make_shared<Graph>(*region.graph);
  auto input = body->inputs.begin();
  for (const ValueIds* ids : {&arguments, &std::as_const(region.captures)}) {
    for (const ValueId id : *ids) body->values[*input++].shape = outer.values[id].shape;
  }
  infer_shapes(*body);
  std::vector<ValueInfo> results;
  for (const ValueId output : body->outputs) results.push_back(body->values[output]);
  region.graph = std::move(body);
  return results;
}

std::vector<ValueInfo> infer_control_flow(const Graph& graph, Node& node) {
  const ValueIds arguments = node.kind == Node::Kind::While ? node.inputs : ValueIds();
  std::vector<ValueInfo> results = infer_region(graph, node.regions[0], arguments);
  const std::vector<ValueInfo> others = infer_region(graph, node.regions[1], arguments);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = either(results[i], arguments.empty() ? others[i] : graph.values[arguments[i]]);
  return results;
}

// A traced body still declares the shapes of the call that it was made for.
void infer_shapes(Graph& graph) {
  for (Node& node : graph.nodes) {
    const auto infer = [&] {
      return node.kind == Node::Kind::Op ? infer_results(graph, node) : infer_control_flow(graph, node);
    };
    std::vector<ValueInfo> results = attempt(infer).value_or(std::vector<ValueInfo>());
    results.resize(node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) graph.values[node.outputs[i]].shape = results[i].shape;
  }
}

Graph for_shapes_of(const Request& request, Graph graph) {
  for (auto id = graph.inputs.begin(); const std::optional<ValueInfo>& input : request.inputs) {
    if (input) graph.values[*id++].shape = input->shape;
  }
  infer_shapes(graph);
  return graph;
}

// The code cannot tell us which sizes it treats apart. So it is asked about those that are common, and those that its
// other axes have, and then about sizes that all differ.
std::vector<Request> probes_of(const Request& request) {
  constexpr int64_t kSmallSizes = 64;
  constexpr int64_t kMaxTriedRank = 4;
  std::set<int64_t> sizes = {96, 100, 128, 200, 224, 256, 384, 500, 512, 768, 1000, 1024, 2048, 4096};
  // These lie past any likely threshold.
  sizes.insert({10'007, 100'003, 10'000'019});
  for (int64_t size = 0; size <= kSmallSizes; ++size) sizes.insert(size);
  for (const std::optional<ValueInfo>& input : request.inputs) {
    for (const Dim& size : input && input->shape ? *input->shape : Dims()) sizes.insert(size.value());
  }
  sizes.erase(kAnySize);
  std::vector<Request> probes;
  const auto add = [&](int64_t next, int64_t step) {
    const int64_t rank = 1 + next % kMaxTriedRank;
    for (std::optional<ValueInfo>& input : probes.emplace_back(request).inputs) {
      if (!input) continue;
      if (!input->dtype) input->dtype = DType::Float32;
      if (!input->shape) input->shape.emplace(rank, kAnySize);
      for (Dim& size : *input->shape) {
        if (size.is(kAnySize)) size = std::exchange(next, next + step);
      }
    }
  };
  for (const int64_t size : sizes) add(size, 0);
  add(1, 1);
  add(2, 1);
  return probes;
}

// Two bodies may be written differently and still do the same, as those that say -1 and a number for a size do.
std::optional<size_t> digest_of_trace(const TracedBody& body, const Graph& typed) {
  return attempt([&] {
    Constants constants;
    Tracer tracer(constants, {Device::cpu()},
                  [](ValueId) -> Dims { fail(Status::Unsupported, "a size follows from data"); });
    Vars inputs;
    for (const ValueId id : typed.inputs) {
      const ValueInfo& input = typed.values[id];
      require(input.is_typed(), "an input has no type");
      inputs.push_back(tracer.input(input.type()));
    }
    return digest_of(tracer.finish(inline_body(body, tracer, inputs, body.graph.outputs)));
  });
}

void expect_same(const TracedBody& general, size_t digest, const TracedBody& particular) {
  if (digest_of(particular.graph) == digest) return;
  const std::optional<size_t> traced = digest_of_trace(particular, particular.graph);
  if (particular.depends_on_shapes && (!traced || traced == digest_of_trace(general, particular.graph))) return;
  std::string types;
  for (const ValueId input : particular.graph.inputs) types += " " + type_text(particular.graph.values[input]);
  fail(Status::Unsupported,
       "the op cannot be saved, as its function does something else for{} use ops.shape_of for a size that may vary, "
       "and "
       "pass what changes as an input or an attribute",
       types);
}

}  // namespace

Graph general_trace(const TracedBodies& bodies, const Request& request) {
  const auto holds_for_inputs = [&](const auto& test) {
    return std::ranges::all_of(request.inputs,
                               [&](const std::optional<ValueInfo>& input) { return !input || test(*input); });
  };
  const bool has_dtypes = holds_for_inputs([](const ValueInfo& input) { return input.dtype.has_value(); });
  const bool has_sizes = holds_for_inputs(
      [](const ValueInfo& input) { return input.shape && std::ranges::count(*input.shape, Dim(kAnySize)) == 0; });
  const auto serves_all = [&](const TracedBody& each) { return has_dtypes && (has_sizes || !each.depends_on_shapes); };
  const auto as_it_runs = [&](const TracedBody& each) {
    if (bodies.replaces_another(each))
      fail(Status::Unsupported, "the op cannot be saved, as its function has given two bodies for the same call");
    return for_shapes_of(request, each.graph);
  };

  const std::vector<std::shared_ptr<const TracedBody>> known = bodies.known_for(request);
  if (!known.empty() && serves_all(*known.front())) return as_it_runs(*known.front());
  TracedBody general = bodies.trace(request);
  if (serves_all(general) && known.empty()) return as_it_runs(*bodies.remember(std::move(general)));

  const size_t digest = digest_of(general.graph);
  for (const std::shared_ptr<const TracedBody>& each : known) expect_same(general, digest, *each);
  for (const Request& probe : general.depends_on_shapes ? probes_of(request) : std::vector<Request>()) {
    if (const auto particular = attempt([&] { return bodies.trace(probe); })) expect_same(general, digest, *particular);
  }
  return std::move(general.graph);
}

}  // namespace ndg::core
