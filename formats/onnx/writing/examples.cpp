#include "formats/onnx/writing/examples.h"

#include "graph/build/shape_inference.h"
#include "graph/compiler/tracer.h"
#include "ops/compose.h"

namespace ndg::core::onnx {
namespace {

// The sizes that may vary are `first`, and grow by `step` from each name, or each unnamed axis, to the next. Equal
// sizes suit graphs that need them equal, unequal ones show what only holds for equal ones, and the elements show what
// depends on an integer's sign.
struct Setting {
  int64_t first;
  int64_t step;
  int64_t element;
};
constexpr std::array<Setting, kExampleCount> kSettings = {{{64, 0, 2}, {96, 32, 0}, {3, 2, -1}, {256, 0, 1}}};

// Larger constants decide no shape, and are not worth folding.
constexpr int64_t kMaxConstantCount = 1024;
// A loop is gone through again while its carried values' shapes keep changing, so nested loops need a bound.
constexpr int64_t kMaxVisits = 1 << 22;

// A frame holds what one example shows about the values of one graph or region.
struct Frame {
  Graph known{};  // This has only values, whose sizes that may vary are kAnySize.
  Vars vars{};
  std::map<ValueId, Axes> elements{};
};

class ExampleTracer {
 public:
  ExampleTracer(const Graph& graph, const Setting& setting) : setting_(setting) {
    Frame& top = frames[&graph] = start(graph);
    for (const ValueId id : graph.inputs) declare(top, id, graph.values[id]);
    run(graph, top);
  }

  std::map<const Graph*, Frame> frames;

 private:
  Dim new_size(const ValueInfo& value, size_t axis) {
    const std::string name = axis < value.size_names.size() ? value.size_names[axis] : "";
    if (name.empty()) return sizes_.new_symbol(setting_.first + setting_.step * static_cast<int64_t>(axis));
    const auto [known, is_new] = named_.try_emplace(name);
    if (is_new) known->second = sizes_.new_symbol(setting_.first + setting_.step * (std::ssize(named_) - 1));
    return known->second;
  }

  // The value becomes an input of the trace, with a new symbol for each size that may vary.
  void declare(Frame& frame, ValueId id, const ValueInfo& value) {
    frame.vars[id] = {};
    frame.known.values[id] = {};
    if (value.container.kind != Container::Kind::Tensor || value.container.is_optional) return;
    frame.known.values[id].dtype = value.dtype;
    if (!value.is_typed()) return;
    Type type = value.type();
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (type.shape[axis].is(kAnySize)) type.shape[axis] = new_size(value, axis);
    }
    try {
      const Var var = tracer_.input(type);
      counts_[var.id()] = product(type.shape).current();
      record(frame, id, var);
    } catch (const Error&) {  // The example's sizes are too large for an array of this rank.
      frame.known.values[id].shape = value.shape;
    }
  }

  void record(Frame& frame, ValueId id, const Var& var) {
    frame.vars[id] = var;
    ValueInfo& known = frame.known.values[id] = {.dtype = var.dtype(), .shape = var.shape()};
    for (Dim& size : *known.shape) {
      const auto named = std::ranges::find_if(named_, [&](const auto& each) { return each.second.is(size); });
      known.size_names.push_back(named != named_.end() ? named->first : "");
      if (!size.is_fixed()) size = kAnySize;
    }
    if (const NDArray* contents = tracer_.contents_of(var)) known.contents = *contents;
  }

  Frame start(const Graph& graph) {
    Frame frame{.vars = Vars(graph.values.size())};
    frame.known.values.resize(graph.values.size());
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const Value& contents = graph.values[id].contents;
      if (!contents.is_tensor()) continue;
      if (contents.is_dense() && contents.dtype() != DType::Utf8 && contents.dense().count() <= kMaxConstantCount) {
        record(frame, id, tracer_.shared_constant(contents.dense()));
      } else {
        declare(frame, id, {.dtype = contents.dtype(), .shape = to_dims(contents.shape())});
      }
    }
    return frame;
  }

  Dims new_elements(int64_t count) {
    Dims elements;
    while (std::ssize(elements) < count) elements.push_back(sizes_.new_symbol(setting_.element));
    return elements;
  }

