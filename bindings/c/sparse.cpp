// These calls make sparse matrices, and convert to and from them.
#include "bindings/c/boundary.h"
#include "formats/arrays.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/array/sparse_matrix.h"
#include "libnd4j/threads.h"
#include "ops/registry.h"

using namespace ndg::core;

namespace {

Value run(std::string_view name, const Values& inputs, const NamedAttributes& attributes) {
  const ThreadLimit limit(0);
  const OpDecl& op = Registry::get().at(name);
  return run_bound(op, bind_named(op, inputs.size(), attributes), inputs, {}).front();
}

}  // namespace

ndg_status ndg_sparse_create(const char* format, int64_t rows, int64_t columns, const ndg_value* values,
                             const ndg_value* indices, const ndg_value* offsets, ndg_value** matrix) {
  return produce(matrix, [&] {
    return run("sparse_matrix",
               {object_of(values, "values").value, object_of(indices, "indices").value,
                offsets != nullptr ? object_of(offsets, "offsets").value : Value()},
               {{"shape", Shape{rows, columns}}, {"format", non_null(format, "format")}});
  });
}

ndg_status ndg_sparse_parts(const ndg_value* matrix, ndg_list** parts) {
  return produce(parts, [&] {
    const ThreadLimit limit(0);
    const SparseMatrix& whole = object_of(matrix, "matrix").value.sparse();
    const auto copied = [&](const NDArray& part) { return copy_of(part, part.dtype(), whole.home()); };
    NamedValues named = {{"values", copied(whole.values)}, {"indices", copied(whole.indices)}};
    if (whole.offsets) named.emplace_back("offsets", copied(*whole.offsets));
    return named;
  });
}

ndg_status ndg_sparse_load(const char* path, ndg_value** matrix) {
  return produce(matrix, [&] {
    const Value loaded = read_array(non_null(path, "path"), true);
    return loaded.is_sparse() ? loaded
                              : with_context([&] { return path; }, [&] { return run("to_sparse", {loaded}, {}); });
  });
}

ndg_status ndg_array_format(const ndg_value* array, const char** format, int64_t* stored) {
  return status_of([&] {
    const Value& value = value_of(array);
    const int64_t count = (value.is_sparse() ? value.sparse().values : value.dense()).count();
    if (format != nullptr) *format = value.is_sparse() ? format_as(value.sparse().format).data() : "dense";
    if (stored != nullptr) *stored = count;
  });
}

ndg_status ndg_array_reformat(const ndg_value* array, const char* format, ndg_value** converted) {
  return produce(converted, [&] {
    const Value& value = value_of(array);
    if (non_null(format, "format") != std::string_view("dense")) return run("to_sparse", {value}, {{"format", format}});
    return value.is_dense() ? value : run("to_dense", {value}, {});
  });
}
