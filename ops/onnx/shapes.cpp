// These ops give shapes, and reshape, join, cut and pad.

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

constexpr const char* kOptionalInputs = "(optional inputs)";

Var shape(const Inputs& x, const Call& call) {
  const int64_t rank = x[0].rank();
  const auto clamped = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = clamped(call.integer("start"));
  return integer_list(x.builder, slice(x[0].shape(), start, std::max(start, clamped(call.integer("end")))));
}

Var onnx_reshape(const Inputs& x, const Call& call) {
  Dims sizes = call.sizes("shape");
  for (int64_t axis = 0; axis < std::ssize(sizes) && !call.flag("allowzero"); ++axis) {
    if (sizes[axis] != 0) continue;
    require(axis < x[0].rank(), "input 'shape': {} copies axis {}, which the shape {} lacks", sizes, axis,
            x[0].shape());
    sizes[axis] = x[0].size(axis);
  }
  return reshape(x[0], sizes);
}

Var flatten(const Inputs& x, const Call& call) {
  const int64_t rank = x[0].rank();
  const int64_t axis = call.integer("axis") == rank ? rank : checked_axis(call.integer("axis"), rank);
  return reshape(x[0], {product(slice(x[0].shape(), 0, axis)), product(slice(x[0].shape(), axis, rank))});
}

Var squeeze(const Inputs& x, const Call& call) {
  for (const int64_t axis : call.has("axes") ? call.integers("axes") : Axes()) {
    require(x[0].size(checked_axis(axis, x[0].rank())) == 1, "axis {} of the shape {} is not of size 1", axis,
            x[0].shape());
  }
  return invoke("squeeze", {x[0]}, {{"axes", call.get("axes")}});
}

Var unsqueeze(const Inputs& x, const Call& call) {
  const int64_t rank = x[0].rank() + std::ssize(call.sizes("axes"));
  const AxisSet axes = checked_axes(call.integers("axes"), rank);
  require(axes.count() == call.sizes("axes").size(), "axes: expected no repeats, got {}", call.sizes("axes"));
  Dims sizes;
  for (int64_t axis = 0, next = 0; axis < rank; ++axis) sizes.push_back(axes[axis] ? 1 : x[0].size(next++));
  return reshape(x[0], sizes);
}

// Before opset 6, Tile repeated along one axis.
Var tile(const Inputs& x, const Call& call) {
  if (!call.has("axis")) return invoke("tile", {x[0]}, {{"repeats", call.get("repeats")}});
  require(call.sizes("repeats").size() == 1, "input 'tiles': expected one number, got {}", call.sizes("repeats"));
  Dims repeats(x[0].rank(), 1);
  repeats[checked_axis(call.integer("axis"), x[0].rank())] = call.sizes("repeats").front();
  return invoke("tile", {x[0]}, {{"repeats", repeats}});
}

Vars split(const Inputs& x, const Call& call) {
  const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
  const int64_t count = call.integer("output_count");
  const Dim size = x[0].size(axis);
  const bool is_even = !call.has("split") || call.sizes("split").empty();
  require(is_even || std::ssize(call.sizes("split")) == count, "split: expected {} sizes, got {}", count,
          call.get("split").describe());
  Vars pieces;
  Dim start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Dim length = is_even ? min(divide_up(size, count), size - start) : call.sizes("split")[i];
    pieces.push_back(narrow(x[0], axis, start, length));
    start = start + length;
  }
  require(start == size, "split: expected sizes that add up to {}, got {}", size, call.get("split").describe());
  return pieces;
}

Axes axes_or_first(const Call& call, int64_t count, int64_t rank) {
  Axes axes = call.has("axes") ? call.integers("axes") : all_axes(count);
  require(std::ssize(axes) == count, "axes: expected {} of them, got {}", count, axes);
  for (int64_t& axis : axes) axis = checked_axis(axis, rank);
  return axes;
}

Var onnx_slice(const Inputs& x, const Call& call) {
  const Dims& starts = call.sizes("starts");
  const Dims& ends = call.sizes("ends");
  const Axes steps = call.has("steps") ? call.integers("steps") : Axes(starts.size(), 1);
  require(ends.size() == starts.size() && steps.size() == starts.size(),
          "expected as many ends and steps as the starts {}, got {} and {}", starts, ends, steps);
  const Axes axes = axes_or_first(call, std::ssize(starts), x[0].rank());
  constexpr int64_t kMaxStepLength = int64_t{1} << 60;
  Var result = x[0];
  for (size_t i = 0; i < starts.size(); ++i) {
    // Unlike Python's, a backward slice that starts before the first element starts at it.
    const Dim start = steps[i] < 0 && starts[i] < 0 ? max(starts[i] + result.size(axes[i]), 0) : starts[i];
    result = slice_as_python(result, axes[i], start, ends[i], std::clamp(steps[i], -kMaxStepLength, kMaxStepLength));
  }
  return result;
}

enum PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

