#include "formats/samediff/reader.h"

#include <map>
#include <ranges>
#include <unordered_map>

#include "formats/dl4j/archive.h"
#include "formats/samediff/array.h"
#include "formats/samediff/declared_dtypes.h"
#include "formats/samediff/definitions.h"
#include "formats/samediff/dialects.h"
#include "formats/samediff/frames.h"
#include "formats/samediff/node.h"
#include "formats/samediff/ordering.h"
#include "formats/samediff/sparse_constants.h"
#include "formats/samediff/verify.h"
#include "graph/build/missing_ops.h"

namespace ndg::core::samediff {
namespace {

using flatbuffers::GetString;
using flatbuffers::VectorLength;
using Role = ValueInfo::Role;

template <typename... Args>
void check_file(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition)
    fail(Status::BadFile, "the SameDiff graph is damaged: {}", fmt::format(format, std::forward<Args>(args)...));
}

template <typename T>
auto each(const flatbuffers::Vector<flatbuffers::Offset<T>>* list) {
  return std::views::iota(0U, static_cast<unsigned>(VectorLength(list))) |
         std::views::transform([list](unsigned i) { return list->Get(i); });
}

size_t saved_size(const NDArray& array) {
  if (array.dtype() != DType::Utf8) return array.buffer()->bytes();
  const ArrayAccess texts = ArrayAccess::read(array);
  size_t bytes = 0;
  for (const std::string& text : std::span(texts.as<std::string>(), texts.count())) bytes += text.size() + 1;
  return bytes;
}

class Reader {
 public:
  // A node and its output may share the string that names them.
  explicit Reader(const std::string& bytes) : flat_(verified_graph(bytes)), bytes_left_(2 * bytes.size()) {
    if (flat_.extension() == nullptr) return;
    appended_ = std::string_view(bytes).substr(std::min<size_t>(flat_.extension()->graph_bytes(), bytes.size()));
    for (const OwnNode* own : each(flat_.extension()->nodes())) own_nodes_[own->id()] = own;
    for (const NestedDefinition* nested : each(flat_.extension()->definitions())) {
      spend(2 * VectorLength(nested->bytes()));
      const std::vector<char> definition = elements<char>(nested->bytes());
      defined_.push_back(&held_.emplace_back(read_definition({definition.begin(), definition.end()}))->declaration);
    }
  }

  Graph read(bool allows_missing_ops) {
    if (!allows_missing_ops) check_ops_are_known();
    for (const FlatVariable* variable : *flat_.variables()) {
      with_context([&] { return fmt::format("variable '{}'", GetString(variable->name())); },
                   [&] { add_variable(*variable); });
    }
    for (const FlatNode* saved : each(flat_.nodes())) {
      Node& node = graph_.nodes.emplace_back(Node{.name = GetString(saved->name()), .op = op_in(*saved)});
      if (node.op == nullptr)
        node = missing_node(node.name, GetString(saved->op_name()), "unknown op " + describe_unknown(*saved), {}, {});
      hold_op_of(node);
      with_context([&] { return node.describe(); }, [&] { fill_node(node, *saved); });
    }
    for (const FlatVariable* variable : *flat_.variables()) {
      for (const ValueId awaited : known_values(variable->control_deps()))
        waits_.emplace(by_name_.at(variable->name()->str()), awaited);
    }
    read_training();
    if (flat_.extension() != nullptr) read_declarations(*flat_.extension());
    FramedGraph framed{std::move(graph_), std::move(waits_)};
    const ValueIds lists = thread_lists(framed);
    if (!is_own_file()) forget_wrong_dtypes(framed.graph, misdeclared_entries(framed.graph), custom_results_);
    keep_awaited_effects(framed);
    Graph graph = lift_frames(std::move(framed));
    if (lists.empty() || !graph.outputs.empty()) return graph;
    // A list that nothing reads is no result.
    std::ranges::copy_if(graph.unread_values(), std::back_inserter(graph.outputs), [&](ValueId id) {
      return !graph.values[id].name.empty() && !std::ranges::binary_search(lists, id);
    });
    return graph;
  }

