#include "cli/feeds.h"
#include "libnd4j/json.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

namespace ndg::cli {
namespace {

constexpr int64_t kDefaultLength = 128;

std::map<std::string, int64_t> parse_sizes(const std::vector<std::string>& settings) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& setting : settings) {
    const size_t equals = setting.rfind('=');
    int64_t& size = sizes[setting.substr(0, equals)];
    const char* end = setting.data() + setting.size();
    const auto [last, error] = std::from_chars(setting.data() + equals + 1, end, size);
    require(equals != std::string::npos && error == std::errc() && last == end && size >= 0,
            "--size: expected NAME=N, got '{}'", setting);
  }
  return sizes;
}

Array generate_input(const std::string& dtype, const std::vector<int64_t>& shape) {
  const bool is_floating = dtype.find("float") != std::string::npos;
  Call call(is_floating ? "randomuniform" : "fill");
  if (!is_floating) call.set_integer("value", 1);
  return call.set_integers("shape", shape).set_text("dtype", dtype).run().front();
}

}  // namespace

NamedArrays read_feeds(const GraphArguments& arguments) {
  NamedArrays feeds;
  for (const std::string& archive : arguments.archives) std::ranges::move(load_npz(archive), std::back_inserter(feeds));
  for (const std::string& input : arguments.inputs) {
    const size_t equals = input.find('=');
    require(equals != std::string::npos, "--input: expected NAME=FILE.npy, got '{}'", input);
    const std::string name = input.substr(0, equals);
    std::erase_if(feeds, [&](const auto& feed) { return feed.first == name; });
    feeds.emplace_back(name, Array::load(input.substr(equals + 1)));
  }
  return feeds;
}

NamedArrays read_or_make_feeds(const GraphArguments& arguments, const Graph& graph) {
  NamedArrays feeds = read_feeds(arguments);
  std::map<std::string, int64_t> sizes = parse_sizes(arguments.sizes);
  const nlohmann::json inputs = nlohmann::json::parse(graph.describe())["inputs"];
  const auto fed = [&](const nlohmann::json& input) {
    return std::ranges::find(feeds, input["name"].get<std::string>(), &NamedArrays::value_type::first);
  };

  std::set<std::string> names;
  for (const nlohmann::json& input : inputs) {
    const std::vector<int64_t> given = fed(input) != feeds.end() ? fed(input)->second.shape() : std::vector<int64_t>();
    for (size_t axis = 0; axis < input["shape"].size(); ++axis) {
      if (!input["shape"][axis].is_string()) continue;
      names.insert(input["shape"][axis]);
      if (axis < given.size()) sizes.emplace(input["shape"][axis], given[axis]);
    }
  }
  for (const auto& [name, size] : sizes)
    require(names.contains(name), "--size: the inputs have no size '{}'; theirs are {}", name, names);

  for (const nlohmann::json& input : inputs) {
    if (fed(input) != feeds.end()) continue;
    std::vector<int64_t> shape;
    for (const nlohmann::json& size : input["shape"])
      shape.push_back(size.is_string() ? sizes.emplace(size, shape.empty() ? 1 : kDefaultLength).first->second
                                       : size.get<int64_t>());
    feeds.emplace_back(input["name"],
                       generate_input(input["dtype"].is_null() ? "float32" : input["dtype"].get<std::string>(), shape));
  }
  for (auto& [name, array] : feeds) array = array.convert(0, arguments.load.device);
  return feeds;
}

}  // namespace ndg::cli
