// Colour spaces, and adjustments of colour. Each value is nominally from 0 to 1.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/integers.h"

namespace ndg::core {
namespace {

using Conversion = std::function<Vars(const Vars& channels, const Inputs&, const Call&)>;
using Matrix = std::vector<double>;

// Returns the hue, the range of the channels, and the largest of them, which is the value.
Vars to_hue(const Vars& rgb) {
  return compute("rgb to hue", rgb, [](Terms& t) {
    const Expr value = max(max(t[0], t[1]), t[2]);
    const Expr range = value - min(min(t[0], t[1]), t[2]);
    const Expr sector = select(t[0] == value, (t[1] - t[2]) / range,
                               select(t[1] == value, (t[2] - t[0]) / range + 2, (t[0] - t[1]) / range + 4));
    const Expr hue = select(range > 0, sector / 6, 0);
    return Exprs{select(hue < 0, hue + 1, hue), range, value};
  });
}

// Each channel falls from the value as the hue leaves its own part of the circle.
Vars from_hue(const Vars& parts) {
  return compute("hue to rgb", parts, [](Terms& t) {
    Exprs rgb;
    for (const double offset : {5, 3, 1}) {
      const Expr turned = t[0] * 6 + offset;
      const Expr sector = turned - 6 * floor(turned / 6);
      rgb.push_back(t[2] - t[1] * clamp(min(sector, 4 - sector), 0, 1));
    }
    return rgb;
  });
}

Vars to_hsv(const Vars& rgb) {
  Vars parts = to_hue(rgb);
  parts[1] = compute("saturation", {parts[1], parts[2]}, [](Terms& t) { return select(t[1] > 0, t[0] / t[1], 0); });
  return parts;
}

Vars to_rgb(const Vars& hsv) { return from_hue({hsv[0], hsv[1] * hsv[2], hsv[2]}); }

Vars with_hue_turned(const Vars& rgb, const Var& delta) {
  const Vars parts = to_hue(rgb);
  return from_hue({parts[0] + delta, parts[1], parts[2]});
}

Vars with_saturation_scaled(const Vars& rgb, const Var& factor) {
  const Vars hsv = to_hsv(rgb);
  return to_rgb({hsv[0], invoke("clipbyvalue", {hsv[1] * factor}, {{"low", 0}, {"high", 1}}), hsv[2]});
}

Conversion by_matrix(Matrix matrix) {
  return [matrix = std::move(matrix)](const Vars& channels, const Inputs&, const Call&) {
    Vars results;
    for (size_t row = 0; row < matrix.size(); row += 3)
      results.push_back(channels[0] * matrix[row] + channels[1] * matrix[row + 1] + channels[2] * matrix[row + 2]);
    return results;
  };
}

// Returns the second input, or else the attribute.
Var amount(const Inputs& x, const Call& call, const char* name, DType dtype) {
  return x[1] ? reshape(cast(x[1], dtype), {}) : full(x.builder, {dtype, {}}, call.scalar(name));
}

OpDecl& declare_conversion(Registry& registry, const char* name, const char* doc, const Conversion& convert) {
  return registry.declare(name, fmt::format("{} The three channels are along an axis.", doc))
      .inputs({{"x", TypeSet::Floating}})
      .attributes({attr::integer("axis", -1).iarg(0)})
      .composite([convert](const Inputs& x, const Call& call) {
        const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
        require(x[0].size(axis) == 3, "input 'x': expected 3 channels along axis {}, got the shape {}", axis,
                x[0].shape());
        const Vars channels =
            invoke_all(x.builder, "split", {cast(x[0], wide_type(x[0].dtype()))}, {{"count", 3}, {"axis", axis}});
        return cast(concat(convert(channels, x, call), axis), x[0].dtype());
      })
      .sample({SampleInput{{4, 5, 3}, 0, 1}});
}

void declare_adjustment(Registry& registry, const char* name, const char* doc, const char* parameter, double neutral,
                        Vars (*adjust)(const Vars& rgb, const Var& by)) {
  declare_conversion(registry, name, doc,
                     [=](const Vars& rgb, const Inputs& x, const Call& call) {
                       return adjust(rgb, amount(x, call, parameter, rgb[0].dtype()));
                     })
      .inputs({{"x", TypeSet::Floating}, optional("amount_array")})
      .attributes({attr::number(parameter, neutral).targ(0)})
      .samples = {{{SampleInput{{3, 4, 5}, 0, 1}}, {{"axis", 0}, {parameter, 0.3}}}};
}

void declare_contrast(Registry& registry, const char* name, const char* over, bool spans_batch) {
  registry
      .declare(name,
               fmt::format("Each channel, in the last axis, with its distance from its mean over {} scaled.", over))
      .inputs({{"x", TypeSet::Floating}, optional("amount_array")})
      .attributes({attr::number("factor", 1).targ(0)})
      .composite([spans_batch](const Inputs& x, const Call& call) {
        call.expect_rank_from(0, 3);
        const Var mean = reduce("reduce_mean", x[0], spans_batch ? all_axes(x[0].rank() - 1) : Axes{-3, -2}, true);
        return (x[0] - mean) * amount(x, call, "factor", x[0].dtype()) + mean;
      })
      .sample({SampleInput{{2, 4, 5, 3}, 0, 1}}, {{"factor", 1.5}});
}

}  // namespace

void declare_nd4j_colours(Registry& registry) {
  declare_conversion(registry, "rgb_to_hsv", "Hue, saturation and value.",
                     [](const Vars& rgb, const Inputs&, const Call&) { return to_hsv(rgb); });
  declare_conversion(registry, "hsv_to_rgb", "The inverse of rgb_to_hsv.",
                     [](const Vars& hsv, const Inputs&, const Call&) { return to_rgb(hsv); });
  declare_conversion(registry, "rgb_to_grs", "One channel of grey, which for integers is cut toward zero.",
                     by_matrix({0.2989, 0.587, 0.114}))
      .inputs({"x"});
  declare_conversion(
      registry, "rgb_to_yiq", "NTSC's luma and two chroma channels.",
      by_matrix({0.299, 0.587, 0.114, 0.59590059, -0.27455667, -0.32134392, 0.2115, -0.52273617, 0.31119955}));
  declare_conversion(registry, "yiq_to_rgb", "The inverse of rgb_to_yiq.",
                     by_matrix({1, 0.95598634, 0.6208248, 1, -0.27201283, -0.64720424, 1, -1.10674021, 1.70423049}));
  declare_conversion(
      registry, "rgb_to_yuv", "PAL's luma and two chroma channels.",
      by_matrix({0.299, 0.587, 0.114, -0.14714119, -0.28886916, 0.43601035, 0.61497538, -0.51496512, -0.10001026}));
  declare_conversion(registry, "yuv_to_rgb", "The inverse of rgb_to_yuv.",
                     by_matrix({1, 0, 1.13988303, 1, -0.394642334, -0.58062185, 1, 2.03206185, 0}));

  declare_adjustment(registry, "adjust_hue", "An RGB image, with its hue turned by a fraction of the circle.", "delta",
                     0, with_hue_turned);
  declare_adjustment(registry, "adjust_saturation", "An RGB image, with its saturation scaled, up to 1.", "factor", 1,
                     with_saturation_scaled);
  declare_contrast(registry, "adjust_contrast", "all the other axes", true);
  declare_contrast(registry, "adjust_contrast_v2", "each image", false);
}

}  // namespace ndg::core
