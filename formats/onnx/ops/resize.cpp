// Resize and Upsample, one axis at a time.
#include <cmath>

#include "formats/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

struct Stretch {
  int64_t axis;
  int64_t old_size;
  int64_t size;
  double scale;
  double crop_start = 0;
  double crop_end = 1;
};

// Before opset 11 the second input is the scales, and since then it is the region to crop.
bool is_old(const Call& call) { return call.integer("opset") < 11; }

std::vector<Stretch> stretches_of(const Var& x, const Call& call) {
  const Axes axes = call.has("axes") ? call.integers("axes") : all_axes(x.rank());
  const std::vector<double>& scales = call.numbers(is_old(call) && call.numbers("scales").empty() ? "roi" : "scales");
  const Axes sizes = call.integers("sizes");
  require((scales.empty() ? sizes.size() : scales.size()) == axes.size(), "expected {} scales or sizes, got {} and {}",
          axes.size(), scales, sizes);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = checked_axis(axes[i], x.rank());
    const int64_t old_size = x.size(axis).value();
    const double scale = scales.empty()
                             ? static_cast<double>(sizes[i]) / static_cast<double>(std::max<int64_t>(old_size, 1))
                             : scales[i];
    require(scale >= 0, "expected scales and sizes of 0 or more, got {} and {}", scales, sizes);
    Stretch& stretch = stretches.emplace_back(
        axis, old_size, scales.empty() ? sizes[i] : Scalar(scale * static_cast<double>(old_size)).to_int64(), scale);
    if (const std::vector<double>& roi = call.numbers("roi"); !is_old(call) && roi.size() == 2 * axes.size())
      std::tie(stretch.crop_start, stretch.crop_end) = std::pair(roi[i], roi[axes.size() + i]);
  }
  const size_t policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || !scales.empty() || stretches.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& stretch : stretches) {
    stretch.scale = (policy == 1 ? least : most).scale;
    stretch.size = Scalar(stretch.scale * static_cast<double>(stretch.old_size) + 0.5).to_int64();
  }
  return stretches;
}

enum Mapping : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixel,
  TfCrop
};

size_t mapping_of(const Call& call) {
  return is_old(call) ? size_t{Asymmetric}
                      : call.choice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

// Where each element of the result lies in the input. It divides last, so that ties stay exact.
Var source_places(Builder& builder, const Stretch& stretch, size_t mapping) {
  const Var places = cast(count_to(builder, stretch.size), DType::Float64);
  const auto divided = [](const Var& x, double by) { return invoke("div_scalar", {x}, {{"scalar", by}}); };
  const auto last = static_cast<double>(stretch.old_size - 1);
  const auto steps = static_cast<double>(stretch.size - 1);
  const double width = stretch.scale * static_cast<double>(stretch.old_size);
  Var centres = divided(places + 0.5, stretch.scale);
  switch (mapping) {
    case HalfPixelSymmetric: return centres + ((last + 1) / 2 * (1 - static_cast<double>(stretch.size) / width) - 0.5);
    case PytorchHalfPixel: return stretch.size > 1 ? centres + -0.5 : places;
    case AlignCorners: return stretch.size > 1 ? divided(places * last, steps) : places;
    case Asymmetric: return divided(places, stretch.scale);
    case TfHalfPixel: return centres;
    case TfCrop:
      if (stretch.size == 1) return places + (stretch.crop_start + stretch.crop_end) / 2 * last;
      return divided(places * ((stretch.crop_end - stretch.crop_start) * last), steps) + stretch.crop_start * last;
    default: return centres + -0.5;
  }
}

Var nearest(const Var& x, const Var& places, const Stretch& stretch, const Call& call) {
  constexpr size_t kFloor = 2;
  constexpr size_t kCeil = 3;
  const size_t rounding =
      is_old(call) ? (stretch.scale < 1 ? kCeil : kFloor)
                   : call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  constexpr std::array kShifts = {-0.5, 0.5, 0.0, 0.0};
  const Var whole = invoke(rounding == 0 || rounding == kCeil ? "ceil" : "floor", {places + kShifts.at(rounding)});
  return take(x, cast(invoke("clipbyvalue", {whole}, {{"low", 0}, {"high", stretch.old_size - 1}}), DType::Int64),
              stretch.axis);
}

Var resize(const Inputs& x, const Call& call) {
  const bool interpolates = call.choice("mode", {"nearest", "linear", "cubic"}) > 0;
  const size_t mapping = mapping_of(call);
  Var result = interpolates ? cast(x[0], compute_type(floating(x[0].dtype()))) : x[0];
  Var is_inside;
  for (const Stretch& stretch : stretches_of(x[0], call)) {
    if (stretch.scale == 1 && stretch.size == stretch.old_size && mapping != TfCrop) continue;
    const Var places = source_places(x.builder, stretch, mapping);
    result = !interpolates ? nearest(result, places, stretch, call)
                           : invoke("resample", {result, places},
                                    {{"axis", stretch.axis},
                                     {"filter", call.get("mode")},
                                     {"width", call.flag("antialias") ? std::max(1.0, 1 / stretch.scale) : 1.0},
                                     {"cubic_coefficient", call.get("cubic_coeff_a")},
                                     {"exclude_outside", call.get("exclude_outside")}});
    if (mapping != TfCrop) continue;
    const Var clamped = invoke("clipbyvalue", {places}, {{"low", 0}, {"high", stretch.old_size - 1}});
    const Var here = along_axis(invoke("equals", {places, clamped}), stretch.axis, result.rank());
    is_inside = is_inside ? invoke("boolean_and", {is_inside, here}) : here;
  }
  if (is_inside) result = select(is_inside, result, number_like(result, call.scalar("extrapolation_value")));
  return cast(is_floating(x[0].dtype()) || !interpolates ? result : invoke("rint", {result}), x[0].dtype());
}

}  // namespace

void declare_resize(Registry& ops) {
  const std::vector<double> none;
  for (const char* name : {"Resize", "Upsample"}) {
    declare(
        ops, name, "X roi? scales? sizes?",
        {attr::numbers("roi", none).or_input(1), attr::numbers("scales", none).or_input(2),
         attr::integers("sizes", Axes()).or_input(3), attr::integers("axes").optional(), attr::text("mode", "nearest"),
         attr::text("coordinate_transformation_mode", "half_pixel"), attr::text("nearest_mode", "round_prefer_floor"),
         attr::text("keep_aspect_ratio_policy", "stretch"), attr::flag("antialias"), attr::flag("exclude_outside"),
         attr::number("cubic_coeff_a", -0.75), attr::number("extrapolation_value", 0), attr::integer("opset")})
        .composite(resize);
  }
}

}  // namespace ndg::core::onnx
