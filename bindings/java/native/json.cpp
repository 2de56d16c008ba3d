// Java has no JSON parser of its own, and the jar depends on nothing. So this one builds Java's maps and lists.

#include "libnd4j/json.h"
#include "bindings/java/native/bridge.h"

namespace ndg::java {
namespace {

using Json = nlohmann::ordered_json;

// Tells an org.ndgraph.Json of each value in turn. A key comes before its value, as a string.
class Walker {
 public:
  Walker(JNIEnv* java, jobject receiver) : java_(java), receiver_(receiver), class_(java->GetObjectClass(receiver)) {}

  void walk(const Json& value) {
    if (value.is_string()) return tell_text(value.get<std::string>());
    if (value.is_boolean()) return tell("flag", "(Z)V", value.get<bool>());
    if (value.is_number_integer()) return tell("integer", "(J)V", value.get<jlong>());
    if (value.is_number()) return tell("number", "(D)V", value.get<double>());
    if (value.is_null()) return tell("nothing", "()V");
    for (const auto& [key, element] : value.items()) {
      if (value.is_object()) tell_text(key);
      walk(element);
    }
    tell(value.is_object() ? "object" : "list", "(I)V", static_cast<jint>(value.size()));
  }

 private:
  template <typename... Arguments>
  void tell(const char* method, const char* signature, Arguments... arguments) {
    stop_if_thrown();
    java_->CallVoidMethod(receiver_, java_->GetMethodID(class_, method, signature), arguments...);
    stop_if_thrown();
  }

  void tell_text(const std::string& text) {
    jbyteArray bytes = bytes_of(java_, text);
    tell("text", "([B)V", bytes);
    java_->DeleteLocalRef(bytes);
  }

  void stop_if_thrown() {
    if (java_->ExceptionCheck() == JNI_TRUE) throw Error(NDG_OUT_OF_MEMORY, "out of memory");
  }

  JNIEnv* java_;
  jobject receiver_;
  jclass class_;
};

void walk(const char* json, jobject receiver) { Walker(environment(), receiver).walk(Json::parse(json)); }

}  // namespace

void add_json(Natives& natives) { natives.add_action<walk>("jsonWalk"); }

}  // namespace ndg::java
