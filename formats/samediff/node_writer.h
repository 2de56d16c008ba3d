// This writes a node in ND4J's form where it has one, and else by name, for the file's extension.
#pragma once

#include <map>

#include "formats/samediff/array_writer.h"
#include "formats/samediff/definitions.h"
#include "ops/nd4j/encoding.h"

namespace ndg::core::samediff {

// These are the fields of a FlatNode that say what it does.
struct NodeFields {
  int8_t op_type;
  int64_t op_number;
  std::string op_name;
  Nd4jEncoding call{};
  std::vector<flatbuffers::Offset<FlatProperty>> properties{};
  std::vector<int32_t> dimensions{};
  std::vector<std::string> sargs{};
  flatbuffers::Offset<FlatArray> scalar{};
  flatbuffers::Offset<OwnNode> own{};  // This is null if the other fields say it all.
  bool is_for_nd4j = true;
};

class NodeWriter {
 public:
  NodeWriter(flatbuffers::FlatBufferBuilder& out, ArrayWriter& arrays, const Graph& graph,
             std::span<const SavedOp> defined = {})
      : out_(out), arrays_(arrays), graph_(graph), defined_(defined) {}

  NodeFields write(const Node& node, int id);
  // Writes the attributes that are set.
  std::vector<flatbuffers::Offset<FlatProperty>> properties(const Attributes& attributes);

 private:
  std::optional<NodeFields> for_nd4j(const Node& node);
  NodeFields logic_fields(const Node& node);
  // A numbered op keeps some arguments outside the lists. These return false for those that it cannot keep.
  bool move_scalar(NodeFields& fields);
  bool move_type(NodeFields& fields, const ValueInfo& result);
  bool move_axes(NodeFields& fields);
  std::optional<NodeFields> legacy_fields(const Node& node, Nd4jEncoding call);
  flatbuffers::Offset<OwnNode> by_name(const Node& node, int id, const SmallVector<int>& given);
  flatbuffers::Offset<FlatProperty> property(const char* name, const AttributeValue& value);
  flatbuffers::Offset<FlatProperty> java_property(const std::string& name, const AttributeValue& value);

  flatbuffers::FlatBufferBuilder& out_;
  ArrayWriter& arrays_;
  const Graph& graph_;
  std::span<const SavedOp> defined_;
  std::map<std::string, int64_t> frame_numbers_;
};

}  // namespace ndg::core::samediff
