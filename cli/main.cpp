#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"

namespace ndg::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

constexpr const char* kGraphHelp = "A SameDiff graph, an ONNX model, a DL4J network's zip or a SystemML plan";

CLI::Option* add_repeatable(CLI::App& command, const char* flag, std::vector<std::string>& values, const char* form,
                            const char* help) {
  return command.add_option(flag, values, help)->option_text(form)->allow_extra_args(false);
}

void add_feed_options(CLI::App& command, GraphArguments& arguments) {
  add_repeatable(command, "--inputs", arguments.archives, "IN.npz",
                 "Feed each array in an archive or a safetensors file to the input of its name. NAME/0, NAME/1 and so "
                 "on make a sequence, and NAME/keys and NAME/values a map");
  add_repeatable(command, "--input", arguments.inputs, "NAME=FILE.npy",
                 "Feed one input, from a .npy, CSV, MatrixMarket or ijv file, or one of Nd4j.write; may be repeated");
}

CLI::Option* add_weights_option(CLI::App& command, GraphArguments& arguments) {
  return command
      .add_option("--weights", arguments.load.weights,
                  "Round the large weights of matmuls, convolutions and embeddings")
      ->option_text("int8|int4|float16|bfloat16");
}

void add_dl4j_options(CLI::App& command, GraphArguments& arguments) {
  command.add_flag("--normalize", arguments.load.normalize, "Apply the normalizer in a DL4J network's zip");
  command
      .add_option("--saved-by", arguments.load.saved_by, "The version of DL4J, such as 1.0.0-beta7, if a zip needs it")
      ->option_text("VERSION");
}

void add_load_options(CLI::App& command, GraphArguments& arguments) {
  command.add_option("GRAPH", arguments.graph, kGraphHelp)->required();
  add_feed_options(command, arguments);
  add_weights_option(command, arguments);
  add_dl4j_options(command, arguments);
  command.add_option("--device", arguments.load.device, "Where to run; by default, the CPU")
      ->option_text("cpu|cuda|cuda:N");
  command.add_option("--threads", arguments.load.threads, "CPU threads; by default, all that the process may use")
      ->option_text("N");
  command
      .add_option("--precision", arguments.load.precision,
                  "What matmuls and convolutions may use; float16, tf32 and float8 need CUDA")
      ->option_text("float32|bfloat16|float16|tf32|float8");
  command.add_flag("--tune", arguments.load.tune, "On CUDA, time the libraries' algorithms, and remember the fastest");
  command
      .add_option_function<uint64_t>(
          "--memory-cap",
          [&arguments](uint64_t bytes) { set_memory_cap(static_cast<int64_t>(bytes), arguments.load.device); },
          "Allocate no more on the device, such as 2GiB; a GPU then moves arrays to the host")
      ->transform(CLI::AsSizeValue(true))
      ->option_text("SIZE");
  command
      .add_option_function<std::string>(
          "--eviction", [&arguments](const std::string& policy) { set_eviction_policy(policy, arguments.load.device); },
          "Which arrays leave a full GPU first")
      ->option_text("lru|lfu|fewest_evictions");
  command.add_flag_callback(
      "--no-optimize", [&arguments] { arguments.load.optimize = false; }, "Run node by node, with no plan");
}

void add_graph_options(
    CLI::App& command, GraphArguments& arguments,
    const char* output_help = "Compute this value; may be repeated. By default, the graph's outputs") {
  add_load_options(command, arguments);
  add_repeatable(command, "--output", arguments.outputs, "NAME", output_help);
}

