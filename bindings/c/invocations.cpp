#include "bindings/c/invocations.h"

#include "graph/custom/user_ops.h"
#include "libnd4j/stream_scope.h"

using namespace ndg::core;

template <>
struct ndg::core::Object<ndg_invocation> {
  static constexpr std::string_view kType = "ndg_invocation";
  const Attributes& attributes;
  // A body or a gradient has these two.
  const Request* request = nullptr;
  std::optional<TracedBody> traced_body{};
  // A shape function or a kernel has these two.
  const Call* call = nullptr;
  Types declared{};
  // Only a kernel has operands.
  const Operands* operands = nullptr;
};

namespace {

using Invocation = Object<ndg_invocation>;

void invoke(const Callback& callback, Invocation& call) {
  const LentHandle handle(call);
  call_host([&] { return callback.function(callback.context, handle.get()); });
}

template <typename T>
const T& only_for(const T* part, std::string_view callers) {
  require(part != nullptr, "the function is for {} alone", callers);
  return *part;
}

const Request& request_of(const ndg_invocation* call) {
  return only_for(object_of(call, "call").request, "a body or a gradient");
}

NDArray to_array(const AttributeValue& value, AttributeType type) {
  const auto list = [](const auto& elements, DType dtype) {
    return array_of_scalars({elements.begin(), elements.end()}, dtype, {std::ssize(elements)});
  };
  switch (value.type()) {
    case AttributeType::Flag: return array_of_scalars({value.as<bool>()}, DType::Bool, {});
    case AttributeType::Integer:
      return array_of_scalars({value.as<Dim>().value()}, type == value.type() ? DType::Int64 : DType::Float64, {});
    case AttributeType::Number: return array_of_scalars({value.as<Scalar>()}, DType::Float64, {});
    case AttributeType::Integers: return list(to_shape(value.as<Dims>()), DType::Int64);
    case AttributeType::Numbers: return list(value.as<std::vector<double>>(), DType::Float64);
    case AttributeType::DType: return array_of_scalars({static_cast<int>(value.as<DType>())}, DType::Int64, {});
    default: return array_of_texts({value.as<std::string>()}, {});
  }
}

void describe(DType dtype, const Shape& shape, const Operands* operands, bool is_input, ndg_array_info* info) {
  ndg_array_info& layout = sized(info, "info");
  layout.dtype = static_cast<ndg_dtype>(dtype);
  layout.cuda_card = operands != nullptr ? operands->device.index() : -1;
  layout.read_only = is_input ? 1 : 0;
  layout.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, layout.shape);
  std::ranges::copy(c_strides(shape), layout.strides);
}

}  // namespace

TracedBodies::BodyTracer ndg::core::tracer_of(const Callback& callback) {
  return [callback](const Request& request) {
    Invocation call{.attributes = request.attributes, .request = &request};
    invoke(callback, call);
    require(call.traced_body.has_value(), "its callback returned no results");
    return *std::move(call.traced_body);
  };
}

ShapeFunction ndg::core::shape_function_of(const Callback& callback) {
  return [callback](const Call& typed) {
    Invocation call{.attributes = typed, .call = &typed};
    invoke(callback, call);
    require(!call.declared.empty(), "its shape function declared no output");
    return call.declared;
  };
}

UserKernel::Function ndg::core::kernel_function_of(const Callback& callback) {
  if (!callback) return {};
  return [callback](const Operands& operands, const Call& typed) {
    Invocation call{.attributes = typed, .call = &typed, .operands = &operands};
    invoke(callback, call);
  };
}

size_t ndg_invocation_input_count(const ndg_invocation* call) {
  return found_or(size_t{0}, [&]() -> size_t {
    const Invocation& own = object_of(call, "call");
    if (own.request != nullptr) return own.request->inputs.size() - 2 * own.request->results;
    return padded_input_count(own.call->op(), own.call->input_count());
  });
}

size_t ndg_invocation_output_count(const ndg_invocation* call) {
  return found_or(size_t{0}, [&]() -> size_t {
    const Invocation& own = object_of(call, "call");
    if (own.request != nullptr) return own.request->results;
    return own.operands != nullptr ? own.operands->outputs.size() : 0;
  });
}

ndg_status ndg_invocation_attribute(const ndg_invocation* call, const char* name, ndg_value** value) {
  return status_of([&] {
    const Attributes& attributes = object_of(call, "call").attributes;
    const AttributeType type = attributes.specs()[attributes.index_of(non_null(name, "name"))].type;
    non_null(value, "value");
    *value = attributes.has(name) ? new_value(to_array(attributes.get(name), type)) : nullptr;
  });
}

