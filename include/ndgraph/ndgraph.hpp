// This header-only C++20 layer over the C interface has handles that release themselves, and exceptions for statuses.
// ndgraph.h says what each call does.
#pragma once

#include <bit>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ndgraph/ndgraph.h"

namespace ndg {

class Error : public std::runtime_error {
 public:
  Error(ndg_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  ndg_status status() const { return status_; }

 private:
  ndg_status status_;
};

inline void check(ndg_status status) {
  if (status != NDG_OK) throw Error(status, ndg_last_error());
}

using OptionalText = std::optional<std::string>;

template <typename T>
constexpr ndg_dtype dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<std::remove_const_t<T>, bool>) return NDG_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? NDG_FLOAT32 : NDG_FLOAT64;
  return (std::is_signed_v<T> ? NDG_INT8 : NDG_UINT8) + std::countr_zero(sizeof(T));
}

inline ndg_dtype_info dtype_info(ndg_dtype dtype) {
  ndg_dtype_info info{};
  info.size = sizeof info;
  check(ndg_dtype_describe(dtype, &info));
  return info;
}

inline std::vector<ndg_dtype_info> all_dtypes() {
  std::vector<ndg_dtype_info> table;
  while (const ndg_dtype dtype = ndg_dtype_at(table.size())) table.push_back(dtype_info(dtype));
  return table;
}

namespace detail {

inline const char* or_null(const OptionalText& text) { return text ? text->c_str() : nullptr; }

template <typename T>
const T* address_or_null(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

inline std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers;
}

// Calls a C function whose last parameter receives a handle.
template <typename Handle, typename Function, typename... Arguments>
std::shared_ptr<Handle> acquire(void (*release)(Handle*), Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  check(function(arguments..., &handle));
  return {handle, release};
}

}  // namespace detail

// An Array holds any value, a sequence or a map too. Its copies share their elements.
class Array {
 public:
  // Calls a C function whose last parameter receives a value.
  template <typename Function, typename... Arguments>
  static Array from(Function function, Arguments... arguments) {
    return Array(detail::acquire(ndg_value_release, function, arguments...));
  }

  static Array adopt(ndg_value* handle) { return Array({handle, ndg_value_release}); }

