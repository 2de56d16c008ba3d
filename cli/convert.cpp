#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "cli/containers.h"
#include "cli/feeds.h"

namespace ndg::cli {
namespace {

double mebibytes_of_weights(const Graph& graph) {
  int64_t bits = 0;
  for (const auto& [name, weight] : graph.weights()) bits += weight.stored() * dtype_info(weight.dtype()).bits;
  return static_cast<double>(bits) / (8 << 20);
}

std::string change_between(const Array& before, const Array& after) {
  if (before.shape() != after.shape())
    return fmt::format("its shape changes from {} to {}", before.shape(), after.shape());
  const auto numbers = [](const Array& array) { return array.reformat("dense").convert(NDG_FLOAT64).read<double>(); };
  const std::vector<double> old_elements = numbers(before);
  const std::vector<double> new_elements = numbers(after);
  int64_t changed = 0;
  double largest = 0;
  double squared_changes = 0;
  double squares = 0;
  for (size_t i = 0; i < old_elements.size(); ++i) {
    if (std::isfinite(old_elements[i])) squares += old_elements[i] * old_elements[i];
    if (old_elements[i] == new_elements[i] || (std::isnan(old_elements[i]) && std::isnan(new_elements[i]))) continue;
    const double change = std::abs(new_elements[i] - old_elements[i]);
    ++changed;
    largest = std::max(largest, change);
    squared_changes += change * change;
  }
  if (changed == 0) return "no change";
  if (dtype_info(before.dtype()).kind != NDG_KIND_FLOATING)
    return fmt::format("{} of {} elements change", changed, before.count());
  return fmt::format("relative error {:.3g}, largest difference {:.3g}", std::sqrt(squared_changes / squares), largest);
}

// Both graphs draw the same random numbers.
std::string describe_rounding(const Graph& rounded, const ConvertArguments& arguments) {
  const Graph original = Graph::load(arguments.graph, arguments.for_reading());
  std::string report = fmt::format("weights: {:.2f} MiB before, {:.2f} MiB after\n", mebibytes_of_weights(original),
                                   mebibytes_of_weights(rounded));
  const NamedArrays feeds = with_containers_joined(read_feeds(arguments), original.inputs());
  if (feeds.empty()) return report;
  const auto results_of = [&](const Graph& graph) {
    check(ndg_seed(1, nullptr));
    return with_containers_in_parts(graph.run(feeds));
  };
  const NamedArrays after = results_of(rounded);
  for (const auto& [name, before] : results_of(original)) {
    const auto other = std::ranges::find(after, name, &NamedArrays::value_type::first);
    if (other != after.end() && dtype_info(before.dtype()).kind != NDG_KIND_TEXT)
      report += fmt::format("{}: {}\n", name, change_between(before, other->second));
  }
  return report;
}

}  // namespace

void save(const Graph& graph, const std::string& path) {
  constexpr size_t kMaxListed = 10;
  const std::vector<std::string> obstacles = graph.save(path);
  if (obstacles.empty()) return;
  fmt::print(stderr, "ndgraph: note: ndgraph loads {}, but ND4J would not, because of:\n", path);
  for (size_t i = 0; i < std::min(obstacles.size(), kMaxListed); ++i) fmt::print(stderr, "  {}\n", obstacles[i]);
  if (obstacles.size() > kMaxListed) fmt::print(stderr, "  and {} more\n", obstacles.size() - kMaxListed);
}

void convert(const ConvertArguments& arguments) {
  require(arguments.load.weights || (arguments.archives.empty() && arguments.inputs.empty()),
          "inputs are fed only to show what --weights changes, and that is not given");
  // The weights alone can be saved from a graph that cannot run. The other formats refuse it as a load would.
  LoadOptions options = arguments.for_reading();
  options.weights = arguments.load.weights;
  Graph graph = Graph::load(arguments.graph, options);
  if (arguments.new_weights) graph = graph.with_weights(load_arrays(*arguments.new_weights));
  const std::string report = arguments.load.weights ? describe_rounding(graph, arguments) : "";
  save(arguments.drops_optimizer_state ? graph.without_optimizer_state() : graph, arguments.target);
  fmt::print("{}", report);
}

}  // namespace ndg::cli
