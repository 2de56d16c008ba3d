// These calls build a graph in code.
#include "bindings/c/boundary.h"
#include "bindings/c/descriptions.h"
#include "graph/eager/dispatch.h"

using namespace ndg::core;

namespace {

GraphBuilder& graph_builder_of(ndg_builder* builder) { return object_of(builder, "builder").builder; }

Symbols symbols_of(const ndg_symbol* first, size_t count, std::string_view name) {
  const std::span list = span_of(first, count, name);
  return {list.begin(), list.end()};
}

// The out parameter is checked first, so that a failure leaves the graph as it was.
template <typename Add>
ndg_status add_symbols(ndg_symbol* first, size_t* count, const Add& add) {
  return status_of([&] {
    non_null(first, "result");
    const Symbols added = add();
    *first = added.empty() ? NDG_NO_SYMBOL : added.front();
    if (count != nullptr) *count = added.size();
  });
}

ndg_status add_weight(ndg_builder* builder, const char* name, const ndg_value* value, ValueInfo::Role role,
                      ndg_symbol* symbol) {
  return add_symbols(symbol, nullptr, [&] {
    const Value& given = value_of(value);
    require(role == ValueInfo::Role::Constant || !given.is_sparse(),
            "variable: expected an array, got a sparse matrix");
    require(role == ValueInfo::Role::Constant || is_floating(given.dtype()),
            "variable: expected a floating type, got {}", given.dtype());
    return Symbols{
        graph_builder_of(builder).add_leaf({name != nullptr ? name : "", role, given.dtype(), to_dims(given.shape()),
                                            copy_of(given, given.dtype(), Device::cpu())})};
  });
}

}  // namespace

ndg_status ndg_builder_create(const ndg_graph* start, ndg_builder** builder) {
  return produce(builder,
                 [&] { return GraphBuilder(start != nullptr ? object_of(start, "start").model->graph() : Graph()); });
}

ndg_status ndg_builder_placeholder(ndg_builder* builder, const char* name, ndg_dtype dtype, int32_t rank,
                                   const int64_t* shape, ndg_symbol* symbol) {
  return add_symbols(symbol, nullptr, [&] {
    ValueInfo input{.name = non_null(name, "name"), .role = ValueInfo::Role::Input, .dtype = dtype_of(dtype)};
    require(rank >= -1 && rank <= kMaxRank, "rank: expected -1 to {}, got {}", kMaxRank, rank);
    if (rank >= 0) {
      const std::span sizes = span_of(shape, rank, "shape");
      require(std::ranges::all_of(sizes, [](int64_t size) { return size >= kAnySize; }),
              "shape: expected no size below -1, got {}", sizes);
      input.shape.emplace(sizes.begin(), sizes.end());
    }
    return Symbols{graph_builder_of(builder).add_leaf(std::move(input))};
  });
}

ndg_status ndg_builder_constant(ndg_builder* builder, const char* name, const ndg_value* value, ndg_symbol* symbol) {
  return add_weight(builder, name, value, ValueInfo::Role::Constant, symbol);
}

ndg_status ndg_builder_variable(ndg_builder* builder, const char* name, const ndg_value* value, ndg_symbol* symbol) {
  return add_weight(builder, name, value, ValueInfo::Role::Trainable, symbol);
}

ndg_status ndg_builder_number(ndg_builder* builder, const ndg_value* number, ndg_symbol* symbol) {
  return add_symbols(symbol, nullptr, [&] {
    const std::optional<Scalar>& plain = object_of(number, "number").number;
    if (!plain) fail(Status::InvalidArgument, "argument 'number': expected one of ndg_number_create, got an array");
    return Symbols{graph_builder_of(builder).add_number(*plain)};
  });
}

