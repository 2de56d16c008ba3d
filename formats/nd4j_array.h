// These read and write one array, as Nd4j.write saves it and Nd4j.read loads it. Such files are commonly named .bin.
#pragma once

#include <string>
#include <string_view>

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

bool is_nd4j_array(std::string_view bytes);
NDArray read_nd4j_array(std::string_view bytes);
std::string write_nd4j_array(const NDArray& array);

}  // namespace ndg::core