  static Array copy_of(ndg_dtype dtype, const std::vector<int64_t>& shape, const void* elements) {
    return from(ndg_array_create, dtype, static_cast<int32_t>(shape.size()), shape.data(), elements);
  }
  template <typename T>
  static Array of(const std::vector<int64_t>& shape, const std::vector<T>& elements) {
    if (std::ssize(elements) != std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>()))
      throw Error(NDG_INVALID_ARGUMENT, std::to_string(elements.size()) + " elements do not fill the shape");
    return copy_of(dtype_of<T>(), shape, elements.data());
  }
  template <typename T>
  static Array scalar(T number) {
    return copy_of(dtype_of<T>(), {}, &number);
  }
  // Makes a plain number, which as an op's input takes its dtype from the arrays beside it.
  template <typename T>
    requires std::is_arithmetic_v<T>
  static Array number(T number) {
    using Whole = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    const std::conditional_t<std::is_floating_point_v<T>, double, Whole> wide = +number;
    return from(ndg_number_create, dtype_of<decltype(wide)>(), &wide);
  }
  static Array load(const std::string& path) { return from(ndg_array_load, path.c_str()); }
  static Array load_npy(const std::string& path) { return from(ndg_npy_load, path.c_str()); }
  static Array load_sparse(const std::string& path) { return from(ndg_sparse_load, path.c_str()); }
  static Array sparse(const std::string& format, int64_t rows, int64_t columns, const Array& values,
                      const Array& indices, const std::optional<Array>& offsets = {}) {
    return from(ndg_sparse_create, format.c_str(), rows, columns, values.handle(), indices.handle(),
                offsets ? offsets->handle() : nullptr);
  }

  static Array map(const Array& keys, const Array& values) {
    return from(ndg_map_create, keys.handle(), values.handle());
  }
  static Array none() { return from(ndg_none_create); }

  const ndg_value* handle() const { return handle_.get(); }

  ndg_value_kind kind() const {
    ndg_value_kind kind = 0;
    check(ndg_value_get_kind(handle(), &kind));
    return kind;
  }

  ndg_array_info info() const {
    ndg_array_info info{};
    info.size = sizeof info;
    check(ndg_array_describe(handle(), &info));
    return info;
  }
  ndg_dtype dtype() const { return info().dtype; }
  std::vector<int64_t> shape() const {
    const ndg_array_info described = info();
    return {described.shape, described.shape + described.rank};
  }
  int64_t count() const {
    const ndg_array_info described = info();
    return std::accumulate(described.shape, described.shape + described.rank, int64_t{1}, std::multiplies<>());
  }

  std::string format() const {
    const char* name = nullptr;
    check(ndg_array_format(handle(), &name, nullptr));
    return name;
  }
  int64_t stored() const {
    int64_t elements = 0;
    check(ndg_array_format(handle(), nullptr, &elements));
    return elements;
  }

  Array reformat(const std::string& format) const { return from(ndg_array_reformat, handle(), format.c_str()); }
  Array convert(ndg_dtype dtype, const OptionalText& device = {}) const {
    return from(ndg_array_convert, handle(), dtype, detail::or_null(device));
  }
  Array convert_checked(ndg_dtype dtype) const { return from(ndg_array_convert_checked, handle(), dtype); }

  // T must have the size of the array's dtype.
  template <typename T>
  std::vector<T> read() const {
    std::vector<T> elements(count());
    check(ndg_array_read(handle(), elements.data(), elements.size() * sizeof(T)));
    return elements;
  }

  std::string_view text(int64_t index) const {
    const char* string = nullptr;
    size_t length = 0;
    check(ndg_array_text(handle(), index, &string, &length));
    return {string, length};
  }

  void* share() const {
    void* first = nullptr;
    check(ndg_array_share(handle(), &first));
    return first;
  }

  void save_npy(const std::string& path) const { check(ndg_npy_save(path.c_str(), handle())); }
  void save_matrix(const std::string& path) const { check(ndg_matrix_save(path.c_str(), handle())); }
  void save_bin(const std::string& path) const { check(ndg_bin_save(path.c_str(), handle())); }

 private:
  explicit Array(std::shared_ptr<ndg_value> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<ndg_value> handle_;
};

// Copies of a Limit refer to the same limit.
class Limit {
 public:
  explicit Limit(double seconds = std::numeric_limits<double>::infinity())
      : handle_(detail::acquire(ndg_limit_release, ndg_limit_create, seconds)) {}

  void apply() const { check(ndg_limit_apply(handle_.get())); }
  void lift() const { check(ndg_limit_lift(handle_.get())); }
  void cancel() const { check(ndg_limit_cancel(handle_.get())); }

  // Holds this thread's runs to the limit while it calls `work`.
  template <typename Work>
  auto within(const Work& work) const {
    apply();
    const std::unique_ptr<const ndg_limit, decltype(&ndg_limit_lift)> lifted(handle_.get(), ndg_limit_lift);
    return work();
  }

 private:
  std::shared_ptr<ndg_limit> handle_;
};

using NamedArrays = std::vector<std::pair<std::string, Array>>;

