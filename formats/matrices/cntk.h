// These read and write one matrix, as CNTK's Matrix writes it in binary.
#pragma once

#include <string>
#include <string_view>

#include "ir/value.h"

namespace ndg::core {

bool is_cntk_matrix(std::string_view bytes);
Value read_cntk_matrix(std::string_view bytes);
// CNTK has no form for blocks, so they are written as CSR or CSC.
std::string write_cntk_matrix(const Value& matrix);

}  // namespace ndg::core
