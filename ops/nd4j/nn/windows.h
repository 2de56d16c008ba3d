// What ND4J's ops that slide a window share: their attributes, padding modes and layouts.
#pragma once

#include "ops/axes.h"
#include "ops/compose.h"

namespace ndg::core {

inline OpDecl& declare_nd4j_window(Registry& registry, const char* name, const std::string& doc, int axes) {
  return registry
      .declare(name,
               doc + " padding_mode is 0 for the padding given, 1 for as much as keeps the size, and 2 for causal.")
      .attributes({attr::integers("window").iargs(0, axes).optional(), attr::integers("strides", 1).iargs(axes, axes),
                   attr::integers("padding", 0).iargs(2 * axes, axes),
                   attr::integers("dilations", 1).iargs(3 * axes, axes),
                   attr::integer("padding_mode", 0).iarg(4 * axes)});
}

// Describes how a window moves over spatial axes of some sizes. An op may lack the attribute "padding".
struct Sliding {
  Sliding(const Call& call, const Dims& sizes, Dims window_sizes)
      : window(std::move(window_sizes)),
        strides(per_axis(call, "strides", sizes.size(), 1)),
        dilations(per_axis(call, "dilations", sizes.size(), 1)) {
    enum PaddingMode { Explicit, Same, Causal };
    const int64_t mode = call.integer("padding_mode");
    require(mode >= Explicit && mode <= Causal, "attribute 'padding_mode': expected 0 to 2, got {}", mode);
    const bool is_given = mode == Explicit && call.op().has_attribute("padding");
    after = before = is_given ? per_axis(call, "padding", sizes.size(), 0) : Dims(sizes.size());
    for (size_t axis = 0; mode != Explicit && axis < sizes.size(); ++axis) {
      const Dim total = max((divide_up(sizes[axis], strides[axis]) - 1) * strides[axis] + span(axis) - sizes[axis], 0);
      before[axis] = mode == Same ? total / 2 : span(axis) - 1;
      after[axis] = max(total - before[axis], 0);
    }
  }

  Dim span(size_t axis) const { return (window[axis] - 1) * dilations[axis] + 1; }

  // Returns these settings as the core's convolutions and pools take them, after some others.
  NamedAttributes attributes(NamedAttributes others) const {
    others.insert(others.end(),
                  {{"strides", strides}, {"dilations", dilations}, {"pads_before", before}, {"pads_after", after}});
    return others;
  }

  Dims window;
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
};

inline Var channels_first(const Var& x, const Call& call) {
  return call.flag("channels_last") ? move_axis(x, -1, 1) : x;
}
inline Var channels_restored(const Var& x, const Call& call) {
  return call.flag("channels_last") ? move_axis(x, 1, -1) : x;
}

}  // namespace ndg::core
