#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/feeds.h"
#include "cli/progress.h"

namespace ndg::cli {
namespace {

using Json = nlohmann::json;

// Integer labels are the numbers of classes.
Graph with_objective(const Graph& graph, const TrainArguments& arguments, const NamedArrays& data) {
  const auto labels = std::ranges::find(data, arguments.labels, &NamedArrays::value_type::first);
  require(labels != data.end(), "--labels: no array is named '{}'", arguments.labels);
  const Json description = Json::parse(graph.describe());
  require(description["losses"].empty(), "--objective: the graph has a loss already");
  require(arguments.outputs.size() == 1 || (arguments.outputs.empty() && description["outputs"].size() == 1),
          "--objective: expected one --output, to compare with the labels");
  Builder builder(graph);
  const ndg_symbol output = builder.find(
      arguments.outputs.empty() ? description["outputs"][0]["name"].get<std::string>() : arguments.outputs[0]);
  const ndg_dtype dtype = labels->second.dtype();
  const ndg_symbol wanted =
      builder.placeholder(arguments.labels, dtype, std::vector<int64_t>(labels->second.shape().size(), -1));
  Symbols losses;
  if (arguments.objective == "squared_error") {
    const float one = 1;
    losses = builder.call(Call("mean_sqerr_loss"),
                          {output, builder.constant({}, Array::copy_of(NDG_FLOAT32, {}, &one)), wanted});
  } else {
    losses = dtype >= NDG_INT8 && dtype <= NDG_UINT64
                 ? builder.call(Call("sparse_softmax_cross_entropy_loss_with_logits"), {wanted, output})
                 : builder.call(Call("softmax_cross_entropy_loss_with_logits"), {output, wanted});
    losses = builder.call(Call("reduce_mean"), losses);
  }
  return builder.finish({}, losses, arguments.load);
}

Json read_changes(const TrainArguments& arguments) {
  Json changes = Json::object();
  if (arguments.configuration) {
    try {
      changes = Json::parse(std::ifstream(*arguments.configuration), [&](int depth, Json::parse_event_t, Json&) {
        require(depth <= 32, "{}: it nests more than 32 deep", *arguments.configuration);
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
  const Array places = Call("narrow")
                           .input(order)
                           .set_integer("axis", 0)
                           .set_integer("start", start)
                           .set_integer("count", count)
                           .run()[0];
  for (auto& [name, array] : data) {
    if (!array.shape().empty()) array = Call("take").input(array).input(places).run()[0];
  }
  return data;
}

}  // namespace

void train(const TrainArguments& arguments) {
  NamedArrays data = read_feeds(arguments);
  const int64_t examples = count_examples(data);
  for (auto& [name, array] : data) array = Call("contiguous").input(array).run()[0];
  const Graph graph = Graph::load(arguments.graph, arguments.load);
  Trainer trainer = make_trainer(arguments.objective ? with_objective(graph, arguments, data) : graph, arguments);
  const int64_t steps = (examples + arguments.batch_size - 1) / arguments.batch_size;
  for (int epoch = 1; epoch <= arguments.epochs; ++epoch) {
    const std::string title = fmt::format("epoch {}/{}", epoch, arguments.epochs);
    const Array order =
        arguments.keeps_order ? Call("iota").set_integer("count", examples).run()[0] : trainer.shuffle(examples);
    double total = 0;
    {
      ProgressBar bar;
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t start = step * arguments.batch_size;
        total += trainer.step(batch_of(data, order, start, std::min(arguments.batch_size, examples - start)));
        bar.show(title, step + 1, steps, total / static_cast<double>(step + 1));
      }
    }
    trainer.end_epoch();
    fmt::print("{}: loss {:.6g}\n", title, total / static_cast<double>(steps));
    std::fflush(stdout);
    epoch < arguments.epochs ? void(trainer.graph().save(arguments.save)) : save(trainer.graph(), arguments.save);
  }
}

}  // namespace ndg::cli
