// Work is the nodes of a graph that a run has yet to compute. Each stage leaves such a remainder, so it is described in
// a size that does not grow with the graph: the few nodes that stages have passed over, and a position in the whole
// list.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace ndg::core {

class Work {
 public:
  // It starts as all that the wanted values depend on. The graph must outlive this.
  Work(const Graph& source, const ValueIds& wanted);

  // The nodes are those that were passed over, and then those that no stage has reached.
  std::span<const Node* const> passed_over() const { return passed_over_; }
  std::span<const Node* const> unreached() const { return std::span(whole_->nodes).subspan(reached_); }
  // These are the values from before that those nodes read, or that the caller wants.
  const ValueIds& needed() const { return needed_; }
  const ValueIds& wanted() const { return whole_->wanted; }
  size_t reached() const { return reached_; }
  bool empty() const { return passed_over_.empty() && unreached().empty(); }

  // Tells whether one of the unreached nodes reads the value, apart from the first `count`.
  bool is_read_after(size_t count, ValueId id) const { return whole_->read_until[id] > reached_ + count; }
  // Returns what is left once a stage has reached `count` more nodes, and has passed over these.
  Work after(size_t count, std::vector<const Node*> passed_over) const;

  bool operator==(const Work& other) const {
    return reached_ == other.reached_ && passed_over_ == other.passed_over_ && wanted() == other.wanted();
  }

 private:
  struct Whole {
    const Graph& source;
    ValueIds wanted;
    std::vector<const Node*> nodes;
    std::vector<size_t> read_until;  // This is one past the position of each value's last reader.
    std::vector<bool> is_wanted;
  };

  std::shared_ptr<const Whole> whole_;
  size_t reached_ = 0;
  std::vector<const Node*> passed_over_;
  ValueIds needed_;
};

}  // namespace ndg::core
