// SystemML's and SystemDS's runtime plans are straight lines of instructions over named matrices and scalars.
#pragma once

#include <string_view>

#include "formats/loaded_graph.h"

namespace ndg::core::systemml {

// Reading a plan touches none of the files that it names.
LoadedGraph read_plan(std::string_view text);

}  // namespace ndg::core::systemml
