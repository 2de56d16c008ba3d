// im2col and col2im, the other ops that lay the windows of an image side by side, and upsampling.
#include "ops/families.h"
#include "ops/nd4j/binding.h"
#include "ops/nd4j/nn/windows.h"

namespace ndg::core {
namespace {

// Returns indices along a padded axis, as [window, count].
Var window_indices(Builder& builder, const Sliding& sliding, size_t axis, const Dim& count) {
  return expand(count_to(builder, sliding.window[axis]) * size_value(builder, sliding.dilations[axis]), 1) +
         count_to(builder, count) * size_value(builder, sliding.strides[axis]);
}

// Replaces the two spatial axes from `first` by [window rows, rows, window columns, columns].
Var patches(Var x, int64_t first, const Sliding& sliding, const Var& margin) {
  for (int64_t axis = 1; axis >= 0; --axis) {
    x = pad_axis(x, first + axis, sliding.before[axis], sliding.after[axis], margin);
    const Dim size = x.size(first + axis);
    require(size >= sliding.span(axis), "a window of {} with dilations {} does not fit a size of {} with its padding",
            sliding.window, sliding.dilations, size);
    x = take(x, window_indices(x.builder(), sliding, axis, (size - sliding.span(axis)) / sliding.strides[axis] + 1),
             first + axis);
  }
  return x;
}

Sliding sliding_over(const Var& image, int64_t first, const Call& call) {
  call.expect_rank(0, 4);
  return {call, slice(image.shape(), first, first + 2), per_axis(call, "window", 2, 1)};
}

// In the mode that keeps the size, ND4J's im2col and col2im still start at the padding that they are given.
Sliding from_given_padding(Sliding sliding, const Call& call) {
  if (call.integer("padding_mode") != 1) return sliding;
  const Dims given = per_axis(call, "padding", 2, 0);
  for (const size_t axis : {0, 1}) {
    sliding.after[axis] = sliding.after[axis] + sliding.before[axis] - given[axis];
    sliding.before[axis] = given[axis];
  }
  return sliding;
}

Var image_to_columns(const Inputs& x, const Call& call) {
  const Sliding sliding = from_given_padding(sliding_over(x[0], 2, call), call);
  return permute(patches(x[0], 2, sliding, number_like(x[0], call.scalar("margin"))), {0, 1, 2, 4, 3, 5});
}

Var columns_to_image(const Inputs& x, const Call& call) {
  call.expect_rank(0, 6);
  const Dims size = per_axis(call, "size", 2, 0);
  const Sliding sliding = from_given_padding({call, size, slice(x[0].shape(), 2, 4)}, call);
  Var result = permute(x[0], {0, 1, 2, 4, 3, 5});
  for (int64_t axis = 0; axis < 2; ++axis) {
    const Dim count = result.size(axis + 3);
    const Dim padded = max(sliding.before[axis] + size[axis], (count - 1) * sliding.strides[axis] + sliding.span(axis));
    const Dims shape =
        joined(joined(slice(result.shape(), 0, axis + 2), {padded}), slice(result.shape(), axis + 4, result.rank()));
    result = put(full(x.builder, {x[0].dtype(), shape}, 0), window_indices(x.builder, sliding, axis, count), result,
                 "add", axis + 2);
    result = narrow(result, axis + 2, sliding.before[axis], size[axis]);
  }
  return result;
}

Var extract_patches(const Inputs& x, const Call& call) {
  const Var all = permute(patches(x[0], 1, sliding_over(x[0], 1, call), {}), {0, 2, 4, 1, 3, 5});
  return reshape(all, joined(slice(all.shape(), 0, 3), {product(slice(all.shape(), 3, 6))}));
}

Var dilate(const Inputs& x, const Call& call) {
  call.expect_rank(0, 4);
  call.expect_rank(1, 3);
  call.expect_shape(1, {x[1].size(0), x[1].size(1), x[0].size(3)});
  require(x[1].size(0) * x[1].size(1) > 0, "input 'weights': expected a window, got the shape {}", x[1].shape());
  const Sliding sliding(call, slice(x[0].shape(), 1, 3), slice(x[1].shape(), 0, 2));
  const Var all = patches(x[0], 1, sliding, number_like(x[0], Scalar::lowest(x[0].dtype())));
  return reduce("reduce_max", all + expand(expand(x[1], 2), 1), {1, 3});
}

// ND4J gives the strides and the dilations for all four axes, as iargs or as inputs.
void bind_dilation_arguments(Nd4jCall& call) {
  if (call.inputs.size() != 4) return;
  call.take_input(3, "all_dilations");
  call.take_input(2, "all_strides");
}

Var dilate_as_nd4j(const Inputs& x, const Call& call) {
  static const OpDecl& spatial = *[] {
    auto* op = new OpDecl{.name = "dilation2d", .doc = {}, .input_specs = {"x", "weights"}};
    return &op->attributes({attr::integers("strides"), attr::integers("dilations"), attr::integer("padding_mode")})
                .composite(dilate);
  }();
  const auto middle = [&](const char* name) { return slice(per_axis(call, name, 4, 1), 1, 3); };
  const NamedAttributes named = {{"strides", middle("all_strides")},
                                 {"dilations", middle("all_dilations")},
                                 {"padding_mode", call.get("padding_mode")}};
  return x.builder.call(spatial, x.all, Attributes(spatial.attribute_specs, named)).front();
}

Vars max_pool_with_argmax(const Inputs& x, const Call& call) {
  const int64_t first = call.flag("channels_last") ? 1 : 2;
  const Sliding sliding = sliding_over(x[0], first, call);
  const Dims example = joined({1}, slice(x[0].shape(), 1, 4));
  const Var positions = reshape(count_to(x.builder, product(example)), example);
  const Var values = patches(x[0], first, sliding, number_like(x[0], Scalar::lowest(x[0].dtype())));
  const Var largest = reduce("reduce_max", values, {first, first + 2}, true);
  const Var candidates = compute(
      "indices of the largest",
      {values, largest, patches(positions, first, sliding, number_like(positions, Scalar::highest(DType::Int64)))},
      [](Terms& t) { return select((t[0] == t[1]) | is_nan(t[0]), t[2], std::numeric_limits<int64_t>::max()); });
  const Var found = reduce("reduce_min", candidates, {first, first + 2});
  return {reshape(largest, found.shape()), cast(found, call.dtype("dtype"))};
}

void declare_upsampling(Registry& registry, int axes) {
  OpDecl& op = registry.declare(fmt::format("upsampling{}d", axes),
                                fmt::format("Each pixel, repeated along {} spatial axes.", axes));
  if (axes == 2) op.also({"upsampling"});
  op.inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("factors").iargs(0, axes), attr::flag("channels_first").iarg(axes)})
      .irregular_nd4j([](Nd4jCall& call) {
        // SameDiff's upsampling2d with one scale saves that alone, and is for images whose channels are first.
        if (call.iargs.size() == 1) call.iargs = {call.iargs[0], call.iargs[0], 1};
      })
      .composite([axes](const Inputs& x, const Call& call) {
        call.expect_rank(0, axes + 2);
        Dims spread = x[0].shape();
        Dims repeated = spread;
        Dims shape = spread;
        const Dims factors = per_axis(call, "factors", axes, 1);
        for (int axis = axes - 1; axis >= 0; --axis) {
          const int own = axis + (call.flag("channels_first") ? 2 : 1);
          spread.insert(spread.begin() + own + 1, 1);
          repeated.insert(repeated.begin() + own + 1, factors[axis]);
          shape[own] = shape[own] * factors[axis];
        }
        return reshape(broadcast_to(reshape(x[0], spread), repeated), shape);
      })
      .sample({SampleInput{Shape(axes + 2, 3)}}, {{"factors", axes == 2 ? Axes{2, 3} : Axes{2, 1, 3}}});
}

}  // namespace

