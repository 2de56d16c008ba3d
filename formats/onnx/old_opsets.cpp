#include "formats/onnx/old_opsets.h"

#include "libnd4j/text.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// Cast's first form names its type as TensorProto does.
DType dtype_named(std::string_view name) {
  const std::string lower = lower_case(std::string(name));
  const std::optional<DType> dtype = dtype_from_name(lower == "float"    ? "float32"
                                                     : lower == "double" ? "float64"
                                                     : lower == "string" ? "utf8"
                                                                         : lower);
  if (!dtype) fail(Status::Unsupported, "conversion to {:?}", name);
  return *dtype;
}

}  // namespace

OldForm::OldForm(const Lowering& at, int64_t opset) : saved(at.saved), inputs(at.inputs) {
  if (!saved.domain.empty()) return;
  restate_training(opset);
  if (opset >= 7) return;
  // These two only told a runtime what it need not keep.
  take("consumed_inputs");
  take("output_sequence");
  restate_first_forms(opset);
  restate_broadcast(at.builder);
}

const ndg_onnx_Attribute* OldForm::take(std::string_view name) {
  const auto entry = saved.attributes.extract(name);
  return entry ? entry.mapped() : nullptr;
}

void OldForm::restate_first_forms(int64_t opset) {
  const auto set_default = [&](const char* name, const AttributeValue& value) {
    if (!saved.attributes.contains(name)) attributes.emplace_back(name, value);
  };
  if (saved.is("Concat") && opset < 4) set_default("axis", 1);
  if (saved.is("Selu") && opset < 6) {
    set_default("alpha", 1.6732);
    set_default("gamma", 1.0507);
  }
  if (saved.is("Pad") && saved.attributes.contains("paddings")) saved.attributes["pads"] = take("paddings");
  if (saved.is("Cast") && saved.attributes.contains("to") && ndg_onnx_Attribute_has_text(saved.attributes.at("to")))
    attributes.emplace_back("to", dtype_named(text(ndg_onnx_Attribute_text(take("to")))));
  if (saved.is("Upsample") && !saved.attributes.contains("scales")) {
    std::vector<double> scales = {1, 1};
    for (const char* name : {"height_scale", "width_scale"}) {
      check_file(saved.attributes.contains(name), "attribute '{}' is required", name);
      scales.push_back(ndg_onnx_Attribute_number(take(name)));
    }
    attributes.emplace_back("scales", scales);
  }
}

// The second input's axes matched the first's from `axis` on, or else from the end, as they do now.
void OldForm::restate_broadcast(RegionBuilder& builder) {
  const bool broadcasts = saved.integer("broadcast", 0) != 0;
  take("broadcast");
  if (!is_among(saved.op, {"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"})) return;
  const ndg_onnx_Attribute* axis = take("axis");
  if (broadcasts && axis != nullptr && inputs.size() == 2)
    inputs[1] = call_dialect(builder, "(align)", inputs, {{"axis", ndg_onnx_Attribute_integer(axis)}});
}

// A batch norm was in training if it gave its statistics, and before opset 7 both ops could also say so.
void OldForm::restate_training(int64_t opset) {
  const bool is_norm = saved.is("BatchNormalization") && opset < 14;
  if (!is_norm && !(saved.is("Dropout") && opset < 7)) return;
  const ndg_onnx_Attribute* is_test = take("is_test");
  if (is_test != nullptr ? ndg_onnx_Attribute_integer(is_test) == 0 : !is_norm || saved.outputs.size() > 1)
    attributes.emplace_back("training_mode", true);
}

}  // namespace ndg::core::onnx