namespace detail {

inline std::shared_ptr<ndg_list> to_list(const NamedArrays& arrays) {
  std::shared_ptr<ndg_list> list = acquire(ndg_list_release, ndg_list_create);
  for (const auto& [name, array] : arrays) check(ndg_list_append(list.get(), name.c_str(), array.handle()));
  return list;
}

inline std::shared_ptr<ndg_list> to_list_or_null(const NamedArrays& arrays) {
  return arrays.empty() ? nullptr : to_list(arrays);
}

template <typename Function, typename... Arguments>
NamedArrays arrays_from(Function function, Arguments... arguments) {
  const std::shared_ptr<ndg_list> list = acquire(ndg_list_release, function, arguments...);
  NamedArrays arrays;
  for (size_t i = 0; i < ndg_list_size(list.get()); ++i) {
    const char* name = nullptr;
    const Array array = Array::from(ndg_list_get, list.get(), i, &name);
    arrays.emplace_back(name, array);
  }
  return arrays;
}

}  // namespace detail

inline NamedArrays sparse_parts(const Array& matrix) { return detail::arrays_from(ndg_sparse_parts, matrix.handle()); }
inline NamedArrays load_npz(const std::string& path) { return detail::arrays_from(ndg_npz_load, path.c_str()); }
inline void save_npz(const std::string& path, const NamedArrays& arrays) {
  check(ndg_npz_save(path.c_str(), detail::to_list(arrays).get()));
}

inline NamedArrays load_arrays(const std::string& path) { return detail::arrays_from(ndg_arrays_load, path.c_str()); }
inline void save_arrays(const std::string& path, const NamedArrays& arrays) {
  check(ndg_arrays_save(path.c_str(), detail::to_list(arrays).get()));
}

inline Array sequence_of(const std::vector<Array>& entries) {
  const std::shared_ptr<ndg_list> list = detail::to_list({});
  for (const Array& entry : entries) check(ndg_list_append(list.get(), "", entry.handle()));
  return Array::from(ndg_sequence_create, list.get());
}
// Returns a sequence's entries, or a map's keys and values.
inline std::vector<Array> parts_of(const Array& container) {
  std::vector<Array> parts;
  for (auto& [name, part] : detail::arrays_from(ndg_value_parts, container.handle())) parts.push_back(std::move(part));
  return parts;
}

// A Call runs one op, as in ndg::Call("softmax").input(x).set_integer("axis", 0).run().
class Call {
 public:
  explicit Call(const std::string& op) : handle_(detail::acquire(ndg_call_release, ndg_call_create, op.c_str())) {}

  const ndg_call* handle() const { return handle_.get(); }

  Call& input(const std::optional<Array>& array) { return with(ndg_call_add_input, array ? array->handle() : nullptr); }
  Call& output(const Array& array) { return with(ndg_call_add_output, array.handle()); }
  Call& set_integer(const std::string& name, int64_t value) { return with(ndg_call_set_integer, name.c_str(), value); }
  Call& set_number(const std::string& name, double value) { return with(ndg_call_set_number, name.c_str(), value); }
  Call& set_text(const std::string& name, const std::string& value) {
    return with(ndg_call_set_text, name.c_str(), value.c_str());
  }
  Call& set_integers(const std::string& name, const std::vector<int64_t>& values) {
    return with(ndg_call_set_integers, name.c_str(), values.data(), values.size());
  }
  Call& set_numbers(const std::string& name, const std::vector<double>& values) {
    return with(ndg_call_set_numbers, name.c_str(), values.data(), values.size());
  }
  Call& set_nd4j(const std::vector<int64_t>& iargs, const std::vector<double>& targs = {},
                 const std::vector<uint8_t>& bargs = {}, const std::vector<ndg_dtype>& dargs = {}) {
    return with(ndg_call_set_nd4j, iargs.data(), iargs.size(), targs.data(), targs.size(), bargs.data(), bargs.size(),
                dargs.data(), dargs.size());
  }

  std::vector<Array> run(const OptionalText& device = {}) const {
    std::vector<Array> results;
    for (auto& [name, array] : detail::arrays_from(ndg_call_run, handle_.get(), detail::or_null(device)))
      results.push_back(std::move(array));
    return results;
  }

 private:
  template <typename Function, typename... Arguments>
  Call& with(Function function, Arguments... arguments) {
    check(function(handle_.get(), arguments...));
    return *this;
  }

