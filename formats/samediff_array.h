#pragma once

#include <optional>

#include "formats/samediff_generated.h"
#include "libnd4j/ndarray.h"

namespace ndg::core::samediff {

DType checked_dtype(int64_t number);

// An empty array's own dtype is unreliable, so `declared` counts for those.
NDArray read_array(const FlatArray& flat, std::optional<DType> declared = {});

}  // namespace ndg::core::samediff
