#include <set>

#include "formats/samediff/definitions.h"
#include "formats/samediff/node_writer.h"
#include "formats/samediff/writer.h"
#include "graph/build/graph_builder.h"
#include "graph/custom/digest.h"
#include "graph/custom/general_trace.h"
#include "graph/custom/user_ops.h"

namespace ndg::core::samediff {
namespace {

using flatbuffers::Offset;
using Calls = std::vector<std::pair<const UserOp*, std::vector<std::pair<std::string, Request>>>>;

ValueInfo type_only(const ValueInfo& value) { return {.dtype = value.dtype, .shape = value.shape}; }

// Lists each op in the order of its first use, with the name and the request of each of its nodes.
void find_calls(const Graph& graph, Calls& calls) {
  for (const Node& node : graph.nodes) {
    for (const Region& region : node.regions) find_calls(*region.graph, calls);
    const UserOp* user = node.op != nullptr ? user_op_behind(*node.op) : nullptr;
    if (user == nullptr) continue;
    if (!user->body) {
      require(find_users_op(user->declaration.name) == &user->declaration,
              "{}: a file knows a kernel only by its name, and another op has replaced this one", node.describe());
      continue;
    }
    auto own = std::ranges::find(calls, user, &Calls::value_type::first);
    if (own == calls.end()) own = calls.insert(own, {user, {}});
    // A derived op needs only what the node that it was derived from does.
    if (node.op == &user->declaration) own->second.emplace_back(node.describe(), request_of(graph, node));
  }
}

std::string identity_of(const Request& request) {
  std::string text = request.key();
  for (const std::optional<ValueInfo>& input : request.inputs) text += input ? type_text(*input) : ";";
  return text;
}

Request for_gradient(Request request, const Graph& body) {
  request.results = body.outputs.size();
  for (int copy = 0; copy < 2; ++copy) {
    for (const ValueId result : body.outputs) request.inputs.emplace_back(type_only(body.values[result]));
  }
  return request;
}

class DefinitionWriter {
 public:
  explicit DefinitionWriter(const UserOp& op) : op_(op) {}

  void add(const Request& request) {
    if (!seen_.insert(identity_of(request)).second) return;
    const Graph body = general_trace(*op_.body, request);
    bodies_.push_back(write(request, body));
    if (!op_.gradient) return;
    const Request backward = for_gradient(request, body);
    gradients_.push_back(write(backward, general_trace(*op_.gradient, backward)));
  }

  std::string finish() {
    const OpDecl& op = op_.declaration;
    std::vector<std::string> inputs;
    std::ranges::transform(op.input_specs, std::back_inserter(inputs), &InputSpec::name);
    std::vector<std::string> attributes;
    std::vector<int8_t> types;
    for (const AttributeSpec& spec : op.attribute_specs) {
      attributes.push_back(spec.name);
      types.push_back(static_cast<int8_t>(spec.type));
    }
    out_.Finish(CreateDefinition(out_, out_.CreateString(op.name), out_.CreateVectorOfStrings(inputs), op.is_variadic(),
                                 out_.CreateVectorOfStrings(attributes), out_.CreateVector(types),
                                 out_.CreateVector(bodies_), op_.gradient ? out_.CreateVector(gradients_) : 0));
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
  }

 private:
  Offset<SavedBody> write(const Request& request, const Graph& graph) {
    const std::string bytes = graph_to_bytes(graph);
    const std::vector<uint8_t> contents(bytes.begin(), bytes.end());
    std::vector<uint8_t> present;
    present.reserve(request.inputs.size());
    for (const std::optional<ValueInfo>& input : request.inputs) present.push_back(input ? 1 : 0);
    const std::vector<Offset<FlatProperty>> attributes =
        NodeWriter(out_, arrays_, graph).properties(request.attributes);
    return CreateSavedBodyDirect(out_, &attributes, &present, &contents);
  }

  const UserOp& op_;
  flatbuffers::FlatBufferBuilder out_;
  ArrayWriter arrays_{out_, false};
  std::set<std::string> seen_;
  std::vector<Offset<SavedBody>> bodies_;
  std::vector<Offset<SavedBody>> gradients_;
};

}  // namespace

std::vector<SavedOp> define_users_ops(const Graph& graph) {
  Calls calls;
  find_calls(graph, calls);
  if (calls.empty()) return {};
  // An ONNX model says little about its values, and a body may ask.
  calls.clear();
  find_calls(GraphBuilder(graph).finish({}, {}), calls);

  std::vector<SavedOp> saved;
  for (const auto& [user, requests] : calls) {
    SavedOp& op = saved.emplace_back(SavedOp{&user->declaration, user->definition});
    if (!op.definition.empty()) continue;
    const Nesting nesting;
    DefinitionWriter writer(*user);
    for (const auto& [node, request] : requests)
      with_context([&] { return node + ", traced for a file, in which a size that may vary is unknown"; },
                   [&] { writer.add(request); });
    op.definition = writer.finish();
  }
  return saved;
}

}  // namespace ndg::core::samediff
