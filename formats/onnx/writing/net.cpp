#include "formats/onnx/writing/net.h"

#include "graph/eager/dispatch.h"

namespace ndg::core::onnx {
namespace {

// An op may make the same table anew for each trace, so arrays are told apart by their elements.
std::string text_of(const NDArray& array) {
  const ArrayAccess elements = ArrayAccess::read(in_c_order(array));
  if (array.dtype() == DType::Utf8)
    return fmt::format("{}{}", array.shape(), std::span(elements.as<std::string>(), array.count()));
  return fmt::format("{}{}", array.dtype(), array.shape())
      .append(elements.as<char>(), array.count() * size_of(array.dtype()));
}

std::string text_of(const Attribute& attribute) {
  return std::visit(
      []<typename T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, NDArray>)
          return text_of(value);
        else if constexpr (std::is_same_v<T, Subgraph>)
          return format_as(*value);
        else if constexpr (std::is_same_v<T, SavedType>)
          return value.bytes;
        else
          return fmt::format("{}", value);
      },
      attribute);
}

std::string key_of(const NodeProto& node) {
  std::string key = fmt::format("{} {} {}", node.domain, node.op, node.inputs);
  for (const auto& [name, attribute] : node.attributes) key += fmt::format(" {}={}", name, text_of(attribute));
  return key;
}

bool has_subgraph(const NodeProto& node) {
  return std::ranges::any_of(node.attributes,
                             [](const auto& each) { return std::holds_alternative<Subgraph>(each.second); });
}

}  // namespace

std::string format_as(const GraphProto& graph) {
  std::string text;
  for (const auto& [name, array] : graph.initializers) text += fmt::format("{:?} = {}\n", name, text_of(array));
  for (const NodeProto& node : graph.nodes) text += fmt::format("{} = {}\n", node.outputs, key_of(node));
  for (const ValueInfo& output : graph.outputs) text += fmt::format("gives {:?}\n", output.name);
  return text;
}

Name Net::new_name(std::string_view kind) {
  while (true) {
    Name name = fmt::format("{}/{}_{}", stem_, kind, names_made_++);
    if (!reserved_.contains(name)) return name;
  }
}

const Names* Net::find(const std::string& key) const {
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.known.find(key); found != scope.known.end()) return &found->second;
  }
  return nullptr;
}

Name Net::add(std::string op, Names inputs, AttributeList attributes) {
  return add({std::move(op), std::move(inputs), {}, std::move(attributes)}, 1).front();
}

Names Net::add(NodeProto node, size_t outputs) {
  while (!node.inputs.empty() && node.inputs.back().empty() && node.op != "Loop") node.inputs.pop_back();
  const bool may_be_shared = !node.op.starts_with("Random") && !has_subgraph(node) && node.name.empty();
  const std::string key = may_be_shared ? key_of(node) : "";
  if (const Names* known = may_be_shared ? find(key) : nullptr) return *known;
  for (size_t i = 0; i < outputs; ++i) node.outputs.push_back(new_name(node.op));
  if (node.name.empty()) node.name = node.outputs.front();
  if (may_be_shared) scopes_.back().known[key] = node.outputs;
  return graph().nodes.emplace_back(std::move(node)).outputs;
}

// Our casts to float8 overflow as IEEE's do, where ONNX's saturate by default.
Name Net::cast(const Name& x, DType to) {
  AttributeList attributes = {{"to", info_of(to).onnx_code}};
  if (is_floating(to) && info_of(to).bits == 8) attributes.emplace_back("saturate", 0);
  return add("Cast", {x}, std::move(attributes));
}

Name Net::constant(const NDArray& array) {
  const std::string key = text_of(array);
  if (const Names* known = find(key)) return known->front();
  const Name name = graph().initializers.emplace_back(new_name("constant"), array).first;
  scopes_.back().known[key] = {name};
  return name;
}

Name Net::scalar(Scalar number, DType dtype) { return constant(array_of_scalars({number}, dtype, {})); }

Name Net::integers(const Axes& values) {
  return constant(array_of_scalars({values.begin(), values.end()}, DType::Int64, {std::ssize(values)}));
}

// A subgraph may not give a value from outside it, or one value twice, so each output is made anew.
Subgraph Net::subgraph(std::vector<ValueInfo> inputs, const std::function<Names()>& body) {
  scopes_.emplace_back().graph.inputs = std::move(inputs);
  for (const Name& result : body()) {
    const Name output = new_name("output");
    graph().nodes.push_back({.op = "Identity", .inputs = {result}, .outputs = {output}, .name = output});
    graph().outputs.push_back({.name = output});
  }
  auto whole = std::make_shared<const GraphProto>(std::move(graph()));
  scopes_.pop_back();
  return whole;
}

Names Net::append(Net&& other, Names results, const Names& wanted) {
  GraphProto added = std::move(other).graph();
  std::unordered_map<Name, Name*> unread;
  for (NodeProto& node : added.nodes) {
    if (has_subgraph(node)) unread.clear();
    for (const Name& input : node.inputs) unread.erase(input);
    for (Name& output : node.outputs) unread[output] = &output;
  }
  std::unordered_map<Name, Name> renamed;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (const auto found = unread.extract(results[i])) renamed[results[i]] = *found.mapped() = wanted[i];
    if (const auto found = renamed.find(results[i]); found != renamed.end()) results[i] = found->second;
  }
  std::ranges::move(added.nodes, std::back_inserter(graph().nodes));
  std::ranges::move(added.initializers, std::back_inserter(graph().initializers));
  return results;
}

}  // namespace ndg::core::onnx