Var pad_by_copies(const Var& x, int64_t axis, const Dim& before, const Dim& after, size_t mode) {
  const Var kept = pad_axis(x, axis, min(before, 0), min(after, 0));
  const auto number = [&](const Dim& size) { return size_value(x.builder(), size); };
  const Dim last = kept.size(axis) - 1;
  Var indices = count_to(x.builder(), x.size(axis) + before + after) - number(max(before, 0));
  if (mode == Edge) indices = invoke("minimum", {invoke("relu", {indices}), number(last)});
  if (mode == Wrap) indices = invoke("floormod", {indices, number(last + 1)});
  if (mode == Reflect)
    indices = number(last) - invoke("abs", {invoke("floormod", {indices, number(2 * last)}) - number(last)});
  return take(kept, indices, axis);
}

Var pad(const Inputs& x, const Call& call) {
  const size_t mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Dims& pads = call.sizes("pads");
  const int64_t count = call.has("axes") ? std::ssize(call.sizes("axes")) : x[0].rank();
  require(std::ssize(pads) == 2 * count, "pads: expected {} values, got {}", 2 * count, pads);
  const Var value = x[2] ? reshape(x[2], {}) : number_like(x[0], call.scalar("value"));
  Var result = x[0];
  for (size_t i = 0; const int64_t axis : axes_or_first(call, count, x[0].rank())) {
    const Dim& before = pads[i];
    const Dim& after = pads[count + i++];
    if (before.is(0) && after.is(0)) continue;
    result = mode == Constant ? pad_axis(result, axis, before, after, value)
                              : pad_by_copies(result, axis, before, after, mode);
  }
  return result;
}

Var center_crop_pad(const Inputs& x, const Call& call) {
  const Dims& sizes = call.sizes("shape");
  Var result = x[0];
  for (size_t i = 0; const int64_t axis : axes_or_first(call, std::ssize(sizes), x[0].rank())) {
    const Dim change = sizes[i++] - result.size(axis);
    const Dim before = change < 0 ? 0 - (0 - change) / 2 : change / 2;
    result = pad_axis(result, axis, before, change - before);
  }
  return result;
}

bool has_blocks_before_channels(const Call& call) {
  call.expect_rank(0, 4);
  require(call.size("blocksize") > 0, "attribute 'blocksize': expected 1 or more, got {}", call.size("blocksize"));
  return call.choice("mode", {"DCR", "CRD"}) == 0;
}