ndg_status ndg_invocation_number(const ndg_invocation* call, const char* name, double* value) {
  return status_of([&] {
    const AttributeValue& given = object_of(call, "call").attributes.get(non_null(name, "name"));
    const std::optional<AttributeValue> number = given.converted_to(AttributeType::Number);
    require(number && given.type() != AttributeType::Unset, "attribute '{}': expected a number, got {}", name,
            given.describe());
    *non_null(value, "value") = number->type() == AttributeType::Number
                                    ? number->as<Scalar>().to_double()
                                    : static_cast<double>(number->as<Dim>().value());
  });
}

ndg_status ndg_invocation_begin(ndg_invocation* call, ndg_builder** builder, ndg_symbol* symbols) {
  return produce(builder, [&] {
    GraphBuilder body;
    for (size_t i = 0; std::optional<ValueInfo> input : request_of(call).inputs) {
      if (input) input->role = ValueInfo::Role::Input;
      non_null(symbols, "symbols")[i++] = input ? body.add_leaf(*std::move(input)) : NDG_NO_SYMBOL;
    }
    return body;
  });
}

ndg_status ndg_invocation_return(ndg_invocation* call, ndg_builder* builder, const ndg_symbol* results, size_t count) {
  return status_of([&] {
    const Request& request = request_of(call);
    Object<ndg_builder>& body = object_of(builder, "builder");
    require(count > 0, "expected a result, got none");
    Symbols outputs;
    for (const ndg_symbol result : span_of(results, count, "results")) {
      // A gradient that is not floating stands for none.
      const bool is_none = result == NDG_NO_SYMBOL && request.results > 0;
      outputs.push_back(is_none ? body.builder.add_leaf({"", ValueInfo::Role::Constant, DType::Bool, Dims(),
                                                         array_of_scalars({0}, DType::Bool, {})})
                                : result);
    }
    Graph graph = body.builder.finish(outputs, {});
    require(std::ssize(graph.inputs) ==
                std::ranges::count_if(request.inputs, [](const auto& each) { return each.has_value(); }),
            "an op's body may have no placeholders of its own");
    graph.prune();
    object_of(call, "call").traced_body = {request.key(), std::move(graph), body.has_shown_shapes};
  });
}

ndg_status ndg_invocation_input(const ndg_invocation* call, size_t index, ndg_array_info* info, const void** first) {
  return status_of([&] {
    const Invocation& own = object_of(call, "call");
    const Call& typed = only_for(own.call, "shapes and kernels");
    const size_t count = ndg_invocation_input_count(call);
    require(index < count, "input: expected an index below {}, got {}", count, index);
    const bool is_present = typed.has_input(index);
    const Type type = is_present ? typed.input(index) : Type();
    describe(type.dtype, to_shape(type.shape), own.operands, true, info);
    if (!is_present) info->dtype = 0;
    if (first != nullptr) *first = is_present && own.operands != nullptr ? own.operands->inputs[index].data : nullptr;
  });
}

ndg_status ndg_invocation_declare_output(ndg_invocation* call, ndg_dtype dtype, int32_t rank, const int64_t* shape) {
  return status_of([&] {
    Invocation& own = object_of(call, "call");
    require(own.call != nullptr && own.operands == nullptr, "the function is for shapes alone");
    const Type type{dtype_of(dtype), to_dims(list_of(shape, rank))};
    require(type.dtype != DType::Utf8, "output: expected a numeric or boolean type, got utf8");
    check_shape(type.shape);
    own.declared.push_back(type);
  });
}

ndg_status ndg_invocation_output(const ndg_invocation* call, size_t index, ndg_array_info* info, void** first) {
  return status_of([&] {
    const Operands& operands = only_for(object_of(call, "call").operands, "kernels");
    require(index < operands.outputs.size(), "output: expected an index below {}, got {}", operands.outputs.size(),
            index);
    const View& output = operands.outputs[index];
    describe(output.dtype, output.shape, &operands, false, info);
    if (first != nullptr) *first = output.data;
  });
}

void* ndg_invocation_stream(const ndg_invocation* call) {
  constexpr uintptr_t kLegacyStream = 1;
  return found_or<void*>(nullptr, [&]() -> void* {
    const Operands* operands = object_of(call, "call").operands;
    if (operands == nullptr || !operands->device.is_cuda()) return nullptr;
    if (const StreamScope* scope = StreamScope::current(operands->device)) return scope->stream().handle;
    return reinterpret_cast<void*>(kLegacyStream);  // NOLINT(performance-no-int-to-ptr)
  });
}
