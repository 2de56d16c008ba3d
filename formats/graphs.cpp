#include "formats/graphs.h"

#include "formats/arrays.h"
#include "formats/endings.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writing/writer.h"
#include "formats/samediff/reader.h"
#include "formats/samediff/writer.h"
#include "formats/systemml/instructions.h"
#include "formats/systemml/reader.h"
#include "graph/build/missing_ops.h"
#include "graph/runtime/weights.h"

namespace ndg::core {

LoadedGraph read_graph(std::string bytes, const std::filesystem::path& path, bool allows_missing_ops) {
  if (systemml::is_plan(bytes)) return systemml::read_plan(bytes);
  if (!onnx::is_model(bytes)) return {samediff::read_graph(std::move(bytes), allows_missing_ops)};
  LoadedGraph loaded{onnx::read_graph(std::move(bytes), path)};
  if (!allows_missing_ops) refuse_missing_ops(loaded.graph);
  return loaded;
}

std::vector<std::string> write_graph(const Graph& graph, const std::filesystem::path& path) {
  const std::string ending = ending_of(path);
  if (ending == ".safetensors") {
    write_arrays(path, weights_of(graph));
    return {};
  }
  refuse_missing_ops(graph);
  if (ending != ".onnx") return samediff::write_graph(graph, path);
  onnx::write_graph(graph, path);
  return {};
}

}  // namespace ndg::core
