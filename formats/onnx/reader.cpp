#include "formats/onnx/reader.h"

#include <unordered_set>

#include "formats/onnx/lowering.h"
#include "formats/onnx/old_opsets.h"
#include "formats/onnx/rewrites.h"
#include "formats/onnx/seeded_draws.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/trainables.h"
#include "graph/build/missing_ops.h"
#include "graph/build/optional_inputs.h"
#include "graph/custom/user_ops.h"
#include "libnd4j/platform/files.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// Functions that each call the next twice would otherwise make a small file into any number of nodes.
constexpr int64_t kMaxNodes = 1 << 19;
// They could also make any amount of names and constants. Their calls may come to this, plus a multiple of the file's
// size.
constexpr size_t kBytesForCalls = 64 << 20;
constexpr size_t kFileSizesForCalls = 4;
constexpr size_t kBytesForName = 16;
// A subgraph is in an attribute of a node, and the innermost has values with types.
constexpr uint16_t kMaxMessageDepth = 3 * kMaxRegionDepth + 10;
constexpr int64_t kFirstIrWithOpsets = 3;

using Opsets = std::map<std::string, int64_t>;

// A scope holds the names of one graph, subgraph or call of a function.
struct Scope {
  RegionBuilder& builder;
  const Opsets& opsets;
  int depth = 0;
  Scope* outer = nullptr;  // A function sees no outer names.
  std::string prefix{};
  SavedAttributes arguments{};
  std::unordered_map<std::string_view, ValueId> values{};

  ValueId find(std::string_view name) {
    if (name.empty()) return kAbsent;
    if (const auto found = values.find(name); found != values.end()) return found->second;
    check_file(outer != nullptr, "nothing gives the value '{}'", name);
    const ValueId id = outer->find(name);
    return id == kAbsent ? id : builder.capture_from(outer->builder, id);
  }

  ValueId declare(std::string_view name) {
    const auto [known, is_new] = values.try_emplace(name);
    if (is_new) known->second = builder.add_computed(prefix + std::string(name));
    return known->second;
  }
};

template <typename Message>
size_t saved_size(char* (*serialize)(const Message*, int, upb_Arena*, size_t*), const Message* message) {
  const Arena arena;
  size_t size = 0;
  serialize(message, static_cast<int>(upb_EncodeOptions_MaxDepth(kMaxMessageDepth)), arena.get(), &size);
  return size;
}

// The standard domain has two names, and any may be imported more than once.
Opsets with_imports(Opsets inherited, std::span<const ndg_onnx_Opset* const> imports) {
  Opsets opsets;
  for (const ndg_onnx_Opset* opset : imports) {
    int64_t& highest = opsets[std::string(standard_as_empty(text(ndg_onnx_Opset_domain(opset))))];
    highest = std::max(highest, ndg_onnx_Opset_version(opset));
  }
  opsets.merge(inherited);
  return opsets;
}

Metadata metadata_of(const ndg_onnx_Model* model, const Opsets& opsets) {
  const auto field = [&](upb_StringView (*get)(const ndg_onnx_Model*)) { return std::string(text(get(model))); };
  Metadata metadata{field(ndg_onnx_Model_producer),
                    field(ndg_onnx_Model_producer_version),
                    field(ndg_onnx_Model_domain),
                    field(ndg_onnx_Model_description),
                    std::string(text(ndg_onnx_Graph_name(ndg_onnx_Model_graph(model)))),
                    ndg_onnx_Model_version(model),
                    opsets,
                    {}};
  for (const ndg_onnx_Entry* entry : each(ndg_onnx_Model_properties, model))
    metadata.properties.emplace_back(text(ndg_onnx_Entry_key(entry)), text(ndg_onnx_Entry_value(entry)));
  return metadata;
}

// Outside the standard domain a user's op comes before ours, as the model's own function does.
const OpDecl* find_op(const SavedNode& saved) {
  const std::string name = saved.full_name();
  const bool is_named_plainly = saved.op.find_first_of(".(") == std::string_view::npos;
  const OpDecl* own = is_named_plainly ? dialect().find(name) : nullptr;
  if (own != nullptr && saved.domain.empty()) return own;
  if (const OpDecl* users = find_users_op(name)) return users;
  return saved.domain.empty() ? dialect().find("onnxruntime." + name) : own;
}

