#include "formats/onnx/writing/encoding.h"

#include <deque>

#include "formats/onnx/tensors.h"
#include "formats/packed_bits.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/platform/replacement.h"

namespace ndg::core::onnx {
namespace {

// A runtime maps external data into memory if it starts at a multiple of this, and shape inference cannot read it.
constexpr int64_t kExternalAlignment = 1 << 16;
constexpr int64_t kMinExternalBytes = 1 << 16;
constexpr uint16_t kMaxMessageDepth = 6 * kMaxRegionDepth + 10;

// upb gives null when memory runs out.
template <typename T>
T made(T result) {
  if (!result) throw std::bad_alloc();
  return result;
}

upb_StringView view(std::string_view text) { return upb_StringView_FromDataAndSize(text.data(), text.size()); }

int64_t ir_version_for(int64_t opset) {
  constexpr int64_t kFirstIr = 9;
  constexpr std::array kLaterOnesBeginAt = {21, 23, 24, 25, 28};
  return kFirstIr + std::ranges::count_if(kLaterOnesBeginAt, [&](int first) { return opset >= first; });
}

int64_t weight_bytes(const GraphProto& graph) {
  int64_t total = 0;
  for (const auto& [name, array] : graph.initializers) total += stored_bytes(array.dtype(), array.count());
  for (const NodeProto& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* inner = std::get_if<Subgraph>(&attribute)) total += weight_bytes(**inner);
    }
  }
  return total;
}

// The messages point into the structs and the arrays, which must outlive the encoder.
class Encoder {
 public:
  // With no name for a data file, all the weights stay in the model.
  explicit Encoder(std::string data_file) : data_file_(std::move(data_file)) {}

  std::string_view encode(const GraphProto& graph, const Metadata& metadata) {
    ndg_onnx_Model* model = made(ndg_onnx_Model_new(arena()));
    ndg_onnx_Model_set_ir_version(model, ir_version_for(metadata.opsets.at("")));
    ndg_onnx_Model_set_producer(model, view(metadata.producer));
    ndg_onnx_Model_set_producer_version(model, view(metadata.producer_version));
    ndg_onnx_Model_set_domain(model, view(metadata.domain));
    ndg_onnx_Model_set_version(model, metadata.version);
    ndg_onnx_Model_set_description(model, view(metadata.description));
    for (const auto& [domain, version] : metadata.opsets) {
      ndg_onnx_Opset* opset = made(ndg_onnx_Model_add_opsets(model, arena()));
      ndg_onnx_Opset_set_domain(opset, view(domain));
      ndg_onnx_Opset_set_version(opset, version);
    }
    for (const auto& [key, value] : metadata.properties)
      fill(made(ndg_onnx_Model_add_properties(model, arena())), key, value);
    fill(made(ndg_onnx_Model_mutable_graph(model, arena())), graph, metadata.graph_name);
    size_t size = 0;
    const char* bytes = made(ndg_onnx_Model_serialize_ex(
        model, static_cast<int>(upb_EncodeOptions_MaxDepth(kMaxMessageDepth)), arena(), &size));
    if (size >= size_t{1} << 31)
      fail(Status::Unsupported,
           "an ONNX file may hold at most 2 GiB beside its external data, and this one would have {} bytes", size);
    return {bytes, size};
  }

  std::span<const std::string_view> external_pieces() const { return pieces_; }

 private:
  upb_Arena* arena() const { return arena_.get(); }

  static void fill(ndg_onnx_Entry* entry, std::string_view key, std::string_view value) {
    ndg_onnx_Entry_set_key(entry, view(key));
    ndg_onnx_Entry_set_value(entry, view(value));
  }

  void store_outside(ndg_onnx_Tensor* tensor, std::string_view bytes) {
    static constexpr std::array<char, kExternalAlignment> kPadding{};
    pieces_.emplace_back(kPadding.data(),
                         (kExternalAlignment - external_bytes_ % kExternalAlignment) % kExternalAlignment);
    const int64_t offset = external_bytes_ + std::ssize(pieces_.back());
    pieces_.push_back(bytes);
    external_bytes_ = offset + std::ssize(bytes);
    ndg_onnx_Tensor_set_is_external(tensor, 1);
    const auto add = [&](std::string_view key, std::string value) {
      fill(made(ndg_onnx_Tensor_add_external(tensor, arena())), key, texts_.emplace_back(std::move(value)));
    };
    add("location", data_file_);
    add("offset", std::to_string(offset));
    add("length", std::to_string(bytes.size()));
  }

