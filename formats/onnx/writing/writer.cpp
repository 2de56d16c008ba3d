#include "formats/onnx/writing/writer.h"

#include "formats/endings.h"
#include "formats/onnx/writing/control_flow.h"
#include "formats/onnx/writing/encoding.h"
#include "formats/onnx/writing/source_node.h"
#include "graph/build/optional_inputs.h"
#include "helpers/sparse/conversion.h"
#include "libnd4j/array/sparse_matrix.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// This is the first opset that has all the forms which the writer uses.
constexpr int64_t kLeastOpset = 19;
// A loop's test is written twice, so nested tests would otherwise make any number of nodes.
constexpr int64_t kMaxNodes = 1 << 22;

template <typename Visit>
void visit_graphs(const Graph& graph, const Visit& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const Region& region : node.regions) visit_graphs(*region.graph, visit);
  }
}

void add_names_read_in(const GraphProto& graph, std::unordered_set<Name>& names) {
  for (const ValueInfo& output : graph.outputs) names.insert(output.name);
  for (const NodeProto& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const auto& [key, attribute] : node.attributes) {
      if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) add_names_read_in(**subgraph, names);
    }
  }
}

int64_t first_opset_with(DType dtype) {
  const int bits = info_of(dtype).bits;
  if (dtype == DType::Float8E8M0) return 24;
  return bits == 6 ? 28 : bits == 2 ? 25 : bits != 4 ? kLeastOpset : is_floating(dtype) ? 23 : 21;
}

// Gives each name once as it is, and after that with a number. No Net makes a name of that form.
class DistinctNames {
 public:
  explicit DistinctNames(const ReservedNames& reserved) : reserved_(reserved) {}

  std::string make(const std::string& wanted) {
    int64_t& uses = uses_[wanted];
    if (uses++ == 0 && !wanted.empty()) return wanted;
    while (reserved_.contains(fmt::format("{}#{}", wanted, uses))) ++uses;
    return fmt::format("{}#{}", wanted, uses);
  }

 private:
  const ReservedNames& reserved_;
  std::unordered_map<std::string, int64_t> uses_;
};

class Writer {
 public:
  explicit Writer(const Graph& graph) : metadata(graph.metadata ? *graph.metadata : Metadata()), graph_(graph) {
    int64_t opset = std::max(kLeastOpset, metadata.opsets[""]);
    bool uses_ml = false;
    visit_graphs(graph, [&](const Graph& each) {
      for (const ValueInfo& value : each.values) {
        reserved_.insert(value.name);
        if (value.dtype) opset = std::max(opset, first_opset_with(*value.dtype));
      }
      for (const Node& node : each.nodes) {
        reserved_.insert(node.name);
        if (node.is(ops::dequantize) && node.attributes.size("bits") == 4)
          opset = std::max(opset, first_opset_with(DType::UInt4));
        uses_ml = uses_ml || node.op_name().starts_with("ai.onnx.ml.");
      }
    });
    const int64_t ml_opset = std::max<int64_t>(metadata.opsets["ai.onnx.ml"], 1);
    metadata.opsets = {{"", opset}};
    if (uses_ml) metadata.opsets["ai.onnx.ml"] = ml_opset;
    if (metadata.graph_name.empty()) metadata.graph_name = "main";
    if (!graph.metadata) std::tie(metadata.producer, metadata.producer_version) = std::pair("ndgraph", NDGRAPH_VERSION);
  }

  GraphProto write() {
    Net net(reserved_, "");
    Frame top = frame_of(graph_);
    for (const ValueId id : graph_.inputs) top.written[id] = top.wanted[id];
    write_nodes(net, top);
    GraphProto& saved = net.graph();
    for (const ValueId id : graph_.outputs) {
      if (const Name result = name_in(top, id); result != top.wanted[id]) {
        saved.nodes.push_back(
            {.op = "Identity", .inputs = {result}, .outputs = {top.wanted[id]}, .name = net.new_name("output")});
        top.written[id] = top.wanted[id];
      }
      saved.outputs.push_back(declaration_of_output(id, top.wanted[id]));
    }
    saved.inputs = declarations_of_inputs(top);
    // Tracing folds some weights away, and ONNX Runtime warns of an initializer that nothing reads.
    std::unordered_set<Name> used;
    add_names_read_in(saved, used);
    for (const ValueInfo& input : saved.inputs) used.insert(input.name);
    std::erase_if(weights_, [&](const auto& weight) { return !used.contains(weight.first); });
    std::ranges::move(weights_, std::back_inserter(saved.initializers));
    return std::move(saved);
  }

  Metadata metadata;

 private:
  struct Frame {
    const Graph& graph;
    Names wanted;
    Names written;  // A value may turn out to be another, whose name it then has here.
  };

  Frame frame_of(const Graph& graph) {
    Frame frame{graph, Names(graph.values.size()), Names(graph.values.size())};
    // Where names repeat, the inputs and outputs keep theirs.
    for (const ValueIds* ids : {&graph.inputs, &graph.outputs}) {
      for (const ValueId id : *ids) {
        if (frame.wanted[id].empty()) frame.wanted[id] = value_names_.make(graph.values[id].name);
      }
    }
    for (size_t id = 0; id < graph.values.size(); ++id) {
      if (frame.wanted[id].empty()) frame.wanted[id] = value_names_.make(graph.values[id].name);
    }
    return frame;
  }

