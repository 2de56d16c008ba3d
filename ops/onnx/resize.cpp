// Resize and Upsample work on one axis at a time. A scale is a float32, and is worked with as one, as PyTorch and ONNX
// Runtime do: 10 times 0.7 is then 7, and not 6.9999999. Positions that follow from sizes are exact.
#include <cmath>

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

struct Stretch {
  int64_t axis;
  int64_t old_size;
  int64_t size;
  float scale;
  bool has_exact_scale;  // This says that the true scale is size / old_size, which `scale` only comes near.
  double crop_start = 0;
  double crop_end = 1;
};

// Before opset 11 the second input is the scales, and since then it is the region to crop.
bool is_old(const Call& call) { return call.integer("opset") < 11; }

// float32 would round a size that is past 2^24, even at a scale of 1.
double scaled(int64_t size, float scale) {
  const double exact = static_cast<double>(size) * scale;
  return std::max(static_cast<double>(size), exact) < 0x1p24 ? static_cast<float>(exact) : exact;
}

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
    const float scale = scales.empty()
                            ? static_cast<float>(sizes[i]) / static_cast<float>(std::max<int64_t>(old_size, 1))
                            : static_cast<float>(scales[i]);
    require(scale >= 0, "expected scales and sizes of 0 or more, got {} and {}", scales, sizes);
    Stretch& stretch = stretches.emplace_back(
        axis, old_size, scales.empty() ? sizes[i] : Scalar(scaled(old_size, scale)).to_int64(), scale, scales.empty());
    if (const std::vector<double>& roi = call.numbers("roi"); !is_old(call) && roi.size() == 2 * axes.size())
      std::tie(stretch.crop_start, stretch.crop_end) = std::pair(roi[i], roi[axes.size() + i]);
  }
  const size_t policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || !scales.empty() || stretches.empty()) return stretches;
  const auto [smallest, largest] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& stretch : stretches) {
    stretch.scale = (policy == 1 ? smallest : largest).scale;
    stretch.has_exact_scale = false;
    stretch.size = Scalar(scaled(stretch.old_size, stretch.scale) + 0.5).to_int64();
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

// Returns where each element of the result lies in the input. The division comes last, so that ties stay exact.
Var source_positions(Builder& builder, const Stretch& stretch, size_t mapping, bool is_float64) {
  const bool is_wide = is_float64 || stretch.has_exact_scale || std::max(stretch.size, stretch.old_size) > 1 << 22;
  const Var positions =
      cast(count_to(builder, stretch.size), is_wide && mapping != TfCrop ? DType::Float64 : DType::Float32);
  const auto divided = [](const Var& x, double by) { return invoke("div_scalar", {x}, {{"scalar", by}}); };
  const auto size = static_cast<double>(stretch.size);
  const auto last = static_cast<double>(stretch.old_size - 1);
  const auto unscaled = [&](const Var& x) {
    return stretch.has_exact_scale ? divided(x * (last + 1), size) : divided(x, stretch.scale);
  };
  switch (mapping) {
    case HalfPixelSymmetric: {
      const auto share =
          static_cast<float>(stretch.has_exact_scale ? 1 : size / scaled(stretch.old_size, stretch.scale));
      return cast(unscaled(cast(positions, DType::Float64) + 0.5) + ((last + 1) / 2 * (1 - share) - 0.5),
                  positions.dtype());
    }
    case PytorchHalfPixel: return stretch.size > 1 ? unscaled(positions + 0.5) + -0.5 : positions;
    case AlignCorners: return stretch.size > 1 ? divided(positions * last, size - 1) : positions;
    case Asymmetric: return unscaled(positions);
    case TfHalfPixel: return unscaled(positions + 0.5);
    case TfCrop:
      if (stretch.size == 1) return positions + (stretch.crop_start + stretch.crop_end) / 2 * last;
      return divided(positions * (stretch.crop_end - stretch.crop_start) * last, size - 1) + stretch.crop_start * last;
    default: return unscaled(positions + 0.5) + -0.5;
  }
}

Var nearest(const Var& x, const Var& positions, const Stretch& stretch, const Call& call) {
  constexpr size_t kFloor = 2;
  constexpr size_t kCeil = 3;
  const size_t rounding =
      is_old(call) ? (stretch.scale < 1 ? kCeil : kFloor)
                   : call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  // As in ONNX Runtime, a position that rounding has moved this little from half way is still a tie.
  constexpr double kHalf = 0.5 + 1e-6;
  constexpr std::array kShifts = {-kHalf, kHalf, 0.0, 0.0};
  const Var whole = invoke(rounding == 0 || rounding == kCeil ? "ceil" : "floor",
                           {cast(positions, DType::Float64) + kShifts.at(rounding)});
  return take(x, cast(invoke("clipbyvalue", {whole}, {{"low", 0}, {"high", stretch.old_size - 1}}), DType::Int64),
              stretch.axis);
}

Var resize(const Inputs& x, const Call& call) {
  // Upsample's first form had another name for linear.
  const size_t mode = call.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  const bool interpolates = mode > 0;
  const size_t mapping = mapping_of(call);
  const std::vector<Stretch> stretches = stretches_of(x[0], call);
  if (mapping != TfCrop &&
      std::ranges::all_of(stretches, [](const Stretch& each) { return each.size == each.old_size; }))
    return x[0];
  const bool is_long_integer = is_integer(x[0].dtype()) && size_of(x[0].dtype()) > 2;
  Var result =
      interpolates ? cast(x[0], is_long_integer ? DType::Float64 : compute_type(floating(x[0].dtype()))) : x[0];
  Var is_inside;
  for (const Stretch& stretch : stretches) {
    const bool crops = mapping == TfCrop && (stretch.crop_start != 0 || stretch.crop_end != 1);
    if (stretch.scale == 1 && stretch.size == stretch.old_size && !crops) continue;
    const Var positions =
        source_positions(x.builder, stretch, mapping, interpolates && result.dtype() == DType::Float64);
    result = !interpolates ? nearest(result, positions, stretch, call)
                           : invoke("resample", {result, positions},
                                    {{"axis", stretch.axis},
                                     {"filter", mode == 2 ? "cubic" : "linear"},
                                     {"width", call.flag("antialias") ? std::max(1.0, 1.0 / stretch.scale) : 1.0},
                                     {"cubic_coefficient", call.get("cubic_coeff_a")},
                                     {"exclude_outside", call.get("exclude_outside")}});
    if (mapping != TfCrop) continue;
    const Var clamped = invoke("clipbyvalue", {positions}, {{"low", 0}, {"high", stretch.old_size - 1}});
    const Var here = along_axis(invoke("equals", {positions, clamped}), stretch.axis, result.rank());
    is_inside = is_inside ? invoke("boolean_and", {is_inside, here}) : here;
  }
  if (is_inside) result = select(is_inside, result, number_like(result, call.scalar("extrapolation_value")));
  return cast(is_floating(x[0].dtype()) || !interpolates ? result : invoke("rint", {result}), x[0].dtype());
}

}  // namespace

void declare_resize(Registry& registry) {
  const std::vector<double> none;
  for (const char* name : {"Resize", "Upsample"}) {
    declare(
        registry, name, "Resizes by nearest, linear or cubic interpolation.", "X roi? scales? sizes?",
        {attr::numbers("roi", none).or_input(1), attr::numbers("scales", none).or_input(2),
         attr::integers("sizes", Axes()).or_input(3), attr::integers("axes").optional(), attr::text("mode", "nearest"),
         attr::text("coordinate_transformation_mode", "half_pixel"), attr::text("nearest_mode", "round_prefer_floor"),
         attr::text("keep_aspect_ratio_policy", "stretch"), attr::flag("antialias"), attr::flag("exclude_outside"),
         attr::number("cubic_coeff_a", -0.75), attr::number("extrapolation_value", 0), attr::integer("opset")})
        .composite(resize)
        .sample({floats({1, 2, 3, 5})}, {{"scales", Axes{1, 1, 2, 2}}, {"opset", kNewestOpset}})
        .sample({floats({3, 5})}, {{"sizes", Axes{4, 8}}, {"mode", "linear"}, {"opset", kNewestOpset}});
  }
}

}  // namespace ndg::core::onnx
