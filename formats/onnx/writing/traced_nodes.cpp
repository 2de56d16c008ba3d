// Writes an op that ONNX lacks as the core ops that it is made of, with nodes for the sizes that may vary.
#include <set>

#include "formats/onnx/writing/control_flow.h"
#include "formats/onnx/writing/core_call.h"
#include "formats/onnx/writing/source_node.h"
#include "ops/compose.h"

namespace ndg::core::onnx {
namespace {

Names write_trace(Net& net, SizeWriter& sizes, const Graph& graph, const Names& inputs) {
  Names names(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) names[graph.inputs[i]] = inputs[i];
  const auto find = [&](const ValueIds& ids) {
    Names found;
    for (const ValueId id : ids) {
      if (id != kAbsent && names[id].empty()) names[id] = net.constant(graph.values[id].contents.dense());
      found.push_back(id != kAbsent ? names[id] : "");
    }
    return found;
  };
  const auto write_op = [&](const Node& node) {
    InputTypes types;
    for (const ValueId id : node.inputs)
      types.push_back(id != kAbsent ? std::optional(graph.values[id].type()) : std::nullopt);
    const Call call(*node.op, types, node.attributes);
    CoreCall at{net, sizes, call, find(node.inputs), {}};
    for (const ValueId id : node.outputs) at.results.push_back(graph.values[id].type());
    if (const std::optional<Name> result = write_kernel(at)) return Names{*result};
    if (!node.op->is_expression()) fail(Status::Unsupported, "ONNX has no form of {}", node.op->name);
    return write_formula(at);
  };
  const auto write_region = [&](const Region& region, Names arguments) {
    std::ranges::move(find(region.captures), std::back_inserter(arguments));
    return write_trace(net, sizes, *region.graph, arguments);
  };
  for (const Node* node : graph.nodes_leading_to(graph.outputs)) {
    // A constant must be named outside the regions that capture it.
    find(node->uses());
    const Names results = node->kind == Node::Kind::Op
                              ? write_op(*node)
                              : write_control_flow(net, *node, find(node->inputs), write_region);
    for (size_t i = 0; i < node->outputs.size(); ++i) names[node->outputs[i]] = results[i];
  }
  return find(graph.outputs);
}

class IntegerProductKeeper : public Builder {
  bool keeps_whole(const Call& call) const override { return is_integer_product(call); }
};

// An Attempt writes a node for one example. With a `size`, all the sizes that may vary have that value instead.
class Attempt {
 public:
  Attempt(Net& net, const SourceNode& source, size_t example, std::optional<int64_t> size)
      : net_(net),
        source_(source),
        node_(source.node),
        example_(example),
        size_(size),
        sizes_(net),
        attributes_(node_.attributes) {}

  Names write() {
    for (const ValueId id : node_.inputs)
      types_.push_back(id != kAbsent ? std::optional(type_of_input(id)) : std::nullopt);
    for (const auto& [attribute, input] : node_.attribute_inputs) read_attribute(attribute, input);
    const OpDecl& op = *node_.op;
    if (op.needs_size_from_data(attributes_, types_.size())) {
      const Call call(op, types_, attributes_);
      Type type;
      const Names found = traced([&](const Inputs& x) {
        const Var size = op.size_from_data->trace(x, call);
        type = size.type();
        return Vars{size};
      });
      set_to_elements(attributes_.index_of(op.size_from_data->attribute), found.front(),
                      Axes(product(type.shape).value(), std::abs(example_element(example_))));
    }
    if (op.sizes_depend_on_data(attributes_, types_.size()))
      fail(Status::Unsupported, "ONNX has no form of {}", op.name);
    return traced([&](const Inputs& x) {
      Vars results = x.builder.call(op, x.all, attributes_);
      require(results.size() >= node_.outputs.size(), "expected {} results, got {}", node_.outputs.size(),
              results.size());
      results.resize(node_.outputs.size());
      for (size_t i = 0; i < results.size(); ++i)
        results[i] = cast(results[i], source_.graph.values[node_.outputs[i]].dtype.value_or(results[i].dtype()));
      return results;
    });
  }

  const Axes& ranks() const { return ranks_; }
  bool has_read_sizes() const { return sizes_.trace().has_given_numbers(); }

 private:
  Type type_of_input(ValueId id) {
    const Examples& known = source_.examples_of(id);
    if (!known.common.is_typed())
      fail(Status::Unsupported, "the {} of '{}' is not known", known.common.dtype ? "rank" : "dtype",
           source_.graph.values[id].name);
    Type type = known.common.type();
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (!type.shape[axis].is(kAnySize)) continue;
      require(size_ || known.shapes.at(example_), "no size that was tried suits '{}'", source_.graph.values[id].name);
      type.shape[axis] =
          sizes_.size_of_axis(source_.name_of(id), axis, size_ ? *size_ : (*known.shapes.at(example_))[axis]);
    }
    return type;
  }

