// Pooling over regions of interest. Every bin gets as many taps as the largest needs, so that number may depend on
// data.
#include "ops/onnx/vision/taps.h"

namespace ndg::core::onnx {
namespace {

// Returns one value for each region, or each region and bin, shaped as [regions, bins, taps].
Var by_region(const Var& vector) { return along_axis(vector, 0, 3); }
Var counted_along(const Var& like, const Dim& count, int64_t axis) {
  return along_axis(cast(count_to(like.builder(), count), like.dtype()), axis, 3);
}

// The taps along each axis are [regions, bins, taps].
Var pooled(const Var& images, const Var& batch_indices, const std::array<Taps, 2>& along, bool takes_max) {
  const auto spread = [](const Taps& taps, int64_t axis) {
    return Taps{expand(taps.indices, axis), expand(taps.weights, axis)};
  };
  const Var checked = take(count_to(images.builder(), images.size(0)), cast(batch_indices, DType::Int64), 0);
  const Taps rows =
      combined(single_taps(by_region(checked), along[0].weights.dtype()), spread(along[0], 2), images.size(2));
  const Taps taps = combined(rows, spread(along[1], 1), images.size(3));
  return move_axis((takes_max ? max_of_taps : sum_of_taps)(pixel_table(images), taps), -1, 1);
}

// Returns the max of all the counts, and at least 1.
Var most_of(const Var& a, const Var& b) {
  return invoke("reduce_max",
                {cast(concat({flat(a), flat(b), full(a.builder(), {a.dtype(), {1}}, 1)}, 0), DType::Int64)});
}

// This describes the bins of RoiAlign along the height, which is axis 0, or the width.
struct AlignedBins {
  AlignedBins(const Inputs& x, const Call& call, int64_t axis)
      : count(call.size(axis == 0 ? "output_height" : "output_width")) {
    call.expect_rank(0, 4);
    call.expect_rank(2, 1);
    call.expect_shape(1, {x[2].size(0), 4});
    const char* mode = "coordinate_transformation_mode";
    const bool is_centred =
        call.has(mode) ? call.choice(mode, {"half_pixel", "output_half_pixel"}) == 0 : call.integer("opset") >= 16;
    const auto edge = [&](int64_t column) {
      return by_region(pick(widened(x[1]), 1, column)) * call.scalar("spatial_scale") + (is_centred ? -0.5 : 0);
    };
    start = edge(1 - axis);
    const Var length = edge(3 - axis) - start;
    size = with_scalar("div_scalar", is_centred ? length : with_scalar("max_scalar", length, 1), count.value());
    const int64_t ratio = call.integer("sampling_ratio");
    samples = ratio > 0 ? number_like(size, ratio) : invoke("ceil", {size});
  }

  // A sample that is at most one pixel outside reads the edge. The max repeats a bin's last sample, where a sum would
  // count it twice.
  Taps taps(const Dim& length, const Dim& most, bool takes_max) const {
    const Var last = cast(size_value(start.builder(), length - 1), start.dtype());
    Var numbers = counted_along(start, most, 2);
    if (takes_max) numbers = invoke("minimum", {numbers, with_scalar("max_scalar", samples + -1, 0)});
    const Vars sample =
        compute("sample", {start, size, samples, counted_along(start, count, 1), numbers, last}, [](Terms& t) {
          const Expr at = t[0] + t[3] * t[1] + (t[4] + 0.5) * t[1] / max(t[2], 1);
          return Exprs{clamp(at, 0, t[5]), (t[4] < t[2]) & (at >= -1) & (at <= t[5] + 1)};
        });
    const Vars near = linear_neighbours(sample[0]);
    const Var positions = select(expand(sample[1], -1), invoke("minimum", {near[0], last}), number_like(last, -1));
    const Taps each =
        taps_at(positions, takes_max ? near[1] : near[1] / expand(with_scalar("max_scalar", samples, 1), -1), length);
    return {with_axes_merged(each.indices, 2, 2), with_axes_merged(each.weights, 2, 2)};
  }

