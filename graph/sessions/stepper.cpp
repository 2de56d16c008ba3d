#include "graph/sessions/stepper.h"

#include "graph/backends/backend.h"
#include "graph/compiler/plan/plan_cache.h"
#include "graph/runtime/interpreter.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

using State = StateLayout::State;
using InputKind = StepStage::Input::Kind;

constexpr int64_t kTimeAxis = 2;

bool is_unshared(const Value& array) { return array.is_dense() && array.dense().buffer().use_count() == 1; }

// Returns an array with no contents, of the type that a value has for these sizes.
NDArray array_like(const ValueInfo& value, SizeBinding sizes, Device device) {
  return {*value.dtype, to_shape(bound(*value.shape, sizes)), device};
}

// Makes `whole` a buffer of the wanted type that starts with the cache. A buffer that anything else sees stays as it
// is.
void hold_cache(const NDArray& cache, const ValueInfo& wanted, SizeBinding sizes, Device device, Value& whole) {
  const bool suits = whole.is_present() && whole.shape() == to_shape(bound(*wanted.shape, sizes));
  if (suits && whole.dense().buffer() == cache.buffer()) return;
  if (!suits || !is_unshared(whole)) {
    whole = {};
    const NDArray fresh = array_like(wanted, sizes, device);
    // The shorter sequences of a batch may leave slots unwritten, which the state shows.
    if (fresh.shape().front() > 1) fill(device, ArrayAccess::write(fresh, device), 0);
    whole = fresh;
  }
  if (cache.count() > 0) assign(cache, start_of(whole.dense(), kTimeAxis, cache.shape()[kTimeAxis]), device);
}

Values compute_lengths(const Graph& graph, SizeBinding sizes, const Values& inputs, StepMemory& memory,
                       Profile* profile) {
  memory.of_lengths.rewind();
  memory.scratch.reset();
  memory.scratch.grow();
  const ScratchArena::Use use(memory.scratch);
  return Interpreter({Device::cpu()}, sizes, profile).reusing(memory.of_lengths).run(graph, inputs);
}

}  // namespace

NDArray start_of(const NDArray& array, int64_t axis, int64_t length) {
  Shape shape = array.shape();
  shape[axis] = length;
  return array.view(shape, array.strides());
}

struct Stepper::Variant {
  template <typename... Arguments>
  explicit Variant(Arguments&&... arguments) : stage(std::forward<Arguments>(arguments)...) {}

  StepStage stage;
  PlanCache plans;
};

struct Stepper::Task {
  Task(const Graph& source, const ValueIds& wanted) : work(source, wanted) {}

  Work work;
  LruCache<std::monostate, Variant> variants{16};
};

// The values are the new states that are not appended to, and then the caller's.
struct Stepper::Request {
  ValueIds values;
  Values offered;
  size_t bound = 0;  // So many of the first are written to the session's own arrays.
};

Stepper::Stepper(const Model& source, const StatePairs& pairs, std::optional<DType> cache_dtype)
    : layout_(source, pairs),
      model_(with_choice(source.graph()), source.options(), source.constants()),
      input_of_value_(model_.graph().values.size(), kAbsent),
      is_state_(model_.graph().inputs.size()),
      arenas_(source.device()),
      trimmable_(source.device(), [this] { tasks_.clear(); }) {
  const Graph& graph = model_.graph();
  for (int input = 0; input < std::ssize(graph.inputs); ++input) input_of_value_[graph.inputs[input]] = input;
  for (size_t number = 0; number < layout_.states.size(); ++number) {
    const State& state = layout_.states[number];
    is_state_[state.input] = true;
    if (state.kind != State::Kind::Cache) continue;
    caches_.push_back(number);
    form_.pasts.push_back(graph.inputs[state.input]);
    form_.presents.push_back(state.output);
  }
  if (layout_.mask && !layout_.masks_only_new_tokens) form_.mask = graph.inputs[*layout_.mask];
  // Mixed precision keeps a float32 cache as it keeps the other operands of matmuls.
  const DType stored = backend_for(source.device()).capabilities(source.compile_options()).float32_storage;
  const auto is_float32 = [&](ValueId past) { return graph.values[past].dtype == DType::Float32; };
  form_.cache_dtype = cache_dtype;
  if (!cache_dtype && std::ranges::all_of(form_.pasts, is_float32)) form_.cache_dtype = stored;
}

Stepper::~Stepper() = default;

Graph Stepper::with_choice(const Graph& source) {
  Graph graph = source;
  if (layout_.results.empty()) return graph;
  const auto named = std::ranges::find(layout_.results, "logits", [&](ValueId id) { return source.values[id].name; });
  const ValueId logits = named != layout_.results.end() ? *named : layout_.results.front();
  const auto add_input = [&](DType dtype) {
    return graph.inputs.emplace_back(graph.add_value({.role = ValueInfo::Role::Input, .dtype = dtype}));
  };
  const OpDecl& op = declaration_of(ops::choose_token);
  const auto add_choice = [&](const ValueIds& inputs) {
    return graph.nodes
        .emplace_back(Node{.inputs = inputs,
                           .outputs = {graph.add_value({})},
                           .op = &op,
                           .attributes = Attributes(op.attribute_specs)})
        .outputs[0];
  };
  const ValueId settings = add_input(DType::Float64);
  const ValueId top_k = add_input(DType::Int64);
  choice_ = {source.inputs.size(), source.inputs.size() + 1, add_choice({logits}), add_choice({logits, settings}),
             add_choice({logits, settings})};
  Node& filtered = graph.nodes.back();
  filtered.attribute_inputs.push_back({filtered.attributes.index_of("top_k"), top_k});
  return graph;
}

