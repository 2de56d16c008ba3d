#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "cli/containers.h"
#include "cli/feeds.h"

namespace ndg::cli {
namespace {

Tokens parse_tokens(std::string_view text, std::string_view option) {
  Tokens tokens;
  for (const auto part : std::views::split(text, ',')) {
    const char* end = part.data() + part.size();
    const auto [last, error] = std::from_chars(part.data(), end, tokens.emplace_back());
    require(error == std::errc() && last == end, "{}: expected token ids such as 1,2,3, got '{}'", option, text);
  }
  return tokens;
}

ndg_dtype parse_cache_dtype(std::string_view name) {
  const std::vector<ndg_dtype_info> table = all_dtypes();
  const auto found = std::ranges::find(table, name, &ndg_dtype_info::name);
  require(found != table.end(), "--cache-dtype: expected a dtype such as float16, got '{}'", name);
  return found->dtype;
}

// Each line is flushed, so that a pipe's reader has a token as soon as it is chosen.
void print_tokens(const Tokens& tokens) {
  const auto shown = [](int64_t token) { return token == NDG_NO_TOKEN ? "-" : std::to_string(token); };
  fmt::print("{}\n", fmt::join(std::views::transform(tokens, shown), " "));
  flush_output();
}

}  // namespace

Session open_session(const Graph& graph, const SessionArguments& arguments) {
  SessionOptions options{.capacity = arguments.capacity};
  for (const std::string& pair : arguments.state) {
    const size_t equals = pair.find('=');
    require(equals != std::string::npos, "--state: expected INPUT=OUTPUT, got '{}'", pair);
    options.state.emplace_back(pair.substr(0, equals), pair.substr(equals + 1));
  }
  if (arguments.cache_dtype) options.cache_dtype = parse_cache_dtype(*arguments.cache_dtype);
  return Session(graph, options);
}

void generate(const GenerateArguments& arguments) {
  std::vector<Tokens> prompts;
  prompts.reserve(arguments.prompts.size());
  for (const std::string& prompt : arguments.prompts) prompts.push_back(parse_tokens(prompt, "--prompt"));
  GenerationOptions options = arguments.generation;
  for (const std::string& stop : arguments.stop)
    std::ranges::copy(parse_tokens(stop, "--stop"), std::back_inserter(options.stop));

  check(ndg_set_threads(arguments.load.threads));
  const Graph graph = Graph::load(arguments.graph, arguments.load);
  options.session = open_session(graph, arguments);
  options.feeds = with_containers_joined(read_feeds(arguments), graph.inputs());
  Generation generation(graph, prompts, options);
  Limit(arguments.timeout).within([&] {
    while (const std::optional<Tokens> tokens = generation.next()) print_tokens(*tokens);
  });
}

}  // namespace ndg::cli
