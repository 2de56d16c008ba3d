#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "formats/samediff/schema_generated.h"
#include "libnd4j/array/ndarray.h"

namespace ndg::core::samediff {

// The verifier checks a vector's alignment only to four bytes, so wider elements are copied out, not read in place.
template <typename T, typename Stored>
std::vector<T> elements(const flatbuffers::Vector<Stored>* list) {
  std::vector<Stored> stored(flatbuffers::VectorLength(list));
  if (!stored.empty()) std::memcpy(stored.data(), list->Data(), stored.size() * sizeof(Stored));
  return {stored.begin(), stored.end()};
}

DType checked_dtype(int64_t number);

// An empty array's own dtype is unreliable, so `declared` counts for those. Elements that come from `appended` are
// discarded there.
NDArray read_array(const FlatArray& flat, std::optional<DType> declared = {}, std::string_view appended = {});

}  // namespace ndg::core::samediff