std::unordered_set<std::string_view> first_inputs_of(const ndg_onnx_Graph* graph, std::string_view op) {
  std::unordered_set<std::string_view> names;
  for (const ndg_onnx_Node* node : each(ndg_onnx_Graph_nodes, graph)) {
    const auto inputs = each(ndg_onnx_Node_inputs, node);
    if (text(ndg_onnx_Node_op(node)) == op && !inputs.empty()) names.insert(text(inputs[0]));
  }
  return names;
}

// This is the part of a file that is being read.
struct Source {
  std::string describe() const {
    return op.empty() ? fmt::format("{} '{}'", kind, name) : fmt::format("{} '{}' ({})", kind, name, op);
  }

  std::string_view kind;
  std::string name;
  std::string_view op{};
  std::vector<std::string_view> inputs{};
  std::vector<std::string_view> outputs{};
};

class Reader {
 public:
  Reader(const ndg_onnx_Model* model, size_t file_size, const Path& path)
      : model_(model), files_{path}, most_bytes_in_calls_(kBytesForCalls + kFileSizesForCalls * file_size) {
    for (const ndg_onnx_Function* function : each(ndg_onnx_Model_functions, model)) {
      functions_[{standard_as_empty(text(ndg_onnx_Function_domain(function))), text(ndg_onnx_Function_name(function)),
                  text(ndg_onnx_Function_overload(function))}] = function;
    }
  }

  Graph read() {
    const ndg_onnx_Graph* saved = ndg_onnx_Model_graph(model_);
    const auto opsets = each(ndg_onnx_Model_opsets, model_);
    const bool predates_opsets = ndg_onnx_Model_ir_version(model_) < kFirstIrWithOpsets;
    check_file(saved != nullptr && (predates_opsets || !opsets.empty()), "the ONNX model is truncated: it has no {}",
               saved == nullptr ? "graph" : "opset");
    RegionBuilder builder;
    const Opsets versions = with_imports(predates_opsets ? Opsets{{"", kOldestOpset}} : Opsets(), opsets);
    builder.graph.metadata = std::make_shared<Metadata>(metadata_of(model_, versions));
    Scope scope{builder, versions};
    read_initializers(saved, scope);
    const OptionalInputs optional = read_inputs(saved, scope);
    builder.graph.outputs = read_nodes_and_outputs(saved, scope);
    rewrite_nodes(builder);
    add_optional_inputs(builder.graph, optional);
    builder.graph.sort_nodes();
    number_trips_for_seeded_draws(builder.graph);
    ValueIds initializers;
    for (const ndg_onnx_Tensor* tensor : each(ndg_onnx_Graph_initializers, saved))
      initializers.push_back(scope.find(text(ndg_onnx_Tensor_name(tensor))));
    mark_trainables(builder.graph, std::move(initializers));
    return std::move(builder.graph);
  }

