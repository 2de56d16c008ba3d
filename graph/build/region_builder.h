#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace ndg::core {

// This builds a graph or a region that is being read or written. Unlike the Builder, it knows no types.
class RegionBuilder {
 public:
  explicit RegionBuilder(RegionBuilder* outer = nullptr) : outer_(outer) {}

  ValueId add_input(std::string name = {});
  ValueId add_computed(std::string name = {}) { return graph.add_value({.name = std::move(name)}); }
  void make_constant(ValueId id, const Value& contents);
  // Adds a node of a built-in op, and returns its result: `output`, or else a new value.
  ValueId call(std::string_view op, const ValueIds& inputs, const NamedAttributes& attributes = {},
               ValueId output = kAbsent);
  // Returns this region's name for a value of the graph around it. Call it only after the region's own inputs are
  // added.
  ValueId capture(ValueId outer_value);
  // Does the same for a value of any graph further out, or of this one.
  ValueId capture_from(const RegionBuilder& owner, ValueId value) {
    return &owner == this ? value : capture(outer_->capture_from(owner, value));
  }
  // The builder keeps its values, and gives up its nodes.
  Region finish_region();

  Graph graph;
  std::string node_name;  // `call` gives its nodes this name.

 private:
  RegionBuilder* outer_;
  ValueIds captures_;
  std::unordered_map<ValueId, ValueId> captured_;
};

}  // namespace ndg::core
