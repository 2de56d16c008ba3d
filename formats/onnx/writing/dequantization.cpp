// Writes the dequantisation of a weight as one DequantizeLinear, so that a reader of the file can keep the weight
// small.
#include "formats/onnx/writing/source_node.h"
#include "formats/packed_bits.h"
#include "graph/eager/dispatch.h"
#include "ops/registry.h"

namespace ndg::core::onnx {

std::optional<Names> write_dequantization(Net& net, const SourceNode& source) {
  const Node& node = source.node;
  const auto is_weight = [&](ValueId id) { return id != kAbsent && source.graph.values[id].contents.is_dense(); };
  if (!node.is(ops::dequantize) || node.attributes.has("dtype") || !std::ranges::all_of(node.inputs, is_weight))
    return std::nullopt;
  const auto input = [&](size_t index) { return source.graph.values[node.inputs[index]].contents.dense(); };
  const int64_t axis = node.attributes.integer("axis");
  const int64_t block_size = node.attributes.integer("block_size");
  const int64_t bits = node.attributes.integer("bits");
  if (input(1).dtype() != DType::Float32 && !is_half(input(1).dtype())) return std::nullopt;
  if (bits == 0 && block_size == 0 && node.inputs.size() == 2 && input(0).dtype() == DType::Int8 &&
      input(1).rank() == 1)
    return Names{net.add("DequantizeLinear", source.inputs(), {{"axis", axis}})};

  if (bits != 4 || block_size <= 0 || node.inputs.size() != 3 || axis < 0 || axis >= input(0).rank())
    return std::nullopt;
  Shape shape = input(0).shape();
  shape.back() *= 2;
  Shape blocks = shape;
  blocks[axis] = ceil_divide(shape[axis], block_size);
  if (input(0).dtype() != DType::UInt8 || input(2).dtype() != DType::UInt8 || input(1).shape() != blocks ||
      input(2).shape() != blocks)
    return std::nullopt;
  const ArrayAccess zero_points = ArrayAccess::read(in_c_order(input(2)));
  if (std::any_of(zero_points.as<uint8_t>(), zero_points.as<uint8_t>() + zero_points.count(),
                  [](uint8_t each) { return each > 15; }))
    return std::nullopt;
  const NDArray codes = unpack_bits(ArrayAccess::read(in_c_order(input(0))).as<uint8_t>(), DType::UInt4, shape);
  return Names{net.add("DequantizeLinear",
                       {net.constant(codes), source.name_of(node.inputs[1]),
                        net.constant(copy_of(input(2), DType::UInt4, Device::cpu()))},
                       {{"axis", axis}, {"block_size", block_size}})};
}

}  // namespace ndg::core::onnx