Var depth_to_space(const Inputs& x, const Call& call) {
  const bool blocks_first = has_blocks_before_channels(call);
  const Dim& block = call.size("blocksize");
  const Dims sizes = x[0].shape();
  const Dim channels = sizes[1] / (block * block);
  const Var spread =
      blocks_first ? permute(reshape(x[0], {sizes[0], block, block, channels, sizes[2], sizes[3]}), {0, 3, 4, 1, 5, 2})
                   : permute(reshape(x[0], {sizes[0], channels, block, block, sizes[2], sizes[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(spread, {sizes[0], channels, sizes[2] * block, sizes[3] * block});
}

Var space_to_depth(const Inputs& x, const Call& call) {
  const Axes order = has_blocks_before_channels(call) ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  const Dim& block = call.size("blocksize");
  const Dims sizes = x[0].shape();
  const Var blocks = reshape(x[0], {sizes[0], sizes[1], sizes[2] / block, block, sizes[3] / block, block});
  return reshape(permute(blocks, order), {sizes[0], sizes[1] * block * block, sizes[2] / block, sizes[3] / block});
}

AttributeSpec list_at(const char* name, int input) { return attr::integers(name).or_input(input); }

}  // namespace

const OpDecl& optional_inputs_op() {
  static const OpDecl& op = dialect().at(kOptionalInputs);
  return op;
}

void declare_shapes(Registry& registry) {
  declare(registry, "Identity", "The input.", "input")
      .identity()
      .composite([](const Inputs& x, const Call&) { return x[0]; })
      .sample({floats({3, 5})});
  declare(registry, kOptionalInputs, "Lists the weights that a run may be fed, and gives the first.", "weights...",
          {attr::flag("keeps_shapes"), attr::integers("shape").optional()})
      .composite([](const Inputs& x, const Call&) { return x[0]; })
      .sample({floats({3, 5})});
  declare(registry, "Shape", "The sizes of a range of axes.", "data",
          {attr::integer("start", 0), attr::integer("end", kMaxRank)})
      .composite(shape)
      .sample({floats({3, 5})});
  declare(registry, "Size", "The number of elements.", "data")
      .composite([](const Inputs& x, const Call&) { return size_value(x.builder, product(x[0].shape())); })
      .sample({floats({3, 5})});
  declare(registry, "Reshape", "The same elements in another shape, in which 0 keeps a size and -1 takes the rest.",
          "data shape?", {list_at("shape", 1), attr::flag("allowzero")})
      .composite(onnx_reshape)
      .sample({floats({2, 3, 5})}, {{"shape", Shape{0, -1}}});
  declare(registry, "Flatten", "A matrix whose rows are the axes before one, and whose columns are the rest.", "input",
          {attr::integer("axis", 1)})
      .composite(flatten)
      .sample({floats({2, 3, 5})});
  declare(registry, "Unsqueeze", "Inserts axes of size 1.", "data axes?", {list_at("axes", 1)})
      .composite(unsqueeze)
      .sample({floats({3, 5})}, {{"axes", Axes{0, 2}}});
  declare(registry, "Squeeze", "Removes axes of size 1.", "data axes?", {list_at("axes", 1).optional()})
      .composite(squeeze)
      .sample({floats({3, 1, 5})});
  declare(registry, "Transpose", "Permutes the axes, and by default reverses them.", "data",
          {attr::integers("perm").optional()})
      .composite(
          [](const Inputs& x, const Call& call) { return invoke("permute", {x[0]}, {{"axes", call.get("perm")}}); })
      .sample({floats({2, 3, 5})}, {{"perm", Axes{1, 2, 0}}});
  declare(registry, "(move axis)", "Moves one axis, for the inputs and outputs of Scan.", "data",
          {attr::integer("from"), attr::integer("to")})
      .composite(
          [](const Inputs& x, const Call& call) { return move_axis(x[0], call.integer("from"), call.integer("to")); })
      .sample({floats({2, 3, 5})}, {{"from", 2}, {"to", 0}});
  declare(registry, "(first steps)", "The first steps of a sequence, for opset 8's Scan.", "steps count",
          {attr::integer("count").or_input(1)})
      .composite([](const Inputs& x, const Call& call) { return narrow(x[0], 0, 0, call.size("count")); })
      .sample({floats({3, 5}), all_equal({}, 2)}, {{"count", 2}});
  declare(registry, "(pad steps)", "A sequence, with zeros up to the length of another, for opset 8's Scan.",
          "steps longest")
      .composite([](const Inputs& x, const Call& call) {
        for (const size_t input : {0, 1}) call.expect_rank_from(input, 1);
        return pad_axis(x[0], 0, 0, x[1].size(0) - x[0].size(0));
      })
      .sample({floats({3, 5}), int64s({4}, 0, 1)});
  declare(registry, "Expand", "Broadcasts the input against a shape.", "input shape", {list_at("shape", 1)})
      .composite([](const Inputs& x, const Call& call) {
        return broadcast_to(x[0], broadcast(x[0].shape(), call.sizes("shape")));
      })
      .sample({floats({3, 1}), all_equal({2}, 3)}, {{"shape", Shape{3, 3}}});
  declare(registry, "Tile", "Repeats the input along each axis.", "input repeats axis?",
          {list_at("repeats", 1), attr::integer("axis").or_input(2).optional()})
      .composite(tile)
      .sample({floats({3, 5}), all_equal({2}, 2)}, {{"repeats", Axes{2, 2}}});
  declare(registry, "Concat", "Joins arrays along an axis.", "inputs...", {attr::integer("axis")})
      .composite([](const Inputs& x, const Call& call) { return concat(x.all, call.integer("axis")); })
      .sample({floats({3, 5}), floats({3, 2})}, {{"axis", 1}});
  declare(registry, "Split", "Cuts an axis into parts of given or equal sizes.", "input split?",
          {list_at("split", 1).optional(), attr::integer("axis", 0), attr::integer("num_outputs").optional(),
           attr::integer("output_count")})
      .composite(split)
      .sample({floats({3, 5})}, {{"axis", 1}, {"output_count", 2}});
  declare(registry, "Slice", "A strided range of each of some axes.", "data starts? ends? axes? steps?",
          {list_at("starts", 1), list_at("ends", 2), list_at("axes", 3).optional(), list_at("steps", 4).optional()})
      .composite(onnx_slice)
      .sample({floats({4, 5})}, {{"starts", Axes{1, -1}}, {"ends", Axes{3, 0}}, {"steps", Axes{1, -2}}});
  declare(registry, "Pad", "Pads with a constant, a reflection, the edge or the other end.",
          "data pads? constant_value? axes?",
          {list_at("pads", 1), list_at("axes", 3).optional(), attr::text("mode", "constant"), attr::number("value", 0)})
      .composite(pad)
      .sample({floats({3, 5})}, {{"pads", Axes{1, 0, 0, 2}}})
      .sample({floats({3, 5})}, {{"pads", Axes{1, 0, 0, 2}}, {"mode", "reflect"}});
  declare(registry, "CenterCropPad", "Crops or pads to a shape, evenly at both ends.", "input shape",
          {list_at("shape", 1), attr::integers("axes").optional()})
      .composite(center_crop_pad)
      .sample({floats({3, 6}), all_equal({2}, 4)}, {{"shape", Shape{4, 4}}});
  declare(registry, "DepthToSpace", "Moves channels into square blocks of pixels.", "input",
          {attr::integer("blocksize"), attr::text("mode", "DCR")})
      .composite(depth_to_space)
      .sample({floats({1, 8, 3, 5})}, {{"blocksize", 2}});
  declare(registry, "SpaceToDepth", "Moves square blocks of pixels into channels.", "input",
          {attr::integer("blocksize"), attr::text("mode", "DCR")})
      .composite(space_to_depth)
      .sample({floats({1, 3, 4, 6})}, {{"blocksize", 2}});
}

}  // namespace ndg::core::onnx
