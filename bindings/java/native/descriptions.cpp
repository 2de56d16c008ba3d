// Gives Java the C interface's typed descriptions of dtypes and values, as arrays of numbers and as text.
#include "bindings/java/native/bridge.h"

namespace ndg::java {
namespace {

// Java's ValueInfo is put together from these three queries. `Key` is the arguments by which `Describe` finds a value.
template <auto Describe, typename... Key>
struct ValueQueries {
  static ValueInfo find(Key... key) { return detail::value_info_from(Describe, key...); }

  static void name(Key... key, std::string* text) { *text = find(key...).name; }
  static void size_name(Key... key, int32_t axis, std::string* text) { *text = find(key...).size_names.at(axis); }

  // Java's ValueInfo says what the words are.
  static void type(Key... key, std::vector<int64_t>* words) {
    const ValueInfo value = find(key...);
    *words = {value.dtype, value.shape ? 1 : 0, value.kind, value.is_optional ? 1 : 0, value.key_dtype};
    if (value.shape) words->insert(words->end(), value.shape->begin(), value.shape->end());
  }
};

using GraphValue = ValueQueries<ndg_graph_value_info, const ndg_graph*, ndg_value_group, size_t>;
using BuilderValue = ValueQueries<ndg_builder_value_info, ndg_builder*, ndg_symbol>;

void dtype_at(size_t index, ndg_dtype* dtype) { *dtype = ndg_dtype_at(index); }
void dtype_name(ndg_dtype dtype, const char** name) { *name = dtype_info(dtype).name; }
void dtype_kind(ndg_dtype dtype, ndg_dtype_kind* kind) { *kind = dtype_info(dtype).kind; }
void dtype_bits(ndg_dtype dtype, int32_t* bits) { *bits = dtype_info(dtype).bits; }

}  // namespace

void add_descriptions(Natives& natives) {
  natives.add_query<dtype_at>("dtypeAt");
  natives.add_query<dtype_name>("dtypeName");
  natives.add_query<dtype_kind>("dtypeKind");
  natives.add_query<dtype_bits>("dtypeBits");
  natives.add_query<ndg_graph_value_count>("graphValueCount");
  natives.add_query<GraphValue::name>("graphValueName");
  natives.add_query<GraphValue::type>("graphValueType");
  natives.add_query<GraphValue::size_name>("graphValueSizeName");
  natives.add_query<BuilderValue::name>("builderValueName");
  natives.add_query<BuilderValue::type>("builderValueType");
  natives.add_query<BuilderValue::size_name>("builderValueSizeName");
}

}  // namespace ndg::java
