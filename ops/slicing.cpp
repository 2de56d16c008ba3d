// Blocks cut out of an array, and arrays grown by repeating or padding.
#include "ir/nd4j_spelling.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

// ND4J runs several lists of one length together, after `skipped` other integers.
std::function<void(Nd4jCall&)> split_iargs(size_t skipped, const std::vector<const char*>& names) {
  return [=](Nd4jCall& call) {
    if (call.inputs.size() > 1 || call.iargs.size() < skipped) return;
    const auto length = static_cast<ptrdiff_t>((call.iargs.size() - skipped) / names.size());
    auto next = call.iargs.begin() + static_cast<ptrdiff_t>(skipped);
    for (const char* name : names) {
      call.named.emplace_back(name, Axes(next, next + length));
      next += length;
    }
  };
}

// With its bounds as inputs, ND4J's slice of one element writes past that.
void spell_bounds(Nd4jSpelling& call, const Node& node) {
  if (!node.attribute_inputs.empty() || !node.attributes.has("begin") || !node.attributes.has("end")) return;
  const Axes begin = node.attributes.integers("begin");
  const Axes end = node.attributes.integers("end");
  const Axes strides = node.attributes.has("strides") ? node.attributes.integers("strides") : Axes(begin.size(), 1);
  if (end.size() != begin.size() || strides.size() != begin.size()) return;
  for (const Axes& list : {begin, end, strides}) call.iargs.insert(call.iargs.end(), list.begin(), list.end());
  call.named_inputs.clear();
}

const Dims& list_of_length(const Call& call, const char* name, int64_t length) {
  const Dims& list = call.sizes(name);
  require(std::ssize(list) == length, "attribute '{}': expected {} values, got {}", name, length, list);
  return list;
}

Var slice_block(const Inputs& x, const Call& call) {
  const Dims& begin = list_of_length(call, "begin", x[0].rank());
  const Dims& size = list_of_length(call, "size", x[0].rank());
  Var result = x[0];
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    result = narrow(result, axis, begin[axis], size[axis] == -1 ? result.size(axis) - begin[axis] : size[axis]);
  }
  return result;
}

Var strided_slice(const Inputs& x, const Call& call) {
  const Dims& begin = call.sizes("begin");
  const int64_t entries = std::ssize(begin);
  require(entries <= kMaxRank, "attribute 'begin': expected at most {} values, got {}", kMaxRank, entries);
  const Dims& end = list_of_length(call, "end", entries);
  const Dims strides = call.has("strides") ? list_of_length(call, "strides", entries) : Dims(entries, 1);
  const auto marks = [&](const char* mask, int64_t entry) { return (call.integer(mask) >> entry & 1) != 0; };

  Var result = x[0];
  int64_t axis = 0;
  for (int64_t entry = 0; entry < entries; ++entry) {
    if (marks("ellipsis_mask", entry)) {
      int64_t later_axes = 0;
      for (int64_t later = entry + 1; later < entries; ++later) later_axes += marks("new_axis_mask", later) ? 0 : 1;
      axis = std::max(axis, result.rank() - later_axes);
      continue;
    }
    if (marks("new_axis_mask", entry)) {
      result = expand(result, axis++);
      continue;
    }
    require(axis < result.rank(), "attribute 'begin': {} has too many values for the shape {}", begin, x[0].shape());
    if (marks("shrink_axis_mask", entry)) {
      result = pick(result, axis, begin[entry] < 0 ? begin[entry] + result.size(axis) : begin[entry]);
      continue;
    }
    const auto bound = [&](const char* mask, const Dims& list) {
      return marks(mask, entry) ? std::nullopt : std::optional(list[entry]);
    };
    result =
        slice_as_python(result, axis++, bound("begin_mask", begin), bound("end_mask", end), strides[entry].value());
  }
  return result;
}

Var tile(const Inputs& x, const Call& call) {
  const Dims& repeats = list_of_length(call, "repeats", x[0].rank());
  check_shape(repeats);
  Dims spread;
  Dims repeated;
  Dims result;
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if (repeats[axis] != 1) {
      spread.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spread.push_back(x[0].size(axis));
    repeated.push_back(x[0].size(axis));
    result.push_back(repeats[axis] * x[0].size(axis));
  }
  return reshape(broadcast_to(reshape(x[0], spread), repeated), result);
}

