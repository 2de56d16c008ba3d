#include "formats/graphs.h"

#include "formats/onnx/reader.h"
#include "formats/samediff/reader.h"
#include "formats/systemml/instructions.h"
#include "formats/systemml/reader.h"

namespace ndg::core {

LoadedGraph read_graph(std::string bytes, const std::filesystem::path& path) {
  if (systemml::is_plan(bytes)) return systemml::read_plan(bytes);
  return {onnx::is_model(bytes) ? onnx::read_graph(std::move(bytes), path) : samediff::read_graph(std::move(bytes))};
}

}  // namespace ndg::core