  Dim count;
  Var start;
  Var size;
  Var samples;
};

Var roi_align(const Inputs& x, const Call& call) {
  const bool takes_max = call.choice("mode", {"avg", "max"}) == 1;
  const auto along = [&](int64_t axis) {
    const AlignedBins bins(x, call, axis);
    return bins.taps(x[0].size(axis + 2), call.size("max_samples"), takes_max);
  };
  return pooled(x[0], x[2], {along(0), along(1)}, takes_max);
}

// Returns the first pixel of each bin of MaxRoiPool along an axis, and the one after its last.
Vars pixel_bins(const Inputs& x, const Call& call, int64_t axis) {
  call.expect_rank(0, 4);
  call.expect_rank(1, 2);
  call.expect_shape(1, {x[1].size(0), 5});
  const Dims& shape = call.sizes("pooled_shape");
  require(shape.size() == 2, "attribute 'pooled_shape': expected 2 sizes, got {}", shape);
  const auto edge = [&](int64_t column) {
    return by_region(pick(widened(x[1]), 1, column)) * call.scalar("spatial_scale");
  };
  const Var start = edge(2 - axis);
  return compute("bins",
                 {start, edge(4 - axis), counted_along(start, shape[axis], 1), size_value(x.builder, shape[axis]),
                  size_value(x.builder, x[0].size(axis + 2))},
                 [](Terms& t) {
                   const auto rounded = [](const Expr& at) { return sign_of(at) * floor(abs(at) + 0.5); };
                   const Expr size = max(rounded(t[1]) - rounded(t[0]) + 1, 1) / t[3];
                   return Exprs{clamp(floor(t[2] * size) + rounded(t[0]), 0, t[4]),
                                clamp(rounded(t[0]) - floor(-(t[2] + 1) * size), 0, t[4])};
                 });
}

Var max_roi_pool(const Inputs& x, const Call& call) {
  const auto along = [&](int64_t axis) {
    const Vars bins = pixel_bins(x, call, axis);
    const Var positions = compute("pixels", {bins[0], bins[1], counted_along(bins[0], call.size("max_samples"), 2)},
                                  [](Terms& t) { return select(t[0] < t[1], min(t[0] + t[2], t[1] - 1), -1); });
    return taps_at(positions, number_like(positions, 1), x[0].size(axis + 2));
  };
  const std::array taps = {along(0), along(1)};
  return pooled(x[0], pick(x[1], 1, 0), taps, true);
}

}  // namespace

void declare_regions(Registry& registry) {
  const AttributeSpec scale = attr::number("spatial_scale", 1);
  const AttributeSpec most = attr::integer("max_samples").optional();
  declare(registry, "RoiAlign", "For each bin of each region, the mean or max of bilinear samples.",
          "X rois batch_indices",
          {scale, most, attr::text("coordinate_transformation_mode").optional(), attr::text("mode", "avg"),
           attr::integer("output_height", 1), attr::integer("output_width", 1), attr::integer("sampling_ratio", 0),
           attr::integer("opset", kNewestOpset)})
      .sized_by_data({"max_samples",
                      [](const Inputs& x, const Call& call) {
                        return most_of(AlignedBins(x, call, 0).samples, AlignedBins(x, call, 1).samples);
                      }})
      .composite(roi_align)
      .sample({floats({2, 3, 5, 6}), floats({4, 4}, 1.1, 1.4), int64s({4}, 0, 2)},
              {{"output_height", 2}, {"output_width", 3}, {"sampling_ratio", 2}, {"max_samples", 2}});
  declare(registry, "MaxRoiPool", "For each bin of each region, the max of its pixels.", "X rois",
          {scale, most, attr::integers("pooled_shape")})
      .sized_by_data({"max_samples",
                      [](const Inputs& x, const Call& call) {
                        const Vars rows = pixel_bins(x, call, 0);
                        const Vars columns = pixel_bins(x, call, 1);
                        return most_of(rows[1] - rows[0], columns[1] - columns[0]);
                      }})
      .composite(max_roi_pool)
      .sample({floats({2, 3, 5, 6}), floats({4, 5}, 1.1, 1.4)},
              {{"pooled_shape", Shape{2, 2}}, {"spatial_scale", 2}, {"max_samples", 2}});
}

}  // namespace ndg::core::onnx
