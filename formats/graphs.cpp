#include "formats/graphs.h"

#include "formats/arrays.h"
#include "formats/dl4j/archive.h"
#include "formats/dl4j/reader.h"
#include "formats/dl4j/writer.h"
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

LoadedGraph read_graph(std::string bytes, const Path& path, const ReadOptions& options) {
  if (dl4j::is_network(bytes)) return {dl4j::read_graph(bytes, options)};
  require(!options.normalizes, "normalize: only a DL4J network's zip has a normalizer");
  require(!options.saved_by, "saved_by: it is only for a DL4J network's zip");
  if (systemml::is_plan(bytes)) return systemml::read_plan(bytes);
  if (!onnx::is_model(bytes)) return {samediff::read_graph(std::move(bytes), options.allows_missing_ops)};
  LoadedGraph loaded{onnx::read_graph(std::move(bytes), path)};
  if (!options.allows_missing_ops) refuse_missing_ops(loaded.graph);
  return loaded;
}

std::vector<std::string> write_graph(const Graph& graph, const Path& path) {
  const std::string ending = ending_of(path);
  if (ending == ".safetensors") {
    write_arrays(path, weights_of(graph));
    return {};
  }
  refuse_missing_ops(graph);
  if (ending == ".zip") {
    dl4j::write_graph(graph, path);
  } else if (ending == ".onnx") {
    graph.dl4j_source ? onnx::write_graph(dl4j::for_export(graph), path) : onnx::write_graph(graph, path);
  } else {
    return samediff::write_graph(graph, path);
  }
  return {};
}

}  // namespace ndg::core
