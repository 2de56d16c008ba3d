// ND4J keeps an array of text as one block of bytes, in its files and in memory: the offsets first, and then the
// strings.
#pragma once

#include <span>
#include <string>

#include "libnd4j/array/ndarray.h"

namespace ndg::core::samediff {

// `order` lists the axes from slowest to fastest.
NDArray read_strings(std::string_view bytes, const Shape& shape, const Axes& order);
std::string joined_strings(std::span<const std::string> strings);

}  // namespace ndg::core::samediff
