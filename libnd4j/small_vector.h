#pragma once

#include <boost/container/small_vector.hpp>

namespace ndg::core {

// Lists of axes and of operands use this, since they are nearly always short and are made on every call.
template <typename T, std::size_t InlineCount = 6>
using SmallVector = boost::container::small_vector<T, InlineCount>;

}  // namespace ndg::core