  std::shared_ptr<ndg_call> handle_;
};

struct LoadOptions {
  std::string device = "cpu";
  int32_t threads = 0;
  bool optimize = true;
  OptionalText precision{};
  bool tune = false;
  bool allow_missing_ops = false;
  OptionalText weights{};
  bool normalize = false;
  OptionalText saved_by{};
};

// This is what a graph knows about a value before it runs.
struct ValueInfo {
  std::string name;
  ndg_value_kind kind;
  ndg_dtype dtype;                              // This is 0 if the dtype is not known.
  std::optional<std::vector<int64_t>> shape{};  // A size that may vary is -1. An unknown rank gives no shape.
  std::vector<std::string> size_names{};        // Each axis has an entry, which is empty for a fixed size.
  bool is_optional = false;
  ndg_dtype key_dtype = 0;  // Only maps have keys.
};

namespace detail {

// Calls a C function whose last parameter receives an ndg_value_info, and copies the strings.
template <typename Function, typename... Arguments>
ValueInfo value_info_from(Function function, Arguments... arguments) {
  ndg_value_info info{};
  info.size = sizeof info;
  check(function(arguments..., &info));
  ValueInfo value{.name = info.name,
                  .kind = info.kind,
                  .dtype = info.dtype,
                  .is_optional = info.is_optional != 0,
                  .key_dtype = info.key_dtype};
  if (info.rank >= 0) value.shape.emplace(info.shape, info.shape + info.rank);
  for (int32_t axis = 0; axis < info.rank; ++axis)
    value.size_names.emplace_back(info.size_names[axis] != nullptr ? info.size_names[axis] : "");
  return value;
}

}  // namespace detail

class Graph {
 public:
  static Graph load(const std::string& path, const LoadOptions& options = {}) {
    return from(options, ndg_graph_load, path.c_str());
  }
  static Graph load_bytes(std::string_view bytes, const LoadOptions& options = {}) {
    return from(options, ndg_graph_load_bytes, bytes.data(), bytes.size());
  }

  std::string describe() const {
    const char* json = nullptr;
    check(ndg_graph_describe(handle_.get(), &json));
    return json;
  }

  std::vector<ValueInfo> values(ndg_value_group group) const {
    size_t count = 0;
    check(ndg_graph_value_count(handle_.get(), group, &count));
    std::vector<ValueInfo> infos;
    infos.reserve(count);
    for (size_t i = 0; i < count; ++i)
      infos.push_back(detail::value_info_from(ndg_graph_value_info, handle_.get(), group, i));
    return infos;
  }
  std::vector<ValueInfo> inputs() const { return values(NDG_GRAPH_INPUTS); }
  std::vector<ValueInfo> outputs() const { return values(NDG_GRAPH_OUTPUTS); }

  int32_t file_use() const {
    int32_t flags = 0;
    check(ndg_graph_file_use(handle_.get(), &flags));
    return flags;
  }

  // The values that `out` names are computed too, into its arrays.
  NamedArrays run(const NamedArrays& feeds, const std::vector<std::string>& outputs = {},
                  const NamedArrays& out = {}) const {
    const std::vector<const char*> names = detail::c_strings(outputs);
    return detail::arrays_from(ndg_graph_run_into, handle_.get(), detail::to_list(feeds).get(), names.data(),
                               names.size(), detail::to_list_or_null(out).get());
  }

  NamedArrays run_with_files(const NamedArrays& feeds, const std::vector<std::string>& outputs = {}) const {
    const std::vector<const char*> names = detail::c_strings(outputs);
    return detail::arrays_from(ndg_graph_run_with_files, handle_.get(), detail::to_list(feeds).get(), names.data(),
                               names.size());
  }

