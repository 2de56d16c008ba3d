// Attributes that ND4J keeps in its iargs as one list after another, each following its length.
#pragma once

#include "ops/nd4j/encoding.h"

namespace ndg::core {

inline auto bind_counted_lists(size_t first, const std::vector<const char*>& names) {
  return [=](Nd4jCall& call) {
    auto next = call.iargs.begin() + static_cast<ptrdiff_t>(std::min(first, call.iargs.size()));
    for (const char* name : names) {
      if (next == call.iargs.end()) return;
      const int64_t count = *next++;
      require(count >= 0 && count <= call.iargs.end() - next, "iargs: {} lacks the {} values of {}", call.iargs, count,
              name);
      call.named.emplace_back(name, Axes(next, next + count));
      next += count;
    }
  };
}

inline auto encode_counted_lists(const std::vector<const char*>& names) {
  return [=](Nd4jEncoding& call, const Node& node) {
    for (const char* name : names) {
      const Axes list = node.attributes.integers(name);
      call.iargs.push_back(std::ssize(list));
      call.iargs.insert(call.iargs.end(), list.begin(), list.end());
    }
    call.named.clear();
  };
}

}  // namespace ndg::core
