#include "graph/compiler/steps/cache_appends.h"

#include "graph/compiler/passes/attention.h"
#include "graph/compiler/steps/rotary.h"
#include "ir/read_counts.h"
#include "ops/axes.h"
#include "ops/core/fused/cached_attention.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core {
namespace {

namespace cached = cached_attention;

constexpr int64_t kTimeAxis = 2;

// Returns the node that gives an operand of attention, from before its heads were repeated and it was widened or
// transposed.
const Node* source_of(const Rewriter& graph, ValueId operand, const Dims& batch, bool is_transposed) {
  if (graph.type(operand).rank() < 2 || !is_repeated_in_runs(batch_of(graph.type(operand)), batch)) return nullptr;
  while (true) {
    operand = graph.before_widening(operand);
    const Node* node = graph.producer(operand);
    if (node == nullptr || !node->is_view()) return is_transposed ? nullptr : node;
    const Type to = graph.type(operand);
    const Type from = graph.type(node->inputs[0]);
    if (from.rank() < 2) return nullptr;
    if (node->is(ops::permute)) {
      if (permutation_of(node->attributes, to.rank()) != last_two_swapped(to.rank())) return nullptr;
      is_transposed = !is_transposed;
    } else {
      const bool keeps_order = node->is(ops::reshape) || node->is(ops::identity) ||
                               (node->is(ops::broadcast_to) && is_repeated_in_runs(batch_of(from), batch_of(to)));
      if (!keeps_order || matrix_of(from) != matrix_of(to)) return nullptr;
    }
    operand = node->inputs[0];
  }
}

class Appends {
 public:
  Appends(Graph& graph, const ValueIds& pasts, const PassContext& context)
      : graph_(graph), pasts_(pasts), rewriter_(graph, context) {}

  std::optional<Dim> fuse() {
    rewriter_.apply([&](Rewriter&, const Node& node) {
      node.is(ops::cached_attention) ? drop_padding(node) : fuse_written_out(node);
    });
    return are_all_updated() ? length_ : std::nullopt;
  }

 private:
  ValueId& present_of(ValueId past) {
    return *(graph_.outputs.end() - (pasts_.end() - std::ranges::find(pasts_, past)));
  }

  // The caches must all grow alike, since they have one capacity.
  bool extends_cache(const Node* node) {
    if (node == nullptr || !node->is(ops::concat) || node->inputs.size() != 2 ||
        std::ranges::count(pasts_, node->inputs[0]) == 0)
      return false;
    const Type whole = rewriter_.type(node->outputs[0]);
    const auto is_part = [&](ValueId id) {
      Type part = rewriter_.type(id);
      if (part.rank() != 4 || part.dtype != whole.dtype) return false;
      part.shape[kTimeAxis] = whole.shape[kTimeAxis];
      return part.shape == whole.shape;
    };
    if (whole.rank() != 4 || checked_axis(node->attributes.integer("axis"), 4) != kTimeAxis ||
        !std::ranges::all_of(node->inputs, is_part))
      return false;
    if (!length_) length_ = whole.size(kTimeAxis);
    return *length_ == whole.size(kTimeAxis);
  }

  // The op was given the pasts with zeros after them, as room for the new keys.
  void drop_padding(const Node& node) {
    for (const auto& [input, output] :
         {std::pair(cached::PastKeys, cached::PresentKeys), std::pair(cached::PastValues, cached::PresentValues)}) {
      const Node* padded = rewriter_.producer(node.inputs[input]);
      if (extends_cache(padded) && present_of(padded->inputs[0]) == node.outputs[output] &&
          is_filler(padded->inputs[1]))
        rewriter_.set_input(node, input, padded->inputs[0]);
    }
  }

  bool is_filler(ValueId value) const {
    return rewriter_.number(value) == 0 || product(rewriter_.type(value).shape) == 0;
  }

  ValueId view(const Node& node, ops::Handle op, ValueId x, const Dims& shape) {
    return rewriter_.add_before(node, op, {x}, {{"shape", shape}}, {rewriter_.type(x).dtype, shape});
  }

  ValueId as_mask(const Node& node, ValueId mask) {
    if (mask == kAbsent) return mask;
    if (const Node* stretch = rewriter_.producer(mask, ops::broadcast_to)) mask = stretch->inputs[0];
    const Dims own = rewriter_.type(mask).shape;
    Dims shape = joined(Dims(4 - own.size(), 1), own);
    if (own.size() < 4) mask = view(node, ops::reshape, mask, shape);
    if (shape.back() == *length_) return mask;
    shape.back() = *length_;
    return view(node, ops::broadcast_to, mask, shape);
  }

