#pragma once

#include <boost/container/small_vector.hpp>

namespace ndg::core {

// For per-axis and per-operand lists, which are nearly always short and are made on every call.
template <typename T, std::size_t InlineCount = 6>
using SmallVector = boost::container::small_vector<T, InlineCount>;

}  // namespace ndg::core
