#include "formats/samediff/reader.h"

#include <map>
#include <unordered_map>

#include "formats/samediff_array.h"
#include "formats/samediff_node.h"
#include "formats/samediff_verify.h"

namespace ndg::core::samediff {
namespace {

using flatbuffers::GetString;
using flatbuffers::VectorLength;
using Role = ValueInfo::Role;

template <typename... Args>
void expect_sound(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition)
    fail(Status::BadFile, "the SameDiff graph is damaged: {}", fmt::format(format, std::forward<Args>(args)...));
}

void check_ops_are_known(const FlatGraph& flat) {
  std::map<std::string, std::string> unknown;
  for (size_t i = 0; i < VectorLength(flat.nodes()); ++i) {
    const FlatNode& node = *flat.nodes()->Get(i);
    if (find_op(node) == nullptr) unknown.emplace(describe_op(node), GetString(node.name()));
  }
  std::vector<std::string> lines;
  lines.reserve(unknown.size());
  for (const auto& [op, node] : unknown) lines.push_back(fmt::format("{} in node '{}'", op, node));
  if (!lines.empty()) fail(Status::Unsupported, "unknown op {}", fmt::join(lines, "; unknown op "));
}

class Reader {
 public:
  explicit Reader(size_t file_size) : bytes_left_(file_size) {}

  Graph read(const FlatGraph& flat) {
    for (const FlatVariable* variable : *flat.variables()) {
      with_context([&] { return fmt::format("variable '{}'", GetString(variable->name())); },
                   [&] { add_variable(*variable); });
    }
    for (size_t i = 0; i < VectorLength(flat.nodes()); ++i) {
      const FlatNode& saved = *flat.nodes()->Get(i);
      Node& node = graph_.nodes.emplace_back(Node{.name = GetString(saved.name()), .op = find_op(saved)});
      with_context([&] { return node.describe(); }, [&] { fill_node(node, saved); });
    }
    for (size_t i = 0; i < VectorLength(flat.loss_variables()); ++i) {
      const std::string name = flat.loss_variables()->Get(i)->str();
      spend(name.size() + 1);
      if (const auto found = by_name_.find(name); found != by_name_.end()) graph_.losses.push_back(found->second);
    }
    graph_.sort_nodes();
    return std::move(graph_);
  }

 private:
  // Many tables can point at one long vector, so a small file could otherwise fill the memory.
  void spend(size_t bytes) {
    expect_sound(bytes <= bytes_left_, "its parts add up to more than the whole");
    bytes_left_ -= bytes;
  }

  void add_variable(const FlatVariable& variable) {
    constexpr std::array kRoles = {Role::Trainable, Role::Constant, Role::Computed, Role::Input};
    const auto type = static_cast<size_t>(variable.variable_type());
    if (type >= kRoles.size())
      fail(Status::Unsupported, "the variable type {} is not supported", static_cast<int>(variable.variable_type()));
    expect_sound(variable.id() != nullptr && variable.name() != nullptr, "it has no id or no name");
    spend(variable.name()->size());

    ValueInfo info{.name = variable.name()->str(), .role = kRoles.at(type)};
    if (variable.dtype() != 0) info.dtype = checked_dtype(variable.dtype());
    // An empty list is how ND4J saves both a scalar's shape and no shape.
    if (info.role == Role::Input && VectorLength(variable.shape()) > 0) {
      expect_sound(variable.shape()->size() <= kMaxRank, "its rank is {}", variable.shape()->size());
      Dims& shape = info.shape.emplace();
      for (const int64_t size : elements<int64_t>(variable.shape())) shape.emplace_back(std::max(size, kAnySize));
    }
    if (info.role == Role::Trainable || info.role == Role::Constant) {
      expect_sound(variable.array() != nullptr, "it has no array");
      spend(VectorLength(variable.array()->buffer()));
      const NDArray array = read_array(*variable.array(), info.dtype);
      info = {info.name, info.role, array.dtype(), to_dims(array.shape()), array};
    }

    const ValueId id = graph_.add_value(info);
    if (info.role == Role::Input) graph_.inputs.push_back(id);
    expect_sound(by_name_.emplace(info.name, id).second, "another variable has its name");
    expect_sound(by_id_.emplace(std::pair(variable.id()->first(), variable.id()->second()), id).second,
                 "another variable has its id");
  }

  ValueId value_with_id(int node, int output) const {
    const auto found = by_id_.find({node, output});
    expect_sound(found != by_id_.end(), "no variable has the id ({}, {})", node, output);
    return found->second;
  }

  ValueId output_of(const FlatNode& saved, size_t output) const {
    if (output >= VectorLength(saved.output_names())) return value_with_id(saved.id(), static_cast<int>(output));
    const auto found = by_name_.find(saved.output_names()->Get(output)->str());
    expect_sound(found != by_name_.end(), "no variable is named '{}'",
                 saved.output_names()->Get(output)->string_view());
    return found->second;
  }

  void fill_node(Node& node, const FlatNode& saved) {
    const size_t outputs =
        std::max({VectorLength(saved.output_names()), VectorLength(saved.output_positions()), size_t{1}});
    spend(node.name.size() + outputs + VectorLength(saved.inputs()) + VectorLength(saved.iargs()) +
          VectorLength(saved.targs()) + VectorLength(saved.dimensions()));
    ValueIds given;
    for (size_t i = 0; i < VectorLength(saved.inputs()); ++i) {
      given.push_back(value_with_id(saved.inputs()->Get(i)->first(), saved.inputs()->Get(i)->second()));
    }
    for (size_t i = 0; i < outputs; ++i) {
      const ValueInfo& output = graph_.values[node.outputs.emplace_back(output_of(saved, i))];
      expect_sound(output.role == Role::Computed, "its output '{}' is not marked as one", output.name);
    }

    Binding binding = bind_nd4j(*node.op, given.size(), read_arguments(saved, *node.op));
    node.attributes = std::move(binding.attributes);
    for (const int operand : binding.operands) node.inputs.push_back(operand == kAbsent ? kAbsent : given[operand]);
    for (const auto& [attribute, input] : binding.attribute_inputs)
      node.attribute_inputs.push_back({attribute, given[input]});
  }

  size_t bytes_left_;
  Graph graph_;
  std::map<std::pair<int, int>, ValueId> by_id_;
  std::unordered_map<std::string, ValueId> by_name_;
};

}  // namespace

Graph read_graph(const std::string& bytes) {
  const FlatGraph& flat = verified_graph(bytes);
  check_ops_are_known(flat);
  // A node and its output may share the string that names them.
  return Reader(2 * bytes.size()).read(flat);
}

}  // namespace ndg::core::samediff
