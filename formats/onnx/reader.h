#pragma once

#include <string>

#include "ir/graph.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::onnx {

bool is_model(std::string_view bytes);

// Each node becomes a composite of the ONNX dialect, and functions are inlined. External data is looked for beside
// `path`, which is empty for a model that came from no file. The weights are moved out of `bytes`. What is not
// supported becomes a missing node.
Graph read_graph(std::string bytes, const Path& path);

}  // namespace ndg::core::onnx
