// Greedy non-maximum suppression (NMS). Each choice depends on those before it, so it runs on the host.
#include <numeric>

#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/loops.h"
#include "ops/onnx/vision/taps.h"

namespace ndg::core::onnx {
namespace {

constexpr Device kHost = Device::cpu();

struct Box {
  Box(const float* given, bool has_centre) {
    for (const int axis : {0, 1}) {
      const float half = given[axis + 2] / 2;
      low[axis] = has_centre ? given[axis] - half : std::min(given[axis], given[axis + 2]);
      high[axis] = has_centre ? given[axis] + half : std::max(given[axis], given[axis + 2]);
    }
    area = (high[0] - low[0]) * (high[1] - low[1]);
  }

  bool overlaps(const Box& other, float threshold) const {
    const float height = std::min(high[0], other.high[0]) - std::max(low[0], other.low[0]);
    const float width = std::min(high[1], other.high[1]) - std::max(low[1], other.low[1]);
    // Most pairs are apart, so one test for both axes is well predicted.
    if (!(std::min(height, width) > 0)) return false;
    return height * width / (area + other.area - height * width) > threshold;
  }

  std::array<float, 2> low;
  std::array<float, 2> high;
  float area;
};

struct Limits {
  int64_t most;
  float overlap;
  std::optional<float> score;
};

std::vector<int64_t> choose(const float* boxes, std::span<const float> scores, const Limits& limits, bool has_centres) {
  std::vector<int64_t> candidates(scores.size());
  std::iota(candidates.begin(), candidates.end(), 0);
  std::erase_if(candidates,
                [&](int64_t box) { return limits.score ? !(scores[box] > *limits.score) : std::isnan(scores[box]); });
  std::ranges::stable_sort(candidates, std::greater(), [&](int64_t box) { return scores[box]; });
  std::vector<int64_t> chosen;
  std::vector<Box> kept;
  for (const int64_t index : candidates) {
    if (std::ssize(chosen) >= limits.most) break;
    held_limits().check();
    const Box box(boxes + 4 * index, has_centres);
    if (std::ranges::any_of(kept, [&](const Box& other) { return box.overlaps(other, limits.overlap); })) continue;
    chosen.push_back(index);
    kept.push_back(box);
  }
  return chosen;
}

// An empty array counts as one that is left out.
template <typename T>
std::optional<T> number_in(const Operands& on, const Call& call, size_t input, DType dtype) {
  if (!call.has_input(input) || on.inputs[input].count() == 0) return std::nullopt;
  require(on.inputs[input].count() == 1, "{}: expected one number, got {}", call.input_name(input), call.input(input));
  return *DenseInput(kHost, on.inputs[input], dtype).as<T>();
}

void suppress(const Operands& on, const Call& call) {
  call.expect_rank(1, 3);
  const Shape& shape = on.inputs[1].shape;
  call.expect_shape(0, {shape[0], shape[2], 4});
  const Limits limits{number_in<int64_t>(on, call, 2, DType::Int64).value_or(0),
                      number_in<float>(on, call, 3, DType::Float32).value_or(0),
                      number_in<float>(on, call, 4, DType::Float32)};
  require(limits.overlap >= 0 && limits.overlap <= 1, "input 'iou_threshold': expected 0 to 1, got {}", limits.overlap);
  const DenseInput boxes(kHost, on.inputs[0], DType::Float32);
  const DenseInput scores(kHost, on.inputs[1], DType::Float32);
  const bool has_centres = call.flag("center_point_box");
  std::vector<std::vector<int64_t>> chosen(shape[2] > 0 ? shape[0] * shape[1] : 0);
  constexpr int64_t kBoxesPerThread = 1 << 10;
  parallel_for(std::ssize(chosen), ceil_divide(kBoxesPerThread, std::max<int64_t>(shape[2], 1)),
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) {
                   chosen[row] = choose(boxes.as<float>() + row / shape[1] * shape[2] * 4,
                                        std::span(scores.as<float>() + row * shape[2], shape[2]), limits, has_centres);
                 }
               });
  std::vector<int64_t> triples;
  for (int64_t row = 0; row < std::ssize(chosen); ++row) {
    for (const int64_t box : chosen[row]) triples.insert(triples.end(), {row / shape[1], row % shape[1], box});
  }
  std::ranges::copy(triples, on.allocate(DType::Int64, {std::ssize(triples) / 3, 3}).as<int64_t>());
}

}  // namespace

void declare_suppression(Registry& registry) {
  declare(registry, "NonMaxSuppression", "The image, class and index of each box that overlaps no better one too much.",
          "boxes scores max_output_boxes_per_class? iou_threshold? score_threshold?", {attr::flag("center_point_box")})
      .kernel({.infer = {}, .run = suppress, .is_host_work = true})
      .sample({SampleInput{{2, 9, 4}, 0, 4, DType::Float32}, SampleInput{{2, 3, 9}, 0, 1, DType::Float32},
               all_equal({}, 4), all_equal({}, 0.25, DType::Float32)});
}

}  // namespace ndg::core::onnx