  void fill(ndg_onnx_Tensor* tensor, const NDArray& array, bool may_be_external) {
    ndg_onnx_Tensor_set_dtype(tensor, info_of(array.dtype()).onnx_code);
    for (const int64_t size : array.shape()) made(ndg_onnx_Tensor_add_shape(tensor, size, arena()));
    const bool is_text = array.dtype() == DType::Utf8;
    const ArrayAccess& elements = held_.emplace_back(ArrayAccess::read(is_text ? in_c_order(array) : pack_bits(array)));
    if (is_text) {
      for (const std::string& each : std::span(elements.as<std::string>(), elements.count()))
        made(ndg_onnx_Tensor_add_texts(tensor, view(each), arena()));
      return;
    }
    const std::string_view bytes(elements.as<char>(), stored_bytes(array.dtype(), array.count()));
    if (may_be_external && !data_file_.empty() && std::ssize(bytes) >= kMinExternalBytes)
      return store_outside(tensor, bytes);
    ndg_onnx_Tensor_set_raw(tensor, view(bytes));
  }

  void fill(ndg_onnx_TensorType* type, const ValueInfo& value) {
    if (value.dtype) ndg_onnx_TensorType_set_dtype(type, info_of(*value.dtype).onnx_code);
    if (!value.shape) return;
    ndg_onnx_Shape* shape = made(ndg_onnx_TensorType_mutable_shape(type, arena()));
    for (size_t axis = 0; axis < value.shape->size(); ++axis) {
      ndg_onnx_Size* size = made(ndg_onnx_Shape_add_sizes(shape, arena()));
      if (const int64_t number = (*value.shape)[axis].value(); number != kAnySize) {
        ndg_onnx_Size_set_number(size, number);
      } else if (axis < value.size_names.size() && !value.size_names[axis].empty()) {
        ndg_onnx_Size_set_name(size, view(value.size_names[axis]));
      }
    }
  }

  void fill(ndg_onnx_Value* declared, const ValueInfo& value) {
    using enum Container::Kind;
    ndg_onnx_Value_set_name(declared, view(value.name));
    if (!value.dtype) return;
    const auto element_of = [&](ndg_onnx_ElementType* outer) {
      return made(ndg_onnx_ElementType_mutable_element(made(outer), arena()));
    };
    const Container::Kind kind = value.container.kind;
    ndg_onnx_Type* type = made(ndg_onnx_Value_mutable_type(declared, arena()));
    if (value.container.is_optional) type = element_of(ndg_onnx_Type_mutable_option(type, arena()));
    if (kind == Sequence || kind == MapSequence) type = element_of(ndg_onnx_Type_mutable_sequence(type, arena()));
    if (kind == Map || kind == MapSequence) {
      ndg_onnx_MapType* map = made(ndg_onnx_Type_mutable_map(type, arena()));
      ndg_onnx_MapType_set_keys(map, info_of(value.container.key_dtype).onnx_code);
      type = made(ndg_onnx_MapType_mutable_values(map, arena()));
    }
    fill(made((kind == SparseTensor ? ndg_onnx_Type_mutable_sparse : ndg_onnx_Type_mutable_tensor)(type, arena())),
         value);
  }

