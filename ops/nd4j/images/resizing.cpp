// Images of [batch, rows, columns, channels] at another size, with TensorFlow's conventions.
#include <cmath>

#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/binding.h"

namespace ndg::core {
namespace {

// These are in the order of ND4J's numbers.
enum Method : int64_t { Bilinear, Nearest, Bicubic, Area, Gaussian, Lanczos3, Lanczos5, Mitchell };
constexpr std::array kFilters = {"linear", "", "cubic", "box", "gaussian", "lanczos3", "lanczos5", "mitchell"};

// Says where in the old image a new pixel lies: at its index times the scale, or with its centre there. The last mode
// counts from the image's edge, and not from the first pixel's centre.
enum Coordinates : int64_t { Asymmetric, HalfPixel, HalfPixelFromEdge };
enum Rounding : int64_t { Down, HalfDown, HalfUp, Up };
enum class Aspect : uint8_t { Free, KeptByRows, KeptWithinSize };

Shape with_aspect(Aspect aspect, const Shape& size, const Shape& old) {
  if (aspect == Aspect::Free || old[0] == 0 || old[1] == 0) return size;
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  if (aspect == Aspect::KeptByRows)
    return {size[0], Scalar(std::ceil(static_cast<double>(size[0]) / ratio(old[0], old[1]))).to_int64()};
  const double factor = std::min(ratio(size[0], old[0]), ratio(size[1], old[1]));
  const auto scaled = [&](int64_t each) { return Scalar(std::round(factor * static_cast<double>(each))).to_int64(); };
  return {scaled(old[0]), scaled(old[1])};
}

Var rounded(const Var& positions, Rounding rounding) {
  if (rounding == Down || rounding == Up) return invoke(rounding == Down ? "floor" : "ceil", {positions});
  const Var wide = cast(positions, DType::Float64);
  return rounding == HalfUp ? invoke("floor", {wide + 0.5}) : invoke("ceil", {wide + -0.5});
}

struct Resizing {
  Method method;
  bool aligns_corners = false;
  Coordinates coordinates = Asymmetric;
  Rounding rounding = Down;
  bool excludes_outside = false;
  bool antialiases = false;
  double cubic_coefficient = -0.75;
  bool keeps_floats = false;  // Otherwise every method but the nearest gives float32.

  // Which pixel is nearest, or which weights a cubic gets, depends on rounding, so scales are float32 as TensorFlow's
  // are.
  Var along(const Var& x, int64_t axis, int64_t size) const {
    const int64_t old_size = x.size(axis).value();
    require(old_size > 0 || size == 0, "input 'x': expected an image with pixels, got the shape {}", x.shape());
    const int64_t gap = aligns_corners && size > 1 ? 1 : 0;
    const double scale = static_cast<double>(old_size - gap) / static_cast<double>(std::max<int64_t>(size - gap, 1));
    const bool is_rounded = method == Nearest || (method == Bicubic && !antialiases);
    const Var steps = cast(count_to(x.builder(), size), is_rounded ? DType::Float32 : DType::Float64);
    Var positions = (coordinates != Asymmetric ? steps + 0.5 : steps) * scale;
    if (coordinates == HalfPixel) positions = positions + -0.5;
    if (method == Nearest) {
      const Var nearest = cast(rounded(positions, rounding), DType::Int64);
      return take(x, invoke("clipbyvalue", {nearest}, {{"low", 0}, {"high", old_size - 1}}), axis);
    }
    // TensorFlow looks a cubic's weights up in a table of this many steps.
    if (is_rounded) positions = invoke("rint", {positions * 1024}) * (1.0 / 1024);
    const double width = method == Area ? std::max(scale, 0x1p-16) : antialiases ? std::max(scale, 1.0) : 1;
    return invoke("resample", {x, positions},
                  {{"axis", axis},
                   {"filter", kFilters.at(method)},
                   {"width", width},
                   {"cubic_coefficient", cubic_coefficient},
                   {"exclude_outside", excludes_outside}});
  }

