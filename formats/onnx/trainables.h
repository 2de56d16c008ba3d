#pragma once

#include "ir/graph.h"

namespace ndg::core::onnx {

// ONNX does not say what is a weight. A floating initializer is one, unless an op reads it as a statistic or a setting.
void mark_trainables(Graph& graph, ValueIds initializers);

}  // namespace ndg::core::onnx
