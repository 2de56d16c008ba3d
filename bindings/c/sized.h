// The structs of the C interface start with their size, since a client may have been built when they had fewer members.
// Compare that size with where a member ends, and never with `sizeof`, which grows.
#pragma once

#include <cstddef>

#include "ndgraph/ndgraph.h"

#define NDG_END_OF(Struct, member) (offsetof(Struct, member) + sizeof(Struct::member))

namespace ndg::core {

// These give the size of each struct's first version, which is the minimum that a client can have.
constexpr size_t first_size_of(const ndg_array_info* /*kind*/) { return NDG_END_OF(ndg_array_info, strides); }
constexpr size_t first_size_of(const ndg_dtype_info* /*kind*/) { return NDG_END_OF(ndg_dtype_info, dlpack_code); }
constexpr size_t first_size_of(const ndg_generation_options* /*kind*/) {
  return NDG_END_OF(ndg_generation_options, stop_count);
}
constexpr size_t first_size_of(const ndg_load_options* /*kind*/) { return NDG_END_OF(ndg_load_options, no_optimize); }
constexpr size_t first_size_of(const ndg_memory_info* /*kind*/) { return NDG_END_OF(ndg_memory_info, cached); }
constexpr size_t first_size_of(const ndg_nd4j_call* /*kind*/) { return NDG_END_OF(ndg_nd4j_call, random_state); }
constexpr size_t first_size_of(const ndg_plugin* /*kind*/) { return NDG_END_OF(ndg_plugin, declare); }
constexpr size_t first_size_of(const ndg_session_options* /*kind*/) {
  return NDG_END_OF(ndg_session_options, cache_dtype);
}
constexpr size_t first_size_of(const ndg_value_info* /*kind*/) { return NDG_END_OF(ndg_value_info, size_names); }

// Tells whether the client's struct has a member that was added after the first version.
template <typename Struct, typename Member>
bool has_member(const Struct& given, Member Struct::* member) {
  const auto* end = reinterpret_cast<const std::byte*>(&(given.*member) + 1);
  return static_cast<size_t>(end - reinterpret_cast<const std::byte*>(&given)) <= given.size;
}

}  // namespace ndg::core
