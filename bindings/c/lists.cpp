// These calls deal with lists of named values, and with files of arrays.
#include "bindings/c/boundary.h"
#include "formats/arrays.h"
#include "formats/endings.h"
#include "formats/nd4j_array.h"
#include "formats/npy.h"
#include "libnd4j/platform/files.h"
#include "libnd4j/threads.h"

using namespace ndg::core;

namespace {

template <typename Parse>
auto load(const char* path, const Parse& parse) {
  const std::string bytes = read_file(non_null(path, "path"));
  return with_context([&] { return path; }, [&] { return parse(bytes); });
}

void save(const char* path, std::string_view ending, std::string_view bytes) {
  check_ending(non_null(path, "path"), ending);
  write_file(path, {&bytes, 1});
}

}  // namespace

ndg_status ndg_list_create(ndg_list** list) {
  return produce(list, [] { return NamedValues(); });
}

ndg_status ndg_list_append(ndg_list* list, const char* name, const ndg_value* value) {
  return status_of(
      [&] { object_of(list, "list").values.emplace_back(non_null(name, "name"), object_of(value, "value").value); });
}

size_t ndg_list_size(const ndg_list* list) {
  return found_or(size_t{0}, [&] { return object_of(list, "list").values.size(); });
}

ndg_status ndg_list_get(const ndg_list* list, size_t index, const char** name, ndg_value** value) {
  return produce(value, [&] {
    const NamedValues& values = object_of(list, "list").values;
    require(index < values.size(), "index: expected less than {}, got {}", values.size(), index);
    if (name != nullptr) *name = values[index].first.c_str();
    return values[index].second;
  });
}

void ndg_list_release(ndg_list* list) { release_handle(list); }

ndg_status ndg_npy_load(const char* path, ndg_value** array) {
  return produce(array, [&] { return load(path, read_npy); });
}

ndg_status ndg_npy_load_bytes(const void* bytes, size_t size, ndg_value** array) {
  return produce(array, [&] { return read_npy({static_cast<const char*>(non_null(bytes, "bytes")), size}); });
}

ndg_status ndg_npy_save_bytes(const ndg_value* array, ndg_value** bytes) {
  return produce(bytes, [&] { return array_of_bytes(write_npy(array_of(array))); });
}

ndg_status ndg_npz_load(const char* path, ndg_list** arrays) {
  return produce(arrays, [&] { return load(path, read_npz); });
}

ndg_status ndg_npy_save(const char* path, const ndg_value* array) {
  return status_of([&] {
    const ThreadLimit limit(0);
    save(path, ".npy", write_npy(array_of(array)));
  });
}

ndg_status ndg_npz_save(const char* path, const ndg_list* arrays) {
  return status_of([&] {
    const ThreadLimit limit(0);
    save(path, ".npz", write_npz(object_of(arrays, "arrays").values));
  });
}

ndg_status ndg_arrays_load(const char* path, ndg_list** arrays) {
  return produce(arrays, [&] { return read_arrays(non_null(path, "path")); });
}

ndg_status ndg_arrays_save(const char* path, const ndg_list* arrays) {
  return status_of([&] {
    const ThreadLimit limit(0);
    write_arrays(non_null(path, "path"), object_of(arrays, "arrays").values);
  });
}

ndg_status ndg_array_load(const char* path, ndg_value** array) {
  return produce(array, [&] { return read_array(non_null(path, "path")); });
}

ndg_status ndg_matrix_save(const char* path, const ndg_value* matrix) {
  return status_of([&] {
    const ThreadLimit limit(0);
    write_matrix_by_extension(non_null(path, "path"), value_of(matrix));
  });
}

ndg_status ndg_bin_save(const char* path, const ndg_value* array) {
  return status_of([&] {
    const ThreadLimit limit(0);
    save(path, ".bin", write_nd4j_array(array_of(array)));
  });
}
