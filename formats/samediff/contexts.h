// This finds where each value of a framed graph exists: in which loops, and on which sides of which conditions.
#pragma once

#include <set>

#include "formats/samediff/frames.h"

namespace ndg::core::samediff {

// This is a side of a condition, or a loop.
using Token = int64_t;
using Context = std::set<Token>;

constexpr Token side_token(ValueId condition, bool side) { return int64_t{condition} * 2 + (side ? 1 : 0); }

struct Frame {
  Token token = 0;
  ValueId condition = kAbsent;  // A loop over sequences has none.
  std::vector<const Node*> enters{};
  std::vector<const Node*>
      merges{};  // Each has its Enter for its input. One that never changes or leaves is not listed.
  std::vector<const Node*> slices{};
  std::vector<const Node*> exits{};
  std::vector<const Node*> stacks{};
};

// A junction is a Merge that ends the branches of a condition.
struct Junction {
  ValueId condition;
  ValueId if_true;
  ValueId if_false;
  const Node* leader;  // Those whose branches share nodes have the same.
};

class Contexts {
 public:
  // This puts the nodes in order, and takes the edges that close loops out of the Merges.
  explicit Contexts(FramedGraph& framed);

  const Context& of(ValueId value) const { return contexts_[value]; }
  const Node* producer(ValueId value) const { return producers_[value]; }
  // Returns null unless the node leads into, around or out of a loop.
  const Frame* frame_of(const Node& node) const;
  bool is_loop_condition(ValueId value) const { return loop_conditions_.contains(value); }
  // Returns what the body gives a loop's Merge for the next step.
  ValueId next_of(const Node& merge) const { return producers_[back_edges_.at(merge.outputs[0])]->inputs[0]; }
  // Returns the Merge whose last value an Exit gives.
  const Node* merge_before(const Node& exit) const;

  std::map<const Node*, Junction> junctions;

 private:
  bool is(ValueId value, Logic logic) const {
    return producers_[value] != nullptr && logic_of(*producers_[value]) == logic;
  }
  void index_producers();
  void cut_back_edges();
  void unify_conditions();
  void find_frames();
  Context context_of_outputs(const Node& node);
  bool settle();
  using Owners = std::map<std::pair<const Node*, Token>, const Node*>;
  const Node* leader_of(const Node* merge) const;
  void claim_branch(const Node* merge, bool side, Owners& owners);
  void group_junctions();

  FramedGraph& framed_;
  std::vector<const Node*> producers_;
  std::vector<Context> contexts_;
  std::map<ValueId, ValueId> back_edges_;
  std::map<std::string, Frame> frames_;
  std::map<const Node*, Frame*> frame_of_;
  std::set<ValueId> loop_conditions_;
};

}  // namespace ndg::core::samediff
