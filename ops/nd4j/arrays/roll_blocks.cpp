// Ops that rearrange the elements of an array: rolls, reversals, and moves of blocks between space, batch and depth.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"

namespace ndg::core {
namespace {

Var rolled(const Var& x, int64_t axis, const Dim& shift) {
  const Dim size = x.size(axis);
  const Dim moved = shift - shift / max(size, 1) * size;
  if (size == 0) return x;
  return concat({narrow(x, axis, size - moved, moved), narrow(x, axis, 0, size - moved)}, axis);
}

Var roll(const Inputs& x, const Call& call) {
  const Dims& shifts = call.sizes("shifts");
  const Axes axes = call.has("axes") ? call.integers("axes") : Axes();
  require(shifts.size() == 1 || shifts.size() == axes.size(), "attribute 'shifts': expected 1 or {} values, got {}",
          axes.size(), shifts);
  if (axes.empty() && shifts.size() == 1) return reshape(rolled(flat(x[0]), 0, shifts[0]), x[0].shape());
  Var result = x[0];
  for (size_t i = 0; i < axes.size(); ++i)
    result = rolled(result, checked_axis(axes[i], result.rank(), "axes"), shifts[std::min(i, shifts.size() - 1)]);
  return result;
}

// The iargs of a roll have room for one shift only.
void encode_shifts(Nd4jEncoding& call, const Node& node) {
  if (!node.attribute_inputs.empty() || call.named_inputs.empty()) return;
  call.iargs.clear();
  if (node.attributes.has("axes") && call.named_inputs.size() == 1)
    call.add_constant("axes", node.attributes.get("axes"));
}

Var reverse_sequence(const Inputs& x, const Call& call) {
  const int64_t time = checked_axis(call.integer("sequence_axis"), x[0].rank(), "sequence_axis");
  const int64_t batch = checked_axis(call.integer("batch_axis"), x[0].rank(), "batch_axis");
  require(time != batch, "sequence_axis and batch_axis are both {}", time);
  call.expect_shape(1, {x[0].size(batch)});
  const Var moved = move_axis(move_axis(x[0], batch, 0), time < batch ? time + 1 : time, 1);
  const Var positions =
      compute("reversed indices", {count_to(x.builder, moved.size(1)), expand(x[1], 1)}, [](Terms& t) {
        const Expr length = cast(t[1], DType::Int64);
        return select(t[0] < length, length - 1 - t[0], t[0]);
      });
  const Var result = invoke("gather_nd", {moved, expand(positions, 2)}, {{"batch_axes", 1}});
  return move_axis(move_axis(result, 1, time < batch ? time + 1 : time), 0, batch);
}

struct Blocks {
  Blocks(const Call& call, const char* margins_name) : margins(call.sizes(margins_name)) {
    const int64_t axes = std::ssize(margins) / 2;
    require(margins.size() % 2 == 0 && std::ranges::all_of(margins, [](const Dim& each) { return each >= 0; }),
            "attribute '{}': expected pairs of 0 or more, got {}", margins_name, margins);
    call.expect_rank_from(0, axes + 1);
    sizes = per_axis(call, "block", axes, 1);
  }

  int64_t axes() const { return std::ssize(sizes); }
  // Returns the permutation from [batch, count, block, count, block, ..., rest...] to [block..., batch, count...,
  // rest...].
  Axes blocks_first(int64_t rank) const {
    Axes order;
    for (int64_t axis = 0; axis < axes(); ++axis) order.push_back(2 * axis + 2);
    order.push_back(0);
    for (int64_t axis = 0; axis < axes(); ++axis) order.push_back(2 * axis + 1);
    while (std::ssize(order) < rank) order.push_back(std::ssize(order));
    return order;
  }

