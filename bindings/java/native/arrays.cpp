// Moves elements between the engine and Java's arrays and buffers. Java's side has checked every length.
#include <algorithm>

#include "bindings/java/native/bridge.h"

namespace ndg::java {
namespace {

// The collector waits while `action` has the elements.
template <typename Action>
ndg_status with_elements(jobject array, const Action& action) {
  JNIEnv* java = environment();
  void* elements = java->GetPrimitiveArrayCritical(static_cast<jarray>(array), nullptr);
  if (elements == nullptr) return ndg_fail(NDG_OUT_OF_MEMORY, "out of memory");
  const ndg_status status = action(elements);
  java->ReleasePrimitiveArrayCritical(static_cast<jarray>(array), elements, 0);
  return status;
}

ndg_status create(ndg_dtype dtype, int32_t rank, const int64_t* shape, jobject elements, ndg_value** array) {
  return with_elements(elements, [&](void* first) { return ndg_array_create(dtype, rank, shape, first, array); });
}

template <typename T>
ndg_status plain_number(T value, ndg_value** number) {
  return ndg_number_create(dtype_of<T>(), &value, number);
}

ndg_status read(const ndg_value* array, jobject elements, size_t bytes) {
  return with_elements(elements, [&](void* first) { return ndg_array_read(array, first, bytes); });
}

ndg_status create_text(int32_t rank, const int64_t* shape, const std::vector<std::string>& texts, ndg_value** array) {
  std::vector<const char*> strings;
  std::vector<size_t> lengths;
  for (const std::string& text : texts) {
    strings.push_back(text.data());
    lengths.push_back(text.size());
  }
  return ndg_array_create_text(rank, shape, strings.data(), lengths.data(), array);
}

void text(const ndg_value* array, int64_t index, std::string* result) {
  const char* string = nullptr;
  size_t length = 0;
  check(ndg_array_text(array, index, &string, &length));
  result->assign(string, length);
}

void release_buffer(void* reference) {
  if (JNIEnv* java = environment()) java->DeleteGlobalRef(static_cast<jobject>(reference));
}

ndg_status borrow(jobject buffer, ndg_dtype dtype, int32_t rank, const int64_t* shape, int32_t read_only,
                  ndg_value** array) {
  if (rank > NDG_MAX_RANK) return ndg_fail(NDG_INVALID_ARGUMENT, "the rank is past the limit of 32");
  ndg_array_info info{sizeof info, dtype, -1, read_only, rank, {}, {}};
  std::copy_n(shape, rank, info.shape);
  uint64_t stride = 1;
  for (int32_t axis = rank - 1; axis >= 0; stride *= shape[axis--]) info.strides[axis] = static_cast<int64_t>(stride);
  JNIEnv* java = environment();
  return ndg_array_borrow(&info, java->GetDirectBufferAddress(buffer), release_buffer, java->NewGlobalRef(buffer),
                          array);
}

void address(const ndg_value* array, uintptr_t* result) {
  void* first = nullptr;
  check(ndg_array_share(array, &first));
  *result = std::bit_cast<uintptr_t>(first);
}

void buffer_at(void* first, int64_t bytes, jobject* buffer) {
  *buffer = environment()->NewDirectByteBuffer(first, bytes);
}

// The words are the dtype, the GPU, whether the array is read-only, the sizes and the strides.
void describe(const ndg_value* array, std::vector<int64_t>* words) {
  const ndg_array_info info = Array::from(ndg_value_retain, array).info();
  *words = {info.dtype, info.cuda_card, info.read_only};
  words->insert(words->end(), info.shape, info.shape + info.rank);
  words->insert(words->end(), info.strides, info.strides + info.rank);
}

ndg_status format(const ndg_value* array, const char** name) { return ndg_array_format(array, name, nullptr); }
ndg_status stored(const ndg_value* array, int64_t* count) { return ndg_array_format(array, nullptr, count); }

}  // namespace

void add_arrays(Natives& natives) {
  natives.add_query<create>("arrayCreate");
  natives.add_query<create_text>("arrayCreateText");
  natives.add_query<plain_number<int64_t>>("plainInteger");
  natives.add_query<plain_number<double>>("plainNumber");
  natives.add_query<borrow>("arrayBorrow");
  natives.add_query<describe>("arrayDescribe");
  natives.add_query<ndg_array_convert>("arrayConvert");
  natives.add_action<read>("arrayRead");
  natives.add_query<text>("arrayText");
  natives.add_query<address>("arrayAddress");
  natives.add_query<buffer_at>("bufferAt");
  natives.add_query<format>("arrayFormat");
  natives.add_query<stored>("arrayStored");
  natives.add_query<ndg_array_reformat>("arrayReformat");
  natives.add_query<ndg_sparse_parts>("sparseParts");
  natives.add_query<ndg_sparse_load>("sparseLoad");
  natives.add_query<ndg_value_retain>("valueRetain");
  natives.add_action<ndg_value_release>("valueRelease");
  natives.add_query<ndg_npy_load>("npyLoad");
  natives.add_action<ndg_npy_save>("npySave");
  natives.add_query<ndg_array_load>("arrayLoad");
  natives.add_action<ndg_matrix_save>("matrixSave");
  natives.add_action<ndg_bin_save>("binSave");
  natives.add_query<ndg_value_get_kind>("valueKind");
  natives.add_query<ndg_value_parts>("valueParts");
  natives.add_query<ndg_sequence_create>("sequenceCreate");
  natives.add_query<ndg_map_create>("mapCreate");
  natives.add_query<ndg_none_create>("noneCreate");
  natives.add_query<ndg_arrays_load>("arraysLoad");
  natives.add_action<ndg_arrays_save>("arraysSave");
  natives.add_query<ndg_npz_load>("npzLoad");
  natives.add_action<ndg_npz_save>("npzSave");
}

}  // namespace ndg::java