 private:
  bool is_own_file() const { return flat_.extension() != nullptr; }

  // Many tables can point at one long vector, so a small file could otherwise fill the memory.
  void spend(size_t bytes) {
    check_file(bytes <= bytes_left_,
               "it refers to the same data so often that reading it would take more memory than its size allows");
    bytes_left_ -= bytes;
  }

  const OpDecl* op_in(const FlatNode& node) const {
    const auto own = own_nodes_.find(node.id());
    if (own != own_nodes_.end()) return find_op(*own->second, defined_);
    // We save ND4J's op under its longer name, so in our files these are the approximation by tanh and its derivative.
    const std::string name = GetString(node.op_name());
    if (is_own_file() && name.starts_with("precise_gelu")) return Registry::get().find(name);
    return find_op(node);
  }

  std::string describe_unknown(const FlatNode& node) const {
    const auto own = own_nodes_.find(node.id());
    if (own == own_nodes_.end() || GetString(own->second->dialect()) != kUsersDialect) return describe_op(node);
    return fmt::format("'{}' (a user's kernel: register it, or load its plug-in, first)", GetString(own->second->op()));
  }

  void check_ops_are_known() const {
    std::map<std::string, std::string> unknown;
    for (const FlatNode* node : each(flat_.nodes())) {
      if (op_in(*node) == nullptr) unknown.emplace(describe_unknown(*node), GetString(node->name()));
    }
    std::vector<std::string> lines;
    lines.reserve(unknown.size());
    for (const auto& [op, node] : unknown) lines.push_back(fmt::format("{} in node '{}'", op, node));
    if (!lines.empty()) fail(Status::Unsupported, "unknown op {}", fmt::join(lines, "; unknown op "));
  }

  std::string text_of(const flatbuffers::String* text) {
    spend(VectorLength(text) + 1);
    return GetString(text);
  }

  NDArray array_of(const FlatArray& flat, std::optional<DType> declared = {}) {
    NDArray array = read_array(flat, declared, appended_);
    spend(flat.buffer() != nullptr ? flat.buffer()->size() : array.buffer()->bytes());
    return array;
  }

  // ND4J leaves the names of removed variables in its lists.
  ValueIds known_values(const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* names) {
    ValueIds ids;
    for (const flatbuffers::String* name : each(names)) {
      if (const auto found = by_name_.find(text_of(name)); found != by_name_.end()) ids.push_back(found->second);
    }
    return ids;
  }

  void read_training() {
    graph_.losses = known_values(flat_.loss_variables());
    graph_.training_configuration = GetString(flat_.training_config());
    for (const SavedUpdaterState* saved : each(flat_.updater_state())) {
      UpdaterState& state = graph_.updater_states.emplace_back(UpdaterState{text_of(saved->parameter_name()), {}});
      with_context([&] { return fmt::format("the updater's state for '{}'", state.weight); },
                   [&] {
                     check_file(VectorLength(saved->keys()) == VectorLength(saved->values()),
                                "its keys and arrays differ in number");
                     for (size_t i = 0; i < VectorLength(saved->keys()); ++i)
                       state.arrays.emplace_back(text_of(saved->keys()->Get(i)), array_of(*saved->values()->Get(i)));
                   });
    }
  }

  Dims shape_of(const flatbuffers::Vector<int64_t>* sizes) const {
    check_file(VectorLength(sizes) <= kMaxRank, "a rank is {}", VectorLength(sizes));
    Dims shape;
    for (const int64_t size : elements<int64_t>(sizes)) shape.emplace_back(std::max(size, kAnySize));
    return shape;
  }

