// Turns the writer's structs into protobuf, and into files.
#pragma once

#include "formats/onnx/writing/net.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::onnx {

// Weights that come to more than this go to a file beside the model, whose name adds ".data" to the model's.
inline constexpr int64_t kMaxBytesInModel = int64_t{1} << 30;

// The files are replaced only once both are whole.
void write_model(const GraphProto& graph, const Metadata& metadata, const Path& path);

}  // namespace ndg::core::onnx
