// The IR: values, the nodes that compute them, and the regions of control flow.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/binding.h"
#include "ir/traits.h"
#include "ir/value.h"

namespace ndg::core {

using ValueId = int;  // This is an index into Graph::values, or kAbsent.
using ValueIds = SmallVector<ValueId>;

inline constexpr int64_t kAnySize = -1;

// Regions are processed recursively, so their depth must fit the stack.
inline constexpr int kMaxRegionDepth = 64;

// Says what a value is declared to be, beside the dtype and shape of its elements.
struct Container {
  enum class Kind : uint8_t { Tensor, SparseTensor, Sequence, Map, MapSequence };

  Kind kind = Kind::Tensor;
  bool is_optional = false;
  DType key_dtype = DType::Int64;  // Only maps have keys.

  bool operator==(const Container&) const = default;
};

struct ValueInfo {
  enum class Role : uint8_t { Input, Constant, Trainable, Computed };

  std::string name{};
  Role role = Role::Computed;
  // These two are set if they are known or declared. A result is cast to a declared dtype. A declared input's size may
  // be kAnySize.
  std::optional<DType> dtype{};
  std::optional<Dims> shape{};
  Value contents{};                       // Only a constant or a trainable has this.
  std::vector<std::string> size_names{};  // These are the file's names for the sizes that may vary, by axis.
  Container container{};

  bool is_typed() const { return dtype && shape; }
  Type type() const { return {dtype.value(), shape.value()}; }
};

struct Graph;
namespace dl4j {
struct Source;
}

// A Region is a graph inside a node. Its inputs are the node's arguments to it, and then the outer values that it
// captures.
struct Region {
  std::shared_ptr<const Graph> graph;
  ValueIds captures;
};

struct Node {
  enum class Kind : uint8_t {
    Op,
    // The node is a group of expression ops that run as one loop. The region captures their inputs, and its last node
    // gives the outputs.
    Fused,
    // The input is the condition, and the regions are for true and for false.
    If,
    // The inputs are `carried` values, then sequences. The first region takes the carried values and one slice of each
    // sequence, and gives the next carried values, then slices to stack. With no sequences, a second region says
    // whether to go on.
    While,
  };

  Kind kind = Kind::Op;
  std::string name{};
  ValueIds inputs{};
  ValueIds outputs{};

  const OpDecl* op = nullptr;
  Attributes attributes{};
  SmallVector<AttributeInput, 2> attribute_inputs{};  // Their inputs are ValueIds.

  std::vector<Region> regions{};
  size_t carried = 0;

  std::string_view source_op{};  // In a compiled graph, this names the op that the node came from.
  bool is_from_batch_norm = false;

  // Takes the inputs and attributes of a call, whose arguments are `given`.
  void bind(Binding binding, const ValueIds& given);
  bool is(ops::Handle handle) const;
  bool is_random() const;
  bool is_view() const;
  // Returns every value that the node reads, with repeats.
  ValueIds uses() const;
  std::string_view op_name() const;
  // Names the node as error messages do: "node 'dense' (matmul)".
  std::string describe() const;
};

// Holds what an updater remembers about one weight.
struct UpdaterState {
  std::string weight;
  std::vector<std::pair<std::string, NDArray>> arrays;
};

// Holds what an ONNX file says about its model. Nothing here changes a result.
struct Metadata {
  std::string producer;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  int64_t version = 0;
  std::map<std::string, int64_t> opsets;  // The keys are domains, of which the standard one is empty.
  std::vector<std::pair<std::string, std::string>> properties;

  bool operator==(const Metadata&) const = default;
};

struct Graph {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;  // Each comes after those that it reads from.
  ValueIds inputs;
  ValueIds outputs;
  ValueIds losses;                     // Training lowers the sum of their elements.
  std::string training_configuration;  // This is ND4J's JSON, or empty.
  std::vector<UpdaterState> updater_states;
  // This is set if the graph comes from a SystemML plan that reads, writes or prints. The files are never part of the
  // graph.
  bool needs_files = false;
  std::shared_ptr<const Metadata> metadata;  // This is null for a graph that never was an ONNX file.
  // This is what a DL4J network needs beside its arrays to be saved as one again. It is null for any other graph.
  std::shared_ptr<const dl4j::Source> dl4j_source;

  ValueId add_value(ValueInfo info);
  // Puts the nodes in order, keeping the present one where it can. Fails for a cycle, or a value that nothing gives.
  void sort_nodes();
  // Returns the computed values that no node reads.
  ValueIds unread_values() const;
  // Returns the nodes that the wanted values depend on, in order.
  std::vector<const Node*> nodes_leading_to(const ValueIds& wanted) const;
  // Removes the nodes that the outputs do not depend on, and the constants that are then unread.
  void prune();
};

}  // namespace ndg::core
