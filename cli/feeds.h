#pragma once

#include "cli/commands.h"

namespace ndg::cli {

// Reads the files that the arguments name. A later feed of a name replaces an earlier one.
NamedArrays read_feeds(const GraphArguments& arguments);

// Reads the feeds, and generates the graph's other inputs: uniform from 0 to 1 if they are floating, and else all 1.
NamedArrays read_or_make_feeds(const GraphArguments& arguments, const Graph& graph);

// Gives the lines that follow the message of a failed run: each input that was generated, and how to choose another.
std::string about_made_up_feeds(const GraphArguments& arguments, const Graph& graph, const NamedArrays& feeds);

}  // namespace ndg::cli
