// Writes ONNX's own ops back, and brings those of older opsets up to the one that is written.
#include "formats/onnx/writing/source_node.h"
#include "libnd4j/text.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

constexpr std::string_view kMlPrefix = "ai.onnx.ml.";

Axes integers_in(const NDArray& array) {
  Axes integers;
  for (const Scalar& each : scalars_of(array)) integers.push_back(each.to_int64());
  return integers;
}

// ai.onnx.ml has lists, but for the attributes that were added to hold other dtypes.
Attribute attribute_of_array(std::string_view op, std::string_view name, const NDArray& array) {
  if (name.ends_with("_tensor") || (op == "TreeEnsemble" && array.dtype() != DType::Int64)) return array;
  if (array.dtype() == DType::Int64) return integers_in(array);
  const ArrayAccess elements = ArrayAccess::read(array);
  if (array.dtype() == DType::Utf8)
    return std::vector(elements.as<std::string>(), elements.as<std::string>() + array.count());
  std::vector<float> numbers;
  for (const Scalar& each : scalars_of(array)) numbers.push_back(static_cast<float>(each.to_double()));
  return numbers;
}

Attribute attribute_of(std::string_view op, const Attributes& attributes, const AttributeSpec& spec) {
  const std::string& name = spec.name;
  switch (spec.type) {
    case AttributeType::Flag: return int64_t{attributes.flag(name)};
    case AttributeType::Integer: return attributes.integer(name);
    case AttributeType::Number:
      // The dialect shares these two with ops, or old opsets, that have them as floats.
      if ((op == "Dropout" && name == "seed") || name == "p") return attributes.scalar(name).to_int64();
      return static_cast<float>(attributes.number(name));
    case AttributeType::Integers: return attributes.integers(name);
    case AttributeType::Numbers:
      return std::vector<float>(attributes.numbers(name).begin(), attributes.numbers(name).end());
    case AttributeType::DType: return int64_t{info_of(attributes.dtype(name)).onnx_code};
    case AttributeType::Array: return attribute_of_array(op, name, attributes.array(name));
    case AttributeType::Text:
    case AttributeType::Unset: break;
  }
  if (op == "Optional") return SavedType{attributes.text(name)};
  if (name != "activations") return attributes.text(name);
  const auto words = split(attributes.text(name), ",");
  return std::vector<std::string>(words.begin(), words.end());
}

class StandardNode {
 public:
  StandardNode(Net& net, const SourceNode& source)
      : net_(net), source_(source), attributes_(source.node.attributes), op_(*source.node.op) {
    const bool is_ml = op_.name.starts_with(kMlPrefix);
    node_.op = op_.name.substr(is_ml ? kMlPrefix.size() : 0);
    if (is_ml) node_.domain = kMlPrefix.substr(0, kMlPrefix.size() - 1);
    const auto& metadata = source.graph.metadata;
    old_opset_ = op_.has_attribute("opset")                  ? attributes_.integer("opset")
                 : metadata && metadata->opsets.contains("") ? metadata->opsets.at("")
                                                             : source.opset;
  }

  std::optional<Names> write() {
    if (has_no_form()) return std::nullopt;
    node_.inputs = source_.inputs();
    // The runtime counts a loop's trips for its seeds itself.
    if (!op_.input_specs.empty() && op_.input_specs.back().name == "trip")
      node_.inputs.resize(std::min(node_.inputs.size(), op_.input_specs.size() - 1));
    if (is_one_of({"Resize", "Upsample"}) && old_opset_ < 11) return write_old_resize();
    for (const AttributeSpec& spec : op_.attribute_specs) {
      if (is_given(spec.name)) add_attribute(spec);
    }
    add_what_has_changed();
    node_.name = net_.stem();
    if (is_one_of({"Softmax", "LogSoftmax", "Hardmax"}) && old_opset_ < 13) return write_old_softmax();
    return net_.add(std::move(node_), source_.node.outputs.size());
  }

 private:
  bool is_one_of(std::initializer_list<std::string_view> ops) const { return is_among(op_.name, ops); }
  bool crosses(int64_t opset) const { return old_opset_ < opset && source_.opset >= opset; }

