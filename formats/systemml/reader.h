// SystemML's and SystemDS's runtime plans: straight lines of instructions over named matrices and scalars.
#pragma once

#include <string_view>

#include "formats/systemml/files.h"

namespace ndg::core::systemml {

struct Plan {
  Graph graph;
  Files files;
};

// It touches no file.
Plan read_plan(std::string_view text);

}  // namespace ndg::core::systemml