  void set_to_elements(size_t attribute, const Name& value, const Axes& examples) {
    Dims elements;
    for (const int64_t example : examples) elements.push_back(sizes_.element_of(value, std::ssize(elements), example));
    attributes_.set(attribute, elements);
  }

  void read_attribute(size_t attribute, ValueId input) {
    const Examples& known = source_.examples_of(input);
    if (known.common.contents.is_present()) return attributes_.read(attribute, known.common.contents.dense());
    const std::optional<Axes>& elements = known.elements.at(example_);
    const bool is_countable = known.common.is_typed() && is_integer(*known.common.dtype) &&
                              std::ranges::count(*known.common.shape, Dim(kAnySize)) == 0;
    if (!elements && !(is_countable && product(*known.common.shape) <= kMaxRank))
      fail(Status::Unsupported, "its '{}' is not a constant", node_.op->attribute_specs[attribute].name);
    set_to_elements(attribute, source_.name_of(input),
                    elements ? *elements : Axes(product(*known.common.shape).value(), example_element(example_)));
  }

  Names traced(const std::function<Vars(const Inputs&)>& body) {
    IntegerProductKeeper builder;
    Inputs inputs{builder, {}};
    Names names;
    for (size_t i = 0; i < types_.size(); ++i) {
      inputs.all.push_back(types_[i] ? builder.input(*types_[i]) : Var());
      if (types_[i]) names.push_back(source_.name_of(node_.inputs[i]));
    }
    const Vars results = body(inputs);
    ranks_.clear();
    for (const Var& result : results) ranks_.push_back(result.rank());
    return write_trace(net_, sizes_, builder.finish(results), names);
  }

  Net& net_;
  const SourceNode& source_;
  const Node& node_;
  size_t example_;
  std::optional<int64_t> size_;
  SizeWriter sizes_;
  InputTypes types_;
  Attributes attributes_;
  Axes ranks_;
};

// At a size of 1 many ops take a short cut to the same result, so only the results' ranks are compared.
bool changes_rank_at_one(Net scratch, const SourceNode& source, size_t example, const Axes& ranks) {
  try {
    Attempt attempt(scratch, source, example, 1);
    attempt.write();
    return attempt.ranks() != ranks;
  } catch (const Error& error) {
    if (error.status() != Status::InvalidArgument) throw;
    return false;
  }
}

}  // namespace

Names write_traced(Net& net, const SourceNode& source) {
  // A size that is declared to vary may still have to match a weight's, so those are tried if no example suits.
  std::set<int64_t> own_sizes = {1};
  for (const ValueId id : source.node.uses()) {
    for (const Dim& size : source.examples_of(id).common.shape.value_or(Dims()))
      own_sizes.insert(std::max<int64_t>(size.value(), 1));
  }
  std::vector<std::pair<size_t, std::optional<int64_t>>> settings;
  settings.reserve(kExampleCount + own_sizes.size());
  for (size_t example = 0; example < kExampleCount; ++example) settings.emplace_back(example, std::nullopt);
  for (const int64_t size : own_sizes) settings.emplace_back(0, size);

  std::vector<std::pair<size_t, std::optional<int64_t>>> suitable;
  std::set<std::string> forms;
  bool has_read_sizes = false;
  Axes ranks;
  std::optional<Error> first_error;
  for (const auto& [example, size] : settings) {
    if (size && !suitable.empty() && !suitable.front().second) break;
    try {
      Net scratch = net;
      Attempt attempt(scratch, source, example, size);
      const Names results = attempt.write();
      forms.insert(fmt::format("{}{}", scratch.graph(), results));
      suitable.emplace_back(example, size);
      ranks = attempt.ranks();
      has_read_sizes = has_read_sizes || attempt.has_read_sizes();
    } catch (const Error& error) {
      if (error.status() != Status::InvalidArgument) throw;
      if (!first_error) first_error = error;
    }
  }
  if (suitable.empty()) fail(Status::Unsupported, "{}", first_error->what());
  if (forms.size() > 1 || (has_read_sizes && suitable.size() == 1) ||
      changes_rank_at_one(net, source, suitable.front().first, ranks))
    fail(Status::Unsupported,
         "its form in ONNX depends on a size or an attribute that may vary; give the graph's inputs fixed sizes");
  return Attempt(net, source, suitable.front().first, suitable.front().second).write();
}

}  // namespace ndg::core::onnx
