#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"

namespace ndg::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void add_run(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("run", "Run a graph, and show or save its outputs");
  const auto arguments = std::make_shared<RunArguments>();
  const auto repeatable = [&](const char* flag, std::vector<std::string>& values, const char* form, const char* help) {
    command.add_option(flag, values, help)->option_text(form)->allow_extra_args(false);
  };
  command.add_option("GRAPH", arguments->graph, "A file that SameDiff saved")->required();
  repeatable("--inputs", arguments->archives, "IN.npz", "Feed each array in an archive to the input of its name");
  repeatable("--input", arguments->inputs, "NAME=FILE.npy", "Feed one input; may be repeated");
  repeatable("--output", arguments->outputs, "NAME",
             "Compute this value; may be repeated. By default, the values that no node reads");
  command.add_option("--save", arguments->save, "Write the outputs to an archive")->option_text("OUT.npz");
  command.add_option("--device", arguments->load.device, "Where to run; by default, the CPU")
      ->option_text("cpu|cuda|cuda:N");
  command.add_option("--threads", arguments->load.threads, "CPU threads; by default, all that the process may use")
      ->option_text("N");
  command.add_option("--seed", arguments->seed, "Seed the random ops")->option_text("N");
  command.add_flag_callback(
      "--no-optimize", [arguments] { arguments->load.optimize = false; }, "Run op by op, with no fusion");
  command.footer("Example: ndgraph run model.fb --input in=x.npy --output out --save result.npz");
  command.callback([arguments] { run(*arguments); });
}

void add_inspect(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("inspect", "Show a graph's inputs, outputs, weights and ops");
  const CLI::Option* graph = command.add_option("GRAPH", "A file that SameDiff saved")->required();
  const CLI::Option* json = command.add_flag("--json", "Print everything, nodes included, as JSON");
  command.callback([=] { inspect(graph->as<std::string>(), json->count() > 0); });
}

void add_ops(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("ops", "List the ops, or describe one");
  const auto name = std::make_shared<std::optional<std::string>>();
  command.add_option("NAME", *name, "An op's name or alias");
  const CLI::Option* json = command.add_flag("--json", "Print a JSON list of declarations");
  command.callback([=] { list_ops(*name, json->count() > 0); });
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs ND4J/SameDiff graphs on the CPU or an NVIDIA GPU.", "ndgraph");
  app.set_version_flag("--version", fmt::format("ndgraph {}", ndg_version()));
  app.require_subcommand(0, 1);
  add_run(app);
  add_inspect(app);
  add_ops(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "cannot write the output");
  return 0;
}

}  // namespace
}  // namespace ndg::cli

int main(int argc, char** argv) {
  try {
    return ndg::cli::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ndgraph: error: %s\n", error.what());
    return ndg::cli::kFailure;
  }
}
