// These are the native methods of ND4J's back end. A call crosses as one array of words, since each JNI function that
// reads an array costs about as much as a small op.
#include <jni.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "ndgraph/ndgraph.h"

namespace {

// Call.java writes this, and then the iargs and the bits of the targs. The bargs and the dargs follow, with a word for
// each, and then each array's address, its buffer's size and its shapeInfo record.
struct Header {
  std::array<uint64_t, 2> random_state;
  int64_t family;
  int64_t number;
  size_t input_count;
  size_t output_count;
  size_t iarg_count;
  size_t targ_count;
  size_t barg_count;
  size_t darg_count;
};

// On macOS these are different types of the same size.
jlong* as_jlongs(int64_t* words) { return reinterpret_cast<jlong*>(words); }
const jlong* as_jlongs(const int64_t* words) { return reinterpret_cast<const jlong*>(words); }

class Call {
 public:
  // The result lasts until this thread's next call.
  const ndg_nd4j_call* read(JNIEnv* java, jlongArray given) {
    words_.resize(java->GetArrayLength(given));
    java->GetLongArrayRegion(given, 0, static_cast<jsize>(words_.size()), as_jlongs(words_.data()));
    std::memcpy(&header_, words_.data(), sizeof header_);
    rest_ = std::span(words_).subspan(sizeof header_ / sizeof(int64_t));
    const int64_t* iargs = take(header_.iarg_count).data();
    targs_.clear();
    for (const int64_t bits : take(header_.targ_count)) targs_.push_back(std::bit_cast<double>(bits));
    take_into(bargs_, header_.barg_count);
    take_into(dargs_, header_.darg_count);
    read_arrays();
    call_ = {.size = sizeof call_,
             .family = static_cast<ndg_nd4j_family>(header_.family),
             .number = header_.number,
             .input_count = header_.input_count,
             .output_count = header_.output_count,
             .shape_infos = shape_infos_.data(),
             .buffers = buffers_.data(),
             .buffer_sizes = buffer_sizes_.data(),
             .iargs = iargs,
             .iarg_count = header_.iarg_count,
             .targs = targs_.data(),
             .targ_count = targs_.size(),
             .bargs = bargs_.data(),
             .barg_count = bargs_.size(),
             .dargs = dargs_.data(),
             .darg_count = dargs_.size(),
             .random_state = header_.random_state.data()};
    return &call_;
  }

  void give_back_random_state(JNIEnv* java, jlongArray given) const {
    const auto state = std::bit_cast<std::array<jlong, 2>>(header_.random_state);
    if (state[0] != words_[0] || state[1] != words_[1]) java->SetLongArrayRegion(given, 0, 2, state.data());
  }

