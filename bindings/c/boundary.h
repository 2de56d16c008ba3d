// Every function of the C interface uses these: the objects behind its handles, checks of its arguments, and the
// barrier that turns exceptions into statuses.
#pragma once

#include <mutex>
#include <span>
#include <string>

#include "bindings/c/handles.h"
#include "bindings/c/sized.h"
#include "bindings/c/value_descriptions.h"
#include "formats/systemml/files.h"
#include "graph/build/graph_builder.h"
#include "graph/runtime/model.h"
#include "ir/op_decl.h"
#include "libnd4j/gate.h"
#include "ndgraph/ndgraph.h"
#include "ops/nd4j/binding.h"

namespace ndg::core {

template <>
struct Object<ndg_value> {
  static constexpr std::string_view kType = "ndg_value";
  Value value;
  std::optional<Scalar> number{};  // This is set for a plain number, which has no dtype of its own.
};

template <>
struct Object<ndg_list> {
  static constexpr std::string_view kType = "ndg_list";
  NamedValues values;
};

template <>
struct Object<ndg_call> {
  static constexpr std::string_view kType = "ndg_call";
  const OpDecl* op;
  SmallVector<Object<ndg_value>, 2> inputs{};
  Values outputs{};
  Nd4jArguments arguments{};
  bool is_positional = false;

  const Object& without_arrays() const {
    require(inputs.empty() && outputs.empty(), "argument 'call': expected attributes alone, got arrays too");
    return *this;
  }
  Binding bind(size_t input_count) const {
    return is_positional ? bind_nd4j(*op, input_count, arguments) : bind_named(*op, input_count, arguments.named);
  }
};

template <>
struct Object<ndg_graph> {
  static constexpr std::string_view kType = "ndg_graph";
  std::shared_ptr<const Model> model;  // The graph's sessions share it, and may outlast the handle.
  systemml::Files files{};
  mutable std::once_flag described{};
  mutable std::string description{};
  mutable std::once_flag grouped{};
  mutable ValueGroups groups{};
};

template <>
struct Object<ndg_builder> {
  static constexpr std::string_view kType = "ndg_builder";
  GraphBuilder builder;
  std::string description{};
  ValueDescription described_value{};
  bool has_shown_shapes = false;  // An op's body that has seen a shape must be traced again for other shapes.
};

// Sets the thread's last error, and returns its status. The caller must be inside a catch block.
ndg_status record_current_exception() noexcept;

// Calls the host's code, and throws the error that it reported unless it returns NDG_OK.
void call_host(const std::function<ndg_status()>& callback);

// Runs `action` inside the engine's gate. No exception passes: each becomes a status.
template <typename Action>
ndg_status status_of(const Action& action) noexcept {
  try {
    inside_engine(std::cref(action));
    return NDG_OK;
  } catch (...) {
    return record_current_exception();
  }
}

template <typename T>
T* non_null(T* pointer, std::string_view name) {
  require(pointer != nullptr, "argument '{}' is NULL", name);
  return pointer;
}

template <typename T>
std::span<const T> span_of(const T* first, size_t count, std::string_view name) {
  return {count > 0 ? non_null(first, name) : first, count};
}

// Checks that the client's struct holds the first version's members. Later ones are there only if has_member says so.
template <typename Struct>
Struct& sized(Struct* pointer, std::string_view name) {
  const size_t first_size = first_size_of(pointer);
  const size_t size = non_null(pointer, name)->size;
  require(size >= first_size, "argument '{}': expected a size of {} or more, got {}", name, first_size, size);
  return *pointer;
}

// Runs `make`, and hands its result to the caller as a new handle.
template <typename Handle, typename Make>
ndg_status produce(Handle** out, const Make& make) noexcept {
  return status_of([&] {
    Handle*& result = *non_null(out, "result");
    result = new_handle<Handle>(make);
  });
}

// This is the exception barrier for the functions that return no status.
template <typename Result, typename Find>
Result found_or(Result otherwise, const Find& find) noexcept {
  status_of([&] { otherwise = find(); });
  return otherwise;
}

inline ndg_value* new_value(Value value) {
  return new_handle<ndg_value>([&] { return std::move(value); });
}
inline const Value& value_of(const ndg_value* value) { return object_of(value, "array").value; }
inline const NDArray& array_of(const ndg_value* value) { return value_of(value).dense(); }
inline NamedValues values_of(const ndg_list* list) {
  return list != nullptr ? object_of(list, "list").values : NamedValues();
}
inline const Model& model_of(const ndg_graph* graph) { return *object_of(graph, "graph").model; }
std::vector<std::string> names_of(const char* const* given, size_t count, std::string_view argument);
// Gives the Chrome trace of `run` as one string, and also writes it to `path` unless that is null.
NDArray trace_of(Device device, const char* path, const std::function<void(Profile&)>& run);
NDArray array_of_integers(const std::vector<int64_t>& numbers, const Shape& shape);
NDArray array_of_bytes(std::string bytes);
Shape list_of(const int64_t* sizes, int32_t rank);
DType dtype_of(ndg_dtype number);
Nd4jArguments nd4j_arguments(const int64_t* iargs, size_t iarg_count, const double* targs, size_t targ_count,
                             const uint8_t* bargs, size_t barg_count, const ndg_dtype* dargs, size_t darg_count);
ModelOptions model_options(const ndg_load_options* given);

}  // namespace ndg::core
