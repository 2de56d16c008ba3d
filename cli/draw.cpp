// Draws a graph in Graphviz's DOT language.
#include <fmt/format.h>

#include <map>

#include "cli/feeds.h"
#include "libnd4j/json.h"

namespace ndg::cli {
namespace {

using Json = nlohmann::json;

// Escapes text for a quoted label, in which Graphviz reads backslashes and HTML's entities.
std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    if (letter == '&') result += "amp;";
  }
  return result;
}

// Weights are left out. A file's names appear only in labels.
std::string cluster(std::string_view name, const Json& description, const Json& nodes) {
  std::string dot =
      fmt::format("  subgraph cluster_{0} {{\n    label=\"{0} optimising: {1} nodes\";\n", name, nodes.size());
  std::map<std::string, int> producers;
  int count = 0;
  const auto add_node = [&](const std::string& label, std::string_view shape, const Json& inputs, const Json& outputs) {
    dot += fmt::format("    {}{} [label=\"{}\", shape={}];\n", name, ++count, label, shape);
    for (const std::string input : inputs) {
      if (producers.contains(input)) dot += fmt::format("    {0}{1} -> {0}{2};\n", name, producers[input], count);
    }
    for (const std::string output : outputs) producers[output] = count;
  };
  for (const Json& input : description["inputs"])
    add_node(escaped(input["name"]), "ellipse", Json::array(), Json::array({input["name"]}));
  for (const Json& node : nodes)
    add_node(escaped(node["op"]) + "\\n" + escaped(node["name"]), "box", node["inputs"], node["outputs"]);
  for (const Json& output : description["outputs"]) {
    if (producers.contains(output["name"]))
      add_node(escaped(output["name"]), "ellipse", Json::array({output["name"]}), Json::array());
  }
  return dot + "  }\n";
}

}  // namespace

// The optimised graph can depend on sizes and on data, so it is found by running once.
void draw(const GraphArguments& arguments) {
  const Graph graph = Graph::load(arguments.graph, arguments.load);
  const Json description = Json::parse(graph.describe());
  std::string clusters = cluster("before", description, description["nodes"]);
  if (arguments.load.optimize) {
    const NamedArrays feeds = read_or_make_feeds(arguments, graph);
    try {
      clusters += cluster("after", description, Json::parse(graph.profile(feeds, arguments.outputs))["nodes"]);
    } catch (const Error& error) {
      throw Error(error.status(),
                  fmt::format("{}{}\nTo be optimised the graph must run once; --no-optimize draws it as it is.",
                              error.what(), about_made_up_feeds(arguments, graph, feeds)));
    }
  }
  fmt::print("digraph ndgraph {{\n{}}}\n", clusters);
}

}  // namespace ndg::cli
