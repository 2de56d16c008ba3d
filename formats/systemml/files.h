// A plan's reads and writes are kept apart from its graph, so that no saved graph can touch a file.
#pragma once

#include "formats/matrices/matrix_file.h"
#include "graph/runtime/model.h"

namespace ndg::core::systemml {

// This output holds what a plan prints, with one string for each print.
inline constexpr std::string_view kPrinted = "printed";

struct Transfer {
  std::string value;  // This names an input or an output.
  MatrixFile file;
};

struct Files {
  std::vector<Transfer> reads;
  std::vector<Transfer> writes;
  bool prints = false;

  bool empty() const { return reads.empty() && writes.empty() && !prints; }
};

// Reads the inputs that are not fed, runs, and writes. What is printed follows the named outputs.
NamedValues run_with_files(const Model& model, const Files& files, NamedValues feeds, std::vector<std::string> outputs);

}  // namespace ndg::core::systemml