  void read_declarations(const Extension& extension) {
    graph_.outputs = known_values(extension.outputs());
    graph_.needs_files = extension.needs_files();
    for (const DeclaredShape* declared : each(extension.shapes())) {
      const auto found = by_name_.find(text_of(declared->variable()));
      check_file(found != by_name_.end() && !graph_.values[found->second].contents.is_present(),
                 "a shape is declared for no input or result");
      ValueInfo& value = graph_.values[found->second];
      value.shape = shape_of(declared->sizes());
      for (const flatbuffers::String* name : each(declared->size_names())) value.size_names.push_back(text_of(name));
    }
    for (const DeclaredContainer* declared : each(extension.containers())) {
      const auto found = by_name_.find(text_of(declared->variable()));
      const auto kind = static_cast<Container::Kind>(declared->kind());
      check_file(found != by_name_.end() && kind <= Container::Kind::MapSequence,
                 "a value has a container of no known kind");
      graph_.values[found->second].container = {kind, declared->is_optional(), checked_dtype(declared->key_dtype())};
    }
    if (extension.metadata() != nullptr)
      graph_.metadata = std::make_shared<Metadata>(metadata_of(*extension.metadata()));
    if (const auto* source = extension.dl4j_source())
      graph_.dl4j_source = std::make_shared<dl4j::Source>(std::string(source->begin(), source->end()));
  }

  Metadata metadata_of(const SavedMetadata& saved) {
    Metadata metadata{text_of(saved.producer()),
                      text_of(saved.producer_version()),
                      text_of(saved.domain()),
                      text_of(saved.description()),
                      text_of(saved.graph_name()),
                      saved.version(),
                      {},
                      {}};
    const std::vector<int64_t> versions = elements<int64_t>(saved.opset_versions());
    check_file(versions.size() == VectorLength(saved.opset_domains()) && VectorLength(saved.properties()) % 2 == 0,
               "its metadata has a key with no value");
    for (size_t i = 0; i < versions.size(); ++i) metadata.opsets[text_of(saved.opset_domains()->Get(i))] = versions[i];
    for (size_t i = 0; i < VectorLength(saved.properties()); i += 2)
      metadata.properties.emplace_back(text_of(saved.properties()->Get(i)), text_of(saved.properties()->Get(i + 1)));
    return metadata;
  }

  void add_variable(const FlatVariable& variable) {
    constexpr std::array kRoles = {Role::Trainable, Role::Constant, Role::Computed, Role::Input};
    const auto type = static_cast<size_t>(variable.variable_type());
    if (type >= kRoles.size())
      fail(Status::Unsupported, "the variable type {} is not supported", static_cast<int>(variable.variable_type()));
    check_file(variable.id() != nullptr && variable.name() != nullptr, "it has no id or no name");
    spend(variable.name()->size());

    ValueInfo info{.name = variable.name()->str(), .role = kRoles.at(type)};
    if (variable.dtype() != 0) info.dtype = checked_dtype(variable.dtype());
    // An empty list is how ND4J saves both a scalar's shape and no shape.
    if (info.role == Role::Input && VectorLength(variable.shape()) > 0) info.shape = shape_of(variable.shape());
    if (info.role == Role::Trainable || info.role == Role::Constant) {
      check_file(variable.array() != nullptr, "it has no array");
      const NDArray array = array_of(*variable.array(), info.dtype);
      info = {info.name, info.role, array.dtype(), to_dims(array.shape()), array};
    }

    const ValueId id = graph_.add_value(info);
    if (info.role == Role::Input) graph_.inputs.push_back(id);
    check_file(by_name_.emplace(info.name, id).second, "another variable has its name");
    check_file(by_id_.emplace(std::pair(variable.id()->first(), variable.id()->second()), id).second,
               "another variable has its id");
  }

  ValueId value_with_id(int node, int output) const {
    const auto found = by_id_.find({node, output});
    check_file(found != by_id_.end(), "no variable has the id ({}, {})", node, output);
    return found->second;
  }

