// What ONNX Runtime's families share, and its ops that are standard ones under another name.
#include "ops/onnx/microsoft/microsoft.h"

#include "ops/onnx/signal.h"

namespace ndg::core::onnx {
namespace {

void declare_alias(Registry& registry, const char* name, const char* standard) {
  OpDecl alias = registry.declared(standard);
  alias.name = name;
  registry.declare(name, {}) = std::move(alias);
}

// With a scale, the border's first two numbers are the corner, and the scale is the size.
Var crop(const Inputs& x, const Call& call) {
  call.expect_rank(0, 4);
  const Dims& border = call.sizes("border");
  const Dims size = call.has("scale") ? call.sizes("scale") : Dims();
  require(border.size() == 4 && (size.empty() || size.size() == 2),
          "expected 4 borders and 0 or 2 sizes, got {} and {}", border, size);
  const Var rows = narrow(x[0], 2, border[1], size.empty() ? x[0].size(2) - border[1] - border[3] : size[0]);
  return narrow(rows, 3, border[0], size.empty() ? x[0].size(3) - border[0] - border[2] : size[1]);
}

Var unfold(const Inputs& x, const Call& call) {
  const int64_t axis = checked_axis(call.integer("dim"), x[0].rank(), "dim");
  const Dim& size = call.size("size");
  const Dim& step = call.size("step");
  require(step > 0 && size >= 0 && size <= x[0].size(axis),
          "expected a step of 1 or more and a size of 0 to {}, got {} and {}", x[0].size(axis), step, size);
  return move_axis(sliding_windows(x[0], axis, size, step), axis + 1, -1);
}

}  // namespace

OpDecl& declare_contrib(Registry& registry, const char* name, const char* doc, std::string_view inputs,
                        std::initializer_list<AttributeSpec> attributes) {
  return declare(registry, fmt::format("com.microsoft.{}", name).c_str(), doc, inputs, attributes);
}

void expect_defaults(const Call& call, std::initializer_list<const char*> attributes) {
  for (const char* name : attributes) {
    if (call.get(name).key() != call.specs()[call.index_of(name)].default_value.key())
      fail(Status::Unsupported, "attribute '{}': {} is not supported", name, call.get(name).describe());
  }
}

void expect_absent(const Call& call, std::initializer_list<size_t> inputs) {
  for (const size_t input : inputs) {
    if (call.has_input(input)) fail(Status::Unsupported, "{} is not supported", call.input_name(input));
  }
}

void declare_microsoft(Registry& registry) {
  for (const auto declare_family :
       {declare_contrib_activations, declare_contrib_attention, declare_contrib_decoding, declare_contrib_experts,
        declare_contrib_norms, declare_contrib_products, declare_contrib_quantized, declare_contrib_small_weights})
    declare_family(registry);
  for (const char* name : {"DequantizeLinear", "GatherND", "GridSample", "QuantizeLinear", "Trilu"})
    declare_alias(registry, fmt::format("com.microsoft.{}", name).c_str(), name);
  declare_alias(registry, "onnxruntime.DynamicSlice", "Slice");
  declare_alias(registry, "onnxruntime.MemcpyFromHost", "Identity");
  declare_alias(registry, "onnxruntime.MemcpyToHost", "Identity");

  declare(registry, "onnxruntime.Crop", "Images, less a border.", "input",
          {attr::integers("border"), attr::integers("scale").optional()})
      .composite(crop)
      .sample({floats({2, 3, 5, 6})}, {{"border", Axes{1, 0, 2, 1}}});
  declare_contrib(registry, "ExpandDims", "Inserts an axis of size 1.", "X axis", {attr::integer("axis").or_input(1)})
      .composite([](const Inputs& x, const Call& call) { return expand(x[0], call.integer("axis")); })
      .sample({floats({3, 5}), all_equal({}, 1, DType::Int32)}, {{"axis", 1}});
  declare_contrib(registry, "UnfoldTensor", "The windows along an axis, with their elements along a new last one.",
                  "input", {attr::integer("dim", -1), attr::integer("size"), attr::integer("step", 1)})
      .composite(unfold)
      .sample({floats({7, 5})}, {{"dim", 0}, {"size", 3}, {"step", 2}});
}

}  // namespace ndg::core::onnx
