// Makes a JNI method of a function in the style of the C interface, which returns a status and may give a result
// through its last parameter. Each C type has one Java type.
#pragma once

#include <jni.h>

#include <tuple>

#include "ndgraph/ops.hpp"

namespace ndg::java {

JNIEnv* environment();
// Text crosses as bytes of UTF-8, since JNI's strings use modified UTF-8.
std::string text_of(JNIEnv* java, jbyteArray bytes);
jbyteArray bytes_of(JNIEnv* java, std::string_view text);
// Lets Thread.interrupt stop this thread's runs.
void watch_interrupts();
void throw_failure(JNIEnv* java, jclass natives, ndg_status status);
void pass_on_warnings(JNIEnv* java, jclass natives);

// A call that runs out of memory is made again, once the collector has freed the arrays that are unreachable.
class Retries {
 public:
  Retries();
  // Runs the collector, and tells whether to try again.
  bool make_room(JNIEnv* java, jclass natives);

 private:
  int64_t effects_before_;
  int count_ = 0;
};
// Keeps this thread's calls in progress from being made again, since they have done what must not be done twice.
void note_effect();

// By default, a parameter is a handle or a 64-bit number.
template <typename T>
struct Parameter {
  using Java = jlong;
  static constexpr std::string_view kSignature = "J";
  Parameter(JNIEnv* /*java*/, jlong given) : value(std::bit_cast<T>(given)) {}
  T get() const { return value; }
  T value;
};

template <typename T, char Letter>
struct Plain {
  using Java = T;
  static constexpr char kLetter = Letter;
  static constexpr std::string_view kSignature{&kLetter, 1};
  Plain(JNIEnv* /*java*/, T given) : value(given) {}
  T get() const { return value; }
  T value;
};
template <>
struct Parameter<int32_t> : Plain<jint, 'I'> {
  using Plain::Plain;
};
template <>
struct Parameter<double> : Plain<jdouble, 'D'> {
  using Plain::Plain;
};

template <>
struct Parameter<jobject> {
  using Java = jobject;
  static constexpr std::string_view kSignature = "Ljava/lang/Object;";
  Parameter(JNIEnv* /*java*/, jobject given) : value(given) {}
  jobject get() const { return value; }
  jobject value;
};

template <>
struct Parameter<const char*> {
  using Java = jbyteArray;
  static constexpr std::string_view kSignature = "[B";
  Parameter(JNIEnv* java, jbyteArray given)
      : text(given != nullptr ? OptionalText(text_of(java, given)) : std::nullopt) {}
  const char* get() const { return detail::or_null(text); }
  OptionalText text;
};

template <>
struct Parameter<const std::vector<std::string>&> {
  using Java = jobjectArray;
  static constexpr std::string_view kSignature = "[[B";
  Parameter(JNIEnv* java, jobjectArray given) : texts(java->GetArrayLength(given)) {
    for (jsize i = 0; i < std::ssize(texts); ++i) {
      jobject element = java->GetObjectArrayElement(given, i);
      texts[i] = text_of(java, static_cast<jbyteArray>(element));
      java->DeleteLocalRef(element);
    }
  }
  const std::vector<std::string>& get() const { return texts; }
  std::vector<std::string> texts;
};

template <>
struct Parameter<const char* const*> : Parameter<const std::vector<std::string>&> {
  Parameter(JNIEnv* java, jobjectArray given) : Parameter<const std::vector<std::string>&>(java, given) {}
  const char* const* get() {
    for (const std::string& text : texts) pointers.push_back(text.c_str());
    return pointers.data();
  }
  std::vector<const char*> pointers;
};

// An array that is empty gives a null pointer.
template <typename T, typename Array, typename Element, auto Read, char Letter>
struct Copied {
  using Java = Array;
  static constexpr std::array<char, 2> kLetters = {'[', Letter};
  static constexpr std::string_view kSignature{kLetters.data(), 2};
  Copied(JNIEnv* java, Array given) : elements(java->GetArrayLength(given)) {
    (java->*Read)(given, 0, std::ssize(elements), reinterpret_cast<Element*>(elements.data()));
  }
  const T* get() const { return elements.empty() ? nullptr : elements.data(); }
  std::vector<T> elements;
};
#define NDG_COPIED(T, Array, Element, Read, letter)                               \
  template <>                                                                     \
  struct Parameter<T const*> : Copied<T, Array, Element, &JNIEnv::Read, letter> { \
    using Copied::Copied;                                                         \
  };
NDG_COPIED(uint8_t, jbooleanArray, jboolean, GetBooleanArrayRegion, 'Z')
NDG_COPIED(int32_t, jintArray, jint, GetIntArrayRegion, 'I')
NDG_COPIED(int64_t, jlongArray, jlong, GetLongArrayRegion, 'J')
NDG_COPIED(uint64_t, jlongArray, jlong, GetLongArrayRegion, 'J')
NDG_COPIED(double, jdoubleArray, jdouble, GetDoubleArrayRegion, 'D')
NDG_COPIED(const ndg_value*, jlongArray, jlong, GetLongArrayRegion, 'J')
#undef NDG_COPIED

// Converts what a last parameter of type T* receives.
template <typename T>
struct Result {
  using Java = Parameter<T>::Java;
  static constexpr std::string_view kSignature = Parameter<T>::kSignature;
  static Java to_java(JNIEnv* /*java*/, T value) {
    if constexpr (std::is_same_v<T, Java>) {
      return value;
    } else {
      return std::bit_cast<Java>(value);
    }
  }
};

template <>
struct Result<std::string> {
  using Java = jbyteArray;
  static constexpr std::string_view kSignature = "[B";
  static jbyteArray to_java(JNIEnv* java, std::string_view text) { return bytes_of(java, text); }
};
template <>
struct Result<const char*> : Result<std::string> {};

template <>
struct Result<std::vector<int64_t>> {
  using Java = jlongArray;
  static constexpr std::string_view kSignature = "[J";
  static jlongArray to_java(JNIEnv* java, const std::vector<int64_t>& numbers) {
    jlongArray array = java->NewLongArray(std::ssize(numbers));
    if (array != nullptr)
      java->SetLongArrayRegion(array, 0, std::ssize(numbers), reinterpret_cast<const jlong*>(numbers.data()));
    return array;
  }
};

template <auto Function, typename Out, typename... In>
struct Method {
  // A Java exception that is already pending, such as an OutOfMemoryError, takes priority over the status.
  static bool succeeds(JNIEnv* java, jclass natives, typename Parameter<In>::Java... given, auto... result) {
    watch_interrupts();
    const auto attempt = [&] {
      if constexpr (std::is_void_v<decltype(Function(std::declval<In>()..., result...))>) {
        Function(Parameter<In>(java, given).get()..., result...);
      } else {
        check(Function(Parameter<In>(java, given).get()..., result...));
      }
    };
    Retries retries;
    ndg_status status = guarded(attempt);
    while (status == NDG_OUT_OF_MEMORY && retries.make_room(java, natives)) status = guarded(attempt);
    if (status == NDG_OK) pass_on_warnings(java, natives);
    if (status != NDG_OK && java->ExceptionCheck() == JNI_FALSE) throw_failure(java, natives, status);
    return status == NDG_OK;
  }