  NamedArrays gradients(const NamedArrays& feeds, const std::vector<std::string>& wrt = {},
                        const NamedArrays& upstream = {}, bool sparse = false) const {
    const std::vector<const char*> names = detail::c_strings(wrt);
    return detail::arrays_from(sparse ? ndg_graph_sparse_gradients : ndg_graph_gradients, handle_.get(),
                               detail::to_list(feeds).get(), names.data(), names.size(),
                               detail::to_list(upstream).get());
  }

  std::string profile(const NamedArrays& feeds, const std::vector<std::string>& outputs = {},
                      const OptionalText& path = {}) const {
    const std::vector<const char*> names = detail::c_strings(outputs);
    return std::string(Array::from(ndg_graph_profile, handle_.get(), detail::to_list(feeds).get(), names.data(),
                                   names.size(), detail::or_null(path))
                           .text(0));
  }

  NamedArrays metadata() const { return detail::arrays_from(ndg_graph_metadata, handle_.get()); }
  NamedArrays weights() const { return detail::arrays_from(ndg_graph_weights, handle_.get()); }
  Graph with_weights(const NamedArrays& weights) const {
    return adopt(ndg_graph_with_weights, handle_.get(), detail::to_list(weights).get());
  }
  Graph without_optimizer_state() const { return adopt(ndg_graph_without_optimizer_state, handle_.get()); }

  // The name's ending chooses the format. Returns the reasons, if any, that ND4J could not load a SameDiff file.
  std::vector<std::string> save(const std::string& path) const {
    const Array lines = Array::from(ndg_graph_save, handle_.get(), path.c_str());
    std::vector<std::string> obstacles(lines.count());
    for (size_t i = 0; i < obstacles.size(); ++i) obstacles[i] = lines.text(static_cast<int64_t>(i));
    return obstacles;
  }

  // Returns the SameDiff file that `save` would write, as uint8.
  Array save_bytes() const { return Array::from(ndg_graph_save_bytes, handle_.get()); }

 private:
  friend class Builder;
  friend class Generation;
  friend class Session;
  friend class Trainer;

  template <typename Function, typename... Arguments>
  static Graph from(const LoadOptions& options, Function function, Arguments... arguments) {
    const ndg_load_options plain{sizeof(ndg_load_options),
                                 options.device.c_str(),
                                 options.threads,
                                 options.optimize ? 0 : 1,
                                 detail::or_null(options.precision),
                                 options.tune ? 1 : 0,
                                 options.allow_missing_ops ? 1 : 0,
                                 detail::or_null(options.weights),
                                 options.normalize ? 1 : 0,
                                 detail::or_null(options.saved_by)};
    return adopt(function, arguments..., &plain);
  }

  template <typename Function, typename... Arguments>
  static Graph adopt(Function function, Arguments... arguments) {
    Graph graph;
    graph.handle_ = detail::acquire(ndg_graph_release, function, arguments...);
    return graph;
  }

  Graph() = default;

  std::shared_ptr<ndg_graph> handle_;
};

struct SessionOptions {
  // Each pair names an input, and the output that feeds it at the next step. With none, the usual names are found.
  std::vector<std::pair<std::string, std::string>> state{};
  int64_t capacity = 0;       // 0 sets no limit.
  ndg_dtype cache_dtype = 0;  // 0 keeps the graph's dtype.
};

// Copies of a Session refer to the same state, and `copy` makes another.
class Session {
 public:
  explicit Session(const Graph& graph, const SessionOptions& options = {}) {
    std::vector<const char*> inputs;
    std::vector<const char*> outputs;
    for (const auto& [input, output] : options.state) {
      inputs.push_back(input.c_str());
      outputs.push_back(output.c_str());
    }
    const ndg_session_options plain{
        sizeof(ndg_session_options), inputs.data(), outputs.data(), inputs.size(), options.capacity,
        options.cache_dtype};
    handle_ = detail::acquire(ndg_session_release, ndg_session_create, graph.handle_.get(), &plain);
  }

