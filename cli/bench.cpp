#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "cli/containers.h"
#include "cli/feeds.h"
#include "libnd4j/json.h"

namespace ndg::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kDefaultMilliseconds = 2000;
constexpr size_t kMinRuns = 3;
constexpr int kProfiledRuns = 5;

template <typename Action>
double milliseconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  check(ndg_synchronize());
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

// Calls `time_run` as often as was asked, or else for two seconds, and returns the times that it gives, sorted.
template <typename TimeRun>
std::vector<double> repeated(std::optional<int> runs, const TimeRun& time_run) {
  std::vector<double> times;
  for (double spent = 0; runs ? std::ssize(times) < *runs : spent < kDefaultMilliseconds || times.size() < kMinRuns;)
    spent += times.emplace_back(time_run());
  std::ranges::sort(times);
  return times;
}

double median_of(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// Returns each step with its best time of a few runs, slowest first.
Json profile_steps(const Graph& graph, const NamedArrays& feeds, const BenchArguments& arguments) {
  Json steps = Json::array();
  for (int run = 0; run < kProfiledRuns; ++run) {
    const Json events = Json::parse(graph.profile(feeds, arguments.outputs))["traceEvents"];
    Json latest = Json::array();
    for (size_t i = 0; i < events.size(); ++i) {
      Json& step = latest.emplace_back(events[i]["args"]);
      const double milliseconds = events[i]["dur"].get<double>() / 1000;
      step["node"] = events[i]["name"];
      step["ms"] = steps.size() == events.size() ? std::min(milliseconds, steps[i]["ms"].get<double>()) : milliseconds;
    }
    steps = std::move(latest);
  }
  std::stable_sort(steps.begin(), steps.end(), [](const Json& a, const Json& b) { return a["ms"] > b["ms"]; });
  return steps;
}

void print_profile(const Json& steps) {
  using Kind = std::pair<std::string, std::string>;
  std::map<Kind, std::pair<double, int>> totals;
  double whole = 0;
  for (const Json& step : steps) {
    auto& [milliseconds, count] = totals[{step["op"], step["kernel"]}];
    milliseconds += step["ms"].get<double>();
    whole += step["ms"].get<double>();
    ++count;
  }
  std::vector<std::pair<Kind, std::pair<double, int>>> kinds(totals.begin(), totals.end());
  std::ranges::sort(kinds, [](const auto& a, const auto& b) { return a.second > b.second; });
  fmt::print("\n{:>10} {:>6} {:>6}  {:<20} {}\n", "ms", "%", "steps", "kernel", "op");
  for (const auto& [kind, total] : kinds)
    fmt::print("{:10.4f} {:6.1f} {:6}  {:<20} {}\n", total.first, 100 * total.first / whole, total.second, kind.second,
               kind.first);
  fmt::print("\n{:>10} {:>6}  {:<20} {:<28} {}\n", "ms", "%", "kernel", "results", "node (op)");
  for (const Json& step : steps) {
    const auto text = [&](const char* key) { return step[key].get<std::string>(); };
    fmt::print("{:10.4f} {:6.1f}  {:<20} {:<28} {} ({})\n", step["ms"].get<double>(),
               100 * step["ms"].get<double>() / whole, text("kernel"), text("results"), text("node"), text("op"));
  }
}

}  // namespace