  // Every weight is an initializer of the main graph, which subgraphs may read.
  Name name_in(Frame& frame, ValueId id) {
    if (id == kAbsent) return "";
    if (!frame.written[id].empty()) return frame.written[id];
    const Value& contents = frame.graph.values[id].contents;
    const helpers::sparse::ArrayMath on_host(Device::cpu());
    weights_.emplace_back(frame.wanted[id], contents.is_sparse() ? helpers::sparse::to_dense(on_host, contents.sparse())
                                                                 : contents.dense());
    return frame.written[id] = frame.wanted[id];
  }

  const Examples& examples_of(const Graph& graph, ValueId id) {
    if (!examples_) examples_.emplace(graph_);
    return examples_->of(graph, id);
  }

  Names write_op(Net& net, const SourceNode& source) {
    if (Net scratch = net; std::optional<Names> results = write_as_is(scratch, source))
      return net.append(std::move(scratch), *std::move(results), {});
    if (std::optional<Names> results = write_dequantization(net, source)) return *std::move(results);
    try {
      return write_traced(net, source);
    } catch (const Error& error) {
      std::optional<Names> results = error.status() == Status::Unsupported ? write_untyped(net, source) : std::nullopt;
      if (!results) throw;
      return *std::move(results);
    }
  }

  void write_nodes(Net& into, Frame& frame) {
    for (const Node* node : frame.graph.nodes_leading_to(frame.graph.outputs)) {
      const SourceNode source{frame.graph, *node, [&](ValueId id) { return name_in(frame, id); },
                              [&](ValueId id) -> const Examples& { return examples_of(frame.graph, id); },
                              metadata.opsets.at("")};
      Net net(reserved_, node_names_.make(node->name));
      const auto write_region = [&](const Region& region, Names arguments) {
        for (const ValueId id : region.captures) arguments.push_back(name_in(frame, id));
        return write_inner_graph(net, *region.graph, arguments);
      };
      const Names results = with_context(
          [&] { return node->describe(); },
          [&] {
            if (++nodes_written_ > kMaxNodes)
              fail(Status::Unsupported, "the graph comes to more than {} nodes", kMaxNodes);
            return node->kind == Node::Kind::Op ? write_op(net, source)
                                                : write_control_flow(net, *node, source.inputs(), write_region);
          });
      Names wanted;
      for (const ValueId id : node->outputs) wanted.push_back(frame.wanted[id]);
      const Names named = into.append(std::move(net), results, wanted);
      for (size_t i = 0; i < wanted.size(); ++i) frame.written[node->outputs[i]] = named[i];
    }
  }

  Names write_inner_graph(Net& net, const Graph& graph, const Names& arguments) {
    Frame frame = frame_of(graph);
    for (size_t i = 0; i < arguments.size(); ++i) frame.written[graph.inputs[i]] = arguments[i];
    write_nodes(net, frame);
    Names results;
    for (const ValueId id : graph.outputs) results.push_back(name_in(frame, id));
    return results;
  }

  ValueInfo declaration_of_output(ValueId id, const Name& name) {
    ValueInfo declared = graph_.values[id];
    const bool is_tensor = declared.container.kind == Container::Kind::Tensor;
    const bool is_as_file_had_it =
        graph_.metadata && declared.is_typed() && declared.size_names.size() == declared.shape->size();
    if (is_tensor && !is_as_file_had_it) {
      const ValueInfo& found = examples_of(graph_, id).common;
      if (found.dtype) declared.dtype = found.dtype;
      if (found.shape) std::tie(declared.shape, declared.size_names) = std::pair(found.shape, found.size_names);
    }
    if (declared.container.kind == Container::Kind::SparseTensor && declared.role != ValueInfo::Role::Input)
      declared.container = {};
    if (!declared.dtype && !graph_.metadata) fail(Status::Unsupported, "output '{}': its dtype is not known", name);
    declared.name = name;
    return declared;
  }

  // An input that only the losses read, such as the labels, is left out.
  std::vector<ValueInfo> declarations_of_inputs(const Frame& top) const {
    std::vector<bool> is_left_out(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.uses()) is_left_out[id] = !graph_.losses.empty();
    }
    for (const Node* node : graph_.nodes_leading_to(graph_.outputs)) {
      for (const ValueId id : node->uses()) is_left_out[id] = false;
    }
    for (const ValueId id : graph_.outputs) is_left_out[id] = false;
    std::vector<ValueInfo> inputs;
    for (const ValueId id : graph_.inputs) {
      if (is_left_out[id]) continue;
      if (!graph_.values[id].dtype && !graph_.metadata)
        fail(Status::Unsupported, "input '{}': its dtype is not known", top.wanted[id]);
      inputs.emplace_back(graph_.values[id]).name = top.wanted[id];
    }
    for (const auto& [id, shape] : optional_inputs(graph_)) {
      if (top.written[id] == top.wanted[id])
        inputs.push_back({.name = top.wanted[id], .dtype = graph_.values[id].dtype, .shape = shape});
    }
    return inputs;
  }

  const Graph& graph_;
  ReservedNames reserved_;
  DistinctNames value_names_{reserved_};
  DistinctNames node_names_{reserved_};
  std::optional<GraphExamples> examples_;
  std::vector<std::pair<Name, NDArray>> weights_;
  int64_t nodes_written_ = 0;
};

}  // namespace

void write_graph(const Graph& graph, const Path& path) {
  check_ending(path, ".onnx");
  Writer writer(graph);
  const GraphProto saved =
      with_context([] { return "the graph cannot be written as ONNX"; }, [&] { return writer.write(); });
  write_model(saved, writer.metadata, path);
}

}  // namespace ndg::core::onnx
