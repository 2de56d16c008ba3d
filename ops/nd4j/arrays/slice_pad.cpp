// Blocks cut out of an array, and arrays grown by repeating or padding.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"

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
void encode_bounds(Nd4jEncoding& call, const Node& node) {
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
    // As in ND4J, an empty range may be taken even from a scalar.
    const bool is_bounded = !marks("begin_mask", entry) && !marks("end_mask", entry);
    if (x[0].rank() == 0 && entries == 1 && is_bounded && begin[0] == end[0]) return narrow(flat(x[0]), 0, 0, 0);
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

// Each entry is a kind, a count, a number that has no effect, the count's values, and whether an end is included.
Var view_by_entries(const Inputs& x, const Call& call) {
  enum Kind { Point, Interval, All, NewAxis };
  constexpr std::array<int64_t, 4> kLengths = {5, 7, 4, 4};
  const Axes words = call.integers("entries");
  Var result = x[0];
  int64_t axis = 0;
  for (std::span rest(words.data(), words.size()); !rest.empty(); rest = rest.subspan(kLengths.at(rest[0]))) {
    require(rest[0] >= Point && rest[0] <= NewAxis && kLengths.at(rest[0]) <= std::ssize(rest) &&
                (rest[0] == NewAxis || axis < result.rank()),
            "{} is no list of indices for the shape {}", words, x[0].shape());
    if (rest[0] == NewAxis) result = expand(result, axis);
    if (rest[0] == Point) result = pick(result, axis, rest[3] < 0 ? result.size(axis) + rest[3] : rest[3]);
    if (rest[0] == Interval) {
      const Dim end = Dim(rest[4]) + (rest[6] == 0 ? 0 : rest[5] > 0 ? 1 : -1);
      result =
          slice_as_python(result, axis, rest[3],
                          rest[6] != 0 && end == (rest[5] > 0 ? 0 : -1) ? std::nullopt : std::optional(end), rest[5]);
    }
    if (rest[0] != Point) ++axis;
  }
  return result;
}

Var joined_entries(const Inputs& x, const Call& /*call*/) {
  Vars entries = {integer_list(x.builder, {})};
  std::transform(x.all.begin() + 1, x.all.end(), std::back_inserter(entries), flat);
  return concat(entries, 0);
}

Var tile_to_shape(const Inputs& x, const Call& call) {
  const Dims& shape = call.sizes("shape");
  check_shape(shape);
  const Dims own = joined(Dims(std::max<int64_t>(std::ssize(shape) - x[0].rank(), 0), 1), x[0].shape());
  Dims repeats;
  for (size_t axis = 0; axis < shape.size(); ++axis) repeats.push_back(shape[axis] / max(own[axis], 1));
  const Var result =
      invoke("tile", {reshape(x[0], own)}, {{"repeats", joined(repeats, Dims(own.size() - shape.size(), 1))}});
  require(result.shape() == shape, "copies of the shape {} do not make {}", x[0].shape(), shape);
  return result;
}

Var repeat_elements(const Inputs& x, const Call& call) {
  const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
  const Dims& repeats = call.sizes("repeats");
  require(std::ranges::all_of(repeats, [](const Dim& each) { return each >= 0; }) &&
              (repeats.size() == 1 || std::ssize(repeats) == x[0].size(axis)),
          "attribute 'repeats': expected 1 or {} values of 0 or more, got {}", x[0].size(axis), repeats);
  Dims shape = x[0].shape();
  if (repeats.size() == 1) {
    Dims spread = shape;
    spread.insert(spread.begin() + axis + 1, repeats[0]);
    shape[axis] = shape[axis] * repeats[0];
    return reshape(broadcast_to(expand(x[0], axis + 1), spread), shape);
  }
  Dims ends;
  for (const Dim& each : repeats) ends.push_back(ends.empty() ? each : ends.back() + each);
  const Var indices = count_to(x.builder, ends.empty() ? 0 : ends.back());
  return take(x[0], invoke("searchsorted", {integer_list(x.builder, ends), indices}), axis);
}

void encode_paddings(Nd4jEncoding& call, const Node& /*node*/) {
  for (NDArray& paddings : call.constants) {
    if (paddings.count() % 2 == 0) paddings = paddings.view({paddings.count() / 2, 2}, {2, 1});
  }
}

}  // namespace

