// Ops that read or write an image at a grid of positions: GridSample, AffineGrid, DeformConv and Col2Im.
#include "ops/axes.h"
#include "ops/onnx/vision/taps.h"

namespace ndg::core::onnx {
namespace {

enum Mode : size_t { Linear, Nearest, Cubic };
enum Padding : size_t { Zeros, Border, Reflection };

// The filter is Keys's, with a coefficient of -0.75.
Vars cubic_neighbours(const Var& coordinates) {
  return compute("cubic neighbours",
                 {expand(coordinates, -1), numbers(coordinates.builder(), {-1, 0, 1, 2}, coordinates.dtype())},
                 [](Terms& t) {
                   const Expr x = abs(t[0] - floor(t[0]) - t[1]);
                   return Exprs{floor(t[0]) + t[1],
                                select(x <= 1, (1.25 * x - 2.25) * x * x + 1, ((3.75 - 0.75 * x) * x - 6) * x + 3)};
                 });
}

// The mirrors are at the centres of the outer pixels if the corners are aligned, and otherwise at their outer edges.
Var brought_inside(const Var& positions, const Var& size, size_t padding, bool aligns) {
  if (padding == Zeros) return positions;
  if (padding == Border) return compute("border", {positions, size}, [](Terms& t) { return clamp(t[0], 0, t[1] - 1); });
  return compute("reflection", {positions, aligns ? size + -1 : size, number_like(size, aligns ? 0 : 0.5)},
                 [](Terms& t) {
                   const Expr folded = abs(t[0] + t[2]) % max(2 * t[1], 1);
                   return min(folded, 2 * t[1] - folded) - t[2];
                 });
}

Taps grid_taps(const Var& normalized, const Dim& length, const Call& call) {
  const size_t named = call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const size_t mode = std::array{Linear, Nearest, Cubic, Linear, Cubic}.at(named);
  const bool aligns = call.flag("align_corners");
  const Var size = cast(size_value(normalized.builder(), length), normalized.dtype());
  const Var coordinates = aligns ? (normalized + 1) * 0.5 * (size + -1) : ((normalized + 1) * size + -1) * 0.5;
  const Vars near = mode == Linear  ? linear_neighbours(coordinates)
                    : mode == Cubic ? cubic_neighbours(coordinates)
                                    : Vars{expand(invoke("rint", {coordinates}), -1), number_like(coordinates, 1)};
  const size_t padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  return taps_at(brought_inside(near[0], size, padding, aligns), near[1], length);
}

// The grid's last axis has x first, which is the image's last axis.
Var grid_sample(const Inputs& x, const Call& call) {
  constexpr int64_t kMaxAxes = 5;
  call.expect_rank_from(0, 3);
  const int64_t axes = x[0].rank() - 2;
  require(axes <= kMaxAxes, "input 'X': expected at most {} spatial axes, got {}", kMaxAxes, axes);
  call.expect_rank(1, x[0].rank());
  call.expect_shape(1, joined(joined({x[0].size(0)}, slice(x[1].shape(), 1, axes + 1)), {axes}));
  const Var grid = widened(x[1]);
  Taps taps = single_taps(along_axis(count_to(x.builder, x[0].size(0)), 0, axes + 1), grid.dtype());
  for (int64_t axis = 0; axis < axes; ++axis)
    taps = combined(taps, grid_taps(pick(grid, -1, axes - 1 - axis), x[0].size(axis + 2), call), x[0].size(axis + 2));
  const Var table = pixel_table(x[0]);
  if (is_floating(table.dtype())) return move_axis(sum_of_taps(table, taps), -1, 1);
  if (call.text("mode") == "nearest")
    return move_axis(take(pad_axis(table, 0, 0, 1), pick(taps.indices, -1, 0), 0), -1, 1);
  return move_axis(cast(sum_of_taps(cast(table, DType::Float64), taps), table.dtype()), -1, 1);
}

Var affine_grid(const Inputs& x, const Call& call) {
  const Dims& size = call.sizes("size");
  const int64_t axes = std::ssize(size) - 2;
  require(axes == 2 || axes == 3, "input 'size': expected 4 or 5 sizes, got {}", size);
  call.expect_shape(0, {size[0], axes, axes + 1});
  const Var theta = widened(x[0]);
  const Dims spatial = slice(size, 2, axes + 2);
  Vars coordinates;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const Var steps = cast(count_to(x.builder, spatial[axis]), theta.dtype()) * 2;
    const bool aligns = call.flag("align_corners");
    const Var span = cast(size_value(x.builder, aligns ? max(spatial[axis] - 1, 1) : spatial[axis]), theta.dtype());
    coordinates.push_back(broadcast_to(along_axis((aligns ? steps : steps + 1) / span + -1, axis, axes), spatial));
  }
  coordinates.push_back(full(x.builder, {theta.dtype(), spatial}, 1));
  const Var grid = matmul(with_axes_merged(stack(coordinates, axes), 0, axes), transpose_matrices(theta));
  return cast(with_axis_split(grid, 1, spatial), x[0].dtype());
}

// These are the places at which a window slides over an image.
struct Windows {
  Windows(const Call& call, const Dims& image, Dims sizes)
      : window(std::move(sizes)),
        strides(per_axis(call, "strides", image.size(), 1)),
        dilations(per_axis(call, "dilations", image.size(), 1)),
        pads(per_axis(call, "pads", 2 * image.size(), 0)) {
    require(window.size() == image.size(), "expected a window of {} sizes, got {}", image.size(), window);
    for (size_t axis = 0; axis < image.size(); ++axis) {
      const Dim room = image[axis] + pads[axis] + pads[axis + image.size()] - (window[axis] - 1) * dilations[axis] - 1;
      require(window[axis] > 0 && room >= 0, "a window of {} does not fit the image {} with its padding", window,
              image);
      counts.push_back(room / strides[axis] + 1);
    }
  }

