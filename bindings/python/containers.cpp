#include "bindings/python/containers.h"

#include "bindings/python/callbacks.h"

namespace ndg::python {
namespace {

namespace nb = nanobind;

template <typename T>
void append_numbers(std::vector<nb::object>& objects, const Array& array) {
  // Converting to the same dtype copies nothing, but its new handle costs a one-row classifier some of its time.
  const Array typed = array.dtype() == dtype_of<T>() ? array : array.convert(dtype_of<T>());
  for (const T number : typed.read<T>()) objects.push_back(nb::cast(number));
}

std::vector<nb::object> elements_of(const Array& array) {
  std::vector<nb::object> objects;
  const ndg_dtype dtype = array.dtype();
  const ndg_dtype_kind kind = dtype_info(dtype).kind;
  if (kind == NDG_KIND_TEXT) {
    for (int64_t i = 0, count = array.count(); i < count; ++i) objects.push_back(decode(array.text(i)));
  } else if (dtype == dtype_of<float>()) {
    append_numbers<float>(objects, array);
  } else if (kind == NDG_KIND_FLOATING) {
    append_numbers<double>(objects, array);
  } else if (kind == NDG_KIND_UNSIGNED_INTEGER) {
    append_numbers<uint64_t>(objects, array);
  } else {
    append_numbers<int64_t>(objects, array);
  }
  return objects;
}

// A classifier gives a map for each row, so all the dicts share one object for each key.
nb::list dicts_of(const Array& maps) {
  const std::vector<Array> parts = parts_of(maps);
  const std::vector<nb::object> keys = elements_of(parts[0]);
  const std::vector<nb::object> values = elements_of(parts[1]);
  const int64_t rows = maps.kind() == NDG_MAP ? 1 : parts[1].shape().front();
  nb::list dicts;
  for (int64_t row = 0; row < rows; ++row) {
    const nb::dict map;
    for (size_t i = 0; i < keys.size(); ++i) map[keys[i]] = values[row * keys.size() + i];
    dicts.append(map);
  }
  return dicts;
}

}  // namespace

nb::object to_python(const Array& value, const nb::callable& wrap) {
  const ndg_value_kind kind = value.kind();
  if (kind == NDG_TENSOR) return wrap(value);
  if (kind == NDG_NONE) return nb::none();
  if (kind == NDG_MAP) return dicts_of(value)[0];
  if (kind == NDG_MAP_SEQUENCE) return dicts_of(value);
  nb::list entries;
  for (const Array& entry : parts_of(value)) entries.append(to_python(entry, wrap));
  return entries;
}

}  // namespace ndg::python