ndg_status ndg_builder_call(ndg_builder* builder, const ndg_call* call, const ndg_symbol* inputs, size_t input_count,
                            ndg_symbol* first, size_t* count) {
  return add_symbols(first, count, [&] {
    const Object<ndg_call>& given = object_of(call, "call").without_arrays();
    return with_context([&] { return given.op->name; },
                        [&] {
                          return graph_builder_of(builder).call(*given.op, given.bind(input_count),
                                                                symbols_of(inputs, input_count, "inputs"));
                        });
  });
}

ndg_status ndg_builder_gradients(ndg_builder* builder, const ndg_symbol* results, const ndg_symbol* upstream,
                                 size_t result_count, const ndg_symbol* wrt, size_t wrt_count, ndg_symbol* first) {
  return add_symbols(first, nullptr, [&] {
    return graph_builder_of(builder).gradients(
        symbols_of(results, result_count, "results"),
        upstream != nullptr ? symbols_of(upstream, result_count, "upstream") : Symbols(result_count, NDG_NO_SYMBOL),
        symbols_of(wrt, wrt_count, "wrt"));
  });
}

ndg_status ndg_builder_begin_region(ndg_builder* builder, const ndg_symbol* like, size_t count, ndg_symbol* first) {
  return add_symbols(first, nullptr,
                     [&] { return graph_builder_of(builder).begin_region(symbols_of(like, count, "like")); });
}

ndg_status ndg_builder_end_region(ndg_builder* builder, const ndg_symbol* results, size_t count, ndg_region* region) {
  return status_of([&] {
    if (region == nullptr) return graph_builder_of(builder).abandon_region();
    *region = graph_builder_of(builder).end_region(symbols_of(results, count, "results"));
  });
}

ndg_status ndg_builder_if(ndg_builder* builder, ndg_symbol condition, ndg_region if_true, ndg_region if_false,
                          ndg_symbol* first) {
  return add_symbols(first, nullptr, [&] { return graph_builder_of(builder).branch(condition, if_true, if_false); });
}

ndg_status ndg_builder_while(ndg_builder* builder, const ndg_symbol* initial, size_t count, ndg_region condition,
                             ndg_region body, ndg_symbol* first) {
  return add_symbols(first, nullptr, [&] {
    return graph_builder_of(builder).loop(symbols_of(initial, count, "initial"), condition, body);
  });
}

ndg_status ndg_builder_find(ndg_builder* builder, const char* name, ndg_symbol* symbol) {
  return add_symbols(symbol, nullptr, [&] { return Symbols{graph_builder_of(builder).find(non_null(name, "name"))}; });
}

ndg_status ndg_builder_rename(ndg_builder* builder, ndg_symbol symbol, const char* name) {
  return status_of([&] { graph_builder_of(builder).rename(symbol, non_null(name, "name")); });
}

ndg_status ndg_builder_describe(ndg_builder* builder, ndg_symbol symbol, const char** json) {
  return status_of([&] {
    Object<ndg_builder>& own = object_of(builder, "builder");
    own.description = describe_value_as_text(own.builder.info(symbol));
    *non_null(json, "json") = own.description.c_str();
    own.has_shown_shapes = true;
  });
}

ndg_status ndg_builder_dtype(ndg_builder* builder, ndg_symbol symbol, ndg_dtype* dtype) {
  return status_of([&] {
    const std::optional<DType> known = graph_builder_of(builder).info(symbol).dtype;
    *non_null(dtype, "dtype") = known ? static_cast<ndg_dtype>(*known) : 0;
  });
}

ndg_status ndg_builder_finish(ndg_builder* builder, const ndg_symbol* outputs, size_t output_count,
                              const ndg_symbol* losses, size_t loss_count, const ndg_load_options* options,
                              ndg_graph** graph) {
  return produce(graph, [&] {
    return std::make_shared<const Model>(graph_builder_of(builder).finish(symbols_of(outputs, output_count, "outputs"),
                                                                          symbols_of(losses, loss_count, "losses")),
                                         model_options(options));
  });
}

void ndg_builder_release(ndg_builder* builder) { release_handle(builder); }
