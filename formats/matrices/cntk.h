// One matrix, as CNTK's Matrix writes it in binary.
#pragma once

#include <string>
#include <string_view>

#include "libnd4j/ndarray.h"

namespace ndg::core {

bool is_cntk_matrix(std::string_view bytes);
NDArray read_cntk_matrix(std::string_view bytes);
std::string write_cntk_matrix(const NDArray& matrix);

}  // namespace ndg::core
