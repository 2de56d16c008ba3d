#include "bindings/java/native/bridge.h"

namespace ndg::java {
namespace {

JavaVM* machine = nullptr;

ndg_status poll_interrupt(void* /*context*/) {
  JNIEnv* java = environment();
  if (java == nullptr || java->PushLocalFrame(2) != 0) return NDG_OK;
  jclass threads = java->FindClass("java/lang/Thread");
  jobject own =
      java->CallStaticObjectMethod(threads, java->GetStaticMethodID(threads, "currentThread", "()Ljava/lang/Thread;"));
  const bool is_interrupted =
      java->ExceptionCheck() == JNI_TRUE ||
      java->CallBooleanMethod(own, java->GetMethodID(threads, "isInterrupted", "()Z")) == JNI_TRUE ||
      java->ExceptionCheck() == JNI_TRUE;
  java->PopLocalFrame(nullptr);
  return is_interrupted ? ndg_fail(NDG_INTERRUPTED, "the thread was interrupted") : NDG_OK;
}

void version(const char** text) { *text = ndg_version(); }
void threads(int32_t* count) { *count = ndg_threads(); }
void list_size(const ndg_list* list, size_t* size) { *size = ndg_list_size(list); }

ndg_status list_value(const ndg_list* list, size_t index, ndg_value** value) {
  return ndg_list_get(list, index, nullptr, value);
}
void list_name(const ndg_list* list, size_t index, const char** name) { Array::from(ndg_list_get, list, index, name); }

// The low bit of a handle is free, and marks a list.
void apply(const ndg_call* call, const ndg_value* const* inputs, size_t count, uintptr_t* results) {
  ndg_value* only = nullptr;
  ndg_list* several = nullptr;
  check(ndg_call_apply(call, inputs, count, &only, &several));
  *results = only != nullptr ? std::bit_cast<uintptr_t>(only) : std::bit_cast<uintptr_t>(several) | 1;
}

ndg_load_options options_of(const char* device, int32_t thread_count, int32_t no_optimize, const char* precision,
                            int32_t tune, int32_t allow_missing_ops = 0, const char* weights = nullptr,
                            int32_t normalize = 0, const char* saved_by = nullptr) {
  return {sizeof(ndg_load_options), device,  thread_count, no_optimize, precision, tune,
          allow_missing_ops,        weights, normalize,    saved_by};
}

ndg_status load(const char* path, const char* device, int32_t thread_count, int32_t no_optimize, const char* precision,
                int32_t tune, int32_t allow_missing_ops, const char* weights, int32_t normalize, const char* saved_by,
                ndg_graph** graph) {
  const ndg_load_options options =
      options_of(device, thread_count, no_optimize, precision, tune, allow_missing_ops, weights, normalize, saved_by);
  return ndg_graph_load(path, &options, graph);
}

ndg_status load_bytes(const char* bytes, size_t size, const char* device, int32_t thread_count, int32_t no_optimize,
                      const char* precision, int32_t tune, int32_t allow_missing_ops, const char* weights,
                      int32_t normalize, const char* saved_by, ndg_graph** graph) {
  const ndg_load_options options =
      options_of(device, thread_count, no_optimize, precision, tune, allow_missing_ops, weights, normalize, saved_by);
  return ndg_graph_load_bytes(bytes, size, &options, graph);
}

ndg_status run_with_files(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs, size_t count,
                          ndg_list** results) {
  note_effect();
  return ndg_graph_run_with_files(graph, feeds, outputs, count, results);
}

ndg_status finish(ndg_builder* builder, const ndg_symbol* outputs, size_t output_count, const ndg_symbol* losses,
                  size_t loss_count, const char* device, int32_t thread_count, int32_t no_optimize,
                  const char* precision, int32_t tune, ndg_graph** graph) {
  const ndg_load_options options = options_of(device, thread_count, no_optimize, precision, tune);
  return ndg_builder_finish(builder, outputs, output_count, losses, loss_count, &options, graph);
}

// The results are the first symbol and the count of symbols.
void add_node(ndg_builder* builder, const ndg_call* call, const ndg_symbol* inputs, size_t input_count,
              std::vector<int64_t>* results) {
  ndg_symbol first = 0;
  size_t count = 0;
  check(ndg_builder_call(builder, call, inputs, input_count, &first, &count));
  *results = {first, static_cast<int64_t>(count)};
}

ndg_status abandon_region(ndg_builder* builder) { return ndg_builder_end_region(builder, nullptr, 0, nullptr); }

void add_calls(Natives& natives) {
  natives.add_query<version>("version");
  natives.add_action<ndg_seed>("seed");
  natives.add_action<ndg_set_threads>("setThreads");
  natives.add_query<threads>("threads");
  natives.add_action<ndg_synchronize>("synchronize");
  natives.add_action<ndg_stream_enter>("streamEnter");
  natives.add_action<ndg_stream_leave>("streamLeave");
  natives.add_query<ndg_limit_create>("limitCreate");
  natives.add_action<ndg_limit_apply>("limitApply");
  natives.add_action<ndg_limit_lift>("limitLift");
  natives.add_action<ndg_limit_cancel>("limitCancel");
  natives.add_action<ndg_limit_release>("limitRelease");
  natives.add_query<ndg_list_create>("listCreate");
  natives.add_action<ndg_list_append>("listAppend");
  natives.add_query<list_size>("listSize");
  natives.add_query<list_name>("listName");
  natives.add_query<list_value>("listValue");
  natives.add_action<ndg_list_release>("listRelease");
  natives.add_query<ndg_call_create>("callCreate");
  natives.add_action<ndg_call_add_input>("callAddInput");
  natives.add_action<ndg_call_add_output>("callAddOutput");
  natives.add_action<ndg_call_set_integer>("callSetInteger");
  natives.add_action<ndg_call_set_number>("callSetNumber");
  natives.add_action<ndg_call_set_integers>("callSetIntegers");
  natives.add_action<ndg_call_set_numbers>("callSetNumbers");
  natives.add_action<ndg_call_set_text>("callSetText");
  natives.add_action<ndg_call_set_nd4j>("callSetNd4j");
  natives.add_query<ndg_call_run>("callRun");
  natives.add_query<apply>("callApply");
  natives.add_action<ndg_call_release>("callRelease");
}

void add_graphs(Natives& natives) {
  natives.add_query<load>("graphLoad");
  natives.add_query<load_bytes>("graphLoadBytes");
  natives.add_query<ndg_graph_run_into>("graphRun");
  natives.add_query<run_with_files>("graphRunWithFiles");
  natives.add_query<ndg_graph_profile>("graphProfile");
  natives.add_query<ndg_graph_gradients>("graphGradients");
  natives.add_query<ndg_graph_sparse_gradients>("graphSparseGradients");
  natives.add_query<ndg_graph_describe>("graphDescribe");
  natives.add_query<ndg_graph_metadata>("graphMetadata");
  natives.add_query<ndg_graph_weights>("graphWeights");
  natives.add_query<ndg_graph_with_weights>("graphWithWeights");
  natives.add_query<ndg_graph_without_optimizer_state>("graphWithoutOptimizerState");
  natives.add_query<ndg_graph_save>("graphSave");
  natives.add_query<ndg_graph_save_bytes>("graphSaveBytes");
  natives.add_action<ndg_graph_release>("graphRelease");
  natives.add_query<ndg_trainer_create>("trainerCreate");
  natives.add_query<ndg_trainer_step>("trainerStep");
  natives.add_query<ndg_trainer_state>("trainerState");
  natives.add_query<ndg_trainer_share>("trainerShare");
  natives.add_query<ndg_trainer_apply>("trainerApply");
  natives.add_action<ndg_trainer_end_epoch>("trainerEndEpoch");
  natives.add_query<ndg_trainer_shuffle>("trainerShuffle");
  natives.add_query<ndg_trainer_variables>("trainerVariables");
  natives.add_query<ndg_trainer_configuration>("trainerConfiguration");
  natives.add_query<ndg_trainer_graph>("trainerGraph");
  natives.add_action<ndg_trainer_release>("trainerRelease");
}

void add_builders(Natives& natives) {
  natives.add_query<ndg_builder_create>("builderCreate");
  natives.add_query<ndg_builder_placeholder>("builderPlaceholder");
  natives.add_query<ndg_builder_constant>("builderConstant");
  natives.add_query<ndg_builder_variable>("builderVariable");
  natives.add_query<ndg_builder_number>("builderNumber");
  natives.add_query<add_node>("builderCall");
  natives.add_query<ndg_builder_gradients>("builderGradients");
  natives.add_query<ndg_builder_begin_region>("builderBeginRegion");
  natives.add_query<ndg_builder_end_region>("builderEndRegion");
  natives.add_action<abandon_region>("builderAbandonRegion");
  natives.add_query<ndg_builder_if>("builderIf");
  natives.add_query<ndg_builder_while>("builderWhile");
  natives.add_query<ndg_builder_find>("builderFind");
  natives.add_action<ndg_builder_rename>("builderRename");
  natives.add_query<ndg_builder_dtype>("builderDtype");
  natives.add_query<finish>("builderFinish");
  natives.add_action<ndg_builder_release>("builderRelease");
}

}  // namespace

// The result is null once the JVM is ending.
JNIEnv* environment() {
  void* java = nullptr;
  if (machine->GetEnv(&java, JNI_VERSION_10) == JNI_EDETACHED) machine->AttachCurrentThreadAsDaemon(&java, nullptr);
  return static_cast<JNIEnv*>(java);
}

std::string text_of(JNIEnv* java, jbyteArray bytes) {
  std::string text(java->GetArrayLength(bytes), '\0');
  java->GetByteArrayRegion(bytes, 0, std::ssize(text), reinterpret_cast<jbyte*>(text.data()));
  return text;
}

jbyteArray bytes_of(JNIEnv* java, std::string_view text) {
  jbyteArray bytes = java->NewByteArray(std::ssize(text));
  if (bytes != nullptr)
    java->SetByteArrayRegion(bytes, 0, std::ssize(text), reinterpret_cast<const jbyte*>(text.data()));
  return bytes;
}

void watch_interrupts() { [[maybe_unused]] thread_local const ndg_status once = ndg_watch(poll_interrupt, nullptr); }

void throw_failure(JNIEnv* java, jclass natives, ndg_status status) {
  if (jbyteArray message = bytes_of(java, ndg_last_error()))
    java->CallStaticVoidMethod(natives, java->GetStaticMethodID(natives, "fail", "(I[B)V"), status, message);
}

void pass_on_warnings(JNIEnv* java, jclass natives) {
  while (const char* warning = java->ExceptionCheck() == JNI_FALSE ? ndg_take_warning() : nullptr) {
    if (jbyteArray message = bytes_of(java, warning))
      java->CallStaticVoidMethod(natives, java->GetStaticMethodID(natives, "warn", "([B)V"), message);
  }
}

}  // namespace ndg::java

// NOLINTNEXTLINE(readability-identifier-naming): JNI names it.
extern "C" JNIEXPORT jint JNI_OnLoad(JavaVM* machine, void* /*reserved*/) {
  using namespace ndg::java;
  ndg::java::machine = machine;
  JNIEnv* java = environment();
  Natives natives(java, java->FindClass("org/ndgraph/Native"));
  for (const auto add : {add_arrays, add_calls, add_graphs, add_builders, add_declarations, add_descriptions, add_json,
                         add_memory, add_sessions})
    add(natives);
  return JNI_VERSION_10;
}
