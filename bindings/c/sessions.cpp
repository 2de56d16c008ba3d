// These calls run a graph with state: step by step in a session, or token by token in a generation.
#include "bindings/c/boundary.h"
#include "graph/sessions/generation.h"
#include "libnd4j/turn.h"

using namespace ndg::core;

template <>
struct ndg::core::Object<ndg_session> {
  static constexpr std::string_view kType = "ndg_session";
  std::shared_ptr<const Model> model;
  std::shared_ptr<Session> session;  // A generation shares it, and may outlast the handle.
};

template <>
struct ndg::core::Object<ndg_generation> {
  static constexpr std::string_view kType = "ndg_generation";
  size_t prompt_count;
  Generation generation;
};

static_assert(Generation::kEnded == NDG_NO_TOKEN);

namespace {

Session& session_of(const ndg_session* session) { return *object_of(session, "session").session; }

SessionOptions session_options(const ndg_session_options* given) {
  if (given == nullptr) return {};
  const ndg_session_options& options = sized(given, "options");
  require(options.capacity >= 0, "capacity: expected 1 or more, or 0 for no limit, got {}", options.capacity);
  SessionOptions chosen{.capacity = options.capacity};
  const std::vector<std::string> inputs = names_of(options.state_inputs, options.state_count, "state_inputs");
  const std::vector<std::string> outputs = names_of(options.state_outputs, options.state_count, "state_outputs");
  for (size_t i = 0; i < inputs.size(); ++i) chosen.state.emplace_back(inputs[i], outputs[i]);
  if (options.cache_dtype != 0)
    chosen.cache_dtype = with_context([] { return "cache_dtype"; }, [&] { return dtype_of(options.cache_dtype); });
  return chosen;
}

GenerationOptions generation_options(int64_t max_tokens, const ndg_generation_options* given) {
  GenerationOptions chosen{.max_tokens = max_tokens};
  if (given == nullptr) return chosen;
  const ndg_generation_options& options = sized(given, "options");
  if (options.top_p != nullptr) {
    chosen.top_p = *options.top_p;
    chosen.temperature = 1;  // Even a top_p of 1, which keeps all the tokens, asks for sampling.
  }
  if (options.temperature != nullptr) chosen.temperature = *options.temperature;
  chosen.top_k = options.top_k;
  if (options.seed != nullptr) chosen.seed = *options.seed;
  const std::span stop = span_of(options.stop, options.stop_count, "stop");
  chosen.stop.assign(stop.begin(), stop.end());
  return chosen;
}

std::vector<std::vector<int64_t>> split_prompts(const int64_t* tokens, std::span<const size_t> lengths) {
  std::vector<std::vector<int64_t>> prompts;
  for (const size_t length : lengths) {
    require(length <= PTRDIFF_MAX / sizeof(int64_t), "argument 'lengths': expected counts of tokens, got {}", length);
    const std::span prompt = span_of(tokens, length, "tokens");
    prompts.emplace_back(prompt.begin(), prompt.end());
    tokens += length;
  }
  return prompts;
}

std::shared_ptr<Session> session_to_continue(const ndg_graph* graph, const ndg_session* session) {
  const std::shared_ptr<const Model>& model = object_of(graph, "graph").model;
  if (session == nullptr) return std::make_shared<Session>(model, SessionOptions());
  const Object<ndg_session>& own = object_of(session, "session");
  require(own.model == model, "argument 'session': expected a session of this graph, got one of another graph");
  return own.session;
}

}  // namespace

ndg_status ndg_session_create(const ndg_graph* graph, const ndg_session_options* options, ndg_session** session) {
  return produce(session, [&] {
    const std::shared_ptr<const Model>& model = object_of(graph, "graph").model;
    return Object<ndg_session>{model, std::make_shared<Session>(model, session_options(options))};
  });
}

ndg_status ndg_session_run(ndg_session* session, const ndg_list* feeds, const char* const* outputs, size_t output_count,
                           const ndg_list* out, ndg_list** results) {
  return produce(results, [&] {
    return session_of(session).run(values_of(feeds), names_of(outputs, output_count, "outputs"), nullptr,
                                   values_of(out));
  });
}

ndg_status ndg_session_profile(ndg_session* session, const ndg_list* feeds, const char* const* outputs,
                               size_t output_count, const char* path, ndg_value** trace) {
  return produce(trace, [&] {
    const Object<ndg_session>& own = object_of(session, "session");
    return trace_of(own.model->device(), path, [&](Profile& profile) {
      own.session->run(values_of(feeds), names_of(outputs, output_count, "outputs"), &profile);
    });
  });
}

ndg_status ndg_session_length(const ndg_session* session, int64_t* length) {
  return status_of([&] { *non_null(length, "length") = session_of(session).length(); });
}

ndg_status ndg_session_lengths(const ndg_session* session, ndg_value** lengths) {
  return produce(lengths, [&] {
    const std::vector<int64_t> each = session_of(session).lengths();
    return array_of_integers(each, {std::ssize(each)});
  });
}

ndg_status ndg_session_truncate(ndg_session* session, int64_t length) {
  return status_of([&] { session_of(session).truncate(length); });
}

ndg_status ndg_session_reset(ndg_session* session) {
  return status_of([&] { session_of(session).reset(); });
}

ndg_status ndg_session_copy(const ndg_session* session, ndg_session** copy) {
  return produce(copy, [&] {
    const Object<ndg_session>& own = object_of(session, "session");
    return Object<ndg_session>{own.model, own.session->copy()};
  });
}

ndg_status ndg_session_state(const ndg_session* session, ndg_list** state) {
  return produce(state, [&] { return session_of(session).state(); });
}

void ndg_session_release(ndg_session* session) { release_handle(session); }

ndg_status ndg_generation_create(const ndg_graph* graph, ndg_session* session, const int64_t* tokens,
                                 const size_t* lengths, size_t prompt_count, int64_t max_tokens, const ndg_list* feeds,
                                 const ndg_generation_options* options, ndg_generation** generation) {
  return produce(generation, [&] {
    return Object<ndg_generation>{
        prompt_count, Generation(session_to_continue(graph, session),
                                 split_prompts(tokens, span_of(lengths, prompt_count, "lengths")), values_of(feeds),
                                 generation_options(max_tokens, options))};
  });
}

ndg_status ndg_generation_next(ndg_generation* generation, int64_t* tokens, size_t count, int32_t* has_tokens) {
  return status_of([&] {
    Object<ndg_generation>& own = object_of(generation, "generation");
    // A step cannot be taken back, so all the arguments are checked before it.
    require(count == own.prompt_count, "argument 'count': expected {}, the number of prompts, got {}", own.prompt_count,
            count);
    const std::span next(non_null(tokens, "tokens"), count);
    int32_t& goes_on = *non_null(has_tokens, "has_tokens");
    const Turn turn(&own);
    require(turn.is_outermost(), "the generation is already in a step on this thread");
    const std::span<const int64_t> chosen = own.generation.next();
    std::ranges::fill(next, NDG_NO_TOKEN);
    std::ranges::copy(chosen, next.begin());
    goes_on = chosen.empty() ? 0 : 1;
  });
}

void ndg_generation_release(ndg_generation* generation) { release_handle(generation); }
