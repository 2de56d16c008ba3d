#include "cli/feeds.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "cli/containers.h"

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

Array generate_input(ndg_dtype dtype, const std::vector<int64_t>& shape) {
  if (dtype == NDG_UTF8) {
    const char* word = "word";
    const size_t length = std::string_view(word).size();
    return Call("broadcast_to")
        .input(Array::from(ndg_array_create_text, 0, nullptr, &word, &length))
        .set_integers("shape", shape)
        .run()
        .front();
  }
  const bool is_floating = dtype_info(dtype).kind == NDG_KIND_FLOATING;
  Call call(is_floating ? "randomuniform" : "fill");
  if (!is_floating) call.set_integer("value", 1);
  return call.set_integers("shape", shape).set_text("dtype", ndg_dtype_name(dtype)).run().front();
}

}  // namespace

NamedArrays read_feeds(const GraphArguments& arguments) {
  NamedArrays feeds;
  for (const std::string& archive : arguments.archives)
    std::ranges::move(load_arrays(archive), std::back_inserter(feeds));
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
  std::vector<ValueInfo> inputs = graph.inputs();
  NamedArrays feeds = with_containers_joined(read_feeds(arguments), inputs);
  std::map<std::string, int64_t> sizes = parse_sizes(arguments.sizes);
  std::erase_if(inputs, [](const ValueInfo& input) { return input.kind != NDG_TENSOR; });
  const auto fed = [&](const ValueInfo& input) {
    return std::ranges::find(feeds, input.name, &NamedArrays::value_type::first);
  };

  std::set<std::string> names;
  for (const ValueInfo& input : inputs) {
    const std::vector<int64_t> given = fed(input) != feeds.end() ? fed(input)->second.shape() : std::vector<int64_t>();
    for (size_t axis = 0; axis < input.size_names.size(); ++axis) {
      const std::string& name = input.size_names[axis];
      if (name.empty()) continue;
      names.insert(name);
      if (axis < given.size()) sizes.emplace(name, given[axis]);
    }
  }
  for (const auto& [name, size] : sizes)
    require(names.contains(name), "--size: the inputs have no size '{}'; theirs are {}", name, names);

  for (const ValueInfo& input : inputs) {
    if (fed(input) != feeds.end()) continue;
    std::vector<int64_t> shape = input.shape.value_or(std::vector<int64_t>());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& name = input.size_names[axis];
      if (!name.empty()) shape[axis] = sizes.emplace(name, axis == 0 ? 1 : kDefaultLength).first->second;
    }
    feeds.emplace_back(input.name, generate_input(input.dtype != 0 ? input.dtype : NDG_FLOAT32, shape));
  }
  for (auto& [name, array] : feeds) {
    if (array.kind() == NDG_TENSOR && array.dtype() != NDG_UTF8) array = array.convert(0, arguments.load.device);
  }
  return feeds;
}

std::string about_made_up_feeds(const GraphArguments& arguments, const Graph& graph, const NamedArrays& feeds) {
  const NamedArrays given = read_feeds(arguments);
  std::string lines;
  for (const ValueInfo& input : graph.inputs()) {
    const auto made = std::ranges::find(feeds, input.name, &NamedArrays::value_type::first);
    if (input.kind != NDG_TENSOR || std::ranges::count(given, input.name, &NamedArrays::value_type::first) > 0)
      continue;
    std::vector<std::string> sizes;
    for (size_t axis = 0; const int64_t size : made->second.shape()) {
      const std::string& name = input.size_names[axis++];
      sizes.push_back(fmt::format("{}{}{}", name, name.empty() ? "" : "=", size));
    }
    lines += fmt::format("\n  {}: {}[{}]", input.name, ndg_dtype_name(made->second.dtype()), fmt::join(sizes, ", "));
  }
  if (lines.empty()) return "";
  return fmt::format(
      "\nThese inputs were made up:{}\nChoose a size with --size NAME=N, or give an array with --input NAME=FILE.",
      lines);
}

}  // namespace ndg::cli