  NamedArrays run(const NamedArrays& feeds, const std::vector<std::string>& outputs = {}, const NamedArrays& out = {}) {
    const std::vector<const char*> names = detail::c_strings(outputs);
    return detail::arrays_from(ndg_session_run, handle_.get(), detail::to_list(feeds).get(), names.data(), names.size(),
                               detail::to_list_or_null(out).get());
  }

  std::string profile(const NamedArrays& feeds, const std::vector<std::string>& outputs = {},
                      const OptionalText& path = {}) {
    const std::vector<const char*> names = detail::c_strings(outputs);
    return std::string(Array::from(ndg_session_profile, handle_.get(), detail::to_list(feeds).get(), names.data(),
                                   names.size(), detail::or_null(path))
                           .text(0));
  }

  int64_t length() const {
    int64_t longest = 0;
    check(ndg_session_length(handle_.get(), &longest));
    return longest;
  }
  std::vector<int64_t> lengths() const { return Array::from(ndg_session_lengths, handle_.get()).read<int64_t>(); }
  NamedArrays state() const { return detail::arrays_from(ndg_session_state, handle_.get()); }

  void truncate(int64_t length) { check(ndg_session_truncate(handle_.get(), length)); }
  void reset() { check(ndg_session_reset(handle_.get())); }
  Session copy() const { return Session(detail::acquire(ndg_session_release, ndg_session_copy, handle_.get())); }

 private:
  friend class Generation;

  explicit Session(std::shared_ptr<ndg_session> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<ndg_session> handle_;
};

using Tokens = std::vector<int64_t>;

struct GenerationOptions {
  int64_t max_tokens = 64;
  std::optional<double> temperature{};
  int64_t top_k = 0;
  std::optional<double> top_p{};
  std::optional<uint64_t> seed{};
  Tokens stop{};
  std::optional<Session> session{};  // Without one, the generation makes its own.
  NamedArrays feeds{};
};

// A Generation has a prompt for each sequence. Its copies refer to the same generation.
class Generation {
 public:
  Generation(const Graph& graph, const std::vector<Tokens>& prompts, const GenerationOptions& options = {})
      : prompt_count_(prompts.size()) {
    Tokens joined;
    std::vector<size_t> lengths;
    for (const Tokens& prompt : prompts) {
      joined.insert(joined.end(), prompt.begin(), prompt.end());
      lengths.push_back(prompt.size());
    }
    const ndg_generation_options plain{sizeof(ndg_generation_options),
                                       detail::address_or_null(options.temperature),
                                       options.top_k,
                                       detail::address_or_null(options.top_p),
                                       detail::address_or_null(options.seed),
                                       options.stop.data(),
                                       options.stop.size()};
    handle_ = detail::acquire(ndg_generation_release, ndg_generation_create, graph.handle_.get(),
                              options.session ? options.session->handle_.get() : nullptr, joined.data(), lengths.data(),
                              lengths.size(), options.max_tokens, detail::to_list(options.feeds).get(), &plain);
  }

  // Returns the next token of each sequence, or NDG_NO_TOKEN for one that has ended. There is no result once all have.
  std::optional<Tokens> next() {
    Tokens tokens(prompt_count_);
    int32_t has_tokens = 0;
    check(ndg_generation_next(handle_.get(), tokens.data(), tokens.size(), &has_tokens));
    return has_tokens != 0 ? std::optional(std::move(tokens)) : std::nullopt;
  }

 private:
  size_t prompt_count_;
  std::shared_ptr<ndg_generation> handle_;
};

using Symbols = std::vector<ndg_symbol>;

// Copies of a Builder share their graph.
class Builder {
 public:
  Builder() : handle_(detail::acquire(ndg_builder_release, ndg_builder_create, nullptr)) {}
  explicit Builder(const Graph& start)
      : handle_(detail::acquire(ndg_builder_release, ndg_builder_create, start.handle_.get())) {}
  // Calls a C function whose only parameter receives a builder.
  template <typename Function>
  static Builder from(Function function) {
    return Builder(detail::acquire(ndg_builder_release, function));
  }

