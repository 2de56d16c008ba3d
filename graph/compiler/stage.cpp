#include "graph/compiler/stage.h"

#include <ranges>
#include <unordered_set>

#include "graph/compiler/shape_arithmetic.h"
#include "graph/compiler/tracer.h"
#include "libnd4j/deferred_error.h"
#include "ops/compose.h"

namespace ndg::core {

// A stage looks no further once this many nodes wait for later ones. A long chain of branches would otherwise be gone
// through again for each branch.
constexpr size_t kMaxWaiting = 256;

class StageTracer {
 public:
  StageTracer(Stage& stage, const Graph& source, const LiveValues& live, Constants& constants,
              const CompileOptions& options)
      : stage_(stage),
        live_(live),
        tracer_(constants, options, [this](ValueId input) { return read_as_sizes(input); }),
        top_{source} {}

  Graph trace(const Work& work) {
    for (const ValueId id : work.needed()) add_input(id);
    for (const Node* node : work.passed_over()) visit(*node);
    size_t reached = 0;
    while (reached < work.unreached().size() && waiting_.size() < kMaxWaiting) visit(*work.unreached()[reached++]);
    stage_.rest = work.after(reached, nodes_for_later(work, reached));

    Vars results;
    std::unordered_set<ValueId> given(work.needed().begin(), work.needed().end());
    const auto give = [&](ValueId id) {
      if (deferred_.contains(id) || top_.graph.values[id].contents.is_present() || !given.insert(id).second) return;
      if (const auto input = source_of_input_.find(top_.vars[id].id()); input != source_of_input_.end()) {
        stage_.aliases.emplace_back(id, input->second);
        return;
      }
      stage_.outputs.push_back(id);
      results.push_back(top_.vars[id]);
    };
    for (const Node* node : stage_.untraceable) std::ranges::for_each(node->uses(), give);
    std::ranges::for_each(stage_.rest.needed(), give);
    Graph traced = tracer_.finish(results);
    for (size_t i = 0; i < traced.outputs.size(); ++i)
      traced.values[traced.outputs[i]].name = top_.graph.values[stage_.outputs[i]].name;
    for (size_t i = 0; i < traced.inputs.size(); ++i)
      traced.values[traced.inputs[i]].name = top_.graph.values[stage_.inputs[i]].name;
    return traced;
  }

 private:
  enum class Outcome : uint8_t { Traced, Waits, Untraceable };

  struct Frame {
    const Graph& graph;
    std::unordered_map<ValueId, Var> vars{};
  };

  void visit(const Node& node) {
    visited_.push_back(&node);
    const bool waits = std::ranges::any_of(node.uses(), [&](ValueId used) { return deferred_.contains(used); });
    const Outcome outcome = waits ? Outcome::Waits : trace_node(top_, node);
    if (outcome == Outcome::Traced) return;
    (outcome == Outcome::Waits ? waiting_ : stage_.untraceable).push_back(&node);
    deferred_.insert(node.outputs.begin(), node.outputs.end());
  }

  void add_input(ValueId id) {
    const auto& [value, traced_shape, sized_like] = live_.at(id);
    if (!value.is_dense()) return stage_.not_arrays_.push_back(id);
    Stage::Form& form = stage_.forms_.emplace_back(id, value.dense().dtype(), value.dense().shape());
    Type type = type_of(value.dense());
    for (size_t axis = 0; axis < form.shape.size(); ++axis) {
      if (traced_shape != nullptr && traced_shape->size() == form.shape.size() &&
          (*traced_shape)[axis].is(form.shape[axis]))
        continue;
      type.shape[axis] = stage_.sizes_.new_symbol(std::exchange(form.shape[axis], kAnySize));
    }
    if (sized_like != kAbsent) {
      const Dims& model = shared_shapes_.try_emplace(sized_like, type.shape).first->second;
      for (size_t axis = 0; axis < std::min(model.size(), type.shape.size()); ++axis) {
        if (!type.shape[axis].is_fixed() && type.shape[axis] == model[axis]) type.shape[axis] = model[axis];
      }
    }
    if (type.dtype == DType::Utf8) return;
    top_.vars[id] = tracer_.input(type);
    source_of_input_[top_.vars[id].id()] = id;
    stage_.inputs.push_back(id);
  }

  Dims read_as_sizes(ValueId input) {
    const ValueId id = source_of_input_.at(input);
    // The count of symbols must be the same on every run.
    std::ranges::find(stage_.forms_, id, &Stage::Form::value)->required_count = live_.at(id).value.dense().count();
    stage_.read_as_sizes_.push_back(id);
    Dims symbols;
    for (const Scalar& element : scalars_of(live_.at(id).value.dense()))
      symbols.push_back(stage_.sizes_.new_symbol(element.to_int64()));
    return symbols;
  }

  // The result is absent for text, lists and sparse matrices, which plans do not hold.
  Var var_of(Frame& frame, ValueId id) {
    if (id == kAbsent) return {};
    const Value& contents = frame.graph.values[id].contents;
    if (!frame.vars[id] && contents.is_dense() && contents.dense().dtype() != DType::Utf8)
      frame.vars[id] = tracer_.shared_constant(contents.dense());
    return frame.vars[id];
  }

  // The next stage will have the value as an input, and can then read it as sizes.
  Outcome when_unknown(const Var& var) const {
    return may_hold_sizes(var.type()) && !source_of_input_.contains(var.id()) ? Outcome::Waits : Outcome::Untraceable;
  }