  ValueId output_of(const FlatNode& saved, size_t output) const {
    if (output >= VectorLength(saved.output_names())) return value_with_id(saved.id(), static_cast<int>(output));
    const auto found = by_name_.find(saved.output_names()->Get(output)->str());
    check_file(found != by_name_.end(), "no variable is named '{}'", saved.output_names()->Get(output)->string_view());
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
      check_file(output.role == Role::Computed, "its output '{}' is not marked as one", output.name);
    }

    for (const ValueId awaited : known_values(saved.control_deps())) {
      spend(outputs);
      for (const ValueId output : node.outputs) waits_.emplace(output, awaited);
    }
    if (op_in(saved) == nullptr) {
      node = missing_node(node.name, node.attributes.text("op"), node.attributes.text("reason"), given, node.outputs);
      return;
    }
    const auto own = own_nodes_.find(saved.id());
    if (own != own_nodes_.end()) spend(VectorLength(own->second->operands()));
    node.bind(own != own_nodes_.end() ? read_binding(*own->second, *node.op, given.size())
                                      : bind_nd4j(*node.op, given.size(), arguments_of(saved, node)),
              given);
    for (const AttributeSpec& spec : node.op->attribute_specs) {
      if (spec.type == AttributeType::Array && node.attributes.has(spec.name))
        spend(saved_size(node.attributes.array(spec.name)));
    }
    if (saved.op_type() == kCustomOp) custom_results_.insert(node.outputs[0]);
    if (own != own_nodes_.end()) return;
    // SameDiff gives this op's result the type of its indices, to which its values would be cut.
    if (node.op->name == "compat_sparse_to_dense" && node.inputs.size() > 1 && node.inputs[1] != kAbsent)
      graph_.values[node.outputs[0]].dtype = graph_.values[node.inputs[1]].dtype;
    // ND4J takes the axis before or after the array.
    if (node.op->name == "split" && given.size() == 2 && !is_one_number(given[0]) && is_one_number(given[1]) &&
        !is_own_file())
      std::swap(node.inputs.at(0), node.attribute_inputs.at(0).input);
  }

  bool is_one_number(ValueId id) const {
    const Value& contents = graph_.values[id].contents;
    return contents.is_present() && contents.dense().rank() == 0;
  }

  Nd4jArguments arguments_of(const FlatNode& saved, const Node& node) const {
    Nd4jArguments arguments = read_arguments(saved, *node.op);
    // An op that makes numbers from nothing makes them in the declared dtype, or they would pass through float32.
    const std::optional<DType> declared = graph_.values[node.outputs[0]].dtype;
    const bool is_filled = node.op->name == "fill" && VectorLength(saved.inputs()) < 2 && !arguments.targs.empty();
    if (declared && declared != DType::Utf8 && arguments.dargs.empty() &&
        (is_filled ? arguments.targs[0].fits(*declared) : node.op->name == "range" || node.op->name == "lin_space"))
      arguments.dargs = {*declared};
    // In our files a list of one index keeps its axis, since we save a lone index as an input.
    if (is_own_file() && node.op->name == "gather" && arguments.iargs.size() == 2) {
      arguments.named.emplace_back("index_list", arguments.iargs.back());
      arguments.iargs.pop_back();
    }
    return arguments;
  }

  const FlatGraph& flat_;
  size_t bytes_left_;
  std::string_view appended_;
  std::map<int, const OwnNode*> own_nodes_;
  std::vector<const OpDecl*> defined_;
  std::vector<OpHold> held_;
  std::multimap<ValueId, ValueId> waits_;
  std::set<ValueId> custom_results_;
  Graph graph_;
  std::map<std::pair<int, int>, ValueId> by_id_;
  std::unordered_map<std::string, ValueId> by_name_;
};

}  // namespace

Graph read_graph(std::string&& bytes, bool allows_missing_ops) {
  const std::string owned = std::move(bytes);
  return with_sparse_constants_joined(Reader(owned).read(allows_missing_ops));
}

}  // namespace ndg::core::samediff