  void fuse_written_out(const Node& node) {
    const std::optional<AttentionPattern> found = find_attention(rewriter_, node);
    if (!found || found->survivors != kAbsent) return;
    const Node* keys = source_of(rewriter_, found->keys, found->first_batch, true);
    const Node* values = source_of(rewriter_, found->values, found->last_batch, false);
    if (!extends_cache(keys) || !extends_cache(values) || present_of(keys->inputs[0]) != keys->outputs[0] ||
        present_of(values->inputs[0]) != values->outputs[0])
      return;
    const Type news = rewriter_.type(keys->inputs[1]);
    const Type result = rewriter_.type(node.outputs[0]);
    if (product(news.shape) == 0 || product(result.shape) == 0 || result.size(-2) != news.size(kTimeAxis) ||
        batch_of(result) != found->last_batch || batch_of(news) != batch_of(rewriter_.type(values->inputs[1])))
      return;

    const Dims batch = {news.size(0), product(found->last_batch) / news.size(0)};
    ValueIds inputs(cached::InputCount, kAbsent);
    const ValueId queries = rewriter_.before_widening(found->queries);
    const Type query_type = rewriter_.type(queries);
    inputs[cached::Queries] =
        batch_of(query_type) == batch
            ? queries
            : view(node, ops::reshape,
                   view(node, ops::broadcast_to, queries, joined(found->first_batch, matrix_of(query_type))),
                   joined(batch, matrix_of(query_type)));
    inputs[cached::Keys] = keys->inputs[1];
    inputs[cached::Values] = values->inputs[1];
    inputs[cached::PastKeys] = keys->inputs[0];
    inputs[cached::PastValues] = values->inputs[0];
    const ValueId length =
        rewriter_.add_before(node, ops::integer_list, {}, {{"values", Dims{*length_}}}, {DType::Int64, {1}});
    inputs[cached::Lengths] = view(node, ops::broadcast_to, length, {batch[0]});
    const auto [bias, kept] = found->masking(rewriter_, node, batch);
    inputs[cached::ScoreBias] = as_mask(node, bias);
    inputs[cached::Kept] = as_mask(node, kept);
    NamedAttributes attributes = found->attributes();
    take_rotary_embedding(rewriter_, node, inputs, attributes);
    // The caches will have room for the presents.
    InputTypes types = rewriter_.types(inputs);
    types[cached::PastKeys] = rewriter_.type(keys->outputs[0]);
    types[cached::PastValues] = rewriter_.type(values->outputs[0]);
    if (!rewriter_.supports(ops::cached_attention, types, attributes)) return;

    const ValueIds outputs = rewriter_.add_before_all(
        node, ops::cached_attention, inputs, attributes,
        {{query_type.dtype, joined(batch, matrix_of(result))}, *types[cached::PastKeys], *types[cached::PastValues]});
    present_of(keys->inputs[0]) = outputs[cached::PresentKeys];
    present_of(values->inputs[0]) = outputs[cached::PresentValues];
    ValueId mixed = outputs[cached::Result];
    if (query_type.dtype != result.dtype)
      mixed = rewriter_.add_before(node, ops::cast, {mixed}, {{"dtype", result.dtype}},
                                   {result.dtype, rewriter_.type(mixed).shape});
    rewriter_.replace(node, ops::reshape, {mixed}, {{"shape", result.shape}});
  }

  // Nothing but its cached_attention may see a cache, which will be longer than the graph says.
  bool are_all_updated() {
    const std::vector<int> reads = count_reads(graph_);
    size_t updated = 0;
    for (const Node& node : graph_.nodes) {
      for (size_t part = 0; part < 2 && node.is(ops::cached_attention); ++part) {
        const ValueId past = node.inputs[cached::PastKeys + part];
        const ValueId present = node.outputs[cached::PresentKeys + part];
        if (std::ranges::count(pasts_, past) > 0 && present_of(past) == present && reads[past] == 1 &&
            reads[present] == 1)
          ++updated;
      }
    }
    return updated == pasts_.size();
  }

  Graph& graph_;
  const ValueIds& pasts_;
  Rewriter rewriter_;
  std::optional<Dim> length_;
};

}  // namespace

std::optional<Dim> append_in_place(Graph& graph, const ValueIds& pasts, const PassContext& context) {
  graph.prune();
  return Appends(graph, pasts, context).fuse();
}

}  // namespace ndg::core