  Outcome trace_node(Frame& frame, const Node& node) {
    if (std::ranges::any_of(node.uses(), [&](ValueId used) { return !var_of(frame, used); }))
      return Outcome::Untraceable;
    return ErrorContext::run(
        [&] { return node.describe(); },
        [&] {
          Vars results;
          const Outcome outcome = node.kind == Node::Kind::Op   ? trace_op(frame, node, results)
                                  : node.kind == Node::Kind::If ? trace_branch(frame, node, results)
                                                                : Outcome::Untraceable;
          if (outcome != Outcome::Traced) return outcome;
          require(results.size() >= node.outputs.size(), "expected {} results, got {}", node.outputs.size(),
                  results.size());
          for (size_t i = 0; const ValueId output : node.outputs) {
            const Var& result = results[i++];
            frame.vars[output] = cast(result, frame.graph.values[output].dtype.value_or(result.dtype()));
          }
          tracer_.name_new_nodes(node);
          return outcome;
        });
  }

  Outcome trace_op(Frame& frame, const Node& node, Vars& results) {
    Attributes attributes = node.attributes;
    for (const auto& [attribute, input] : node.attribute_inputs) {
      const Var var = var_of(frame, input);
      if (const NDArray* contents = tracer_.contents_of(var)) {
        attributes.read(attribute, *contents);
      } else if (const std::optional<Dims> sizes = tracer_.sizes_in(var)) {
        attributes.set(attribute, *sizes);
      } else {
        return when_unknown(var);
      }
    }
    if (node.op->sizes_depend_on_data(attributes, node.inputs.size())) return Outcome::Untraceable;
    Vars inputs;
    for (const ValueId input : node.inputs) inputs.push_back(var_of(frame, input));
    results = tracer_.call(*node.op, inputs, std::move(attributes));
    return std::ranges::count(results, DType::Utf8, &Var::dtype) > 0 ? Outcome::Untraceable : Outcome::Traced;
  }

  // A condition that is known is a guard, and its branch is traced in its place.
  Outcome trace_branch(Frame& frame, const Node& node, Vars& results) {
    const Var condition = var_of(frame, node.inputs[0]);
    const std::optional<Dims> known = condition.dtype() == DType::Bool ? tracer_.sizes_in(condition) : std::nullopt;
    if (!known || known->size() != 1) return Outcome::Untraceable;
    const Region& region = node.regions[known->front() != 0 ? 0 : 1];
    Frame inner{*region.graph};
    for (size_t i = 0; i < region.captures.size(); ++i)
      inner.vars[inner.graph.inputs[i]] = var_of(frame, region.captures[i]);
    for (const Node* each : inner.graph.nodes_leading_to(inner.graph.outputs)) {
      if (trace_node(inner, *each) != Outcome::Traced) return Outcome::Untraceable;
    }
    for (const ValueId output : inner.graph.outputs) results.push_back(var_of(inner, output));
    return std::ranges::all_of(results, &Var::operator bool) ? Outcome::Traced : Outcome::Untraceable;
  }

  // Returns the nodes that wait, and those that compute their constants. A later stage folds these for itself, since it
  // would otherwise take them for inputs.
  std::vector<const Node*> nodes_for_later(const Work& work, size_t reached) {
    std::unordered_set<ValueId> read_later;
    std::vector<const Node*> later;
    const auto is_read = [&](ValueId id) { return read_later.contains(id) || work.is_read_after(reached, id); };
    const auto is_constant = [&](ValueId id) { return top_.vars[id] && tracer_.contents_of(top_.vars[id]) != nullptr; };
    for (const Node* node : std::views::reverse(visited_)) {
      const bool waits = !waiting_.empty() && waiting_.back() == node;
      if (waits) waiting_.pop_back();
      const bool is_repeated = !waits && std::ranges::any_of(node->outputs, is_read) &&
                               std::ranges::all_of(node->outputs, is_constant) &&
                               std::ranges::all_of(node->uses(), is_constant);
      if (!waits && !is_repeated) continue;
      later.push_back(node);
      for (const ValueId used : node->uses()) read_later.insert(used);
    }
    return {later.rbegin(), later.rend()};
  }

  Stage& stage_;
  const LiveValues& live_;
  Tracer tracer_;
  Frame top_;
  std::unordered_map<ValueId, ValueId> source_of_input_;
  std::unordered_map<ValueId, Dims> shared_shapes_;
  std::vector<const Node*> visited_;
  std::vector<const Node*> waiting_;
  std::unordered_set<ValueId> deferred_;  // These come from nodes that wait or cannot be traced.
};

Stage::Stage(const Graph& source, const Work& work, const LiveValues& live, const PassContext& context) : rest(work) {
  graph = StageTracer(*this, source, live, context.constants, context.options).trace(work);
}

std::optional<std::vector<int64_t>> Stage::bind(const LiveValues& live, std::span<const int64_t> added) const {
  SmallVector<int64_t, 16> symbols;
  if (std::ranges::any_of(not_arrays_, [&](ValueId id) { return live.at(id).value.is_dense(); })) return std::nullopt;
  for (const Form& form : forms_) {
    if (!live.at(form.value).value.is_dense()) return std::nullopt;
    const NDArray& array = live.at(form.value).value.dense();
    const Shape shape = array.shape();
    if (array.dtype() != form.dtype || shape.size() != form.shape.size()) return std::nullopt;
    if (form.required_count && array.count() != *form.required_count) return std::nullopt;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (form.shape[axis] == kAnySize) symbols.push_back(shape[axis]);
      if (form.shape[axis] != kAnySize && form.shape[axis] != shape[axis]) return std::nullopt;
    }
  }
  for (const ValueId id : read_as_sizes_) {
    for (const Scalar& element : scalars_of(live.at(id).value.dense())) symbols.push_back(element.to_int64());
  }
  symbols.insert(symbols.end(), added.begin(), added.end());
  return sizes_.bind({symbols.data(), symbols.size()});
}

}  // namespace ndg::core
