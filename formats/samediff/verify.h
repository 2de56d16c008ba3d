#pragma once

#include <string>

#include "formats/samediff/schema_generated.h"

namespace ndg::core::samediff {

// Fails, with the cause, unless every offset in the file is valid. The result points into `bytes`.
const FlatGraph& verified_graph(const std::string& bytes);

}  // namespace ndg::core::samediff