  bool is_given(std::string_view name) const {
    const AttributeValue& usual = op_.attribute_specs[attributes_.index_of(name)].default_value;
    const AttributeValue& own = attributes_.get(name);
    return own.type() != AttributeType::Unset && own.key() != usual.converted_to(own.type()).value_or(usual).key();
  }

  // These old forms are traced, as ops of other domains are.
  bool has_no_form() const {
    const size_t outputs = source_.node.outputs.size();
    if (op_.name == "BatchNormalization")
      return !attributes_.flag("spatial") || (outputs != (attributes_.flag("training_mode") ? 3 : 1));
    if (op_.name == "Resize") return attributes_.text("coordinate_transformation_mode") == "tf_half_pixel_for_nn";
    return (op_.name == "PRelu" && old_opset_ < 7) || (op_.name == "Tile" && source_.node.inputs.size() > 2) ||
           (op_.name == "Dropout" && old_opset_ < 10 && outputs > 1) ||
           (op_.name == "GroupNormalization" && old_opset_ < 21) || (op_.name == "HammingWindow" && crosses(29)) ||
           (op_.name == "GridSample" && crosses(20));
  }

  void set_input(size_t position, const std::function<Name()>& make) {
    if (position >= node_.inputs.size()) node_.inputs.resize(position + 1);
    if (node_.inputs[position].empty()) node_.inputs[position] = make();
  }

  // Over the opsets, many attributes have become inputs.
  void add_attribute(const AttributeSpec& spec) {
    const std::string& name = spec.name;
    const auto like_data = [&] {
      return net_.add("CastLike", {net_.scalar(attributes_.scalar(name), DType::Float64), node_.inputs[0]});
    };
    if (is_among(name, {"opset", "output_count", "max_samples", "value_dtype"}) || op_.name == "ConstantOfShape")
      return;
    if (op_.name == "Clip") return set_input(name == "min" ? 1 : 2, like_data);
    if (op_.name == "Pad" && name == "value") return set_input(2, like_data);
    if (op_.name == "Dropout" && name == "ratio")
      return set_input(1, [&] { return net_.scalar(attributes_.scalar(name), DType::Float32); });
    if (spec.input < 0 || (op_.name == "DFT" && source_.opset < 20))
      return void(node_.attributes.emplace_back(name, attribute_of(node_.op, attributes_, spec)));
    if (spec.type == AttributeType::Flag) return set_input(spec.input, [&] { return net_.scalar(1, DType::Bool); });
    if (op_.name == "DFT")
      return set_input(spec.input, [&] { return net_.scalar(attributes_.integer(name), DType::Int64); });
    set_input(spec.input, [&] {
      return net_.integers(spec.type == AttributeType::Integer ? Axes{attributes_.integer(name)}
                                                               : attributes_.integers(name));
    });
  }

  void add_what_has_changed() {
    AttributeList& attributes = node_.attributes;
    if (op_.name == "Scatter") node_.op = "ScatterElements";
    if (op_.name == "ConstantOfShape")
      attributes.emplace_back("value",
                              array_of_scalars({attributes_.scalar("value")}, attributes_.dtype("value_dtype"), {1}));
    if (op_.name == "DFT" && crosses(20)) set_input(2, [&] { return net_.scalar(1, DType::Int64); });
    if (op_.name == "RoiAlign" && old_opset_ < 16 && !is_given("coordinate_transformation_mode"))
      attributes.emplace_back("coordinate_transformation_mode", "output_half_pixel");
    if (op_.name == "Split" && !is_given("num_outputs") && (node_.inputs.size() < 2 || node_.inputs[1].empty()))
      attributes.emplace_back("num_outputs", std::ssize(source_.node.outputs));
    // Opset 11 needed a value for these inputs, so files have empty ones, which later opsets do not allow.
    for (size_t i = 1; op_.name == "Resize" && i < node_.inputs.size(); ++i) {
      const ValueId id = source_.node.inputs[i];
      if (id != kAbsent && source_.graph.values[id].contents.is_dense() &&
          source_.graph.values[id].contents.dense().count() == 0)
        node_.inputs[i].clear();
    }
  }