  // Returns the coordinate along an axis of each element of each window, as [elements, windows].
  Var coordinates(Builder& builder, int64_t axis) const {
    const int64_t axes = std::ssize(window);
    const auto steps = [&](const Dim& count, const Dim& step, int64_t along) {
      return along_axis(count_to(builder, count) * size_value(builder, step), along, 2 * axes);
    };
    const Var sum = steps(window[axis], dilations[axis], axis) + steps(counts[axis], strides[axis], axes + axis) -
                    size_value(builder, pads[axis]);
    return reshape(broadcast_to(sum, joined(window, counts)), {product(window), product(counts)});
  }

  Dims window;
  Dims strides;
  Dims dilations;
  Dims pads;
  Dims counts;
};

// The samples take the place of im2col's elements. Each group of channels that shares its offsets is an image.
Var deformable_conv(const Inputs& x, const Call& call) {
  enum : size_t { Image, Weights, Offsets, Bias, Mask };
  call.expect_rank_from(Image, 3);
  call.expect_rank(Weights, x[Image].rank());
  const int64_t axes = x[Image].rank() - 2;
  const Dims image = slice(x[Image].shape(), 2, axes + 2);
  const Windows windows(call, image, slice(x[Weights].shape(), 2, axes + 2));
  const Dim batch = x[Image].size(0);
  const Dim channels = x[Image].size(1);
  const Dim& sets = call.size("offset_group");
  const Dim& groups = call.size("group");
  require(sets > 0 && channels / sets * sets == channels, "attribute 'offset_group': expected a divisor of {}, got {}",
          channels, sets);
  require(groups > 0 && x[Weights].size(1) * groups == channels, "input 'X': expected {} channels, got {}",
          x[Weights].size(1) * groups, channels);
  const Dim elements = product(windows.window);
  const Dim places = product(windows.counts);
  call.expect_shape(Offsets, joined({batch, sets * elements * axes}, windows.counts));
  const Var offsets = reshape(widened(x[Offsets]), {batch * sets, elements, axes, places});

  Taps taps = single_taps(along_axis(count_to(x.builder, batch * sets), 0, 3), offsets.dtype());
  if (x[Mask]) {
    call.expect_shape(Mask, joined({batch, sets * elements}, windows.counts));
    taps.weights = reshape(widened(x[Mask]), {batch * sets, elements, places, 1});
  }
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Vars near = linear_neighbours(pick(offsets, 2, axis) + windows.coordinates(x.builder, axis));
    taps = combined(taps, taps_at(near[0], near[1], image[axis]), image[axis]);
  }
  const Var samples = sum_of_taps(pixel_table(reshape(x[Image], joined({batch * sets, channels / sets}, image))), taps);
  const Dim depth = channels / groups * elements;
  const Dim filters = x[Weights].size(0);
  const Var result = reshape(matmul(reshape(x[Weights], {groups, filters / groups, depth}),
                                    reshape(move_axis(samples, -1, 1), {batch, groups, depth, places})),
                             joined({batch, filters}, windows.counts));
  return x[Bias] ? result + along_axis(x[Bias], 1, result.rank()) : result;
}

