// YOLOv2's output layer. Each cell of the grid has, for each prior box: x, y, width, height, confidence, and classes.
#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

// These are [batch, rows, columns, boxes, numbers]. Positions and sizes are in cells.
struct Boxes {
  Boxes(const Var& x, const Var& priors, const Call& call) {
    call.expect_rank(0, 4);
    call.expect_rank(1, 2);
    const Var cells = move_axis(x, channel_axis(call), -1);
    const Dim count = priors.size(0);
    require(count > 0 && priors.size(1) == 2, "input 'priors': expected the shape [boxes, 2], got {}", priors.shape());
    const Dim numbers = cells.size(3) / count;
    require(numbers > 5 && numbers * count == cells.size(3),
            "input 'x': expected {} times (5 + classes) channels, got {}", count, cells.size(3));
    const Var all = with_axis_split(cells, 3, {count, numbers});
    centres = invoke("sigmoid", {narrow(all, -1, 0, 2)});
    log_scales = narrow(all, -1, 2, 2);
    usual_sizes = cast(priors, x.dtype());
    confidence = invoke("sigmoid", {narrow(all, -1, 4, 1)});
    class_logits = narrow(all, -1, 5, numbers - 5);
  }

  Var sizes_for(const Var& logarithms) const { return invoke("exp", {logarithms}) * usual_sizes; }

  Var centres;
  Var log_scales;
  Var usual_sizes;
  Var confidence;
  Var class_logits;
};

Var softmax_of(const Var& x) { return invoke("softmax", {x}); }
Var area_of(const Var& sizes) { return narrow(sizes, -1, 0, 1) * narrow(sizes, -1, 1, 1); }

Var decode(const Inputs& x, const Call& call) {
  const Boxes boxes(x[0], x[1], call);
  const Var all =
      concat({boxes.centres, boxes.sizes_for(boxes.log_scales), boxes.confidence, softmax_of(boxes.class_logits)}, -1);
  return move_axis(reshape(all, joined(slice(all.shape(), 0, 3), {all.size(3) * all.size(4)})), -1, channel_axis(call));
}

Var intersection_over_union(const Boxes& boxes, const Var& first_corner, const Var& last_corner) {
  Builder& builder = first_corner.builder();
  const Dims grid = {boxes.centres.size(1), boxes.centres.size(2), 1, 1};
  const auto along = [&](int64_t axis) {
    return broadcast_to(along_axis(count_to(builder, grid[axis]), axis, 4), grid);
  };
  const Var centres = boxes.centres + cast(concat({along(1), along(0)}, -1), boxes.centres.dtype());
  // A larger box's area could overflow, and its IoU is as good as 0.
  constexpr double kLargestLogScale = 20;
  const Var sizes = boxes.sizes_for(invoke("scalar_min", {boxes.log_scales}, {{"scalar", kLargestLogScale}}));
  const Var overlap = compute("overlap", {centres, sizes, first_corner, last_corner}, [](Terms& t) {
    return max(min(t[0] + t[1] * 0.5, t[3]) - max(t[0] - t[1] * 0.5, t[2]), 0);
  });
  return compute("IoU", {area_of(overlap), area_of(sizes) + area_of(last_corner - first_corner)},
                 [](Terms& t) { return t[0] / select(t[0] > 0, t[1] - t[0], 1); });
}

// The box that overlaps a cell's object most answers for it, and its confidence is drawn to that overlap.
Var yolo_loss(const Inputs& x, const Call& call) {
  const Var logits = cast(x[0], compute_type(x[0].dtype()));
  const Boxes boxes(logits, x[1], call);
  call.expect_rank(2, 4);
  const Var truth = expand(move_axis(cast(x[2], logits.dtype()), channel_axis(call), -1), 3);
  const Dim classes = boxes.class_logits.size(-1);
  require(truth.shape() == joined(slice(boxes.centres.shape(), 0, 3), {1, classes + 4}),
          "input 'labels': expected 4 corners and {} classes for each cell of {}, got the shape {}", classes,
          x[0].shape(), x[2].shape());
  const Var first_corner = narrow(truth, -1, 0, 2);
  const Var last_corner = narrow(truth, -1, 2, 2);
  const Var wanted_classes = narrow(truth, -1, 4, classes);
  const Var overlaps = intersection_over_union(boxes, first_corner, last_corner);
  const Var best = invoke("argmax", {overlaps}, {{"axes", 3}, {"keep_dims", true}});
  const Var is_best = invoke("equals", {best, expand(count_to(x.builder, overlaps.size(3)), 1)});
  const Var answers = cast(invoke("logical_and", {is_best, reduce("any", wanted_classes, {-1}, true)}), logits.dtype());

  const auto as_is = [](const Var& each) { return each; };
  const auto term = [&](const LossOf& loss, const Var& predicted, const Var& wanted) {
    return summed_loss(loss, predicted, broadcast_to(wanted, predicted.shape()), answers);
  };
  const LossOf of_boxes{loss_named(call, "box_loss"), as_is};
  const Var middle = (first_corner + last_corner) * 0.5;
  const Var roots = invoke("exp", {boxes.log_scales * answers * 0.5}) * invoke("sqrt", {boxes.usual_sizes});
  const Var placement = term(of_boxes, boxes.centres, middle - invoke("floor", {middle})) +
                        term(of_boxes, roots, invoke("sqrt", {last_corner - first_corner}));
  const Var doubt = invoke("square", {boxes.confidence - overlaps * answers}) *
                    (answers + (1 - answers) * call.number("empty_weight"));
  const LossOf of_classes{loss_named(call, "class_loss"), softmax_of, true, x[3] ? flat(x[3]) : Var(),
                          call.number("class_setting")};
  const Var total =
      placement * call.number("box_weight") + sum_all(doubt) + term(of_classes, boxes.class_logits, wanted_classes);
  return per_example(total, logits, call);
}

}  // namespace

void declare_yolo(Registry& registry) {
  const SampleInput cells{{2, 14, 2, 3}, -1, 1};
  const SampleInput priors{{2, 2}, 0.5, 2};
  registry.declare("Yolo2", "Each box's place in its cell, its size, its confidence and its classes' probabilities.")
      .inputs({real("x"), real("priors")})
      .attributes({attr::flag("channels_last")})
      .composite(decode)
      .sample({cells, priors});
  registry.declare("Yolo2Loss", "YOLOv2's loss. The labels give each cell's object two corners, and a one-hot class.")
      .inputs({real("x"), real("priors"), "labels", optional("class_weights", TypeSet::Floating)})
      .attributes({attr::flag("channels_last"), attr::text("box_loss", "l2"), attr::text("class_loss", "l2"),
                   attr::number("class_setting", 0), attr::number("box_weight", 5), attr::number("empty_weight", 0.5),
                   attr::flag("averages", true)})
      .composite(yolo_loss)
      .sample({cells, priors, SampleInput{{2, 6, 2, 3}, 1, 2, DType::Int32}});
}

}  // namespace ndg::core::dl4j