  ndg_builder* handle() const { return handle_.get(); }

  ndg_symbol placeholder(const std::string& name, ndg_dtype dtype, const std::optional<std::vector<int64_t>>& shape) {
    return added(ndg_builder_placeholder, name.c_str(), dtype, shape ? static_cast<int32_t>(shape->size()) : -1,
                 shape ? shape->data() : nullptr);
  }
  ndg_symbol constant(const OptionalText& name, const Array& value) {
    return added(ndg_builder_constant, detail::or_null(name), value.handle());
  }
  ndg_symbol variable(const OptionalText& name, const Array& value) {
    return added(ndg_builder_variable, detail::or_null(name), value.handle());
  }
  // `plain` must come from Array::number.
  ndg_symbol number(const Array& plain) { return added(ndg_builder_number, plain.handle()); }

  Symbols call(const Call& op, const Symbols& inputs) {
    ndg_symbol first = 0;
    size_t count = 0;
    check(ndg_builder_call(handle_.get(), op.handle(), inputs.data(), inputs.size(), &first, &count));
    return counted_from(first, count);
  }
  // Where `upstream` is short, the gradients that arrive are ones.
  Symbols gradients(const Symbols& results, const Symbols& wrt, Symbols upstream = {}) {
    upstream.resize(results.size(), NDG_NO_SYMBOL);
    return counted_from(
        added(ndg_builder_gradients, results.data(), upstream.data(), results.size(), wrt.data(), wrt.size()),
        wrt.size());
  }

  // A body is called once, to add its nodes. A branch's has no arguments.
  using Body = std::function<Symbols(const Symbols&)>;
  Symbols branch(ndg_symbol condition, const Body& if_true, const Body& if_false) {
    const auto [first, count] = region({}, if_true);
    return counted_from(added(ndg_builder_if, condition, first, region({}, if_false).first), count);
  }
  Symbols loop(const Symbols& initial, const Body& condition, const Body& body) {
    const ndg_region test = region(initial, condition).first;
    return counted_from(added(ndg_builder_while, initial.data(), initial.size(), test, region(initial, body).first),
                        initial.size());
  }

  ndg_symbol find(const std::string& name) { return added(ndg_builder_find, name.c_str()); }
  void rename(ndg_symbol symbol, const std::string& name) {
    check(ndg_builder_rename(handle_.get(), symbol, name.c_str()));
  }
  ndg_dtype dtype(ndg_symbol symbol) { return added(ndg_builder_dtype, symbol); }
  ValueInfo info(ndg_symbol symbol) { return detail::value_info_from(ndg_builder_value_info, handle_.get(), symbol); }
  std::string describe(ndg_symbol symbol) {
    const char* json = nullptr;
    check(ndg_builder_describe(handle_.get(), symbol, &json));
    return json;
  }

  Graph finish(const Symbols& outputs = {}, const Symbols& losses = {}, const LoadOptions& options = {}) {
    return Graph::from(options, ndg_builder_finish, handle_.get(), outputs.data(), outputs.size(), losses.data(),
                       losses.size());
  }

 private:
  explicit Builder(std::shared_ptr<ndg_builder> handle) : handle_(std::move(handle)) {}

  template <typename Function, typename... Arguments>
  int32_t added(Function function, Arguments... arguments) {
    int32_t number = 0;
    check(function(handle_.get(), arguments..., &number));
    return number;
  }

  static Symbols counted_from(ndg_symbol first, size_t count) {
    Symbols symbols(count);
    std::iota(symbols.begin(), symbols.end(), first);
    return symbols;
  }