  // A few integers that only the data decides, such as the end of a range, still leave the results' types known.
  std::optional<Dims> elements_of(const Var& integers) {
    if (std::optional<Dims> sizes = tracer_.sizes_in(integers)) return sizes;
    const Dim count = product(integers.shape());
    if (!is_integer(integers.dtype()) || !count.is_fixed() || count > kMaxRank) return std::nullopt;
    const auto [known, is_new] = computed_.try_emplace(integers.id());
    if (is_new) known->second = new_elements(count.value());
    return known->second;
  }

  std::optional<Vars> trace(Frame& frame, const Node& node) {
    if (std::ranges::any_of(node.uses(), [&](ValueId used) { return !frame.vars[used]; })) return std::nullopt;
    Attributes attributes = node.attributes;
    for (const auto& [attribute, input] : node.attribute_inputs) {
      if (const NDArray* contents = tracer_.contents_of(frame.vars[input])) {
        attributes.read(attribute, *contents);
        continue;
      }
      const std::optional<Dims> sizes = elements_of(frame.vars[input]);
      if (!sizes) return std::nullopt;
      Axes& elements = frame.elements[input] = {};
      for (const Dim& size : *sizes) elements.push_back(size.current());
      attributes.set(attribute, *sizes);
    }
    if (node.op->sizes_depend_on_data(attributes, node.inputs.size())) return std::nullopt;
    Vars inputs;
    for (const ValueId input : node.inputs) inputs.push_back(input != kAbsent ? frame.vars[input] : Var());
    return tracer_.call(*node.op, inputs, std::move(attributes));
  }

  // An error only means that this example does not suit the node.
  template <typename Find>
  static auto or_nothing(const Find& find) -> decltype(find()) {
    try {
      return find();
    } catch (const Error& error) {
      if (error.status() != Status::InvalidArgument && error.status() != Status::Unsupported) throw;
      return {};
    }
  }

  Frame& enter(const Frame& outer, const Region& region, const std::vector<ValueInfo>& arguments) {
    const Graph& graph = *region.graph;
    Frame& frame = frames[&graph] = start(graph);
    for (size_t i = 0; i < arguments.size(); ++i) declare(frame, graph.inputs[i], arguments[i]);
    for (size_t i = 0; i < region.captures.size(); ++i) {
      const ValueId id = graph.inputs[arguments.size() + i];
      frame.vars[id] = outer.vars[region.captures[i]];
      frame.known.values[id] = outer.known.values[region.captures[i]];
    }
    run(graph, frame);
    return frame;
  }

  std::vector<ValueInfo> results_of(const Frame& outer, const Region& region, const std::vector<ValueInfo>& arguments) {
    const Frame& frame = enter(outer, region, arguments);
    std::vector<ValueInfo> results;
    for (const ValueId id : region.graph->outputs)
      results.push_back(either(frame.known.values[id], frame.known.values[id]));
    return results;
  }

  std::vector<ValueInfo> infer_branch(const Frame& frame, const Node& node) {
    std::vector<ValueInfo> results = results_of(frame, node.regions[0], {});
    const std::vector<ValueInfo> others = results_of(frame, node.regions[1], {});
    for (size_t i = 0; i < std::min(results.size(), others.size()); ++i) results[i] = either(results[i], others[i]);
    return results;
  }