// What falls in the padding is added to one more pixel, which is then dropped.
Var col2im(const Inputs& x, const Call& call) {
  call.expect_rank(0, 3);
  const Dims& image = call.sizes("image_shape");
  check_shape(image);
  const Windows windows(call, image, call.sizes("block_shape"));
  const Dim elements = product(windows.window);
  const Dims leading = {x[0].size(0), x[0].size(1) / elements};
  call.expect_shape(0, {leading[0], leading[1] * elements, product(windows.counts)});
  Taps taps = single_taps(full(x.builder, {DType::Int64, {1, 1}}, 0), DType::Float32);
  for (int64_t axis = 0; axis < std::ssize(image); ++axis)
    taps = combined(taps, taps_at(expand(windows.coordinates(x.builder, axis), -1), taps.weights, image[axis]),
                    image[axis]);
  const Var sums = put(full(x.builder, {x[0].dtype(), joined(leading, {product(image) + 1})}, 0),
                       pick(taps.indices, -1, 0), with_axis_split(x[0], 1, {leading[1], elements}), "add", 2);
  return reshape(narrow(sums, 2, 0, product(image)), joined(leading, image));
}

}  // namespace

void declare_grids(Registry& registry) {
  const AttributeSpec aligns = attr::flag("align_corners");
  declare(registry, "GridSample", "An image, interpolated at a grid of coordinates from -1 to 1.", "X grid",
          {aligns, attr::text("mode", "linear"), attr::text("padding_mode", "zeros")})
      .composite(grid_sample)
      .sample({floats({2, 3, 4, 5}), floats({2, 3, 6, 2}, -1.2, 1.2)})
      .sample({floats({2, 3, 4, 5}), floats({2, 3, 6, 2}, -2, 2)}, {{"mode", "cubic"}, {"padding_mode", "reflection"}});
  declare(registry, "AffineGrid", "The grid for GridSample that each affine matrix makes.", "theta size",
          {aligns, attr::integers("size").or_input(1)})
      .composite(affine_grid)
      .sample({floats({3, 2, 3}), all_equal({4}, 3)}, {{"size", Shape{3, 3, 3, 3}}});

  const std::initializer_list<AttributeSpec> window = {attr::integers("strides", 1), attr::integers("dilations", 1),
                                                       attr::integers("pads", 0)};
  declare(registry, "DeformConv", "Convolution whose windows read the image at learnt offsets.", "X W offset B? mask?",
          window)
      .attributes(
          {attr::integers("kernel_shape").optional(), attr::integer("group", 1), attr::integer("offset_group", 1)})
      .composite(deformable_conv)
      .sample({floats({2, 4, 4, 5}), floats({3, 4, 2, 2}), floats({2, 16, 3, 4}, 0.2, 0.8), floats({3}),
               floats({2, 8, 3, 4}, 0, 1)},
              {{"offset_group", 2}});
  declare(registry, "Col2Im", "An image in which the overlapping blocks that are the columns are added.",
          "input image_shape block_shape", window)
      .attributes({attr::integers("image_shape").or_input(1), attr::integers("block_shape").or_input(2)})
      .composite(col2im)
      .sample({floats({2, 8, 9}), all_equal({2}, 4), all_equal({2}, 2)},
              {{"image_shape", Shape{4, 4}}, {"block_shape", Shape{2, 2}}});
}

}  // namespace ndg::core::onnx