  // Returns the region and the count of its results.
  std::pair<ndg_region, size_t> region(const Symbols& like, const Body& body) {
    const Symbols arguments = counted_from(added(ndg_builder_begin_region, like.data(), like.size()), like.size());
    try {
      const Symbols results = body(arguments);
      return {added(ndg_builder_end_region, results.data(), results.size()), results.size()};
    } catch (...) {
      ndg_builder_end_region(handle_.get(), nullptr, 0, nullptr);
      throw;
    }
  }

  std::shared_ptr<ndg_builder> handle_;
};

class Trainer {
 public:
  explicit Trainer(const Graph& graph, const OptionalText& configuration = {})
      : handle_(detail::acquire(ndg_trainer_release, ndg_trainer_create, graph.handle_.get(),
                                detail::or_null(configuration))) {}

  double step(const NamedArrays& feeds) {
    double loss = 0;
    check(ndg_trainer_step(handle_.get(), detail::to_list(feeds).get(), &loss));
    return loss;
  }
  Array state() const { return Array::from(ndg_trainer_state, handle_.get()); }
  Array share(const Array& state, const NamedArrays& feeds, int64_t draw, double fraction, bool is_summed) const {
    return Array::from(ndg_trainer_share, handle_.get(), state.handle(), detail::to_list(feeds).get(), draw, fraction,
                       is_summed ? 1 : 0);
  }
  double apply(const Array& summed_shares) {
    double loss = 0;
    check(ndg_trainer_apply(handle_.get(), summed_shares.handle(), &loss));
    return loss;
  }
  void end_epoch() { check(ndg_trainer_end_epoch(handle_.get())); }
  Array shuffle(int64_t count) const { return Array::from(ndg_trainer_shuffle, handle_.get(), count); }

  NamedArrays variables() const { return detail::arrays_from(ndg_trainer_variables, handle_.get()); }
  std::string configuration() const {
    return std::string(Array::from(ndg_trainer_configuration, handle_.get()).text(0));
  }
  Graph graph() const { return Graph::adopt(ndg_trainer_graph, handle_.get()); }

 private:
  std::shared_ptr<ndg_trainer> handle_;
};

inline std::string describe_ops() {
  const char* json = nullptr;
  check(ndg_ops_describe(&json));
  return json;
}

inline std::string describe_op(const std::string& name) {
  return std::string(Array::from(ndg_op_describe, name.c_str()).text(0));
}

inline std::string diagnose() { return std::string(Array::from(ndg_diagnose).text(0)); }

// Returns the name and the outcome of each check.
inline std::vector<std::pair<std::string, std::string>> check_op(const std::string& name,
                                                                 const OptionalText& device = {}) {
  std::vector<std::pair<std::string, std::string>> report;
  for (const auto& [check, outcome] : detail::arrays_from(ndg_op_check, name.c_str(), detail::or_null(device)))
    report.emplace_back(check, outcome.text(0));
  return report;
}

inline ndg_memory_info memory_use(const std::string& device = "cpu") {
  ndg_memory_info info{};
  info.size = sizeof info;
  check(ndg_memory_describe(device.c_str(), &info));
  return info;
}
inline void set_memory_cap(int64_t bytes, const std::string& device = "cpu") {
  check(ndg_memory_set_cap(device.c_str(), bytes));
}
inline void set_eviction_policy(const std::string& policy, const std::string& device = "cuda") {
  check(ndg_memory_set_eviction(device.c_str(), policy.c_str()));
}
inline void trim_memory(const std::string& device = "cpu") { check(ndg_memory_trim(device.c_str())); }

// While an OnStream lives, this thread's work on the GPU is queued on a cudaStream_t. See ndg_stream_enter.
class OnStream {
 public:
  explicit OnStream(void* stream, const std::string& device = "cuda") {
    check(ndg_stream_enter(device.c_str(), stream));
  }
  ~OnStream() { ndg_stream_leave(); }
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;
};

inline void load_plugin(const std::string& path) { check(ndg_plugin_load(path.c_str())); }

}  // namespace ndg
