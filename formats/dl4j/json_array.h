#pragma once

#include "formats/dl4j/settings.h"
#include "libnd4j/array/ndarray.h"

namespace ndg::core::dl4j {

// Reads an array that a configuration holds, such as a loss's weights, as float64.
NDArray read_json_array(Json& json);

}  // namespace ndg::core::dl4j