  Dims margins;
  Dims sizes;
};

Var space_to_batch(const Inputs& x, const Call& call) {
  const Blocks blocks(call, "paddings");
  Var result = x[0];
  Dims shape = x[0].shape();
  for (int64_t axis = blocks.axes(); axis > 0; --axis) {
    const Dim& block = blocks.sizes[axis - 1];
    result = pad_axis(result, axis, blocks.margins[2 * axis - 2], blocks.margins[2 * axis - 1]);
    shape[axis] = result.size(axis) / block;
    require(shape[axis] * block == result.size(axis),
            "axis {} has {} elements with its padding, which is no multiple of {}", axis, result.size(axis), block);
    result = with_axis_split(result, axis, {shape[axis], block});
  }
  shape[0] = shape[0] * product(blocks.sizes);
  return reshape(permute(result, blocks.blocks_first(result.rank())), shape);
}

Var batch_to_space(const Inputs& x, const Call& call) {
  const Blocks blocks(call, "crops");
  Dims shape = x[0].shape();
  shape[0] = shape[0] / product(blocks.sizes);
  require(shape[0] * product(blocks.sizes) == x[0].size(0),
          "input 'x': expected a batch that is a multiple of {}, got {}", product(blocks.sizes), x[0].size(0));
  Var result = with_axis_split(x[0], 0, joined(blocks.sizes, {shape[0]}));
  const Axes inverse = inverse_order(blocks.blocks_first(result.rank()));
  for (int64_t axis = 1; axis <= blocks.axes(); ++axis) shape[axis] = shape[axis] * blocks.sizes[axis - 1];
  result = reshape(permute(result, inverse), shape);
  for (int64_t axis = 1; axis <= blocks.axes(); ++axis) {
    const Dim& before = blocks.margins[2 * axis - 2];
    result = narrow(result, axis, before, shape[axis] - before - blocks.margins[2 * axis - 1]);
  }
  return result;
}

void encode_margins(Nd4jEncoding& call, const Node& /*node*/) {
  for (const auto& [name, input] : call.named_inputs) {
    if (name == "block" || input > Nd4jEncoding::kFirstConstant) continue;
    NDArray& margins = call.constants[Nd4jEncoding::kFirstConstant - input];
    if (margins.count() % 2 == 0) margins = margins.view({margins.count() / 2, 2}, {2, 1});
  }
}

void declare_block_moves(Registry& registry, const std::string& name, const char* doc, const char* margins,
                         Var (*move)(const Inputs&, const Call&)) {
  const auto declare = [&](const std::string& own, const std::string& text,
                           std::initializer_list<AttributeSpec> specs) {
    registry.declare(own, text)
        .inputs({"x"})
        .attributes(specs)
        .irregular_saving(encode_margins)
        .composite(move)
        .sample({SampleInput{{4, 5, 4, 3}}}, {{"block", 2}, {margins, Axes{0, 1, 2, 0}}});
  };
  declare(name + "_nd", fmt::format("{} {} has a before and an after for each of them.", doc, margins),
          {attr::integers("block").or_input(1), attr::integers(margins).or_input(2)});
  declare(name, fmt::format("{}_nd, with one size of block.", name),
          {attr::integers("block").iarg(0), attr::integers(margins).or_input(1)});
}

Var move_depth(const Inputs& x, const Call& call, bool to_depth) {
  call.expect_rank(0, 4);
  const Dim block = per_axis(call, "block", 1, 1)[0];
  const Var image = call.flag("channels_last") ? x[0] : move_axis(x[0], 1, -1);
  const Dims& size = image.shape();
  const Dims split = to_depth ? Dims{size[0], size[1] / block, block, size[2] / block, block, size[3]}
                              : Dims{size[0], size[1], size[2], block, block, size[3] / block / block};
  require(product(slice(split, 1, 6)) == product(slice(size, 1, 4)), "blocks of {} do not divide the shape {}", block,
          x[0].shape());
  const Var result = reshape(permute(reshape(image, split), {0, 1, 3, 2, 4, 5}),
                             to_depth ? Dims{size[0], split[1], split[3], block * block * size[3]}
                                      : Dims{size[0], size[1] * block, size[2] * block, split[5]});
  return call.flag("channels_last") ? result : move_axis(result, -1, 1);
}

Vars meshgrid(const Inputs& x, const Call& call) {
  const int64_t rank = std::ssize(x.all);
  require(rank <= kMaxRank, "expected at most {} inputs, got {}", kMaxRank, rank);
  Axes axes = all_axes(rank);
  if (call.flag("cartesian") && rank > 1) std::swap(axes[0], axes[1]);
  Dims shape(rank);
  for (int64_t i = 0; i < rank; ++i) shape[axes[i]] = product(x[i].shape());
  Vars grids;
  for (int64_t i = 0; i < rank; ++i) grids.push_back(broadcast_to(along_axis(x[i], axes[i], rank), shape));
  return grids;
}

}  // namespace

void declare_nd4j_roll_blocks(Registry& registry) {
  const SampleInput block{{3, 5, 12}};
  registry
      .declare(
          "roll",
          "x, shifted along some axes, with what leaves one end entering the other. With axes unset, it is shifted "
          "in C order.")
      .inputs({{"x", TypeSet::Any}})
      .attributes(
          {attr::integers("shifts").iarg(0).or_input(1), attr::integers("axes").iargs(1).or_input(2).optional()})
      .irregular_nd4j([](Nd4jCall& call) {
        if (call.inputs.size() > 1) call.iargs.clear();
      })
      .irregular_saving(encode_shifts)
      .composite(roll)
      .sample({block}, {{"shifts", Axes{-1, 14}}, {"axes", Axes{0, 2}}})
      .sample({block}, {{"shifts", 7}});

  registry
      .declare("reverse_sequence", "x, in which the first steps of each sequence, as many as its length, are reversed.")
      .inputs({{"x", TypeSet::Any}, "lengths"})
      .attributes({attr::integer("sequence_axis", 1).iarg(0), attr::integer("batch_axis", 0).iarg(1)})
      .composite(reverse_sequence)
      .sample({block, SampleInput{{12}, 0, 6, DType::Int32}}, {{"batch_axis", 2}});

  declare_block_moves(registry, "space_to_batch",
                      "Pads the axes after the batch, and makes each position in a block a batch of its own.",
                      "paddings", space_to_batch);
  declare_block_moves(registry, "batch_to_space",
                      "The inverse of space_to_batch_nd, which then crops the axes after the batch.", "crops",
                      batch_to_space);
  for (const bool to_depth : {true, false}) {
    registry
        .declare(to_depth ? "space_to_depth" : "depth_to_space",
                 to_depth ? "Moves each square block of an image into the channels, where its position varies slowest."
                          : "The inverse of space_to_depth.")
        .inputs({{"x", TypeSet::Any}})
        .attributes({attr::integers("block").iarg(0), attr::flag("channels_last").iarg(1)})
        .composite([to_depth](const Inputs& x, const Call& call) { return move_depth(x, call, to_depth); })
        .sample({SampleInput{{3, 8, 6, 4}}}, {{"block", 2}});
  }

  registry
      .declare("meshgrid",
               "Each vector, stretched over the grid of them all. If cartesian, the first two axes are exchanged.")
      .inputs({variadic("vectors", TypeSet::Any)})
      .attributes({attr::flag("cartesian", true).iarg(0)})
      .composite(meshgrid)
      .sample({SampleInput{{3}}, SampleInput{{5}}, SampleInput{{4}}});
}

}  // namespace ndg::core
