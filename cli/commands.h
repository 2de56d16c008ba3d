#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "ndgraph/ndgraph.hpp"

namespace ndg::cli {

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw Error(NDG_INVALID_ARGUMENT, fmt::format(format, std::forward<Args>(args)...));
}

inline void flush_output() {
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

// These name a graph, and the inputs to run it on.
struct GraphArguments {
  std::string graph;
  std::vector<std::string> archives;
  std::vector<std::string> inputs;  // Each is NAME=FILE.
  std::vector<std::string> sizes;   // Each is NAME=N, and sizes the generated inputs.
  std::vector<std::string> outputs;
  LoadOptions load;

  // These options only say how to read the file, whose graph need not be able to run.
  LoadOptions for_reading() const {
    return {.allow_missing_ops = true, .normalize = load.normalize, .saved_by = load.saved_by};
  }
};

struct RunArguments : GraphArguments {
  std::optional<std::string> save;
  std::optional<uint64_t> seed;
  double timeout = std::numeric_limits<double>::infinity();
};

// These also say what a session keeps.
struct SessionArguments : GraphArguments {
  std::vector<std::string> state;  // Each is INPUT=OUTPUT.
  int64_t capacity = 0;
  std::optional<std::string> cache_dtype;
};

struct GenerateArguments : SessionArguments {
  std::vector<std::string> prompts;  // Each has token ids, with commas between them.
  std::vector<std::string> stop;     // So does each of these.
  GenerationOptions generation;
  double timeout = std::numeric_limits<double>::infinity();
};

struct BenchArguments : SessionArguments {
  std::optional<int> runs;
  bool shows_profile = false;
  bool as_json = false;
  std::optional<std::string> trace;
  // These are for --decode.
  int64_t prompt_length = 128;
  int64_t tokens = 64;
  int64_t batch = 1;
};

struct TrainArguments : GraphArguments {
  std::string save;
  int epochs = 1;
  int64_t batch_size = 32;
  bool keeps_order = false;
  std::optional<std::string> configuration;  // This is the path of a JSON file.
  std::optional<std::string> updater;
  std::optional<double> learning_rate;
  std::optional<int64_t> seed;
  std::optional<std::string> objective;
  std::string labels = "labels";
};

// The feeds are samples, on which rounded weights are compared with the graph's own.
struct ConvertArguments : GraphArguments {
  std::string target;
  std::optional<std::string> new_weights;
  bool drops_optimizer_state = false;
};

void run(const RunArguments& arguments);
void generate(const GenerateArguments& arguments);
Session open_session(const Graph& graph, const SessionArguments& arguments);
void bench(const BenchArguments& arguments);
void bench_decoding(const BenchArguments& arguments);
void train(const TrainArguments& arguments);
void convert(const ConvertArguments& arguments);
// Says on standard error what would keep ND4J from loading the file.
void save(const Graph& graph, const std::string& path);
void inspect(const GraphArguments& arguments, bool as_json);
void draw(const GraphArguments& arguments);
// Lists every op, unless one is named.
void list_ops(const std::optional<std::string>& name, bool as_json);
void doctor(bool as_json);
// Prints the outcome of each check, and throws if any has failed.
void report_checks(const std::string& op, const std::string& device);

}  // namespace ndg::cli