  Var apply(const Var& images, const Call& call, Aspect aspect = Aspect::Free) const {
    require(images.rank() == 3 || images.rank() == 4, "input 'x': expected rank 3 or 4, got the shape {}",
            images.shape());
    const Shape old = to_shape(slice(images.shape(), images.rank() - 3, images.rank() - 1));
    const Shape size = with_aspect(aspect, to_shape(per_axis(call, "size", 2, 0)), old);
    if (method == Nearest && size == old) return invoke("contiguous", {images});
    const DType dtype = method == Nearest ? images.dtype() : keeps_floats ? floating(images.dtype()) : DType::Float32;
    const Var wide = method == Nearest ? images : cast(images, compute_type(floating(images.dtype())));
    // The columns are the slower axis, so they are resized while the rows are fewer.
    const int64_t rows = images.rank() - 3;
    return cast(size[0] < old[0] ? along(along(wide, rows, size[0]), rows + 1, size[1])
                                 : along(along(wide, rows + 1, size[1]), rows, size[0]),
                dtype);
  }
};

template <typename Mode>
Mode mode_of(const Call& call, const char* attribute, Mode last) {
  const int64_t mode = call.integer(attribute);
  require(mode >= 0 && mode <= last, "attribute '{}': expected 0 to {}, got {}", attribute, int64_t{last}, mode);
  return static_cast<Mode>(mode);
}

Resizing as_tensorflow_1(Method method, bool aligns_corners, bool has_half_pixels) {
  require(!aligns_corners || !has_half_pixels, "align_corners and half_pixel_centers may not both be set");
  const Coordinates centred = method == Nearest ? HalfPixelFromEdge : HalfPixel;
  return {.method = method,
          .aligns_corners = aligns_corners,
          .coordinates = has_half_pixels || method == Area ? centred : Asymmetric,
          .rounding = aligns_corners ? HalfUp : Down,
          .excludes_outside = has_half_pixels && method != Area,
          .cubic_coefficient = has_half_pixels ? -0.5 : -0.75};
}

Resizing as_tensorflow_2(const Call& call) {
  Resizing how = as_tensorflow_1(mode_of(call, "method", Mitchell), false, true);
  how.antialiases = call.flag("antialias");
  how.cubic_coefficient = call.number("cubic_coefficient");
  how.excludes_outside = how.excludes_outside && call.flag("exclude_outside");
  if (call.has("coordinates")) how.coordinates = mode_of(call, "coordinates", HalfPixelFromEdge);
  if (call.has("rounding")) how.rounding = mode_of(call, "rounding", Up);
  const bool has_choices = how.method == Nearest || (how.method == Bicubic && !how.antialiases);
  require(has_choices || (how.coordinates == HalfPixel && call.flag("exclude_outside")),
          "only the methods nearest, and bicubic without antialias, may set coordinates or exclude_outside");
  return how;
}

// With no input for the size, its two numbers come before the method.
void bind_size(Nd4jCall& call) {
  if (call.inputs.size() != 1 || call.iargs.size() < 2) return;
  call.named.emplace_back("size", Axes{call.iargs[0], call.iargs[1]});
  call.iargs.erase(call.iargs.begin(), call.iargs.begin() + 2);
}

OpDecl& declare_resize(Registry& registry, const char* name, const char* doc, AttributeSpec size) {
  return registry.declare(name, fmt::format("Images of [batch, rows, columns, channels] at another size, {}", doc))
      .inputs({"x"})
      .attributes({std::move(size).or_input(1)})
      .sample({SampleInput{{2, 4, 7, 3}}}, {{"size", Axes{6, 5}}});
}

void declare_one_method(Registry& registry, const char* name, const char* doc, Method method) {
  const AttributeSpec size = attr::integers("size");
  OpDecl& op = declare_resize(registry, name, doc, method == Bicubic ? size : AttributeSpec(size).iargs(0, 2));
  op.attributes({attr::flag("align_corners").barg(0)});
  if (method != Area) op.attributes({attr::flag("half_pixel_centers").barg(1)});
  op.composite([method](const Inputs& x, const Call& call) {
    Resizing how =
        as_tensorflow_1(method, call.flag("align_corners"), method != Area && call.flag("half_pixel_centers"));
    how.keeps_floats = method == Bilinear;
    return how.apply(x[0], call);
  });
}

// Returns [boxes, size] positions between the edges in two columns of the boxes. A single sample is taken at their
// middle.
Var positions_in_boxes(const Var& boxes, int64_t axis, const Dim& size, const Dim& extent) {
  Builder& builder = boxes.builder();
  return compute("positions in boxes",
                 {narrow(boxes, 1, axis, 1), narrow(boxes, 1, axis + 2, 1), count_to(builder, size),
                  size_value(builder, size - 1), size_value(builder, extent - 1)},
                 [](Terms& t) {
                   const Expr fraction = select(t[3] > 0, cast(t[2], t[0].dtype()) / max(t[3], 1), 0.5);
                   return (t[0] * (1 - fraction) + t[1] * fraction) * t[4];
                 });
}

Var crop_and_resize(const Inputs& x, const Call& call) {
  call.expect_rank(0, 4);
  const Var indices = flat(x[2]);
  call.expect_shape(1, {indices.size(0), 4});
  const Dims size = per_axis(call, "size", 2, 0);
  const bool is_nearest = mode_of(call, "method", Nearest) == Nearest;
  const DType dtype = floating(x[0].dtype());
  const Var boxes = cast(x[1], compute_type(dtype));
  const Var images = expand(expand(take(count_to(x.builder, x[0].size(0)), indices, 0), 1), 1);
  const Var pixels = reshape(x[0], {product(slice(x[0].shape(), 0, 3)), x[0].size(3)});
  // These are the two neighbours, the second's weight, and whether the position is in the image.
  std::array<Vars, 2> taps;
  for (const int64_t axis : {0, 1}) {
    const Var positions = positions_in_boxes(boxes, axis, size[axis], x[0].size(axis + 1));
    taps.at(axis) = compute(
        "neighbours", {expand(positions, 2 - axis), size_value(x.builder, x[0].size(axis + 1) - 1)}, [](Terms& t) {
          const Expr first = clamp(cast(floor(t[0]), DType::Int64), 0, t[1]);
          return Exprs{first, min(first + 1, t[1]), t[0] - floor(t[0]), (t[0] >= 0) & (t[0] <= t[1])};
        });
  }
  const auto lerp = [&](const Var& first, const Var& second, const Var& weight) {
    const Var share = expand(weight, -1);
    return is_nearest ? select(invoke("lessthan_scalar", {share}, {{"scalar", 0.5}}), first, second)
                      : first + (second - first) * share;
  };
  const auto along_row = [&](const Var& row) {
    const Var start = (images * size_value(x.builder, x[0].size(1)) + row) * size_value(x.builder, x[0].size(2));
    const auto at = [&](const Var& column) { return cast(take(pixels, start + column, 0), boxes.dtype()); };
    return lerp(at(taps[1][0]), at(taps[1][1]), taps[1][2]);
  };
  const Var interpolated = lerp(along_row(taps[0][0]), along_row(taps[0][1]), taps[0][2]);
  const Var is_inside = expand(invoke("boolean_and", {taps[0][3], taps[1][3]}), -1);
  return cast(select(is_inside, interpolated, number_like(interpolated, call.scalar("outside"))), dtype);
}

}  // namespace

void declare_nd4j_resizing(Registry& registry) {
  declare_one_method(registry, "resize_bilinear", "by linear interpolation.", Bilinear);
  declare_one_method(registry, "resize_nearest_neighbor", "from the nearest pixels.", Nearest);
  declare_one_method(registry, "resize_bicubic", "by cubic interpolation, as float32.", Bicubic);
  declare_one_method(registry, "resize_area", "as the mean of the area that each pixel covers, in float32.", Area);

  declare_resize(registry, "resize_images",
                 "as TensorFlow 1 resizes. The methods from 0 are bilinear, nearest, bicubic and area. All but nearest "
                 "give float32. With keep_aspect, the columns follow from the rows.",
                 attr::integers("size"))
      .attributes({attr::integer("method", 0).iarg(0).or_input(2), attr::flag("align_corners").barg(0),
                   attr::flag("keep_aspect").barg(1)})
      .irregular_nd4j(bind_size)
      .composite([](const Inputs& x, const Call& call) {
        return as_tensorflow_1(mode_of(call, "method", Area), call.flag("align_corners"), false)
            .apply(x[0], call, call.flag("keep_aspect") ? Aspect::KeptByRows : Aspect::Free);
      });
  declare_resize(
      registry, "image_resize",
      "as TensorFlow 2 resizes. The methods from 0 are bilinear, nearest, bicubic, area, Gaussian, Lanczos 3, "
      "Lanczos 5 and Mitchell. All but nearest give float32. With keep_aspect, the size is a bound. For a scale s, "
      "coordinates from 0 put pixel i at i s, (i + 0.5) s - 0.5 and (i + 0.5) s. The roundings of nearest from 0 are "
      "down, halves down, halves up and up.",
      attr::integers("size"))
      .attributes({attr::integer("method", 0).iarg(0), attr::flag("keep_aspect").barg(0),
                   attr::flag("antialias").barg(1), attr::number("cubic_coefficient", -0.5).targ(0),
                   attr::flag("exclude_outside", true).barg(2), attr::integer("coordinates").iarg(1).optional(),
                   attr::integer("rounding").iarg(2).optional()})
      .composite([](const Inputs& x, const Call& call) {
        return as_tensorflow_2(call).apply(x[0], call,
                                           call.flag("keep_aspect") ? Aspect::KeptWithinSize : Aspect::Free);
      })
      .sample({SampleInput{{9, 7, 3}}}, {{"size", Axes{4, 9}}, {"method", 5}, {"antialias", true}});

  registry
      .declare("crop_and_resize",
               "For each box of top, left, bottom and right, as fractions, that part of its image at some size. method "
               "is 0 for bilinear and 1 for nearest.")
      .inputs({"x", {"boxes", TypeSet::Floating}, {"images", TypeSet::Integer}})
      .attributes(
          {attr::integers("size").or_input(3), attr::integer("method", 0).iarg(0), attr::number("outside", 0).targ(0)})
      .composite(crop_and_resize)
      .sample({SampleInput{{2, 6, 7, 3}}, SampleInput{{5, 4}, -0.1, 1.1}, SampleInput{{5}, 0, 2, DType::Int32}},
              {{"size", Axes{3, 4}}});
}

}  // namespace ndg::core