  // Each of these sets an attribute's value, and returns its kind.
  static AttributeKind set(ndg_onnx_Attribute* to, int64_t value) {
    return ndg_onnx_Attribute_set_integer(to, value), AttributeKind::Integer;
  }
  static AttributeKind set(ndg_onnx_Attribute* to, float value) {
    return ndg_onnx_Attribute_set_number(to, value), AttributeKind::Number;
  }
  static AttributeKind set(ndg_onnx_Attribute* to, const std::string& value) {
    return ndg_onnx_Attribute_set_text(to, view(value)), AttributeKind::Text;
  }
  static AttributeKind set(ndg_onnx_Attribute* to, const SavedType& value) {
    return ndg_onnx_Attribute_set_type(to, view(value.bytes)), AttributeKind::Type;
  }
  AttributeKind set(ndg_onnx_Attribute* to, const Axes& values) {
    for (const int64_t value : values) made(ndg_onnx_Attribute_add_integers(to, value, arena()));
    return AttributeKind::Integers;
  }
  AttributeKind set(ndg_onnx_Attribute* to, const std::vector<float>& values) {
    for (const float value : values) made(ndg_onnx_Attribute_add_numbers(to, value, arena()));
    return AttributeKind::Numbers;
  }
  AttributeKind set(ndg_onnx_Attribute* to, const std::vector<std::string>& values) {
    for (const std::string& value : values) made(ndg_onnx_Attribute_add_texts(to, view(value), arena()));
    return AttributeKind::Texts;
  }
  AttributeKind set(ndg_onnx_Attribute* to, const NDArray& value) {
    fill(made(ndg_onnx_Attribute_mutable_tensor(to, arena())), value, false);
    return AttributeKind::Tensor;
  }
  AttributeKind set(ndg_onnx_Attribute* to, const Subgraph& value) {
    fill(made(ndg_onnx_Attribute_mutable_graph(to, arena())), *value, "body");
    return AttributeKind::Subgraph;
  }

  void fill(ndg_onnx_Node* saved, const NodeProto& node) {
    ndg_onnx_Node_set_op(saved, view(node.op));
    ndg_onnx_Node_set_name(saved, view(node.name));
    if (!node.domain.empty()) ndg_onnx_Node_set_domain(saved, view(node.domain));
    for (const Name& input : node.inputs) made(ndg_onnx_Node_add_inputs(saved, view(input), arena()));
    for (const Name& output : node.outputs) made(ndg_onnx_Node_add_outputs(saved, view(output), arena()));
    for (const auto& [name, value] : node.attributes) {
      ndg_onnx_Attribute* attribute = made(ndg_onnx_Node_add_attributes(saved, arena()));
      ndg_onnx_Attribute_set_name(attribute, view(name));
      const AttributeKind kind =
          std::visit([this, attribute](const auto& each) { return this->set(attribute, each); }, value);
      ndg_onnx_Attribute_set_kind(attribute, static_cast<int32_t>(kind));
    }
  }

  void fill(ndg_onnx_Graph* saved, const GraphProto& graph, std::string_view name) {
    ndg_onnx_Graph_set_name(saved, view(name));
    for (const NodeProto& node : graph.nodes) fill(made(ndg_onnx_Graph_add_nodes(saved, arena())), node);
    for (const auto& [weight, array] : graph.initializers) {
      ndg_onnx_Tensor* tensor = made(ndg_onnx_Graph_add_initializers(saved, arena()));
      ndg_onnx_Tensor_set_name(tensor, view(weight));
      fill(tensor, array, true);
    }
    for (const ValueInfo& input : graph.inputs) fill(made(ndg_onnx_Graph_add_inputs(saved, arena())), input);
    for (const ValueInfo& output : graph.outputs) fill(made(ndg_onnx_Graph_add_outputs(saved, arena())), output);
  }

  Arena arena_;
  std::string data_file_;
  std::deque<ArrayAccess> held_;
  std::deque<std::string> texts_;
  std::vector<std::string_view> pieces_;
  int64_t external_bytes_ = 0;
};

}  // namespace

void write_model(const GraphProto& graph, const Metadata& metadata, const Path& path) {
  const Path data_path = path.with_suffix(".data");
  Encoder encoder(weight_bytes(graph) > kMaxBytesInModel ? data_path.filename().string() : "");
  const std::string_view bytes = encoder.encode(graph, metadata);
  Replacement model(path, {&bytes, 1});
  if (!encoder.external_pieces().empty()) Replacement(data_path, encoder.external_pieces()).commit();
  model.commit();
}

}  // namespace ndg::core::onnx
