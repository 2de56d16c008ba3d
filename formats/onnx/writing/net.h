// The writer builds ONNX's nodes in these structs, and encodes them once the whole graph is known.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "ir/graph.h"

namespace ndg::core::onnx {

// An empty name is an input that is left out.
using Name = std::string;
using Names = std::vector<Name>;

struct GraphProto;
using Subgraph = std::shared_ptr<const GraphProto>;

// This holds a TypeProto as it was saved.
struct SavedType {
  std::string bytes;
};

using Attribute = std::variant<int64_t, float, std::string, Axes, std::vector<float>, std::vector<std::string>, NDArray,
                               Subgraph, SavedType>;
using AttributeList = std::vector<std::pair<std::string, Attribute>>;

struct NodeProto {
  std::string op;
  Names inputs;
  Names outputs{};
  AttributeList attributes{};
  std::string domain{};
  std::string name{};
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<std::pair<Name, NDArray>> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

// Two graphs have the same text only if they are the same.
std::string format_as(const GraphProto& graph);

// Holds the names of all the values and nodes of the graph that is being written.
using ReservedNames = std::unordered_set<std::string>;

// A Net holds the nodes that stand for one of ours. Its names start with its stem, and equal nodes are added once.
class Net {
 public:
  Net(const ReservedNames& reserved, std::string stem) : reserved_(reserved), stem_(std::move(stem)), scopes_(1) {}

  const std::string& stem() const { return stem_; }
  GraphProto& graph() { return scopes_.back().graph; }
  Name new_name(std::string_view kind);

  Name add(std::string op, Names inputs, AttributeList attributes = {});
  Names add(NodeProto node, size_t outputs);
  Name cast(const Name& x, DType to);
  Name constant(const NDArray& array);
  Name scalar(Scalar number, DType dtype);
  Name integers(const Axes& values);

  // The body adds its nodes to this Net, and returns the outputs. It may read any value from around it.
  Subgraph subgraph(std::vector<ValueInfo> inputs, const std::function<Names()>& body);
  // Takes another Net's nodes. A result gets the wanted name, unless another node reads it or the Net did not make it.
  Names append(Net&& other, Names results, const Names& wanted);

 private:
  struct Scope {
    GraphProto graph;
    std::unordered_map<std::string, Names> known;
  };

  const Names* find(const std::string& key) const;

  const ReservedNames& reserved_;
  std::string stem_;
  std::vector<Scope> scopes_;
  int64_t names_made_ = 0;
};

}  // namespace ndg::core::onnx
