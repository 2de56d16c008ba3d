#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "cli/containers.h"
#include "cli/feeds.h"

namespace ndg::cli {
namespace {

constexpr int64_t kMaxShown = 10;

void save_results(const std::string& path, const NamedArrays& results) {
  std::string lower = path;
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  (lower.ends_with(".safetensors") ? save_arrays : save_npz)(path, results);
}

template <typename T>
std::string join_as(const Array& array, ndg_dtype dtype, fmt::format_string<fmt::join_view<T*, T*>> format) {
  std::vector<T> elements = array.convert(dtype).read<T>();
  return fmt::format(format, fmt::join(elements.data(), elements.data() + elements.size(), " "));
}

std::string first_elements(const Array& array) {
  const int64_t count = std::min(array.count(), kMaxShown);
  const Array flat = Call("reshape").input(array).set_integer("shape", array.count()).run().front();
  const Array first = Call("narrow")
                          .input(flat)
                          .set_integer("axis", 0)
                          .set_integer("start", 0)
                          .set_integer("count", count)
                          .run()
                          .front();
  switch (dtype_info(array.dtype()).kind) {
    case NDG_KIND_FLOATING: return join_as<double>(first, NDG_FLOAT64, "{:.6g}");
    case NDG_KIND_UNSIGNED_INTEGER: return join_as<uint64_t>(first, NDG_UINT64, "{}");
    case NDG_KIND_TEXT: break;
    default: return join_as<int64_t>(first, NDG_INT64, "{}");
  }
  std::vector<std::string_view> strings(count);
  for (int64_t i = 0; i < count; ++i) strings[i] = first.text(i);
  return fmt::format("{:?}", fmt::join(strings, " "));
}

}  // namespace

void run(const RunArguments& arguments) {
  const Graph graph = Graph::load(arguments.graph, arguments.load);
  check(ndg_set_threads(arguments.load.threads));
  if (arguments.seed) check(ndg_seed(*arguments.seed, nullptr));
  const NamedArrays feeds = with_containers_joined(read_feeds(arguments), graph.inputs());
  const int32_t file_use = graph.file_use();
  const NamedArrays values = Limit(arguments.timeout).within([&] {
    return file_use != 0 ? graph.run_with_files(feeds, arguments.outputs) : graph.run(feeds, arguments.outputs);
  });
  check(ndg_synchronize());
  const NamedArrays results = with_containers_in_parts(values);
  if (arguments.save) save_results(*arguments.save, results);
  for (const auto& [name, value] : values) {
    if (value.kind() == NDG_NONE) fmt::print("{}: none\n", name);
    if (value.kind() == NDG_SEQUENCE) fmt::print("{}: a sequence of {}\n", name, parts_of(value).size());
  }
  for (const auto& [name, array] : results) {
    if ((file_use & NDG_PRINTS) != 0 && name == "printed") {
      for (int64_t line = 0; line < array.count(); ++line) fmt::print("{}\n", array.text(line));
      continue;
    }
    if (arguments.outputs.empty() && (file_use & NDG_WRITES_FILES) != 0) continue;
    const bool is_dense = array.format() == "dense";
    fmt::print("{}: {}{}{}\n  {}{}\n", name, ndg_dtype_name(array.dtype()), array.shape(),
               is_dense ? "" : fmt::format(" as {}, with {} stored", array.format(), array.stored()),
               first_elements(is_dense ? array : sparse_parts(array).front().second),
               array.stored() > kMaxShown ? " ..." : "");
  }
}

}  // namespace ndg::cli