// A cache is traced in its declared dtype, whichever it is kept in.
std::optional<LiveValues> Stepper::live_values(const Work& work, const Values& inputs) const {
  LiveValues live(work.needed().size());
  for (const ValueId id : work.needed()) {
    const ValueInfo& info = model_.graph().values[id];
    const Value& value = inputs[input_of_value_[id]];
    if (!value.is_dense()) return std::nullopt;
    const bool is_as_declared = value.dtype() == info.dtype.value_or(value.dtype());
    live[id] = {is_as_declared ? value : NDArray(*info.dtype, value.shape()), info.shape ? &*info.shape : nullptr};
  }
  for (const ValueId past : form_.pasts) {
    if (const auto found = live.find(past); found != live.end()) found->second.sized_like = form_.pasts.front();
  }
  return live;
}

// A file may leave the size of its heads open. A trace of a first step then shows it.
void Stepper::complete_empty_caches(Values& inputs) const {
  const auto past = [&](size_t cache) -> Value& { return inputs[layout_.states[caches_[cache]].input]; };
  if (caches_.empty() || !past(0).is_dense() || past(0).dense().rank() != 4 || past(0).shape().back() != 0) return;
  std::shared_ptr<const std::vector<Shape>> shapes = cache_shapes_.find({});
  if (!shapes) {
    const Work work(model_.graph(), form_.presents);
    const std::optional<LiveValues> live = live_values(work, inputs);
    if (!live) return;
    const Stage stage(model_.graph(), work, *live, {*model_.constants(), model_.compile_options()});
    if (stage.outputs.size() != caches_.size() || !stage.rest.empty() || !stage.untraceable.empty()) return;
    std::vector<Shape> found;
    for (const ValueId present : form_.presents) {
      const ValueId traced = stage.graph.outputs[std::ranges::find(stage.outputs, present) - stage.outputs.begin()];
      found.push_back(to_shape(stage.graph.values[traced].type().shape));
    }
    shapes = cache_shapes_.add({}, std::make_shared<const std::vector<Shape>>(std::move(found)));
  }
  for (size_t cache = 0; cache < caches_.size(); ++cache) {
    Shape shape = past(cache).shape();
    if (shape.size() != 4 || shape[kTimeAxis] != 0) continue;
    shape.back() = (*shapes)[cache].back();
    past(cache) = NDArray(past(cache).dtype(), shape, model_.device());
  }
}

// Returns the main graph's inputs. What is not the session's own is copied to where the plan's last run had it.
Values Stepper::placed(const Variant& variant, const Plan& plan, SizeBinding sizes, const Values& inputs,
                       StepMemory& memory, Profile* profile) const {
  const StepStage& stage = variant.stage;
  Values read;
  for (const ValueId id : stage.read_for_lengths) read.push_back(inputs[input_of_value_[id]]);
  const Values of_lengths = compute_lengths(stage.of_lengths, sizes, read, memory, profile);
  std::shared_ptr<Values> fixed = memory.inputs.find(plan.number());
  if (!fixed) fixed = memory.inputs.add(plan.number(), std::make_shared<Values>(stage.inputs.size()));

  Values arrays;
  arrays.reserve(stage.inputs.size());
  for (const auto [kind, index] : stage.inputs) {
    const ValueInfo& info = stage.main.values[stage.main.inputs[arrays.size()]];
    if (kind == InputKind::Cache) {
      Value& whole = memory.buffers[caches_[index]];
      hold_cache(inputs[layout_.states[caches_[index]].input].dense(), info, sizes, model_.device(), whole);
      memory.capacity = whole.shape()[kTimeAxis];
      arrays.push_back(whole);
      continue;
    }
    const NDArray& given = (kind == InputKind::Feed ? inputs[input_of_value_[index]] : of_lengths[index]).dense();
    if (kind == InputKind::Feed && is_state_[input_of_value_[index]]) {
      arrays.emplace_back(in_c_order(given));
      continue;
    }
    Value& own = (*fixed)[arrays.size()];
    if (!own.is_present()) own = array_like(info, sizes, model_.device());
    assign(given, kind == InputKind::Mask ? start_of(own.dense(), given.rank() - 1, given.shape().back()) : own.dense(),
           given.home() == model_.device() ? model_.device() : Device::cpu());
    arrays.push_back(own);
  }
  return arrays;
}

