#include "graph/compiler/work.h"

#include <unordered_set>

namespace ndg::core {

Work::Work(const Graph& source, const ValueIds& wanted) {
  const size_t values = source.values.size();
  Whole whole{source, wanted, source.nodes_leading_to(wanted), std::vector<size_t>(values), std::vector<bool>(values)};
  std::vector<bool> is_covered(values);
  const auto need = [&](ValueId id) {
    if (!is_covered[id] && !source.values[id].contents.is_present()) needed_.push_back(id);
    is_covered[id] = true;
  };
  for (size_t position = 0; const Node* node : whole.nodes) {
    ++position;
    for (const ValueId used : node->uses()) {
      need(used);
      whole.read_until[used] = position;
    }
    for (const ValueId output : node->outputs) is_covered[output] = true;
  }
  for (const ValueId id : wanted) {
    need(id);
    whole.is_wanted[id] = true;
  }
  whole_ = std::make_shared<const Whole>(std::move(whole));
}

Work Work::after(size_t count, std::vector<const Node*> passed_over) const {
  std::unordered_set<ValueId> read_later;
  std::unordered_set<ValueId> given_later;
  for (const Node* node : passed_over) {
    for (const ValueId used : node->uses()) read_later.insert(used);
    given_later.insert(node->outputs.begin(), node->outputs.end());
  }
  Work rest = *this;
  rest.reached_ += count;
  rest.passed_over_ = std::move(passed_over);
  rest.needed_.clear();
  const auto keep_if_needed = [&](ValueId id) {
    if (given_later.contains(id) || whole_->source.values[id].contents.is_present()) return;
    if (read_later.contains(id) || is_read_after(count, id) || whole_->is_wanted[id]) rest.needed_.push_back(id);
  };
  std::ranges::for_each(needed_, keep_if_needed);
  for (const std::span<const Node* const> nodes : {this->passed_over(), unreached().first(count)}) {
    for (const Node* node : nodes) std::ranges::for_each(node->outputs, keep_if_needed);
  }
  return rest;
}

}  // namespace ndg::core