 private:
  // What is unsupported gets a missing node in its place, and reading goes on.
  template <typename Action>
  void attempt(Scope& scope, const Source& source, const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      if (error.status() != Status::Unsupported) fail(error.status(), "{}: {}", source.describe(), error.what());
      const auto find_all = [&](const std::vector<std::string_view>& names) {
        ValueIds ids;
        for (const std::string_view name : names) {
          if (!name.empty()) ids.push_back(scope.find(name));
        }
        return ids;
      };
      ValueIds outputs = find_all(source.outputs);
      if (outputs.empty()) outputs.push_back(scope.builder.add_computed());
      scope.builder.graph.nodes.push_back(missing_node(source.name,
                                                       std::string(source.op.empty() ? source.kind : source.op),
                                                       error.what(), find_all(source.inputs), outputs));
    }
  }

  template <typename Action>
  void attempt(Scope& scope, const SavedNode& saved, const Action& action) {
    attempt(scope, {"node", scope.prefix + saved.name, saved.op, saved.inputs, saved.outputs}, action);
  }

  void spend_on_calls(size_t bytes) {
    check_file((bytes_in_calls_ += bytes) <= most_bytes_in_calls_,
               "the model's functions come to more than {} bytes once they are written out", most_bytes_in_calls_);
  }

  void spend_on_node_in_call(const ndg_onnx_Node* node, const SavedNode& saved, const Scope& scope) {
    spend_on_calls(saved_size(ndg_onnx_Node_serialize_ex, node) + scope.prefix.size() * (saved.outputs.size() + 1));
    // These may be the caller's.
    for (const auto& [name, attribute] : saved.attributes)
      spend_on_calls(saved_size(ndg_onnx_Attribute_serialize_ex, attribute));
  }

  // Only an output that is declared sparse, and the one op that takes a sparse matrix, get one.
  void read_sparse_initializers(const ndg_onnx_Graph* saved, Scope& scope) {
    std::unordered_set<std::string_view> wanted = first_inputs_of(saved, "SparseToDenseMatMul");
    for (const ndg_onnx_Value* output : each(ndg_onnx_Graph_outputs, saved)) {
      if (ndg_onnx_Value_has_type(output) && ndg_onnx_Type_has_sparse(ndg_onnx_Value_type(output)))
        wanted.insert(text(ndg_onnx_Value_name(output)));
    }
    for (const ndg_onnx_SparseTensor* tensor : each(ndg_onnx_Graph_sparse_initializers, saved)) {
      check_file(ndg_onnx_SparseTensor_has_values(tensor), "a sparse initializer has no values");
      const std::string_view name = text(ndg_onnx_Tensor_name(ndg_onnx_SparseTensor_values(tensor)));
      read_initializer(name, scope, [&] { return read_sparse_tensor(tensor, files_, wanted.contains(name)); });
    }
  }

  template <typename Read>
  void read_initializer(std::string_view name, Scope& scope, const Read& read) {
    spend_on_calls(scope.prefix.size());
    if (scope.values.contains(name)) return;
    const ValueId id = scope.declare(name);
    attempt(scope, {"initializer", std::string(name), {}, {}, {name}},
            [&] { scope.builder.make_constant(id, read()); });
  }

  void read_initializers(const ndg_onnx_Graph* saved, Scope& scope) {
    const std::unordered_set<std::string_view> tables = first_inputs_of(saved, "Gather");
    for (const ndg_onnx_Tensor* tensor : each(ndg_onnx_Graph_initializers, saved)) {
      const std::string_view name = text(ndg_onnx_Tensor_name(tensor));
      read_initializer(name, scope, [&] { return read_tensor(tensor, files_, tables.contains(name)); });
      // A function's may be read again.
      if (scope.prefix.empty()) discard_pages(text(ndg_onnx_Tensor_raw(tensor)));
    }
    read_sparse_initializers(saved, scope);
  }

  // Returns the inputs that have an initializer. They stay weights, since older exporters list every weight as an
  // input.
  OptionalInputs read_inputs(const ndg_onnx_Graph* saved, Scope& scope) {
    OptionalInputs optional;
    for (const ndg_onnx_Value* input : each(ndg_onnx_Graph_inputs, saved)) {
      const std::string_view name = text(ndg_onnx_Value_name(input));
      const auto [known, is_new] = scope.values.try_emplace(name);
      const ValueId id = is_new ? known->second = scope.builder.add_input(std::string(name)) : known->second;
      std::vector<ValueInfo>& values = scope.builder.graph.values;
      ValueInfo declared;
      attempt(scope, {"input", std::string(name)}, [&] { read_declared_type(input, is_new ? values[id] : declared); });
      if (values[id].contents.is_present()) optional[id] = declared.shape;
    }
    return optional;
  }

  ValueIds read_nodes_and_outputs(const ndg_onnx_Graph* saved, Scope& scope) {
    read_nodes(each(ndg_onnx_Graph_nodes, saved), scope);
    ValueIds outputs;
    for (const ndg_onnx_Value* output : each(ndg_onnx_Graph_outputs, saved)) {
      const std::string_view name = text(ndg_onnx_Value_name(output));
      attempt(scope, {"output", std::string(name)}, [&] {
        const ValueId id = outputs.emplace_back(scope.find(name));
        check_file(id != kAbsent, "it has no value");
        ValueInfo& info = scope.builder.graph.values[id];
        if (info.role == ValueInfo::Role::Computed) read_declared_type(output, info);
        if (info.contents.is_sparse()) info.container.kind = Container::Kind::SparseTensor;
      });
    }
    return outputs;
  }

  // Every output is declared first, since not all files have their nodes in order.
  void read_nodes(std::span<const ndg_onnx_Node* const> nodes, Scope& scope) {
    nodes_read_ += std::ssize(nodes) + 1;
    check_file(nodes_read_ <= kMaxNodes, "the model has more than {} nodes", kMaxNodes);
    check_file(scope.depth <= kMaxRegionDepth, "functions and subgraphs nest more than {} deep", kMaxRegionDepth);
    std::vector<SavedNode> computing;
    for (const ndg_onnx_Node* node : nodes) {
      SavedNode saved(node, scope.arguments);
      if (!scope.prefix.empty()) spend_on_node_in_call(node, saved, scope);
      for (const std::string_view output : saved.outputs) {
        if (output.empty()) continue;
        const ValueId id = scope.declare(output);
        check_file(id != kAbsent && scope.builder.graph.values[id].role == ValueInfo::Role::Computed,
                   "node '{}' gives '{}', which has a value already", saved.name, output);
      }
      const auto read = [&] {
        const NDArray contents = read_constant(saved, files_);
        scope.builder.make_constant(scope.find(saved.outputs[0]), contents);
      };
      if (saved.is("Constant")) {
        attempt(scope, saved, read);
      } else {
        computing.push_back(std::move(saved));
      }
    }
    for (const SavedNode& saved : computing) attempt(scope, saved, [&] { read_node(saved, scope); });
  }

  void read_node(const SavedNode& saved, Scope& scope) {
    RegionBuilder& builder = scope.builder;
    Lowering lowering{
        saved, builder, {}, {}, [&](const ndg_onnx_Graph* body, RegionBuilder& into, const ValueIds& arguments) {
          return read_body(body, into, arguments, scope);
        }};
    for (const std::string_view name : saved.inputs) lowering.inputs.push_back(scope.find(name));
    for (const std::string_view name : saved.outputs)
      lowering.outputs.push_back(name.empty() ? builder.add_computed() : scope.find(name));
    builder.node_name = scope.prefix + saved.name;

    const bool is_standard = saved.domain.empty() && dialect().find(saved.op) != nullptr;
    if (const auto function = functions_.find({saved.domain, saved.op, saved.overload});
        !is_standard && function != functions_.end())
      return inline_function(function->second, lowering, scope);
    const auto imported = scope.opsets.find(std::string(saved.domain));
    const int64_t opset = imported != scope.opsets.end() ? imported->second : saved.domain.empty() ? 0 : 1;
    if (saved.domain.empty() && (opset < kOldestOpset || opset > kNewestOpset))
      fail(Status::Unsupported, "opset {} (only {} to {} are)", opset, kOldestOpset, kNewestOpset);
    if (lower_special_op(lowering, opset)) return;
    const OpDecl* op = find_op(saved);
    if (op == nullptr) fail(Status::Unsupported, "unknown op '{}'", saved.full_name());
    const OldForm form(lowering, opset);
    Node& node = builder.graph.nodes.emplace_back(bind_node(form.saved, *op, form.inputs, opset, files_));
    for (const auto& [name, value] : form.attributes) node.attributes.set(node.attributes.index_of(name), value);
    node.name = builder.node_name;
    node.outputs = lowering.outputs;
    hold_op_of(node);
  }

  ValueIds read_body(const ndg_onnx_Graph* body, RegionBuilder& into, const ValueIds& arguments, Scope& outer) {
    const bool is_inlined = &into == &outer.builder;
    const std::string node_name = into.node_name;
    Scope scope{into,           outer.opsets, outer.depth + 1, &outer, is_inlined ? node_name + "/" : outer.prefix,
                outer.arguments};
    const auto inputs = each(ndg_onnx_Graph_inputs, body);
    check_file(inputs.size() == arguments.size(), "expected a subgraph with {} inputs, got {}", arguments.size(),
               inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string_view name = text(ndg_onnx_Value_name(inputs[i]));
      into.graph.values[scope.values[name] = arguments[i]].name = is_inlined ? scope.prefix + std::string(name) : name;
    }
    read_initializers(body, scope);
    const ValueIds outputs = read_nodes_and_outputs(body, scope);
    if (!is_inlined) {
      into.graph.outputs = outputs;
      rewrite_nodes(into);
    }
    into.node_name = node_name;
    return outputs;
  }

  void inline_function(const ndg_onnx_Function* function, const Lowering& call, const Scope& caller) {
    const auto opsets = each(ndg_onnx_Function_opsets, function);
    const Opsets versions = with_imports(caller.opsets, opsets);
    Scope scope{call.builder, versions, caller.depth + 1, nullptr, call.builder.node_name + "/", call.saved.attributes};
    for (const ndg_onnx_Attribute* fallback : each(ndg_onnx_Function_defaults, function))
      scope.arguments.emplace(text(ndg_onnx_Attribute_name(fallback)), fallback);
    const auto inputs = each(ndg_onnx_Function_inputs, function);
    const auto outputs = each(ndg_onnx_Function_outputs, function);
    spend_on_calls(scope.prefix.size() * (call.outputs.size() + 1) + opsets.size() + kBytesForName * versions.size() +
                   kBytesForName * (inputs.size() + scope.arguments.size()));
    check_file(call.inputs.size() <= inputs.size() && call.outputs.size() <= outputs.size(),
               "expected at most {} inputs and {} outputs, got {} and {}", inputs.size(), outputs.size(),
               call.inputs.size(), call.outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      scope.values[text(inputs[i])] = i < call.inputs.size() ? call.inputs[i] : kAbsent;
    const std::string name = call.builder.node_name;
    read_nodes(each(ndg_onnx_Function_nodes, function), scope);
    call.builder.node_name = name;
    for (size_t i = 0; i < call.outputs.size(); ++i)
      call.builder.call("identity", {scope.find(text(outputs[i]))}, {}, call.outputs[i]);
  }

  const ndg_onnx_Model* model_;
  ModelFiles files_;
  std::map<std::array<std::string_view, 3>, const ndg_onnx_Function*>
      functions_;  // The key is domain, name and overload.
  int64_t nodes_read_ = 0;
  size_t most_bytes_in_calls_;
  size_t bytes_in_calls_ = 0;
};

}  // namespace

