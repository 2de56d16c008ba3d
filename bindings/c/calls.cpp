#include "bindings/c/boundary.h"
#include "bindings/c/descriptions.h"
#include "graph/runner.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/threads.h"
#include "ops/registry.h"

using namespace ndg::core;

namespace {

template <typename Make>
ndg_status set_attribute(ndg_call* call, const char* name, const Make& make) {
  return guarded([&] { non_null(call, "call")->arguments.named.emplace_back(non_null(name, "name"), make()); });
}

template <typename T, typename Given>
std::vector<T> vector_of(const Given* first, size_t count, std::string_view name) {
  const std::span list = span_of(first, count, name);
  return {list.begin(), list.end()};
}

}  // namespace

ndg_status ndg_ops_describe(const char** json) {
  return guarded([&] {
    static const auto* const description = new std::string(describe_ops());
    *non_null(json, "json") = description->c_str();
  });
}

ndg_status ndg_call_create(const char* op, ndg_call** call) {
  return produce(call, [&] { return &Registry::get().at(non_null(op, "op")); });
}

ndg_status ndg_call_add_input(ndg_call* call, const ndg_value* input) {
  return guarded([&] { non_null(call, "call")->inputs.push_back(input != nullptr ? input->value : Value()); });
}

ndg_status ndg_call_add_output(ndg_call* call, const ndg_value* output) {
  return guarded([&] { non_null(call, "call")->outputs.push_back(non_null(output, "output")->value); });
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

ndg_status ndg_call_set_text(ndg_call* call, const char* name, const char* value) {
  return set_attribute(call, name, [&] { return non_null(value, "value"); });
}

ndg_status ndg_call_set_nd4j(ndg_call* call, const int64_t* iargs, size_t iarg_count, const double* targs,
                             size_t targ_count, const uint8_t* bargs, size_t barg_count, const ndg_dtype* dargs,
                             size_t darg_count) {
  return guarded([&] {
    Nd4jArguments arguments{.iargs = vector_of<int64_t>(iargs, iarg_count, "iargs"),
                            .targs = vector_of<Scalar>(targs, targ_count, "targs"),
                            .bargs = vector_of<bool>(bargs, barg_count, "bargs"),
                            .named = non_null(call, "call")->arguments.named};
    for (const ndg_dtype number : span_of(dargs, darg_count, "dargs")) arguments.dargs.push_back(dtype_of(number));
    call->arguments = std::move(arguments);
    call->is_positional = true;
  });
}

ndg_status ndg_call_run(const ndg_call* call, const char* device, ndg_list** results) {
  return produce(results, [&] {
    const ThreadLimit limit(0);
    const OpDecl& op = *non_null(call, "call")->op;
    RunOptions options;
    if (device != nullptr) options.device = Device::parse(device);
    if (options.device && options.device->is_cuda()) cuda_driver(*options.device);
    Binding binding = with_context([&] { return op.name; }, [&] { return call->bind(call->inputs.size()); });
    NamedValues named;
    for (Value& result : run_bound(op, std::move(binding), call->inputs, options, call->outputs))
      named.emplace_back("", std::move(result));
    return named;
  });
}

void ndg_call_release(ndg_call* call) { delete call; }
