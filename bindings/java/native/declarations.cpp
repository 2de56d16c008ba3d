// Declares users' ops whose callbacks are written in Java.
#include "bindings/java/native/bridge.h"

namespace ndg::java {
namespace {

// The context is a LongFunction, which takes the invocation and gives null or the text of its failure.
ndg_status call_java(void* context, ndg_invocation* call) {
  JNIEnv* java = environment();
  if (java == nullptr || java->PushLocalFrame(2) != 0) return ndg_fail(NDG_CALLBACK_FAILED, "the JVM cannot be called");
  auto* function = static_cast<jobject>(context);
  jmethodID method = java->GetMethodID(java->GetObjectClass(function), "apply", "(J)Ljava/lang/Object;");
  auto* failure = static_cast<jbyteArray>(java->CallObjectMethod(function, method, std::bit_cast<jlong>(call)));
  const ndg_status status = guarded([&] {
    // The Java function catches all that it can, so a pending exception means a full stack or heap.
    if (java->ExceptionCheck() == JNI_TRUE) {
      java->ExceptionClear();
      throw Error(NDG_CALLBACK_FAILED, "the JVM ran out of stack or memory");
    }
    if (failure != nullptr) throw Error(NDG_CALLBACK_FAILED, text_of(java, failure));
  });
  java->PopLocalFrame(nullptr);
  return status;
}

ndg_status set_callback(ndg_op* op, ndg_role role, jobject function) {
  return ndg_op_set_callback(op, role, call_java, environment()->NewGlobalRef(function));
}

void input_count(const ndg_invocation* call, size_t* count) { *count = ndg_invocation_input_count(call); }
void output_count(const ndg_invocation* call, size_t* count) { *count = ndg_invocation_output_count(call); }
void stream(const ndg_invocation* call, void** result) { *result = ndg_invocation_stream(call); }

// The words are the builder's handle, and then the symbols.
void begin(ndg_invocation* call, std::vector<int64_t>* words) {
  Symbols symbols(ndg_invocation_input_count(call) + 2 * ndg_invocation_output_count(call));
  ndg_builder* builder = nullptr;
  check(ndg_invocation_begin(call, &builder, symbols.data()));
  *words = {std::bit_cast<int64_t>(builder)};
  words->insert(words->end(), symbols.begin(), symbols.end());
}

// The words are the dtype, and then the sizes.
void input_type(ndg_invocation* call, size_t index, std::vector<int64_t>* words) {
  const Operand input = Invocation(call).input(index);
  *words = input.shape();
  words->insert(words->begin(), input.info.dtype);
}

// Each input gets a handle, or 0 if it is left out.
void copy_inputs(ndg_invocation* call, std::vector<int64_t>* handles) {
  for (const std::optional<Array>& input : Invocation(call).copy_inputs()) {
    ndg_value* handle = nullptr;
    if (input) check(ndg_value_retain(input->handle(), &handle));
    handles->push_back(std::bit_cast<int64_t>(handle));
  }
}

void copy_to_outputs(ndg_invocation* call, const ndg_value* const* results, size_t count) {
  std::vector<Array> arrays;
  arrays.reserve(count);
  for (size_t i = 0; i < count; ++i) arrays.push_back(Array::from(ndg_value_retain, results[i]));
  Invocation(call).copy_to_outputs(arrays);
}

}  // namespace

void add_declarations(Natives& natives) {
  natives.add_query<ndg_ops_describe>("opsDescribe");
  natives.add_query<ndg_op_describe>("opDescribe");
  natives.add_query<ndg_op_check>("opCheck");
  natives.add_action<ndg_plugin_load>("pluginLoad");
  natives.add_query<ndg_op_create>("opCreate");
  natives.add_action<ndg_op_add_input>("opAddInput");
  natives.add_action<ndg_op_add_attribute>("opAddAttribute");
  natives.add_action<ndg_op_add_sample>("opAddSample");
  natives.add_action<set_callback>("opSetCallback");
  natives.add_action<ndg_op_set_cuda_source>("opSetCudaSource");
  natives.add_action<ndg_op_register>("opRegister");
  natives.add_action<ndg_op_release>("opRelease");
  natives.add_query<input_count>("invocationInputCount");
  natives.add_query<output_count>("invocationOutputCount");
  natives.add_query<ndg_invocation_attribute>("invocationAttribute");
  natives.add_query<begin>("invocationBegin");
  natives.add_action<ndg_invocation_return>("invocationReturn");
  natives.add_query<input_type>("invocationInputType");
  natives.add_action<ndg_invocation_declare_output>("invocationDeclareOutput");
  natives.add_query<copy_inputs>("invocationCopyInputs");
  natives.add_action<copy_to_outputs>("invocationCopyToOutputs");
  natives.add_query<stream>("invocationStream");
}

}  // namespace ndg::java
