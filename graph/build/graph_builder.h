#pragma once

#include <deque>
#include <optional>

#include "graph/build/region_builder.h"
#include "graph/build/unique_names.h"

namespace ndg::core {

// A symbol is a user's handle to a value of a graph that is being written, or kAbsent.
using Symbol = int32_t;
using Symbols = std::vector<Symbol>;

// Writes a graph as a user's code asks. Each call is one node, and each value has a name of its own. A call that fails
// leaves the graph as it was.
class GraphBuilder {
 public:
  explicit GraphBuilder(Graph start = {});

  // Inputs and weights belong to the whole graph, wherever they are made. An empty name is made up.
  Symbol add_leaf(ValueInfo info);
  // A plain number is only an input of calls, and each of those gets a value of the dtype that it takes there.
  Symbol add_number(const Scalar& number);
  Symbols call(const OpDecl& op, Binding binding, const Symbols& given);
  // Adds the gradients of the sum of some values' elements, each times its upstream gradient unless that is absent.
  Symbols gradients(const Symbols& results, const Symbols& upstream, const Symbols& sources);

  // Nodes go into a region until it ends. Its arguments are like the given values.
  Symbols begin_region(const Symbols& like);
  int32_t end_region(const Symbols& results);
  void abandon_region();
  Symbols branch(Symbol condition, int32_t if_true, int32_t if_false);
  Symbols loop(const Symbols& initial, int32_t condition, int32_t body);

  Symbol find(const std::string& name);
  const ValueInfo& info(Symbol symbol) const;
  void rename(Symbol symbol, const std::string& name);

  // Where a list is empty, that of the starting graph stays.
  Graph finish(const Symbols& outputs, const Symbols& losses);

 private:
  struct Scope {
    RegionBuilder builder;
    size_t parent;
    std::optional<Region> region{};
  };
  struct Location {
    size_t scope;
    ValueId id;
    std::optional<Scalar> number{};  // A plain number is in no scope.
  };

  Graph& graph() { return scopes_[open_.back()].builder.graph; }
  const Location& location_of(Symbol symbol) const;
  std::optional<Scalar> number_of(Symbol symbol) const;
  Symbol constant_of(const Scalar& number, DType dtype);
  Symbol number_beside(const Scalar& number, const Symbols& others);
  Symbols with_numbers_typed(const OpDecl& op, const Binding& binding, Symbols given);
  Symbol symbol_for(size_t scope, ValueId id);
  ValueId id_here(Symbol symbol);
  ValueIds ids_here(const Symbols& symbols, bool may_be_absent = false);
  const Region& region_at(int32_t number, size_t arguments) const;
  Symbols add_node(Node node, std::vector<ValueInfo> results);
  void complete_nodes();

  std::deque<Scope> scopes_;
  std::vector<size_t> open_;
  std::vector<Location> locations_;
  UniqueNames names_;
};

}  // namespace ndg::core