  std::vector<ValueInfo> infer_loop(const Frame& frame, const Node& node) {
    std::vector<ValueInfo> arguments;
    for (const ValueId id : node.inputs) {
      ValueInfo& argument = arguments.emplace_back(either(frame.known.values[id], frame.known.values[id]));
      if (arguments.size() > node.carried && argument.shape && !argument.shape->empty())
        argument.shape->erase(argument.shape->begin());
    }
    std::vector<ValueInfo> results;
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      results = results_of(frame, node.regions[0], arguments);
      for (size_t i = 0; i < node.carried; ++i) {
        // A result that this example says nothing about is taken to keep its rank, as runtimes expect too.
        if (!results[i].dtype) results[i].dtype = arguments[i].dtype;
        if (!results[i].shape && arguments[i].shape) results[i].shape.emplace(arguments[i].shape->size(), kAnySize);
        results[i] = either(arguments[i], results[i]);
        has_changed = has_changed || results[i].dtype != arguments[i].dtype || results[i].shape != arguments[i].shape;
        arguments[i] = results[i];
      }
    }
    if (node.regions.size() > 1) enter(frame, node.regions[1], arguments);
    const std::optional<Dims>& sequence = frame.known.values[node.inputs.back()].shape;
    const Dim trips =
        node.inputs.size() > node.carried && sequence && !sequence->empty() ? sequence->front() : kAnySize;
    for (size_t i = node.carried; i < results.size(); ++i) {
      if (results[i].shape) results[i].shape = joined({trips}, *results[i].shape);
    }
    return results;
  }

  void run(const Graph& graph, Frame& frame) {
    for (const Node* each : graph.nodes_leading_to(graph.outputs)) {
      const Node& node = *each;
      if (++visits_ > kMaxVisits)
        fail(Status::Unsupported, "{}: its loops nest too deeply to be written", node.describe());
      const bool is_op = node.kind == Node::Kind::Op;
      const std::optional<Vars> traced = is_op ? or_nothing([&] { return trace(frame, node); }) : std::nullopt;
      std::vector<ValueInfo> inferred;
      if (!is_op) inferred = node.kind == Node::Kind::If ? infer_branch(frame, node) : infer_loop(frame, node);
      if (is_op && !traced && !node.op->is_beyond_arrays())
        inferred = or_nothing([&] { return infer_results(frame.known, node); });
      inferred.resize(node.outputs.size());
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const ValueInfo& declared = graph.values[node.outputs[i]];
        if (traced && i < traced->size() && (*traced)[i]) {
          const Var& result = (*traced)[i];
          record(frame, node.outputs[i], or_nothing([&] {
                                           return std::optional(cast(result, declared.dtype.value_or(result.dtype())));
                                         }).value_or(result));
          continue;
        }
        if (declared.dtype) inferred[i].dtype = declared.dtype;
        declare(frame, node.outputs[i], inferred[i].shape || !declared.is_typed() ? inferred[i] : declared);
      }
    }
  }

  Setting setting_;
  SizeTrace sizes_;
  Constants constants_;
  Tracer tracer_{constants_, {}, [this](ValueId input) { return new_elements(counts_.at(input)); }};
  std::map<std::string, Dim> named_;
  std::map<ValueId, int64_t> counts_;
  std::map<ValueId, Dims> computed_;
  int64_t visits_ = 0;
};

// What one example leaves unknown does not count against the others.
void merge(ValueInfo& common, const ValueInfo& seen) {
  if (!common.dtype) common.dtype = seen.dtype;
  if (!seen.shape) return;
  if (!common.shape) {
    common = seen;
    return;
  }
  const bool is_constant = common.contents.is_present() && seen.contents.is_present() &&
                           identity_of(common.contents.dense()) == identity_of(seen.contents.dense());
  if (!is_constant) common.contents = {};
  if (common.shape->size() == seen.shape->size()) common.shape = either(common, seen).shape;
  for (size_t axis = 0; axis < std::min(common.size_names.size(), seen.size_names.size()); ++axis) {
    if (common.size_names[axis] != seen.size_names[axis]) common.size_names[axis].clear();
  }
}

}  // namespace

int64_t example_element(size_t example) { return kSettings.at(example).element; }

GraphExamples::GraphExamples(const Graph& graph) {
  for (size_t example = 0; example < kExampleCount; ++example) {
    const ExampleTracer traced(graph, kSettings.at(example));
    for (const auto& [region, frame] : traced.frames) {
      std::vector<Examples>& all = known_[region];
      all.resize(region->values.size());
      for (ValueId id = 0; id < std::ssize(all); ++id) {
        merge(all[id].common, frame.known.values[id]);
        if (frame.elements.contains(id)) all[id].elements.at(example) = frame.elements.at(id);
        if (!frame.vars[id] || frame.vars[id].rank() != std::ssize(*all[id].common.shape)) continue;
        Shape& shape = all[id].shapes.at(example).emplace();
        for (const Dim& size : frame.vars[id].shape()) shape.push_back(size.current());
      }
    }
  }
}

}  // namespace ndg::core::onnx
