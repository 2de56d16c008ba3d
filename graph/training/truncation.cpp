#include "graph/training/truncation.h"

#include "graph/training/fields.h"

namespace ndg::core {

std::vector<NamedValues> Truncation::segments_of(const NamedValues& feeds) const {
  std::map<size_t, int64_t> axes;  // The keys are places among the feeds.
  int64_t steps = 0;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const auto& [name, feed] = feeds[i];
    const auto found = time_axes.find(name);
    if (found == time_axes.end() || !feed.is_dense() || feed.dense().rank() <= std::max<int64_t>(found->second, 1))
      continue;
    const int64_t axis = axes[i] = checked_axis(found->second, feed.dense().rank(), "timeAxes");
    require(axes.size() == 1 || feed.shape()[axis] == steps,
            "input '{}': expected {} time steps, as '{}' has, since training cuts them into segments; got {}", name,
            steps, feeds[axes.begin()->first].first, feed.shape()[axis]);
    steps = feed.shape()[axis];
  }
  if (steps <= length) return std::vector<NamedValues>(1, feeds);
  std::vector<NamedValues> segments;
  for (int64_t start = 0; start < steps; start += length) {
    NamedValues& segment = segments.emplace_back(feeds);
    for (const auto& [i, axis] : axes) {
      const NDArray& whole = feeds[i].second.dense();
      Shape shape = whole.shape();
      shape[axis] = std::min(length, steps - start);
      segment[i].second = whole.view(shape, whole.strides(), start * whole.strides()[axis]);
    }
  }
  return segments;
}

Truncation read_truncation(Json& json, Origin origin) {
  Fields fields(json, origin);
  fields.positive("length");
  Truncation truncation{fields.count("length"), {}, {}};
  const auto entries_of = [&](const char* key) {
    within(key, [&] { return Fields(fields.at(key), origin); });
    return fields.at(key).items();
  };
  for (const auto& [input, axis] : entries_of("timeAxes")) {
    require(axis.is_number_integer(), "timeAxes: expected an axis for '{}', got {}", input, excerpt(axis));
    truncation.time_axes[input] = axis;
  }
  for (const auto& [input, value] : entries_of("state")) {
    require(value.is_string(), "state: expected a name for '{}', got {}", input, excerpt(value));
    truncation.state.emplace_back(input, value);
  }
  fields.refuse_unread();
  return truncation;
}

}  // namespace ndg::core