  // A row was all the axes from `axis` on.
  Names write_old_softmax() {
    const int64_t axis = attributes_.has("axis") ? attributes_.integer("axis") : 1;
    if (axis == -1) return net_.add(std::move(node_), 1);
    const Name x = node_.inputs[0];
    const Name rows = net_.add(node_.op, {net_.add("Flatten", {x}, {{"axis", axis}})});
    return {net_.add("Reshape", {rows, net_.add("Shape", {x})}, {{"allowzero", 1}})};
  }

  // The nearest element was found by rounding down, but up along an axis that shrinks.
  std::optional<Names> write_old_resize() {
    const std::vector<double>& listed = attributes_.numbers("scales");
    set_input(1, [&] {
      return net_.constant(array_of_scalars({listed.begin(), listed.end()}, DType::Float32, {std::ssize(listed)}));
    });
    const bool is_nearest = attributes_.text("mode") == "nearest";
    bool shrinks = false;
    if (is_nearest && op_.name == "Resize") {
      const Value& scales = source_.examples_of(source_.node.inputs.at(1)).common.contents;
      if (!scales.is_present())
        fail(Status::Unsupported, "later opsets round as opset 10 did only for scales that are constant");
      const std::vector<Scalar> factors = scalars_of(scales.dense());
      shrinks = std::ranges::any_of(factors, [](const Scalar& each) { return each.to_double() < 1; });
      if (shrinks && std::ranges::any_of(factors, [](const Scalar& each) { return each.to_double() > 1; }))
        return std::nullopt;
    }
    return Names{net_.add("Resize", {node_.inputs[0], "", node_.inputs[1]},
                          {{"mode", is_nearest ? "nearest" : "linear"},
                           {"coordinate_transformation_mode", "asymmetric"},
                           {"nearest_mode", shrinks ? "ceil" : "floor"}})};
  }

  Net& net_;
  const SourceNode& source_;
  const Attributes& attributes_;
  const OpDecl& op_;
  NodeProto node_;
  int64_t old_opset_;
};

}  // namespace

std::optional<Names> write_as_is(Net& net, const SourceNode& source) {
  const OpDecl& op = *source.node.op;
  if (dialect().find(op.name) != &op) return std::nullopt;
  // The reader adds these two, and would add the first again.
  if (op.name == "(widen)") return source.inputs();
  if (op.name == "(move axis)" && source.node.attributes.integer("from") == source.node.attributes.integer("to"))
    return source.inputs();
  const bool is_standard = op.name.starts_with(kMlPrefix) || op.name.find_first_of(".(") == std::string::npos;
  return is_standard ? StandardNode(net, source).write() : std::nullopt;
}

std::optional<Names> write_untyped(Net& net, const SourceNode& source) {
  const Node& node = source.node;
  const Attributes& attributes = node.attributes;
  if (Registry::get().find(node.op->name) != node.op) return std::nullopt;
  const std::string& op = node.op->name;
  if (op == "identity") return source.inputs();
  if (op == "nonzero") return Names{net.add("Transpose", {net.add("NonZero", source.inputs())})};
  if (op == "reshape") {
    const Name shape = node.attribute_inputs.empty()
                           ? net.integers(attributes.integers("shape"))
                           : net.add("Reshape", {net.cast(source.name_of(node.attribute_inputs[0].input), DType::Int64),
                                                 net.integers({-1})});
    return Names{net.add("Reshape", {source.name_of(node.inputs[0]), shape}, {{"allowzero", 1}})};
  }
  if (!node.attribute_inputs.empty()) return std::nullopt;
  const Names x = source.inputs();
  if (op == "permute" && !attributes.has("axes")) return Names{net.add("Transpose", x)};
  if (op == "take")
    return Names{net.add("Gather", {x[0], net.cast(x[1], DType::Int64)}, {{"axis", attributes.integer("axis")}})};
  if (op == "boolean_and") return Names{net.add("And", {net.cast(x[0], DType::Bool), net.cast(x[1], DType::Bool)})};
  if (op == "less") return Names{net.add("Less", x)};
  return std::nullopt;
}

}  // namespace ndg::core::onnx
