#include "formats/onnx/rewrites.h"

#include <numeric>

#include "formats/onnx/lowering.h"
#include "ir/read_counts.h"
#include "libnd4j/text.h"
#include "ops/onnx/array_attributes.h"

namespace ndg::core::onnx {
namespace {

bool is_dialects(const Node& node) { return node.op != nullptr && dialect().find(node.op->name) == node.op; }

// With a fixed number of samples, no size depends on the regions.
void fix_sample_count(Node& node) {
  if (node.op->name == "RoiAlign" && node.attributes.integer("sampling_ratio") > 0)
    node.attributes.set(node.attributes.index_of("max_samples"), node.attributes.get("sampling_ratio"));
}

// No plan holds text, so a classifier gives the numbers of its labels, and a Gather then their names.
void number_labels(RegionBuilder& builder, size_t index) {
  Node& node = builder.graph.nodes[index];
  if (!node.op->name.ends_with("Classifier") || node.outputs.empty() ||
      length_of(node.attributes, "classlabels_strings") == 0)
    return;
  const NDArray names = node.attributes.array("classlabels_strings");
  Axes numbers(names.count());
  std::iota(numbers.begin(), numbers.end(), 0);
  Attributes attributes(
      node.op->attribute_specs,
      {{node.op->has_attribute("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s", numbers}});
  for (size_t i = 0; const AttributeSpec& spec : attributes.specs()) {
    if (!spec.name.starts_with("classlabels")) attributes.set(i, node.attributes.get(spec.name));
    ++i;
  }
  node.attributes = attributes;
  const ValueId table = builder.add_computed();
  builder.make_constant(table, names.view({names.count()}, {1}));
  const ValueId labels = std::exchange(node.outputs[0], builder.add_computed());
  builder.node_name = node.name;
  call_dialect(builder, "Gather", {table, node.outputs[0]}, {}, labels);
}

// Exporters write an RMS norm as the root of a mean square, in float32. Converting such a file to float16 takes its
// casts away, and a square then overflows from 256 on. ONNX Runtime computes it in float32 all the same, and so does
// this, up to the root.
class SquareWidener {
 public:
  explicit SquareWidener(RegionBuilder& builder)
      : builder_(builder), nodes_(builder.graph.nodes), reads_(count_reads(builder.graph)) {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (is_dialects(nodes_[index]) && nodes_[index].outputs.size() == 1) producers_[nodes_[index].outputs[0]] = index;
    }
  }

  void widen_before(size_t root) {
    const std::optional<size_t> shift = feeding(root, {"Add"});
    const std::optional<size_t> total = feeding(shift.value_or(root), {"ReduceMean", "ReduceSum"});
    const std::optional<size_t> square = total ? feeding(*total, {"Pow", "Mul"}) : std::nullopt;
    if (!square || nodes_[root].outputs.size() != 1) return;
    builder_.node_name = nodes_[root].name;
    const ValueId narrow = nodes_[*square].inputs.front();
    widen_inputs(*square);
    if (shift) widen_inputs(*shift);
    const ValueId wide = builder_.add_computed();
    call_dialect(builder_, "CastLike", {wide, narrow}, {}, std::exchange(nodes_[root].outputs[0], wide));
  }

 private:
  // Returns the node of one of these ops that gives an input of the reader, and whose result nothing else reads.
  std::optional<size_t> feeding(size_t reader, std::initializer_list<std::string_view> ops) const {
    for (const ValueId input : nodes_[reader].inputs) {
      const auto found = producers_.find(input);
      if (found != producers_.end() && reads_[input] == 1 && !nodes_[found->second].inputs.empty() &&
          is_among(nodes_[found->second].op->name, ops))
        return found->second;
    }
    return std::nullopt;
  }

  // Adding a node may move the others, so the inputs are copied.
  void widen_inputs(size_t index) {
    ValueIds inputs = nodes_[index].inputs;
    for (ValueId& input : inputs) input = call_dialect(builder_, "(widen)", {input});
    nodes_[index].inputs = inputs;
  }

  RegionBuilder& builder_;
  std::vector<Node>& nodes_;
  std::vector<int> reads_;
  std::unordered_map<ValueId, size_t> producers_;
};

}  // namespace

void rewrite_nodes(RegionBuilder& builder) {
  std::optional<SquareWidener> widener;
  if (std::ranges::count(builder.graph.values, DType::Float16, &ValueInfo::dtype) > 0) widener.emplace(builder);
  for (size_t index = 0, count = builder.graph.nodes.size(); index < count; ++index) {
    if (!is_dialects(builder.graph.nodes[index])) continue;
    fix_sample_count(builder.graph.nodes[index]);
    number_labels(builder, index);
    if (widener && builder.graph.nodes[index].op->name == "Sqrt") widener->widen_before(index);
  }
}

}  // namespace ndg::core::onnx
