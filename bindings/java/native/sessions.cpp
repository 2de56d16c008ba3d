// Gives Java sessions and generations. The members of their options cross as separate parameters.
#include "bindings/java/native/bridge.h"

namespace ndg::java {
namespace {

ndg_status create_session(const ndg_graph* graph, const char* const* state_inputs, const char* const* state_outputs,
                          size_t state_count, int64_t capacity, ndg_dtype cache_dtype, ndg_session** session) {
  const ndg_session_options options{sizeof options, state_inputs, state_outputs, state_count, capacity, cache_dtype};
  return ndg_session_create(graph, &options, session);
}

ndg_status create_generation(const ndg_graph* graph, ndg_session* session, const int64_t* tokens, const size_t* lengths,
                             size_t prompt_count, int64_t max_tokens, const ndg_list* feeds, const double* temperature,
                             int64_t top_k, const double* top_p, const uint64_t* seed, const int64_t* stop,
                             size_t stop_count, ndg_generation** generation) {
  const ndg_generation_options options{sizeof options, temperature, top_k, top_p, seed, stop, stop_count};
  return ndg_generation_create(graph, session, tokens, lengths, prompt_count, max_tokens, feeds, &options, generation);
}

// The result is empty once all the sequences have ended.
void next_tokens(ndg_generation* generation, size_t count, std::vector<int64_t>* tokens) {
  tokens->resize(count);
  int32_t has_tokens = 0;
  check(ndg_generation_next(generation, tokens->data(), count, &has_tokens));
  if (has_tokens == 0) tokens->clear();
}

}  // namespace

void add_sessions(Natives& natives) {
  natives.add_query<create_session>("sessionCreate");
  natives.add_query<ndg_session_run>("sessionRun");
  natives.add_query<ndg_session_profile>("sessionProfile");
  natives.add_query<ndg_session_length>("sessionLength");
  natives.add_query<ndg_session_lengths>("sessionLengths");
  natives.add_action<ndg_session_truncate>("sessionTruncate");
  natives.add_action<ndg_session_reset>("sessionReset");
  natives.add_query<ndg_session_copy>("sessionCopy");
  natives.add_query<ndg_session_state>("sessionState");
  natives.add_action<ndg_session_release>("sessionRelease");
  natives.add_query<create_generation>("generationCreate");
  natives.add_query<next_tokens>("generationNext");
  natives.add_action<ndg_generation_release>("generationRelease");
}

}  // namespace ndg::java
