// Ops on bounding boxes, each of which is a top, a left, a bottom and a right.
#include <numeric>

#include "libnd4j/interruption.h"
#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr Device kHost = Device::cpu();

// The corners may be given in either order.
double intersection_over_union(const double* a, const double* b) {
  double shared = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0);
  }
  const auto area = [](const double* box) { return std::abs((box[2] - box[0]) * (box[3] - box[1])); };
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

void suppress(const Operands& on, const Call& call, bool has_overlaps) {
  call.expect_rank(1, 1);
  const int64_t count = on.inputs[1].count();
  call.expect_shape(0, {count, has_overlaps ? count : 4});
  const DenseInput boxes(kHost, on.inputs[0], DType::Float64);
  const DenseInput dense_scores(kHost, on.inputs[1], DType::Float64);
  const double* scores = dense_scores.as<double>();
  const double threshold = call.number("overlap_threshold");
  const auto overlap = [&](int64_t a, int64_t b) {
    return has_overlaps ? boxes.as<double>()[a * count + b]
                        : intersection_over_union(boxes.as<double>() + 4 * a, boxes.as<double>() + 4 * b);
  };

  std::vector<int64_t> candidates(count);
  std::iota(candidates.begin(), candidates.end(), 0);
  if (call.has("score_threshold"))
    std::erase_if(candidates,
                  [&, least = call.number("score_threshold")](int64_t box) { return scores[box] <= least; });
  std::erase_if(candidates, [&](int64_t box) { return std::isnan(scores[box]); });
  std::ranges::stable_sort(candidates, std::greater(), [&](int64_t box) { return scores[box]; });
  std::vector<int64_t> kept;
  const int64_t most = call.integer("most");
  for (const int64_t box : candidates) {
    if (std::ssize(kept) >= most) break;
    held_limits().check();
    if (std::ranges::none_of(kept, [&](int64_t other) { return overlap(box, other) > threshold; })) kept.push_back(box);
  }
  const View indices = on.allocate(DType::Int32, {std::ssize(kept)});
  std::ranges::copy(kept, indices.as<int32_t>());
}

void declare_suppression(Registry& registry, const char* name, const char* doc, bool has_overlaps) {
  registry.declare(name, doc)
      .inputs({has_overlaps ? "overlaps" : "boxes", "scores"})
      .attributes({attr::integer("most").iarg(0).or_input(2),
                   attr::number("overlap_threshold", 0.5).targ(0).or_input(3),
                   attr::number("score_threshold").targ(1).or_input(4).optional()})
      .kernel({.infer = {},
               .run = [has_overlaps](const Operands& on, const Call& call) { suppress(on, call, has_overlaps); },
               .is_host_work = true})
      .sample({SampleInput{{7, has_overlaps ? 7 : 4}, 0, has_overlaps ? 1.0 : 4.0}, SampleInput{{7}}}, {{"most", 5}});
}

// The inputs are the rows, the columns, the four edges, and the last row and column.
Expr is_on_outline(Terms& t) {
  const auto edge = [&](size_t side) { return cast(t[2 + side] * t[6 + side % 2], DType::Int64); };
  const Expr is_inside = (t[0] >= edge(0)) & (t[0] <= edge(2)) & (t[1] >= edge(1)) & (t[1] <= edge(3));
  return is_inside & ((t[0] == edge(0)) | (t[0] == edge(2)) | (t[1] == edge(1)) | (t[1] == edge(3)));
}

Var draw_boxes(const Inputs& x, const Call& call) {
  call.expect_rank(0, 4);
  call.expect_rank(1, 3);
  call.expect_shape(1, {x[0].size(0), x[1].size(1), 4});
  const Var colours =
      x[2] && product(x[2].shape()) > 0
          ? cast(x[2], x[0].dtype())
          : reshape(numbers(x.builder, {1,   1,   0, 1, 0,   0, 1, 1, 1, 0, 0,   1, 0, 1, 0, 1, 0.5, 0, 0.5, 1,
                                        0.5, 0.5, 0, 1, 0.5, 0, 0, 1, 0, 0, 0.5, 1, 0, 1, 1, 1, 1,   0, 1,   1},
                            x[0].dtype()),
                    {10, 4});
  require(colours.rank() == 2 && colours.size(1) >= x[0].size(3),
          "input 'colours': expected rows of at least {} channels, got the shape {}", x[0].size(3), colours.shape());
  Vars operands = {along_axis(count_to(x.builder, x[0].size(1)), 2, 4), count_to(x.builder, x[0].size(2))};
  for (int64_t side = 0; side < 4; ++side)
    operands.push_back(expand(narrow(cast(x[1], compute_type(x[1].dtype())), 2, side, 1), 3));
  for (const int64_t axis : {1, 2}) operands.push_back(size_value(x.builder, x[0].size(axis) - 1));
  const Var last = compute("last outline", operands, [](Terms& t) {
    t.reduce_over(AxisSet().set(1), false);
    return max(row_max(select(is_on_outline(t), t.position_in_row(), -1)), -1);
  });
  const Var painted =
      take(narrow(colours, 1, 0, x[0].size(3)), invoke("floormod", {last, size_value(x.builder, colours.size(0))}), 0);
  return select(expand(last + 1, -1), painted, x[0]);
}

}  // namespace

void declare_nd4j_boxes(Registry& registry) {
  declare_suppression(
      registry, "non_max_suppression",
      "The indices of at most some boxes, from the highest score down, without those whose score is not "
      "above a threshold, or whose intersection over union with one already kept is above another.",
      false);
  declare_suppression(registry, "non_max_suppression_v3", "non_max_suppression under another name.", false);
  declare_suppression(registry, "non_max_suppression_overlaps", "non_max_suppression, from the matrix of overlaps.",
                      true);

  registry
      .declare("draw_bounding_boxes",
               "Images of [batch, rows, columns, channels], with the outlines of [batch, count, 4] boxes, whose edges "
               "are fractions. The boxes take the colours in turn.")
      .inputs({{"x", TypeSet::Floating}, {"boxes", TypeSet::Floating}, optional("colours")})
      .composite(draw_boxes)
      .sample({SampleInput{{2, 6, 7, 3}}, SampleInput{{2, 5, 4}, 0, 1}, SampleInput{{2, 3}}});
}

}  // namespace ndg::core