 private:
  std::span<const int64_t> take(size_t count) {
    const std::span taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  template <typename T>
  void take_into(std::vector<T>& list, size_t count) {
    const std::span taken = take(count);
    list.assign(taken.begin(), taken.end());
  }

  void read_arrays() {
    buffers_.clear();
    buffer_sizes_.clear();
    shape_infos_.clear();
    while (!rest_.empty()) {
      buffers_.push_back(std::bit_cast<void*>(take(1).front()));
      buffer_sizes_.push_back(take(1).front());
      shape_infos_.push_back(take(2 * rest_.front() + 4).data());
    }
  }

  std::vector<int64_t> words_;
  std::span<const int64_t> rest_;
  Header header_{};
  std::vector<double> targs_;
  std::vector<uint8_t> bargs_;
  std::vector<ndg_dtype> dargs_;
  std::vector<void*> buffers_;
  std::vector<size_t> buffer_sizes_;
  std::vector<const int64_t*> shape_infos_;
  ndg_nd4j_call call_{};
};

thread_local Call current;

// The message crosses as bytes of UTF-8, since JNI's strings use modified UTF-8.
bool succeeds(JNIEnv* java, jclass engine, ndg_status status) {
  if (status == NDG_OK) return true;
  const auto length = static_cast<jsize>(std::strlen(ndg_last_error()));
  if (jbyteArray message = java->NewByteArray(length)) {
    java->SetByteArrayRegion(message, 0, length, reinterpret_cast<const jbyte*>(ndg_last_error()));
    java->CallStaticVoidMethod(engine, java->GetStaticMethodID(engine, "fail", "(I[B)V"), status, message);
  }
  return false;
}

// The lists of a call grow with its arguments, and no exception may reach the JVM.
template <typename Action>
ndg_status with_call(JNIEnv* java, jlongArray words, const Action& action) try {
  return action(current.read(java, words));
} catch (const std::bad_alloc&) {
  return ndg_fail(NDG_OUT_OF_MEMORY, "out of memory");
}

jlongArray to_java(JNIEnv* java, std::span<const int64_t> words) {
  const auto length = static_cast<jsize>(words.size());
  jlongArray array = java->NewLongArray(length);
  if (array != nullptr) java->SetLongArrayRegion(array, 0, length, as_jlongs(words.data()));
  return array;
}

template <typename Make>
jlong new_array(JNIEnv* java, jclass engine, const Make& make) {
  ndg_value* array = nullptr;
  succeeds(java, engine, make(&array));
  return std::bit_cast<jlong>(array);
}

ndg_value* array_of(jlong handle) { return std::bit_cast<ndg_value*>(handle); }

}  // namespace

#define NDG_METHOD(Result, name) extern "C" JNIEXPORT Result JNICALL Java_org_ndgraph_nd4j_backend_Engine_##name

NDG_METHOD(void, run)(JNIEnv* java, jclass engine, jlongArray words) {
  if (succeeds(java, engine, with_call(java, words, ndg_nd4j_run))) current.give_back_random_state(java, words);
}

NDG_METHOD(jlongArray, outputShapes)(JNIEnv* java, jclass engine, jlongArray words) {
  const int64_t* shapes = nullptr;
  size_t count = 0;
  const auto find = [&](const ndg_nd4j_call* call) { return ndg_nd4j_output_shapes(call, &shapes, &count); };
  return succeeds(java, engine, with_call(java, words, find)) ? to_java(java, {shapes, count}) : nullptr;
}

NDG_METHOD(jlong, zeros)(JNIEnv* java, jclass engine, jlong bytes) {
  const int64_t size = bytes;
  return new_array(java, engine, [&](ndg_value** array) { return ndg_array_zeros(NDG_UINT8, 1, &size, array); });
}

NDG_METHOD(jlong, readNpy)(JNIEnv* java, jclass engine, jlong address, jlong size) {
  return new_array(java, engine,
                   [&](ndg_value** array) { return ndg_npy_load_bytes(std::bit_cast<void*>(address), size, array); });
}

NDG_METHOD(jlong, writeNpy)(JNIEnv* java, jclass engine, jint dtype, jlongArray shape, jlong address) {
  std::array<int64_t, NDG_MAX_RANK> sizes{};
  const jsize rank = java->GetArrayLength(shape);
  java->GetLongArrayRegion(shape, 0, std::min<jsize>(rank, NDG_MAX_RANK), as_jlongs(sizes.data()));
  return new_array(java, engine, [&](ndg_value** bytes) {
    ndg_value* array = nullptr;
    ndg_status status = ndg_array_create(dtype, rank, sizes.data(), std::bit_cast<void*>(address), &array);
    if (status == NDG_OK) status = ndg_npy_save_bytes(array, bytes);
    ndg_value_release(array);
    return status;
  });
}

NDG_METHOD(jlongArray, layoutOf)(JNIEnv* java, jclass engine, jlong array) {
  ndg_array_info info{};
  info.size = sizeof info;
  if (!succeeds(java, engine, ndg_array_describe(array_of(array), &info))) return nullptr;
  std::array<int64_t, 1 + 2 * NDG_MAX_RANK> words = {info.dtype};
  std::copy_n(info.strides, info.rank, std::copy_n(info.shape, info.rank, words.begin() + 1));
  return to_java(java, std::span(words).first(1 + 2 * info.rank));
}

NDG_METHOD(jlong, addressOf)(JNIEnv* java, jclass engine, jlong array) {
  void* first = nullptr;
  succeeds(java, engine, ndg_array_share(array_of(array), &first));
  return std::bit_cast<jlong>(first);
}

NDG_METHOD(void, release)(JNIEnv* /*java*/, jclass /*engine*/, jlong array) { ndg_value_release(array_of(array)); }

NDG_METHOD(jlongArray, memoryUse)(JNIEnv* java, jclass engine) {
  ndg_memory_info info{};
  info.size = sizeof info;
  return succeeds(java, engine, ndg_memory_describe(nullptr, &info)) ? to_java(java, std::array{info.cap, info.live})
                                                                     : nullptr;
}

NDG_METHOD(void, setMemoryCap)(JNIEnv* java, jclass engine, jlong bytes) {
  succeeds(java, engine, ndg_memory_set_cap(nullptr, bytes));
}

NDG_METHOD(jint, threads)(JNIEnv* /*java*/, jclass /*engine*/) { return ndg_threads(); }

NDG_METHOD(void, setThreads)(JNIEnv* java, jclass engine, jint count) {
  succeeds(java, engine, ndg_set_threads(count));
}

NDG_METHOD(jstring, version)(JNIEnv* java, jclass /*engine*/) { return java->NewStringUTF(ndg_version()); }
