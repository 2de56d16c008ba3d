// A loop that only appends to a carried value would copy all of it on every trip. Such a value is kept in parts: the
// body is given an empty one, so that it gives back just the new part, and the parts are joined at the end.
#pragma once

#include "graph/eager/dispatch.h"
#include "ir/graph.h"

namespace ndg::core {

class LoopAppends {
 public:
  // With `optimize` off, it finds no such value.
  LoopAppends(const Node& loop, const RunOptions& options);

  // Takes the new parts out of what a trip has given.
  void set_aside(Values& carried);
  void put_back(Values& carried) const;

 private:
  struct Appended {
    size_t position;
    int64_t axis;
    Values parts{};
  };

  RunOptions options_;
  std::vector<Appended> appended_;
};

}  // namespace ndg::core