// Returns nothing if the step must be a plain run.
std::optional<Values> Stepper::run_in_place(const Request& request, Values& inputs, StepMemory& memory,
                                            Profile* profile) const {
  // Without the session's mask, a graph could write anywhere in a compact cache.
  if (!model_.options().optimize || (layout_.is_compact && !layout_.mask)) return std::nullopt;
  complete_empty_caches(inputs);
  const std::shared_ptr<Task> task = tasks_.find_or_make(request.values, [&] {
    ValueIds wanted = request.values;
    // The last layer's attention is traced even if no result needs it, since it is what appends to that layer's cache.
    if (!form_.pasts.empty() && !layout_.results.empty() && std::ranges::count(wanted, layout_.results.front()) == 0)
      wanted.push_back(layout_.results.front());
    wanted.insert(wanted.end(), form_.presents.begin(), form_.presents.end());
    return std::make_shared<Task>(model_.graph(), wanted);
  });
  const std::optional<LiveValues> live = live_values(task->work, inputs);
  if (!live) return std::nullopt;
  const CompileOptions options = model_.compile_options();
  Constants& constants = *model_.constants();
  std::optional<std::vector<int64_t>> sizes;
  const std::shared_ptr<Variant> variant = task->variants.find_or_make(
      {}, [&](const Variant& each) { return (sizes = each.stage.bind(*live, memory.capacity)).has_value(); },
      [&] {
        return std::make_shared<Variant>(model_.graph(), task->work, request.values.size(), *live, form_,
                                         memory.capacity, PassContext{constants, options});
      });
  const StepStage& stage = variant->stage;
  if (!stage.is_split()) return std::nullopt;
  if (!sizes) sizes = stage.bind(*live, memory.capacity).value();

  const auto make_plan = [&] {
    std::vector<PlanInput> layouts;
    layouts.reserve(stage.inputs.size());
    for (const StepStage::Input& input : stage.inputs) {
      layouts.push_back(
          {.array = array_like(stage.main.values[stage.main.inputs[layouts.size()]], *sizes, Device::cpu()),
           .is_bound = true,
           .is_cache = input.kind == InputKind::Cache});
    }
    return std::make_shared<const Plan>(stage.main, *sizes, layouts, constants, options, request.bound);
  };
  // A CUDA graph stays with its arena, so there each session has its own.
  ArenaPool& arenas = has_own_memory(options.device) ? memory.arenas : arenas_;
  const Shape key = to_shape(bound(stage.plan_sizes, *sizes));
  std::optional<Values> results =
      variant->plans.run({key.begin(), key.end()}, options.device, make_plan, [&](const Plan& plan) {
        return plan.run(placed(*variant, plan, *sizes, inputs, memory, profile), arenas, profile, request.offered);
      });
  if (!results) return std::nullopt;
  for (const size_t state : caches_)
    inputs[layout_.states[state].input] =
        start_of(memory.buffers[state].dense(), kTimeAxis, stage.length.bound(*sizes).value());
  return results;
}

Values Stepper::run(Values& inputs, const ValueIds& wanted, const Values& offered, StepMemory& memory,
                    Profile* profile) const {
  memory.buffers.resize(layout_.states.size());
  Request request;
  std::vector<size_t> given;  // These are the states that the results begin with.
  const auto is_empty = [&](const State& state) { return inputs[state.input].dense().count() == 0; };
  for (size_t number = 0; number < layout_.states.size(); ++number) {
    const State& state = layout_.states[number];
    if (state.kind == State::Kind::Cache || state.output == kAbsent ||
        (state.kind == State::Kind::Encoder && !is_empty(state)))
      continue;
    given.push_back(number);
    request.values.push_back(state.output);
    request.offered.push_back(is_unshared(memory.buffers[number]) ? memory.buffers[number] : Value());
  }
  const bool chooses = choice_ && !wanted.empty() && wanted.front() >= choice_->likeliest;
  request.bound = given.size() + (chooses ? 1 : 0);
  request.values.insert(request.values.end(), wanted.begin(), wanted.end());
  request.offered.insert(request.offered.end(), offered.begin(), offered.end());
  if (chooses) request.offered.push_back(memory.tokens);

  std::optional<Values> results = run_in_place(request, inputs, memory, profile);
  if (!results) {
    Values plain = inputs;
    for (size_t i = 0; i < caches_.size(); ++i) {
      Value& past = plain[layout_.states[caches_[i]].input];
      const DType declared = model_.graph().values[form_.pasts[i]].dtype.value_or(past.dtype());
      if (past.dtype() != declared) past = copy_of(past, declared, model_.device());
      request.values.push_back(form_.presents[i]);
    }
    results = model_.compute(plain, request.values, profile, request.offered);
    for (size_t i = 0; i < caches_.size(); ++i)
      inputs[layout_.states[caches_[i]].input] = (*results)[given.size() + wanted.size() + i];
  }
  // A state and its buffer take turns at being written.
  for (size_t i = 0; i < given.size(); ++i)
    memory.buffers[given[i]] = std::exchange(inputs[layout_.states[given[i]].input], (*results)[i]);
  const auto first = results->begin() + std::ssize(given);
  if (chooses) memory.tokens = *first;
  return {first, first + std::ssize(wanted)};
}

}  // namespace ndg::core
