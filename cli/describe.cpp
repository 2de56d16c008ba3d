// These commands print the library's JSON descriptions for people.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/commands.h"
#include "libnd4j/json.h"

namespace ndg::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::string joined(const Json& list) {
  std::vector<std::string> items;
  std::ranges::transform(list, std::back_inserter(items), plain);
  return fmt::to_string(fmt::join(items, ", "));
}

std::string type_of(const Json& value) {
  std::string type = value["dtype"].is_null() ? "any type" : plain(value["dtype"]);
  if (!value["shape"].is_null()) type += "[" + joined(value["shape"]) + "]";
  if (value.contains("key_dtype")) type = fmt::format("map<{}, {}>", plain(value["key_dtype"]), type);
  if (value.value("kind", "").ends_with("sequence")) type = fmt::format("sequence<{}>", type);
  return value.contains("optional") ? fmt::format("optional<{}>", type) : type;
}

void print_values(std::string_view title, const Json& values) {
  fmt::print("{}:\n", title);
  for (const Json& value : values) fmt::print("  {}: {}\n", plain(value["name"]), type_of(value));
}

void print_metadata(const Json& metadata) {
  constexpr size_t kMaxShown = 100;
  if (metadata.is_null()) return;
  if (!plain(metadata["producer"]).empty())
    fmt::print("producer: {} {}\n", plain(metadata["producer"]), plain(metadata["producer_version"]));
  for (const char* kind : {"opsets", "metadata_props"}) {
    if (!metadata[kind].empty()) fmt::print("{}:\n", kind);
    for (const auto& entry : metadata[kind].items()) {
      const std::string text = entry.value().dump();
      fmt::print("  {}: {:.{}}{}\n", entry.key(), text, kMaxShown, text.size() > kMaxShown ? "..." : "");
    }
  }
}

void print_weights(const Json& variables) {
  for (const bool trainable : {true, false}) {
    int64_t arrays = 0;
    int64_t elements = 0;
    for (const Json& variable : variables) {
      if (variable["trainable"] != trainable) continue;
      int64_t count = 1;
      for (const Json& size : variable["shape"]) count *= size.get<int64_t>();
      ++arrays;
      elements += count;
    }
    fmt::print("{}: {} arrays, {} elements\n", trainable ? "trainable" : "constant", arrays, elements);
  }
}

void print_attribute(const Json& attribute) {
  fmt::print("  {}: {}", plain(attribute["name"]), plain(attribute["type"]));
  if (attribute["required"]) fmt::print(", required");
  if (!attribute["default"].is_null()) fmt::print(" = {}", plain(attribute["default"]));
  if (!attribute["nd4j"].empty()) fmt::print("; in ND4J, {}", joined(attribute["nd4j"]));
  if (!attribute["input"].is_null()) fmt::print("; or input {}", plain(attribute["input"]));
  fmt::print("\n");
}

Json op_description(const std::string& name) {
  try {
    return Json::parse(describe_op(name));
  } catch (const Error& error) {
    throw Error(error.status(), fmt::format("{}\n'ndgraph ops' lists them all.", error.what()));
  }
}

void print_op(const Json& op) {
  fmt::print("{}\n  {}\n", plain(op["name"]), plain(op["doc"]));
  if (!op["aliases"].empty()) fmt::print("aliases: {}\n", joined(op["aliases"]));
  fmt::print("kind: {}\ndevices: {}\n", plain(op["kind"]), joined(op["devices"]));
  if (!op["inputs"].empty()) fmt::print("inputs:\n");
  for (const Json& input : op["inputs"]) {
    fmt::print("  {}: {}{}\n", plain(input["name"]), plain(input["types"]),
               input["arity"] == "one" ? "" : ", " + plain(input["arity"]));
  }
  if (!op["attributes"].empty()) fmt::print("attributes:\n");
  std::ranges::for_each(op["attributes"], print_attribute);
}

}  // namespace

void inspect(const GraphArguments& arguments, bool as_json) {
  const Json description = Json::parse(Graph::load(arguments.graph, arguments.for_reading()).describe());
  if (as_json) return fmt::print("{}\n", description.dump(2));
  print_metadata(description["metadata"]);
  print_values("inputs", description["inputs"]);
  print_values("outputs", description["outputs"]);
  for (const char* kind : {"reads", "writes"}) {
    if (!description[kind].empty()) fmt::print("{}:\n", kind);
    for (const Json& file : description[kind]) fmt::print("  {}\n", plain(file["path"]));
  }
  print_weights(description["variables"]);
  std::map<std::string, int> counts;
  for (const Json& node : description["nodes"]) ++counts[plain(node["op"])];
  fmt::print("nodes: {}\n", description["nodes"].size());
  for (const auto& [op, count] : counts) fmt::print("  {}: {}\n", op, count);
  if (!description["unsupported"].empty()) fmt::print("cannot run, because of:\n");
  for (const Json& each : description["unsupported"])
    fmt::print("  {}, in {} of the nodes, first in {}\n", plain(each["reason"]), plain(each["nodes"]),
               plain(each["first"]));
}

void list_ops(const std::optional<std::string>& name, bool as_json) {
  const Json ops = name ? Json::array({op_description(*name)}) : Json::parse(describe_ops());
  if (as_json) return fmt::print("{}\n", ops.dump(2));
  if (name) return print_op(ops.front());
  for (const Json& op : ops) {
    const std::string doc = plain(op["doc"]);
    const size_t sentence = doc.find(". ");
    fmt::print("{:<33} {}\n", plain(op["name"]),
               doc.substr(0, sentence == std::string::npos ? sentence : sentence + 1));
  }
}

void report_checks(const std::string& op, const std::string& device) {
  int failed = 0;
  for (const auto& [check, outcome] : check_op(op, device)) {
    fmt::print("{}: {}\n", check, outcome);
    failed += outcome.starts_with("failed") ? 1 : 0;
  }
  require(failed == 0, "{} fails {} of the checks", op, failed);
}

void doctor(bool as_json) {
  if (as_json) return fmt::print("{}\n", diagnose());
  for (const Json& finding : Json::parse(diagnose())) {
    fmt::print("{:<16} {}\n", plain(finding["name"]), plain(finding[finding.contains("found") ? "found" : "problem"]));
    if (finding.contains("remedy")) fmt::print("{:<16} to mend this: {}\n", "", plain(finding["remedy"]));
  }
}

}  // namespace ndg::cli