void declare_nd4j_im2col(Registry& registry) {
  const SampleInput image{{2, 5, 7, 6}};
  declare_nd4j_window(registry, "im2col",
                      "The windows of [batch, channels, rows, columns], as [batch, channels, window rows, window "
                      "columns, rows, columns]. In mode 1 too, the margin before each axis is the padding given.",
                      2)
      .inputs({"x"})
      .attributes({attr::number("margin", 0).targ(0)})
      .composite(image_to_columns)
      .sample({image}, {{"window", Axes{2, 3}}, {"strides", 2}, {"padding", 1}});

  registry.declare("col2im", "The adjoint of im2col: an image of some size, in which overlapping windows are added.")
      .inputs({"x"})
      .attributes({attr::integers("strides", 1).iargs(0, 2), attr::integers("padding", 0).iargs(2, 2),
                   attr::integers("size").iargs(4, 2), attr::integers("dilations", 1).iargs(6, 2),
                   attr::integer("padding_mode", 0).iarg(8)})
      .composite(columns_to_image)
      .sample({SampleInput{{2, 5, 3, 2, 4, 6}}}, {{"size", Axes{4, 7}}, {"padding", Axes{1, 0}}});

  registry
      .declare("extract_image_patches",
               "The windows of [batch, rows, columns, channels], each flattened into the last axis. padding_mode is 0 "
               "for none, and 1 for as much as keeps the size.")
      .inputs({"x"})
      .attributes({attr::integers("window").iargs(0, 2), attr::integers("strides", 1).iargs(2, 2),
                   attr::integers("dilations", 1).iargs(4, 2), attr::integer("padding_mode", 0).iarg(6)})
      .composite(extract_patches)
      .sample({image}, {{"window", Axes{2, 3}}, {"dilations", 2}, {"padding_mode", 1}});

  registry
      .declare(
          "dilation2d",
          "The largest sum of a pixel and its weight in each window of [batch, rows, columns, channels]. The "
          "strides and dilations are for all four axes. padding_mode is 0 for none, and 1 for as much as keeps the "
          "size.")
      .inputs({{"x", TypeSet::Floating}, {"weights", TypeSet::Floating}})
      .attributes({attr::integer("padding_mode", 0).iarg(0), attr::integers("all_dilations", 1).iargs(1, 4),
                   attr::integers("all_strides", 1).iargs(5, 4)})
      .irregular_nd4j(bind_dilation_arguments)
      .composite(dilate_as_nd4j)
      .sample({image, SampleInput{{2, 3, 6}}}, {{"padding_mode", 1}, {"all_strides", Axes{1, 2, 1, 1}}});

  declare_nd4j_window(
      registry, "max_pool_with_argmax",
      "maxpool2d, and the index in its example, in C order, of the first largest element of each window.", 2)
      .inputs({"x"})
      .attributes({attr::flag("channels_last").iarg(10), attr::dtype("dtype", DType::Int64).darg(0)})
      .composite(max_pool_with_argmax)
      .sample({image}, {{"window", 2}, {"strides", 2}, {"padding_mode", 1}, {"channels_last", true}});

  for (const int axes : {2, 3}) declare_upsampling(registry, axes);
}

}  // namespace ndg::core