  static auto call(JNIEnv* java, jclass natives, typename Parameter<In>::Java... given) {
    if constexpr (std::is_void_v<Out>) {
      succeeds(java, natives, given...);
    } else {
      Out result{};
      return succeeds(java, natives, given..., &result) ? Result<Out>::to_java(java, result)
                                                        : typename Result<Out>::Java{};
    }
  }

  static std::string signature() {
    const std::string parameters = (std::string("(") + ... + std::string(Parameter<In>::kSignature)) + ")";
    if constexpr (std::is_void_v<Out>) {
      return parameters + "V";
    } else {
      return parameters + std::string(Result<Out>::kSignature);
    }
  }
};

class Natives {
 public:
  Natives(JNIEnv* java, jclass owner) : java_(java), owner_(owner) {}

  // An action gives no result, and a query gives one through its last parameter.
  template <auto Function>
  void add_action(const char* name) {
    [&]<typename Returned, typename... In>(Returned (*)(In...)) { add<Method<Function, void, In...>>(name); }(Function);
  }

  template <auto Function>
  void add_query(const char* name) {
    [&]<typename Returned, typename... All>(Returned (*)(All...)) {
      using Types = std::tuple<All...>;
      using Out = std::remove_pointer_t<std::tuple_element_t<sizeof...(All) - 1, Types>>;
      [&]<size_t... Index>(std::index_sequence<Index...>) {
        add<Method<Function, Out, std::tuple_element_t<Index, Types>...>>(name);
      }(std::make_index_sequence<sizeof...(All) - 1>());
    }(Function);
  }

 private:
  // If Java declares the method with another signature, an error is left pending, which fails the load.
  template <typename Bridge>
  void add(const char* name) {
    std::string signature = Bridge::signature();
    const JNINativeMethod method{const_cast<char*>(name), signature.data(), reinterpret_cast<void*>(Bridge::call)};
    if (java_->ExceptionCheck() == JNI_FALSE) java_->RegisterNatives(owner_, &method, 1);
  }

  JNIEnv* java_;
  jclass owner_;
};

void add_arrays(Natives& natives);
void add_declarations(Natives& natives);
void add_descriptions(Natives& natives);
void add_json(Natives& natives);
void add_memory(Natives& natives);
void add_sessions(Natives& natives);

}  // namespace ndg::java
