#include "formats/graphs.h"

#include "formats/onnx/reader.h"
#include "formats/samediff/reader.h"

namespace ndg::core {

Graph read_graph(std::string bytes, const std::filesystem::path& path) {
  return onnx::is_model(bytes) ? onnx::read_graph(std::move(bytes), path) : samediff::read_graph(std::move(bytes));
}

}  // namespace ndg::core