// A model's first field is a small IR version, and the next is one that a model has.
bool is_model(std::string_view bytes) {
  return bytes.size() > 4 && bytes[0] == 8 && bytes[1] > 0 && bytes[1] < 32 &&
         std::string_view("\x12\x1A\x22\x28\x32\x3A\x42").find(bytes[2]) != std::string_view::npos;
}

Graph read_graph(std::string bytes, const Path& path) {
  check_file(bytes.size() < size_t{1} << 31, "an ONNX file may hold at most 2 GiB; save its weights as external data");
  const Arena arena;
  ndg_onnx_Model* model = ndg_onnx_Model_new(arena.get());
  if (model == nullptr) throw std::bad_alloc();
  const auto options = static_cast<int>(kUpb_DecodeOption_AliasString | upb_DecodeOptions_MaxDepth(kMaxMessageDepth));
  const upb_DecodeStatus status = upb_Decode(bytes.data(), bytes.size(), reinterpret_cast<upb_Message*>(model),
                                             &ndg__onnx__Model_msg_init, nullptr, options, arena.get());
  if (status == kUpb_DecodeStatus_OutOfMemory) throw std::bad_alloc();
  check_file(status != kUpb_DecodeStatus_MaxDepthExceeded, "subgraphs nest more than {} deep", kMaxRegionDepth);
  check_file(status == kUpb_DecodeStatus_Ok, "the ONNX model is truncated or damaged");
  return Reader(model, bytes.size(), path).read();
}

}  // namespace ndg::core::onnx