Var pad(const Inputs& x, const Call& call) {
  enum Mode { Constant, Reflect, Symmetric };
  const int64_t mode = call.integer("mode");
  require(mode >= Constant && mode <= Symmetric, "attribute 'mode': expected 0 to 2, got {}", mode);
  const Dims& paddings = list_of_length(call, "paddings", 2 * x[0].rank());
  require(std::ranges::all_of(paddings, [](const Dim& each) { return each >= 0; }),
          "attribute 'paddings': expected none below 0, got {}", paddings);
  const Var value =
      x[1] ? reshape(cast(x[1], x[0].dtype()), {}) : full(x.builder, {x[0].dtype(), {}}, call.scalar("value"));
  const int64_t edge = mode == Reflect ? 1 : 0;

  Var result = x[0];
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    const auto margin = [&](const Dim& count, const Dim& mirrored_from) {
      Dims shape = result.shape();
      shape[axis] = count;
      return mode == Constant ? broadcast_to(value, shape) : narrow(result, axis, mirrored_from, count, -1);
    };
    const Dim& before = paddings[2 * axis];
    const Dim& after = paddings[2 * axis + 1];
    if (before + after == 0) continue;
    result = invoke("concat", {margin(before, before - 1 + edge), result, margin(after, result.size(axis) - 1 - edge)},
                    {{"axis", axis}});
  }
  return result;
}

}  // namespace

void declare_slicing(Registry& ops) {
  const SampleInput block{{3, 5, 12}};
  ops.declare("slice", "The block of some size that starts at begin. A size of -1 reaches the end of its axis.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("begin").or_input(1), attr::integers("size").or_input(2)})
      .irregular_nd4j(split_iargs(0, {"begin", "size"}))
      .behaves(Behaviour::View)
      .composite(slice_block)
      .sample({block}, {{"begin", Axes{1, 0, 2}}, {"size", Axes{2, -1, 7}}});

  ops.declare("strided_slice",
              "x[begin:end:strides, ...], as in TensorFlow. Bit i of a mask leaves out entry i's begin or end, or "
              "makes it an ellipsis, a new axis or a single index.")
      .also({"stridedslice"})
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("begin").or_input(1), attr::integers("end").or_input(2),
                   attr::integers("strides").or_input(3).optional(), attr::integer("begin_mask", 0).iarg(0),
                   attr::integer("ellipsis_mask", 0).iarg(1), attr::integer("end_mask", 0).iarg(2),
                   attr::integer("new_axis_mask", 0).iarg(3), attr::integer("shrink_axis_mask", 0).iarg(4)})
      .irregular_nd4j(split_iargs(5, {"begin", "end", "strides"}))
      .irregular_saving(spell_bounds)
      .behaves(Behaviour::View)
      .composite(strided_slice)
      .sample(
          {block},
          {{"begin", Axes{1, -1, 0}}, {"end", Axes{2, 0, 9}}, {"strides", Axes{1, -2, 3}}, {"shrink_axis_mask", 1}});

  ops.declare("tile", "x, repeated along each axis.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("repeats").iargs().or_input(1)})
      .composite(tile)
      .sample({block}, {{"repeats", Axes{2, 1, 3}}});

  ops.declare("pad",
              "x with margins, whose sizes are a before and an after for each axis. mode is 0 for a value, 1 for a "
              "mirror without the edge, and 2 for one with it.")
      .inputs({"x", optional("value_array")})
      .attributes(
          {attr::integers("paddings").or_input(1), attr::integer("mode", 0).iarg(0), attr::number("value", 0).targ(0)})
      .irregular_saving([](Nd4jSpelling& call, const Node&) {
        for (NDArray& paddings : call.constants) {
          if (paddings.count() % 2 == 0) paddings = paddings.view({paddings.count() / 2, 2}, {2, 1});
        }
      })
      .composite(pad)
      .sample({block}, {{"paddings", Axes{0, 1, 0, 0, 2, 3}}, {"value", 1}})
      .sample({block}, {{"paddings", Axes{2, 1, 0, 4, 2, 3}}, {"mode", 1}});
}

}  // namespace ndg::core