void declare_nd4j_slice_pad(Registry& registry) {
  const SampleInput block{{3, 5, 12}};
  registry.declare("slice", "The block of some size that starts at begin. A size of -1 reaches the end of its axis.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("begin").or_input(1), attr::integers("size").or_input(2)})
      .irregular_nd4j(split_iargs(0, {"begin", "size"}))
      .behaves(Behaviour::View)
      .composite(slice_block)
      .sample({block}, {{"begin", Axes{1, 0, 2}}, {"size", Axes{2, -1, 7}}});

  registry
      .declare("strided_slice",
               "x[begin:end:strides, ...], as in TensorFlow. Bit i of a mask leaves out entry i's begin or end, or "
               "makes it an ellipsis, a new axis or a single index.")
      .also({"stridedslice"})
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("begin").or_input(1), attr::integers("end").or_input(2),
                   attr::integers("strides").or_input(3).optional(), attr::integer("begin_mask", 0).iarg(0),
                   attr::integer("ellipsis_mask", 0).iarg(1), attr::integer("end_mask", 0).iarg(2),
                   attr::integer("new_axis_mask", 0).iarg(3), attr::integer("shrink_axis_mask", 0).iarg(4)})
      .irregular_nd4j(split_iargs(5, {"begin", "end", "strides"}))
      .irregular_saving(encode_bounds)
      .behaves(Behaviour::View)
      .composite(strided_slice)
      .sample(
          {block},
          {{"begin", Axes{1, -1, 0}}, {"end", Axes{2, 0, 9}}, {"strides", Axes{1, -2, 3}}, {"shrink_axis_mask", 1}});

  registry.declare("tile", "x, repeated along each axis.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("repeats").iargs().or_input(1)})
      .composite(tile)
      .sample({block}, {{"repeats", Axes{2, 1, 3}}});

  registry
      .declare("pad",
               "x with margins, whose sizes are a before and an after for each axis. mode is 0 for a value, 1 for a "
               "mirror without the edge, and 2 for one with it.")
      .inputs({"x", optional("value_array")})
      .attributes(
          {attr::integers("paddings").or_input(1), attr::integer("mode", 0).iarg(0), attr::number("value", 0).targ(0)})
      .irregular_saving(encode_paddings)
      .composite(pad)
      .sample({block}, {{"paddings", Axes{0, 1, 0, 0, 2, 3}}, {"value", 1}})
      .sample({block}, {{"paddings", Axes{2, 1, 0, 4, 2, 3}}, {"mode", 1}});

  registry.declare("mirror_pad", "pad with a mirror, which may include the edge.")
      .inputs({"x"})
      .attributes({attr::integers("paddings").or_input(1), attr::flag("includes_edge").iarg(0)})
      .irregular_saving(encode_paddings)
      .composite([](const Inputs& x, const Call& call) {
        return invoke("pad", {x[0].rank() > 0 ? x[0] : flat(x[0])},
                      {{"paddings", call.get("paddings")}, {"mode", call.flag("includes_edge") ? 2 : 1}});
      })
      .sample({block}, {{"paddings", Axes{2, 1, 0, 4, 2, 3}}});

  registry.declare("tile_to_shape", "x, repeated until it has a shape.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("shape").iargs()})
      .composite(tile_to_shape)
      .sample({SampleInput{{5, 3}}}, {{"shape", Axes{2, 5, 12}}});

  registry.declare("repeat", "Each slice along an axis, repeated in its place. repeats has one count, or one for each.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("repeats").iargs(), attr::integer("axis", 0)})
      .irregular_nd4j([](Nd4jCall& call) {
        if (call.iargs.size() < 2) return;
        call.named.emplace_back("axis", call.iargs.back());
        call.iargs.pop_back();
      })
      .irregular_saving([](Nd4jEncoding& call, const Node& node) {
        call.iargs.push_back(node.attributes.integer("axis"));
        std::erase_if(call.named, [](const auto& each) { return each.first == "axis"; });
      })
      .composite(repeat_elements)
      .sample({block}, {{"repeats", 2}, {"axis", 1}})
      .sample({block}, {{"repeats", Axes{2, 0, 3}}});

  registry
      .declare("create_view",
               "The first input, indexed by the others, which are as ND4J's CreateView makes them. entries, if it is "
               "set, is those joined.")
      .inputs({variadic("arrays")})
      .attributes({attr::integers("entries").optional()})
      .sized_by_data({"entries", joined_entries})
      .behaves(Behaviour::View)
      .composite(view_by_entries)
      .sample({block}, {{"entries", Axes{0, 1, 1, 2, 1, 2, 0, 1, 1, 1, 2, 1, 3, 9, 2, 0}}});
}

}  // namespace ndg::core
