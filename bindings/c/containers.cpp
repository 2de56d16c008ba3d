// These calls make and take apart the values that are not tensors: sequences, maps and empty optionals.
#include <set>

#include "bindings/c/boundary.h"
#include "graph/eager/dispatch.h"
#include "graph/runtime/feeds.h"
#include "ir/array_list.h"
#include "libnd4j/threads.h"

using namespace ndg::core;

namespace {

NDArray copy_beside(const NDArray& array) { return copy_of(array, array.dtype(), array.home()); }

template <typename Key>
void check_distinct(const NDArray& keys) {
  const ArrayAccess elements = ArrayAccess::read(keys);
  std::set<Key> seen;
  for (const Key& key : std::span(elements.as<Key>(), keys.count()))
    require(seen.insert(key).second, "argument 'keys': expected distinct keys, got {} twice", key);
}

NDArray keys_of(const NDArray& given) {
  const bool is_text = given.dtype() == DType::Utf8;
  require(given.rank() == 1 && (is_text || is_integer(given.dtype()) || given.count() == 0),
          "argument 'keys': expected a vector of integers or strings, got {}", type_of(given));
  const DType dtype = is_text ? DType::Utf8 : DType::Int64;
  check_cast(given, dtype);
  NDArray keys = copy_of(given, dtype, Device::cpu());
  (is_text ? check_distinct<std::string> : check_distinct<int64_t>)(keys);
  return keys;
}

}  // namespace

ndg_status ndg_value_get_kind(const ndg_value* value, ndg_value_kind* kind) {
  return status_of([&] {
    const Value& given = object_of(value, "value").value;
    ndg_value_kind& result = *non_null(kind, "kind");
    result = given.is_tensor() ? NDG_TENSOR : given.is_list() ? NDG_SEQUENCE : NDG_NONE;
    if (given.kind() == Value::Kind::Map) result = given.map().is_sequence() ? NDG_MAP_SEQUENCE : NDG_MAP;
  });
}

ndg_status ndg_sequence_create(const ndg_list* arrays, ndg_value** sequence) {
  return produce(sequence, [&] {
    ArrayList list;
    for (const auto& [name, entry] : object_of(arrays, "arrays").values) {
      if (list.size() == 0) list.dtype = entry.dense().dtype();
      require(entry.dense().dtype() == list.dtype, "entry {}: expected {}, as the first is, got {}", list.size(),
              list.dtype, entry.dtype());
      list.set(list.size(), entry.dense());
    }
    return Value(std::move(list));
  });
}

ndg_status ndg_map_create(const ndg_value* keys, const ndg_value* values, ndg_value** map) {
  return produce(map, [&] {
    const ThreadLimit limit(0);
    const NDArray own_keys = keys_of(array_of(keys));
    const NDArray& given = array_of(values);
    require((given.rank() == 1 || given.rank() == 2) && given.shape().back() == own_keys.count(),
            "argument 'values': expected a vector, or the rows of a matrix, of {} elements, got {}", own_keys.count(),
            type_of(given));
    return Value(Map{own_keys, copy_of(given, given.dtype(), Device::cpu())});
  });
}

ndg_status ndg_none_create(ndg_value** none) {
  return produce(none, [] { return Value(None()); });
}

// A container may hold a graph's own weight or a feed, so what is handed out is copied.
ndg_status ndg_value_parts(const ndg_value* value, ndg_list** parts) {
  return produce(parts, [&] {
    const ThreadLimit limit(0);
    const Value& whole = object_of(value, "value").value;
    if (whole.kind() == Value::Kind::Map)
      return NamedValues{{"keys", copy_beside(whole.map().keys)}, {"values", copy_beside(whole.map().values)}};
    NamedValues entries;
    for (int64_t i = 0; i < whole.list().size(); ++i) {
      const NDArray* entry = whole.list().find(i);
      entries.emplace_back("", entry != nullptr ? Value(copy_beside(*entry)) : None());
    }
    return entries;
  });
}
