#include "graph/sessions/session.h"

#include <fmt/ranges.h>

#include "graph/eager/dispatch.h"
#include "graph/runtime/feeds.h"
#include "graph/runtime/owned_outputs.h"
#include "graph/sessions/right_padding.h"

namespace ndg::core {
namespace {

using State = StateLayout::State;

std::shared_ptr<const Stepper> stepper_for(const Model& model, const SessionOptions& options) {
  require(options.capacity >= 0 && options.capacity <= INT32_MAX, "capacity: expected 1 to {}, got {}", INT32_MAX,
          options.capacity);
  const DType dtype = options.cache_dtype.value_or(DType::Float32);
  require(is_half(dtype) || dtype == DType::Float32, "cache_dtype: expected float32, float16 or bfloat16, got {}",
          dtype);
  return model.steppers().find_or_make(
      fmt::format("{} {} {}", options.state, options.cache_dtype.has_value(), dtype),
      [&] { return std::make_shared<const Stepper>(model, options.state, options.cache_dtype); });
}

const State* first_cache(const StateLayout& layout) {
  const auto found = std::ranges::find(layout.states, State::Kind::Cache, &State::kind);
  return found != layout.states.end() ? &*found : nullptr;
}

void cut_caches(const StateLayout& layout, Values& inputs, int64_t slots) {
  for (const State& state : layout.states) {
    if (state.kind != State::Kind::Cache || inputs[state.input].shape()[state.axis] <= slots) continue;
    inputs[state.input] = start_of(inputs[state.input].dense(), state.axis, slots);
  }
}

Value copied(const Value& value, Device device, std::optional<DType> dtype = {}) {
  return value.is_dense() ? copy_of(value, dtype.value_or(value.dtype()), device) : value;
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, SessionOptions options)
    : options_(std::move(options)),
      source_(with_state_as_inputs(std::move(model), options_.state)),
      stepper_(stepper_for(*source_, options_)),
      memory_(source_->device(), ceil_divide(options_.capacity, StepStage::kBucket) * StepStage::kBucket),
      progress_(start()) {}

Session::Progress Session::start() const {
  return {Values(stepper_->model().graph().inputs.size()), Sequences(stepper_->layout().is_compact)};
}

const ValueInfo& Session::input_info(size_t input) const {
  const Graph& graph = stepper_->model().graph();
  return graph.values[graph.inputs[input]];
}

// A small feed stays on the host, where masks are made from it. The session keeps copies of the states, which are its
// own.
Values Session::admitted(const NamedValues& feeds) const {
  const StateLayout& layout = stepper_->layout();
  Values inputs(progress_.held.size());
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (input_info(input).container.is_optional) inputs[input] = None();
  }
  for (const auto& [name, value] : feeds) {
    const size_t input = source_->input_index(name);
    if (!value.is_present()) continue;
    if (input == layout.mask) {
      inputs[input] = value;
      continue;
    }
    const bool stays = value.is_dense() && value.home() != source_->device();
    inputs[input] = admit_feed(input_info(input), value, stays ? Device::cpu() : source_->device());
    if (std::ranges::count(layout.states, input, &State::input) > 0)
      inputs[input] = copied(inputs[input], source_->device());
  }
  return inputs;
}

void Session::check_room(int64_t slots) const {
  require(options_.capacity == 0 || slots <= options_.capacity,
          "the step would bring the session to a length of {}, and its capacity is {}", slots, options_.capacity);
}

bool Session::add_states(Values& inputs) const {
  const StateLayout& layout = stepper_->layout();
  const auto is_missing = [&](const State& state) {
    return !inputs[state.input].is_present() || inputs[state.input].is_none();
  };
  const bool has_fed_cache = std::ranges::any_of(
      layout.states, [&](const State& state) { return state.kind == State::Kind::Cache && !is_missing(state); });
  for (const State& state : layout.states) {
    if (is_missing(state) && progress_.held[state.input].is_present())
      inputs[state.input] = progress_.held[state.input];
  }
  std::optional<Values> known;
  for (const State& state : layout.states) {
    if (inputs[state.input].is_present() || state.output == kAbsent) continue;
    if (!known) known = inputs;
    inputs[state.input] = layout.initial(stepper_->model(), state, *known);
  }
  return has_fed_cache;
}

// A size that was taken for the batch may be one that the graph changes, and the zeros were then not the state's start.
void Session::check_guessed_shapes(const NamedValues& feeds, const Values& before, const Values& after) const {
  for (const State& state : stepper_->layout().states) {
    const std::string& name = input_info(state.input).name;
    if (state.kind != State::Kind::Replaced || !after[state.input].is_dense() || !before[state.input].is_dense() ||
        std::ranges::count(feeds, name, &NamedValues::value_type::first) > 0)
      continue;
    require(before[state.input].shape() == after[state.input].shape(),
            "input '{}': a step turns the shape {} into {}, so the first step must feed it", name,
            before[state.input].shape(), after[state.input].shape());
  }
}

void Session::add_masks_and_positions(Values& inputs, const Sequences& sequences, const NewTokens& tokens) {
  const StateLayout& layout = stepper_->layout();
  const auto make = [&](std::optional<size_t> input, const auto& array) {
    if (input && !inputs[*input].is_present())
      inputs[*input] = admit_feed(input_info(*input), array(input_info(*input).shape.value_or(Dims())), Device::cpu());
  };
  if (layout.mask) inputs[*layout.mask] = {};
  make(layout.mask, [&](const Dims& declared) {
    const int64_t width = std::max(sequences.slots() + tokens.time, declared.empty() ? 0 : declared.back().value());
    const NDArray mask = sequences.mask(tokens, width, made_);
    return layout.masks_only_new_tokens ? mask.view({tokens.batch, tokens.time}, mask.strides(), sequences.slots())
                                        : mask;
  });
  // Multimodal models have several positions for each token, which are equal for text.
  make(layout.positions, [&](const Dims& declared) {
    const NDArray positions = sequences.positions(tokens, made_);
    return declared.size() == 3 && declared[0] > 0
               ? positions.broadcast_to({declared[0].value(), tokens.batch, tokens.time})
               : positions;
  });
  make(layout.cache_positions, [&](const Dims&) { return sequences.new_slots(tokens.time, made_); });
}

Values Session::advance(Progress& from, Values inputs, const std::optional<NewTokens>& tokens, const ValueIds& wanted,
                        const Values& offered, Profile* profile) {
  const StateLayout& layout = stepper_->layout();
  Sequences& sequences = from.sequences;
  if (tokens) {
    check_room(sequences.slots() + tokens->time);
    add_masks_and_positions(inputs, sequences, *tokens);
  }
  if (layout.branch && !inputs[*layout.branch].is_present()) {
    inputs[*layout.branch] =
        made_.next(DType::Bool, Shape(input_info(*layout.branch).shape.value_or(Dims(1)).size(), 1));
    *ArrayAccess::write(inputs[*layout.branch].dense()).as<bool>() = sequences.slots() > 0;
  }
  made_.rewind();
  Values results = stepper_->run(inputs, wanted, offered, memory_, profile);
  if (tokens) {
    sequences.append(*tokens);
    if (layout.is_compact && layout.mask) cut_caches(layout, inputs, sequences.slots());
  } else {
    const State* cache = first_cache(layout);
    const Shape shape = cache != nullptr ? inputs[cache->input].shape() : Shape();
    sequences.start(cache != nullptr && cache->axis > 0 ? shape[0] : 1,
                    cache != nullptr ? shape[cache->axis] : sequences.slots() + 1);
    check_room(sequences.slots());
  }
  for (const State& state : layout.states) from.held[state.input] = std::move(inputs[state.input]);
  return results;
}

Values Session::feed_tokens(std::span<const int64_t> ids, int64_t batch, Values inputs, const ValueIds& wanted) {
  NewTokens tokens{batch, std::ssize(ids) / batch};
  const NDArray array = made_.next(DType::Int64, {batch, tokens.time});
  std::ranges::replace_copy(ids, ArrayAccess::write(array).as<int64_t>(), kNoToken, 0);
  if (std::ranges::count(ids, kNoToken) > 0)
    std::ranges::transform(ids, std::back_inserter(tokens.real), [](int64_t id) { return id != kNoToken; });
  const size_t input = stepper_->layout().tokens.value();
  inputs[input] = admit_feed(input_info(input), array, Device::cpu());
  add_states(inputs);
  Progress next{Values(inputs.size()), progress_.sequences};
  if (next.sequences.batch() == 0) next.sequences.start(batch, 0);
  Values results = advance(next, std::move(inputs), tokens, wanted, {}, nullptr);
  progress_.held = std::move(next.held);
  progress_.sequences = std::move(next.sequences);
  return results;
}

void Session::feed_unread() {
  const std::vector<int64_t>& unread = progress_.unread;
  if (std::ranges::count(unread, kNoToken) < std::ssize(unread))
    feed_tokens(unread, std::ssize(unread), progress_.unread_feeds, {});
  progress_.unread.clear();
  progress_.unread_feeds.clear();
}

// A compact cache that was too short would be taken to go on with zeros.
int64_t Session::length_of_caches(const Values& inputs) const {
  const StateLayout& layout = stepper_->layout();
  const State& first = *first_cache(layout);
  const int64_t slots = inputs[first.input].shape()[first.axis];
  for (const State& state : layout.states) {
    if (!layout.is_compact || state.kind != State::Kind::Cache) continue;
    const Shape shape = inputs[state.input].shape();
    require(shape[state.axis] == slots, "input '{}': expected a length of {}, as '{}' has, got the shape {}",
            input_info(state.input).name, slots, input_info(first.input).name, shape);
  }
  return slots;
}

std::optional<NewTokens> Session::read_tokens(const Values& inputs, bool is_restored, Sequences& sequences) const {
  const StateLayout& layout = stepper_->layout();
  const int64_t slots = is_restored ? length_of_caches(inputs) : sequences.slots();
  if (!layout.tokens) {
    if (is_restored) sequences.start(1, slots);
    return std::nullopt;
  }
  const std::string& name = input_info(*layout.tokens).name;
  require(inputs[*layout.tokens].is_present(), "missing input '{}'", name);
  const Shape shape = inputs[*layout.tokens].shape();
  require(!shape.empty() && element_count(shape) > 0, "input '{}': expected one token or more, got the shape {}", name,
          shape);
  if (is_restored || sequences.batch() == 0) sequences.start(shape[0], slots);
  require(shape[0] == sequences.batch(), "input '{}': expected the session's batch of {}, got the shape {}", name,
          sequences.batch(), shape);
  const int64_t time = shape.size() > 1 ? shape[1] : 1;
  if (!layout.mask || !inputs[*layout.mask].is_present()) return NewTokens{shape[0], time};
  return with_context([&] { return fmt::format("input '{}'", input_info(*layout.mask).name); },
                      [&] { return sequences.read_mask(inputs[*layout.mask].dense(), time, is_restored); });
}

NamedValues Session::run(const NamedValues& feeds, const std::vector<std::string>& outputs, Profile* profile,
                         const NamedValues& out) {
  const Use use(*this);
  std::optional<TransferWatch> watch;
  if (profile != nullptr) watch.emplace([&](const Transfer& transfer) { profile->record(transfer); });
  const StateLayout& layout = stepper_->layout();
  ValueIds wanted = outputs.empty() ? layout.results : source_->find(outputs);
  const OwnedOutputs owned(*source_, out, wanted);
  Values inputs = admitted(feeds);
  feed_unread();
  const bool is_restored = add_states(inputs);
  Progress next{Values(inputs.size()), progress_.sequences};
  std::optional<NewTokens> tokens = read_tokens(inputs, is_restored, next.sequences);
  const RightPadding padding = tokens && layout.is_compact ? RightPadding(*tokens) : RightPadding();
  for (const std::optional<size_t> input : {layout.tokens, layout.positions}) {
    if (input) inputs[*input] = padding.moved(inputs[*input]);
  }

  // A state that is asked for is copied from the session's own.
  const auto state_of = [&](ValueId id) { return std::ranges::find(layout.states, id, &State::output); };
  const Values arrays = padding.moves_any() ? Values() : owned.apart_from(inputs);
  ValueIds computed;
  Values offered;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (state_of(wanted[i]) != layout.states.end()) continue;
    computed.push_back(wanted[i]);
    offered.push_back(i < arrays.size() ? arrays[i] : Value());
  }
  const Values first = progress_.sequences.batch() == 0 ? inputs : Values();
  const Values own = advance(next, std::move(inputs), tokens, computed, offered, profile);
  if (!first.empty()) check_guessed_shapes(feeds, first, next.held);
  Values results;
  for (size_t given = 0; const ValueId id : wanted) {
    const auto state = state_of(id);
    results.push_back(state != layout.states.end()
                          ? copied(next.held[state->input], source_->device(), input_info(state->input).dtype)
                          : padding.restored(own[given++]));
  }
  NamedValues named = source_->named(wanted, owned.deliver(std::move(results)));
  progress_ = std::move(next);
  return named;
}