void bench(const BenchArguments& arguments) {
  check(ndg_set_threads(arguments.load.threads));
  std::optional<Graph> graph;
  const double load = milliseconds_of([&] { graph = Graph::load(arguments.graph, arguments.load); });
  const NamedArrays feeds = read_or_make_feeds(arguments, *graph);
  const auto time_run = [&] { return milliseconds_of([&] { graph->run(feeds, arguments.outputs); }); };
  double first = 0;
  try {
    first = time_run();
  } catch (const Error& error) {
    throw Error(error.status(), error.what() + about_made_up_feeds(arguments, *graph, feeds));
  }
  const std::vector<double> times = repeated(arguments.runs, time_run);

  Json figures = {{"device", arguments.load.device},
                  {"threads", ndg_threads()},
                  {"load_ms", load},
                  {"first_run_ms", first},
                  {"runs", times.size()},
                  {"min_ms", times.front()},
                  {"median_ms", median_of(times)},
                  {"p99_ms", times[times.size() * 99 / 100]}};
  if (arguments.shows_profile) figures["steps"] = profile_steps(*graph, feeds, arguments);
  if (arguments.trace) graph->profile(feeds, arguments.outputs, arguments.trace);
  if (arguments.as_json) return fmt::print("{}\n", figures.dump(2));

  for (const auto& [name, array] : feeds)
    fmt::print("input {}: {}{}\n", name, ndg_dtype_name(array.dtype()), array.shape());
  fmt::print("load: {:.1f} ms; first run: {:.1f} ms\n", load, first);
  fmt::print("{} runs on {} with {} threads: median {:.4g} ms, fastest {:.4g} ms, 99th percentile {:.4g} ms\n",
             times.size(), arguments.load.device, ndg_threads(), figures["median_ms"].get<double>(), times.front(),
             figures["p99_ms"].get<double>());
  if (arguments.shows_profile) print_profile(figures["steps"]);
}

void bench_decoding(const BenchArguments& arguments) {
  check(ndg_set_threads(arguments.load.threads));
  std::optional<Graph> graph;
  const double load = milliseconds_of([&] { graph = Graph::load(arguments.graph, arguments.load); });
  Session session = open_session(*graph, arguments);
  const std::vector prompts(arguments.batch, Tokens(arguments.prompt_length, 1));
  const GenerationOptions options{.max_tokens = 1 + arguments.tokens,
                                  .session = session,
                                  .feeds = with_containers_joined(read_feeds(arguments), graph->inputs())};
  std::vector<double> prompt_times;
  std::vector<double> token_times;
  const auto time_run = [&] {
    session.reset();
    Generation generation(*graph, prompts, options);
    // The first token comes from reading the prompt, so its time is the prompt's.
    const double prompt = prompt_times.emplace_back(milliseconds_of([&] { generation.next(); }));
    const double rest = milliseconds_of([&] {
      for (int64_t token = 0; token < arguments.tokens; ++token) generation.next();
    });
    token_times.push_back(rest / static_cast<double>(arguments.tokens));
    return prompt + rest;
  };
  // A whole first run makes the plans for every length that the later ones reach.
  const double first = time_run();
  prompt_times.clear();
  token_times.clear();
  const size_t runs = repeated(arguments.runs, time_run).size();

  const double prompt = median_of(prompt_times);
  const double token = median_of(token_times);
  const double prompt_rate = 1000 * static_cast<double>(arguments.batch * arguments.prompt_length) / prompt;
  const double token_rate = 1000 * static_cast<double>(arguments.batch) / token;
  const Json figures = {{"device", arguments.load.device},
                        {"threads", ndg_threads()},
                        {"load_ms", load},
                        {"first_run_ms", first},
                        {"runs", runs},
                        {"batch", arguments.batch},
                        {"prompt_length", arguments.prompt_length},
                        {"tokens", arguments.tokens},
                        {"prompt_ms", prompt},
                        {"prompt_tokens_per_second", prompt_rate},
                        {"token_ms", token},
                        {"tokens_per_second", token_rate}};
  if (arguments.as_json) return fmt::print("{}\n", figures.dump(2));

  fmt::print("load: {:.1f} ms; first run: {:.1f} ms\n", load, first);
  fmt::print("{} runs on {} with {} threads and a batch of {}, in the median:\n", runs, arguments.load.device,
             ndg_threads(), arguments.batch);
  fmt::print("prompt: {} tokens in {:.5g} ms, {:.1f} tokens/s\n", arguments.prompt_length, prompt, prompt_rate);
  fmt::print("decode: {} tokens at {:.4g} ms each, {:.1f} tokens/s\n", arguments.tokens, token, token_rate);
}

}  // namespace ndg::cli
