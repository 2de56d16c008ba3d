#include "bindings/c/boundary.h"
#include "graph/custom/user_ops.h"
#include "graph/eager/dispatch.h"
#include "graph/eager/plain_inputs.h"
#include "graph/eager/prepared_calls.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/threads.h"
#include "ops/core/plain_numbers.h"
#include "ops/nd4j/binding.h"

using namespace ndg::core;

namespace {

template <typename Make>
ndg_status set_attribute(ndg_call* call, const char* name, const Make& make) {
  return status_of([&] { object_of(call, "call").arguments.named.emplace_back(non_null(name, "name"), make()); });
}

template <typename T, typename Given>
std::vector<T> vector_of(const Given* first, size_t count, std::string_view name) {
  const std::span list = span_of(first, count, name);
  return {list.begin(), list.end()};
}

using Given = SmallVector<const Object<ndg_value>*, 4>;

Binding binding_of(const Object<ndg_call>& call, size_t input_count) {
  return with_context([&] { return call.op->name; }, [&] { return call.bind(input_count); });
}

// Holds the inputs of one run, with each plain number in the dtype that it takes there.
class Arguments {
 public:
  Arguments(const Object<ndg_call>& call, const Given& given) : call_(call) {
    for (const Object<ndg_value>* input : given) inputs_.push_back(&input->value);
    if (std::ranges::any_of(given, [](const auto* input) { return input->number.has_value(); })) type_numbers(given);
  }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  std::optional<NDArray> run_if_prepared() const {
    if (call_.is_positional || !call_.outputs.empty()) return std::nullopt;
    return run_prepared(*call_.op, call_.arguments.named, {inputs_.data(), inputs_.size()});
  }

  Values run_unprepared(const RunOptions& options) const {
    Values copies;
    for (const Value* input : inputs_) copies.push_back(*input);
    Binding binding = binding_of(call_, copies.size());
    if (call_.is_positional) follow_nd4j_arrays(*call_.op, binding, copies);
    read_outputs_as_addends(*call_.op, binding, copies, call_.outputs);
    return run_bound(*call_.op, std::move(binding), copies, options, call_.outputs);
  }

 private:
  void type_numbers(const Given& given) {
    SmallVector<DType> dtypes;
    for (const Object<ndg_value>* input : given) {
      if (!input->number && (input->value.is_dense() || input->value.is_sparse()))
        dtypes.push_back(input->value.dtype());
    }
    if (dtypes.empty()) return;
    const Binding binding = binding_of(call_, given.size());
    typed_.resize(given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      const std::optional<Scalar>& number = given[i]->number;
      if (!number || !takes_data(*call_.op, binding, i)) continue;
      typed_[i] = scalar_for(*call_.op, *number, dtype_beside(*number, {dtypes.data(), dtypes.size()}));
      inputs_[i] = &typed_[i];
    }
  }

  const Object<ndg_call>& call_;
  SmallVector<const Value*, 4> inputs_;
  Values typed_;
};

NamedValues unnamed(Values values) {
  NamedValues named;
  for (Value& value : values) named.emplace_back("", std::move(value));
  return named;
}

}  // namespace

Nd4jArguments ndg::core::nd4j_arguments(const int64_t* iargs, size_t iarg_count, const double* targs, size_t targ_count,
                                        const uint8_t* bargs, size_t barg_count, const ndg_dtype* dargs,
                                        size_t darg_count) {
  Nd4jArguments arguments{.iargs = vector_of<int64_t>(iargs, iarg_count, "iargs"),
                          .targs = vector_of<Scalar>(targs, targ_count, "targs"),
                          .bargs = vector_of<bool>(bargs, barg_count, "bargs")};
  for (const ndg_dtype number : span_of(dargs, darg_count, "dargs")) arguments.dargs.push_back(dtype_of(number));
  return arguments;
}

ndg_status ndg_call_create(const char* op, ndg_call** call) {
  return produce(call, [&] { return &op_named(non_null(op, "op")); });
}

ndg_status ndg_call_add_input(ndg_call* call, const ndg_value* input) {
  return status_of([&] {
    object_of(call, "call").inputs.push_back(input != nullptr ? object_of(input, "input") : Object<ndg_value>());
  });
}

ndg_status ndg_call_add_output(ndg_call* call, const ndg_value* output) {
  return status_of([&] { object_of(call, "call").outputs.push_back(object_of(output, "output").value); });
}

ndg_status ndg_call_set_integer(ndg_call* call, const char* name, int64_t value) {
  return set_attribute(call, name, [&] { return value; });
}

ndg_status ndg_call_set_number(ndg_call* call, const char* name, double value) {
  return set_attribute(call, name, [&] { return value; });
}

ndg_status ndg_call_set_integers(ndg_call* call, const char* name, const int64_t* values, size_t count) {
  return set_attribute(call, name, [&] {
    const std::span list = span_of(values, count, "values");
    return Dims(list.begin(), list.end());
  });
}

ndg_status ndg_call_set_numbers(ndg_call* call, const char* name, const double* values, size_t count) {
  return set_attribute(call, name, [&] { return vector_of<double>(values, count, "values"); });
}

ndg_status ndg_call_set_text(ndg_call* call, const char* name, const char* value) {
  return set_attribute(call, name, [&] { return non_null(value, "value"); });
}

ndg_status ndg_call_set_nd4j(ndg_call* call, const int64_t* iargs, size_t iarg_count, const double* targs,
                             size_t targ_count, const uint8_t* bargs, size_t barg_count, const ndg_dtype* dargs,
                             size_t darg_count) {
  return status_of([&] {
    Object<ndg_call>& own = object_of(call, "call");
    Nd4jArguments arguments =
        nd4j_arguments(iargs, iarg_count, targs, targ_count, bargs, barg_count, dargs, darg_count);
    arguments.named = own.arguments.named;
    own.arguments = std::move(arguments);
    own.is_positional = true;
  });
}

ndg_status ndg_call_run(const ndg_call* call, const char* device, ndg_list** results) {
  return produce(results, [&] {
    const ThreadLimit limit(0);
    RunOptions options;
    if (device != nullptr) options.device = Device::parse(device);
    const Object<ndg_call>& own = object_of(call, "call");
    Given given;
    for (const Object<ndg_value>& input : own.inputs) given.push_back(&input);
    const Arguments arguments(own, given);
    if (options.device && options.device->is_cuda()) {
      cuda_driver(*options.device);
    } else if (std::optional<NDArray> result = arguments.run_if_prepared()) {
      return unnamed({*std::move(result)});
    }
    return unnamed(arguments.run_unprepared(options));
  });
}

ndg_status ndg_call_apply(const ndg_call* call, const ndg_value* const* inputs, size_t count, ndg_value** only,
                          ndg_list** several) {
  return status_of([&] {
    const ThreadLimit limit(0);
    const Object<ndg_call>& own = object_of(call, "call").without_arrays();
    *non_null(only, "only") = nullptr;
    *non_null(several, "several") = nullptr;
    const Object<ndg_value> absent{};
    Given given;
    for (const ndg_value* input : span_of(inputs, count, "inputs"))
      given.push_back(input != nullptr ? &object_of(input, "inputs") : &absent);
    const Arguments arguments(own, given);
    if (std::optional<NDArray> result = arguments.run_if_prepared()) return void(*only = new_value(*std::move(result)));
    Values results = arguments.run_unprepared({});
    if (results.size() == 1) return void(*only = new_value(std::move(results.front())));
    *several = new_handle<ndg_list>([&] { return unnamed(std::move(results)); });
  });
}

void ndg_call_release(ndg_call* call) { release_handle(call); }
