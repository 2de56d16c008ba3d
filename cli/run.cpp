#include <fmt/ranges.h>

#include <algorithm>

#include "cli/feeds.h"
#include "libnd4j/json.h"

namespace ndg::cli {
namespace {

constexpr int64_t kMaxShown = 10;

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
  switch (array.dtype()) {
    case NDG_FLOAT16:
    case NDG_BFLOAT16:
    case NDG_FLOAT32:
    case NDG_FLOAT64: return join_as<double>(first, NDG_FLOAT64, "{:.6g}");
    case NDG_UINT64: return join_as<uint64_t>(first, NDG_UINT64, "{}");
    case NDG_UTF8: break;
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
  const NamedArrays feeds = read_feeds(arguments);
  const nlohmann::json description = nlohmann::json::parse(graph.describe());
  const bool has_files =
      !description["reads"].empty() || !description["writes"].empty() || !description["printed"].is_null();
  const NamedArrays results = Limit(arguments.timeout).within([&] {
    return has_files ? graph.run_with_files(feeds, arguments.outputs) : graph.run(feeds, arguments.outputs);
  });
  check(ndg_synchronize());
  if (arguments.save) save_npz(*arguments.save, results);
  for (const auto& [name, array] : results) {
    if (description["printed"] == name) {
      for (int64_t line = 0; line < array.count(); ++line) fmt::print("{}\n", array.text(line));
      continue;
    }
    if (arguments.outputs.empty() && !description["writes"].empty()) continue;
    const bool is_dense = array.format() == "dense";
    fmt::print("{}: {}{}{}\n  {}{}\n", name, ndg_dtype_name(array.dtype()), array.shape(),
               is_dense ? "" : fmt::format(" as {}, with {} stored", array.format(), array.stored()),
               first_elements(is_dense ? array : sparse_parts(array).front().second),
               array.stored() > kMaxShown ? " ..." : "");
  }
}

}  // namespace ndg::cli
