#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>

#include "cli/feeds.h"
#include "cli/progress.h"
#include "cli/stop_signals.h"
#include "libnd4j/json.h"

namespace ndg::cli {
namespace {

using Json = nlohmann::json;

bool is_column(const Array& array) { return array.shape().size() == 2 && array.shape()[1] == 1; }

bool is_integer(const Array& array) {
  const ndg_dtype_kind kind = dtype_info(array.dtype()).kind;
  return kind == NDG_KIND_SIGNED_INTEGER || kind == NDG_KIND_UNSIGNED_INTEGER;
}

Array flat(const Array& array) { return Call("reshape").input(array).set_integers("shape", {-1}).run()[0]; }

// Labels with no axis of classes are the numbers of classes. A text file gives them as a column of floats.
Graph with_objective(const Graph& graph, const TrainArguments& arguments, const NamedArrays& data) {
  const auto named = std::ranges::find(data, arguments.labels, &NamedArrays::value_type::first);
  require(named != data.end(), "--labels: no array is named '{}'", arguments.labels);
  const std::vector<ValueInfo> outputs = graph.outputs();
  require(graph.values(NDG_GRAPH_LOSSES).empty(), "--objective: the graph has a loss already");
  require(arguments.outputs.size() == 1 || (arguments.outputs.empty() && outputs.size() == 1),
          "--objective: expected one --output, to compare with the labels");
  Builder builder(graph);
  const ndg_symbol output = builder.find(arguments.outputs.empty() ? outputs[0].name : arguments.outputs[0]);
  const std::optional<std::vector<int64_t>> output_shape = builder.info(output).shape;
  const size_t output_rank = output_shape ? output_shape->size() : 2;

  const Array& labels = named->second;
  const bool is_squared = arguments.objective == "squared_error";
  const size_t rank = is_column(labels) && output_rank == (is_squared ? 1 : 2) ? 1 : labels.shape().size();
  const bool are_classes = !is_squared && (output_shape ? rank < output_rank : is_integer(labels) || rank == 1);
  const ndg_dtype dtype = are_classes && !is_integer(labels) ? NDG_INT64 : labels.dtype();
  const ndg_symbol wanted = builder.placeholder(arguments.labels, dtype, std::vector<int64_t>(rank, -1));
  Symbols losses;
  if (is_squared) {
    const float one = 1;
    losses = builder.call(Call("mean_sqerr_loss"),
                          {output, builder.constant({}, Array::copy_of(NDG_FLOAT32, {}, &one)), wanted});
  } else {
    losses = are_classes ? builder.call(Call("sparse_softmax_cross_entropy_loss_with_logits"), {wanted, output})
                         : builder.call(Call("softmax_cross_entropy_loss_with_logits"), {output, wanted});
    losses = builder.call(Call("reduce_mean"), losses);
  }
  return builder.finish({}, losses, arguments.load);
}

// A text file always holds a matrix.
void flatten_columns(NamedArrays& data, const Graph& graph) {
  for (const ValueInfo& input : graph.inputs()) {
    const auto named = std::ranges::find(data, input.name, &NamedArrays::value_type::first);
    if (named != data.end() && input.shape && input.shape->size() == 1 && is_column(named->second))
      named->second = flat(named->second);
  }
}

Json read_changes(const TrainArguments& arguments) {
  Json changes = Json::object();
  if (arguments.configuration) {
    try {
      changes = Json::parse(std::ifstream(CLI::to_path(*arguments.configuration)),
                            [&](int depth, Json::parse_event_t, Json&) {
                              require(depth <= 32, "{}: the JSON nests more than 32 deep", *arguments.configuration);
                              return true;
                            });
    } catch (const Json::exception& error) {
      require(false, "{}: expected JSON in UTF-8: {:?}", *arguments.configuration, error.what());
    }
    require(changes.is_object(), "{}: expected a JSON object, got {}", *arguments.configuration, changes.type_name());
  }
  if (arguments.updater) changes["updater"] = *arguments.updater;
  if (arguments.seed) changes["seed"] = *arguments.seed;
  if (!arguments.objective && !arguments.outputs.empty()) changes["lossVariables"] = arguments.outputs;
  return changes;
}

Trainer make_trainer(const Graph& graph, const TrainArguments& arguments) {
  Json changes = read_changes(arguments);
  if (arguments.learning_rate) {
    Json updater = Json::parse(Trainer(graph, changes.dump()).configuration())["updater"];
    require(updater.erase("learningRateSchedule") + updater.count("learningRate") > 0,
            "--learning-rate: the updater has none");
    updater["learningRate"] = *arguments.learning_rate;
    changes["updater"] = updater;
  }
  return Trainer(graph, changes.dump());
}

// An array of rank 0 goes whole into every batch.
int64_t count_examples(const NamedArrays& data) {
  const NamedArrays::value_type* first = nullptr;
  for (const auto& each : data) {
    if (each.second.shape().empty()) continue;
    if (first == nullptr) first = &each;
    require(each.second.shape()[0] == first->second.shape()[0],
            "expected as many examples in each array, and '{}' has {} but '{}' has {}", first->first,
            first->second.shape()[0], each.first, each.second.shape()[0]);
  }
  const int64_t count = first != nullptr ? first->second.shape()[0] : 0;
  require(count > 0, "there are no examples; give some with --inputs or --input");
  return count;
}

NamedArrays batch_of(NamedArrays data, const Array& order, int64_t start, int64_t count) {
  const Array indices = Call("narrow")
                            .input(order)
                            .set_integer("axis", 0)
                            .set_integer("start", start)
                            .set_integer("count", count)
                            .run()[0];
  for (auto& [name, array] : data) {
    if (!array.shape().empty()) array = Call("take").input(array).input(indices).run()[0];
  }
  return data;
}

// Resumes the epoch wherever it was stopped, and returns its mean loss, or nothing if a signal stops it again.
std::optional<double> finish_epoch(Trainer& trainer, const NamedArrays& data, const TrainArguments& arguments,
                                   std::string_view title) {
  const int64_t examples = count_examples(data);
  const Array shuffled = trainer.shuffle(examples);
  const Array order = arguments.keeps_order ? Call("iota").set_integer("count", examples).run()[0] : shuffled;
  const Json done = Json::parse(trainer.configuration())["epochProgress"];
  int64_t start = done["examples"];
  int64_t step = done["steps"];
  double total = done["loss"];
  const int64_t steps = step + (examples - start + arguments.batch_size - 1) / arguments.batch_size;
  for (ProgressBar bar; start < examples; start += arguments.batch_size) {
    total += trainer.step(batch_of(data, order, start, std::min(arguments.batch_size, examples - start)));
    ++step;
    if (!StopSignals::caught()) {
      bar.show(title, step, steps, total / static_cast<double>(step));
    } else if (step < steps) {
      return std::nullopt;
    }
  }
  trainer.end_epoch();
  return total / static_cast<double>(steps);
}

// Training is worth more than its log, so it goes on if nothing reads that any more.
void report(const std::string& line) {
  std::fputs(line.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

void train(const TrainArguments& arguments) {
  NamedArrays data = read_feeds(arguments);
  count_examples(data);
  for (auto& [name, array] : data) array = Call("contiguous").input(array).run()[0];
  const Graph loaded = Graph::load(arguments.graph, arguments.load);
  const Graph graph = arguments.objective ? with_objective(loaded, arguments, data) : loaded;
  flatten_columns(data, graph);
  Trainer trainer = make_trainer(graph, arguments);

  const StopSignals signals;
  for (int epoch = 1; epoch <= arguments.epochs && !StopSignals::caught(); ++epoch) {
    const std::string title = fmt::format("epoch {}/{}", epoch, arguments.epochs);
    const std::optional<double> loss = finish_epoch(trainer, data, arguments, title);
    if (loss) report(fmt::format("{}: loss {:.6g}\n", title, *loss));
    const bool is_last = loss && epoch == arguments.epochs;
    is_last ? save(trainer.graph(), arguments.save) : void(trainer.graph().save(arguments.save));
  }
  StopSignals::pass_on();
}

}  // namespace ndg::cli