std::vector<int64_t> Session::lengths() const {
  const Turn turn(this);
  std::vector<int64_t> lengths;
  lengths.reserve(progress_.sequences.batch());
  for (int64_t row = 0; row < progress_.sequences.batch(); ++row)
    lengths.push_back(progress_.sequences.length(row) +
                      (!progress_.unread.empty() && progress_.unread[row] != kNoToken ? 1 : 0));
  return lengths;
}

int64_t Session::length() const {
  const std::vector<int64_t> all = lengths();
  return all.empty() ? 0 : std::ranges::max(all);
}

void Session::truncate(int64_t length) {
  const Use use(*this);
  const int64_t longest = this->length();
  require(length >= 0 && length <= longest, "length: expected 0 to the session's {}, got {}", longest, length);
  if (length == longest) return;
  Progress next = length > 0 ? progress_ : start();
  Sequences& sequences = next.sequences;
  bool cuts = false;
  for (int64_t row = 0; row < sequences.batch(); ++row) {
    cuts = cuts || sequences.length(row) > length;
    if (!next.unread.empty() && sequences.length(row) >= length) next.unread[row] = kNoToken;
  }
  if (cuts) {
    for (const State& state : stepper_->layout().states) {
      const bool has_every_step =
          state.kind == State::Kind::Cache && next.held[state.input].shape()[state.axis] == sequences.slots();
      require(has_every_step || state.kind == State::Kind::Encoder,
              "the state '{}' does not keep each step, so it cannot be cut back; copy the session beforehand",
              input_info(state.input).name);
    }
    sequences.truncate(length);
    cut_caches(stepper_->layout(), next.held, sequences.slots());
  }
  progress_ = std::move(next);
}

void Session::reset() {
  const Use use(*this);
  progress_ = start();
}

// Other states are never written while two sessions see them.
std::shared_ptr<Session> Session::copy() const {
  const Use use(*this);
  auto other = std::make_shared<Session>(source_, options_);
  other->progress_ = progress_;
  for (const State& state : stepper_->layout().states) {
    Value& held = other->progress_.held[state.input];
    if (state.kind == State::Kind::Cache) held = copied(held, source_->device());
  }
  return other;
}

NamedValues Session::state() {
  const Use use(*this);
  feed_unread();
  NamedValues named;
  for (const State& state : stepper_->layout().states) {
    const Value& held = progress_.held[state.input];
    if (held.is_present()) named.emplace_back(input_info(state.input).name, copied(held, source_->device()));
  }
  return named;
}

}  // namespace ndg::core