CLI::Option* add_count(CLI::App& command, const char* flag, int64_t& count, const char* help) {
  return command.add_option(flag, count, help)->option_text("N")->check(CLI::Range(1, 1'000'000'000));
}

std::vector<CLI::Option*> add_session_options(CLI::App& command, SessionArguments& arguments) {
  return {add_repeatable(command, "--state", arguments.state, "INPUT=OUTPUT",
                         "Feed this input from this output at each step; may be repeated. By default, the caches are "
                         "found by their names"),
          add_count(command, "--capacity", arguments.capacity,
                    "The greatest length; by default, the caches grow as they fill"),
          command.add_option("--cache-dtype", arguments.cache_dtype, "Keep the caches in a half type")
              ->option_text("float16|bfloat16")};
}

void add_size_option(CLI::App& command, GraphArguments& arguments) {
  add_repeatable(
      command, "--size", arguments.sizes, "NAME=N",
      "A size of the inputs that are not fed, and so are generated; by default, 1 for a first axis and 128 for others");
}

void add_run(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("run", "Run a graph, and show or save its outputs");
  const auto arguments = std::make_shared<RunArguments>();
  add_graph_options(command, *arguments);
  command.add_option("--save", arguments->save, "Write the outputs to an archive or a safetensors file")
      ->option_text("OUT.npz");
  command.add_option("--seed", arguments->seed, "Seed the random ops")->option_text("N");
  command.add_option("--timeout", arguments->timeout, "Fail if the run takes longer")->option_text("SECONDS");
  command.footer("Example: ndgraph run model.fb --input in=x.npy --output out --save result.npz");
  command.callback([arguments] { run(*arguments); });
}

void add_generate(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("generate", "Print the ids of the tokens that a language model gives after a prompt");
  const auto arguments = std::make_shared<GenerateArguments>();
  GenerationOptions& options = arguments->generation;
  add_load_options(command, *arguments);
  add_session_options(command, *arguments);
  add_repeatable(command, "--prompt", arguments->prompts, "ID,ID,...",
                 "The prompt's token ids; may be repeated, for a batch")
      ->required();
  command.add_option("--max-tokens", options.max_tokens, "Give no more tokens than this; by default, 64")
      ->option_text("N");
  command
      .add_option("--temperature", options.temperature,
                  "Sample at this temperature; by default, 1 beside --top-k or --top-p, and else 0, which is greedy")
      ->option_text("X");
  command.add_option("--top-k", options.top_k, "Sample from this many of the likeliest tokens")->option_text("N");
  command.add_option("--top-p", options.top_p, "Sample from the likeliest tokens that have this much probability")
      ->option_text("X");
  command.add_option("--seed", options.seed, "Seed the sampling")->option_text("N");
  add_repeatable(command, "--stop", arguments->stop, "ID,ID,...", "End a sequence once it has given one of these");
  command.add_option("--timeout", arguments->timeout, "Fail if generating takes longer")->option_text("SECONDS");
  command.footer("Example: ndgraph generate model.onnx --prompt 1,2,3 --max-tokens 20 --top-p 0.9 --stop 2");
  command.callback([arguments] { generate(*arguments); });
}

const CLI::Option* add_decode_options(CLI::App& command, BenchArguments& arguments) {
  CLI::Option* decode =
      command.add_flag("--decode", "Time a language model's prompt and tokens. The options below are for this");
  for (const char* flag : {"--output", "--size", "--profile", "--trace"}) decode->excludes(flag);
  add_count(command, "--prompt-length", arguments.prompt_length, "Tokens in the prompt; by default, 128")
      ->needs(decode);
  add_count(command, "--tokens", arguments.tokens, "Tokens to time after the first; by default, 64")->needs(decode);
  add_count(command, "--batch", arguments.batch, "Sequences at once; by default, 1")->needs(decode);
  for (CLI::Option* option : add_session_options(command, arguments)) option->needs(decode);
  return decode;
}

void add_bench(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("bench", "Time a graph, and show where the time goes");
  const auto arguments = std::make_shared<BenchArguments>();
  add_graph_options(command, *arguments);
  add_size_option(command, *arguments);
  command.add_option("--runs", arguments->runs, "How many runs to time; by default, as many as take two seconds")
      ->option_text("N")
      ->check(CLI::Range(1, 10'000'000));
  command.add_flag("--profile", arguments->shows_profile, "Show the time of each op and node");
  command.add_option("--trace", arguments->trace, "Write one run as a Chrome trace")->option_text("OUT.json");
  command.add_flag("--json", arguments->as_json, "Print the figures as JSON");
  const CLI::Option* decode = add_decode_options(command, *arguments);
  command.footer("Example: ndgraph bench model.onnx --size batch=8 --profile");
  command.callback([=] { decode->count() > 0 ? bench_decoding(*arguments) : bench(*arguments); });
}

void add_train(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("train", "Train a graph on arrays, whose first axes count the examples");
  const auto arguments = std::make_shared<TrainArguments>();
  add_graph_options(command, *arguments,
                    "Lower this value in place of the graph's losses; or with --objective, compare it with the labels");
  command.add_option("--save", arguments->save, "Write the graph here after each epoch")
      ->option_text("OUT.fb")
      ->required();
  command.add_option("--epochs", arguments->epochs, "Passes over the examples; by default, 1")
      ->option_text("N")
      ->check(CLI::Range(1, 1'000'000'000));
  add_count(command, "--batch-size", arguments->batch_size, "Examples in a step; by default, 32");
  command.add_flag("--no-shuffle", arguments->keeps_order, "Take the examples in order");
  command
      .add_option("--config", arguments->configuration,
                  "Each of its keys replaces that of the graph's training configuration")
      ->option_text("FILE.json")
      ->check(CLI::ExistingFile);
  command.add_option("--updater", arguments->updater, "Such as Sgd or Adam, in place of the configuration's")
      ->option_text("NAME");
  command.add_option("--learning-rate", arguments->learning_rate, "A fixed rate, in place of the configuration's")
      ->option_text("X");
  command.add_option("--seed", arguments->seed, "Seed the shuffle and the random ops")->option_text("N");
  CLI::Option* objective =
      command.add_option("--objective", arguments->objective, "Add a loss, which compares the output with the labels")
          ->check(CLI::IsMember({"cross_entropy", "squared_error"}))
          ->option_text("cross_entropy|squared_error");
  command.add_option("--labels", arguments->labels, "The name of their array; by default, labels")
      ->option_text("NAME")
      ->needs(objective);
  command.footer("Example: ndgraph train model.fb --inputs data.npz --epochs 10 --save trained.fb");
  command.callback([arguments] { train(*arguments); });
}

void add_convert(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("convert", "Save a graph as ONNX, SameDiff or DL4J's zip, or save its weights");
  const auto arguments = std::make_shared<ConvertArguments>();
  command.add_option("IN", arguments->graph, kGraphHelp)->required();
  command
      .add_option("OUT", arguments->target, "The file to write, whose name ends in .onnx, .fb, .zip or .safetensors")
      ->required();
  command
      .add_option("--with-weights", arguments->new_weights,
                  "Replace the weights that this file or an .npz archive names")
      ->option_text("FILE.safetensors")
      ->excludes(add_weights_option(command, *arguments));
  add_feed_options(command, *arguments);
  add_dl4j_options(command, *arguments);
  command.add_flag("--no-optimizer-state", arguments->drops_optimizer_state,
                   "Leave out what only resumed training needs");
  command.footer(
      "With --weights, the change in size is shown, and for any inputs that are fed, the change in each output.\n"
      "Example: ndgraph convert model.onnx small.onnx --weights int8 --inputs samples.npz");
  command.callback([arguments] { convert(*arguments); });
}

void add_inspect(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("inspect", "Show a graph's inputs, outputs, weights and ops");
  const auto arguments = std::make_shared<GraphArguments>();
  CLI::Option* json = command.add_flag("--json", "Print everything, nodes included, as JSON");
  const CLI::Option* dot =
      command
          .add_flag("--dot", "Draw the graph for Graphviz, before and after optimising. The options below are for this")
          ->excludes(json);
  add_graph_options(command, *arguments);
  add_size_option(command, *arguments);
  command.callback([=] { dot->count() > 0 ? draw(*arguments) : inspect(*arguments, json->count() > 0); });
}

void add_ops(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("ops", "List the ops, or describe or check one");
  const auto name = std::make_shared<std::optional<std::string>>();
  CLI::Option* named = command.add_option("NAME", *name, "An op's name or alias");
  CLI::Option* json = command.add_flag("--json", "Print a JSON list of declarations");
  CLI::Option* check = command.add_flag("--check", "Run the registry suite on the op")->needs(named)->excludes(json);
  const auto device = std::make_shared<std::string>("cpu");
  command.add_option("--device", *device, "Where to check it")->option_text("cpu|cuda|cuda:N")->needs(check);
  command.footer("Example: ndgraph ops my_op --check --plugin libmy_ops.so");
  command.callback([=] { check->count() > 0 ? report_checks(**name, *device) : list_ops(*name, json->count() > 0); });
}

void add_doctor(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("doctor", "Show what ndgraph finds on this machine, and what to install");
  const CLI::Option* json = command.add_flag("--json", "Print a JSON list of findings");
  command.callback([json] { doctor(json->count() > 0); });
}

// CLI11 runs an option's callback before any command's, so the plug-ins are loaded in time.
void add_plugin_option(CLI::App& command) {
  const auto load = [](const std::vector<std::string>& paths) { std::ranges::for_each(paths, load_plugin); };
  command.add_option_function<std::vector<std::string>>("--plugin", load, "Load a library of ops; may be repeated")
      ->option_text("LIBRARY.so")
      ->allow_extra_args(false);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs and trains ND4J/SameDiff graphs and ONNX models on the CPU or an NVIDIA GPU.", "ndgraph");
  app.set_version_flag("--version", fmt::format("ndgraph {}", ndg_version()));
  app.require_subcommand(0, 1);
  add_run(app);
  add_generate(app);
  add_bench(app);
  add_train(app);
  add_convert(app);
  add_inspect(app);
  add_ops(app);
  add_doctor(app);
  add_plugin_option(app);
  for (CLI::App* command : app.get_subcommands({})) add_plugin_option(*command);
  try {
    app.parse(argc, app.ensure_utf8(argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  flush_output();
  return 0;
}

}  // namespace
}  // namespace ndg::cli

int main(int argc, char** argv) {
  try {
    const int status = ndg::cli::dispatch(argc, argv);
    while (const char* warning = ndg_take_warning()) std::fprintf(stderr, "ndgraph: warning: %s\n", warning);
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ndgraph: error: %s\n", error.what());
    return ndg::cli::kFailure;
  }
}
