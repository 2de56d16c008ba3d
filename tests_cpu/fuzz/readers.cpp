// libFuzzer's target for each reader; NDGRAPH_FUZZ_READER names one. Any bytes must give a result or an error that
// blames them. A graph that loads is also run, since most of what a node says is checked only then.
#include <cstdlib>
#include <map>

#include "formats/dl4j/archive.h"
#include "formats/dl4j/flat_vectors.h"
#include "formats/dl4j/reader.h"
#include "formats/dl4j/writer.h"
#include "formats/matrices/cntk.h"
#include "formats/nd4j_array.h"
#include "formats/npy.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writing/writer.h"
#include "formats/safetensors.h"
#include "formats/samediff/reader.h"
#include "formats/systemml/instructions.h"
#include "formats/systemml/reader.h"
#include "graph/training/trainer.h"
#include "ir/array_list.h"
#include "libnd4j/interruption.h"
#include "libnd4j/memory/memory_use.h"

namespace ndg::core::test {
namespace {

constexpr int64_t kMemoryCap = 4 << 20;
constexpr double kSecondsForRun = 0.2;

NDArray ones(DType dtype, const Shape& shape) {
  const NDArray one = dtype == DType::Utf8 ? array_of_texts({"1 a, É"}, {}) : array_of_scalars({1}, dtype, {});
  return one.view(shape, Strides(shape.size(), 0));
}

Value ones_for(const ValueInfo& input) {
  const DType dtype = input.dtype.value_or(DType::Float32);
  if (input.container.kind == Container::Kind::Map) return Map{ones(input.container.key_dtype, {1}), ones(dtype, {1})};
  Shape shape = to_shape(input.shape.value_or(Dims()));
  std::ranges::replace(shape, kAnySize, 2);
  if (input.container.kind != Container::Kind::Sequence) return ones(dtype, shape);
  ArrayList list;
  for (const int64_t index : {0, 1}) list.set(index, ones(dtype, shape));
  return list;
}

void run(Graph graph, bool trains = false) {
  if (!graph.training_configuration.empty()) TrainingConfiguration(graph.training_configuration, {}).to_json();
  const Model model(std::move(graph), {.threads = 1});
  NamedValues feeds;
  for (const ValueId id : model.graph().inputs) {
    const ValueInfo& input = model.graph().values[id];
    feeds.emplace_back(input.name, ones_for(input));
  }
  model.run(feeds, {});
  if (trains) Trainer(model, {}).step(feeds);
}

// A zip's checksums would stop nearly every change. So other bytes are a configuration, and after a 0 a normalizer,
// and get a vector that fits them.
void read_dl4j(std::string_view bytes) {
  std::string archive(bytes);
  const size_t end = bytes.find('\0');
  const bool has_normalizer = !is_zip(bytes) && end != std::string_view::npos;
  if (!is_zip(bytes)) {
    Json configuration = dl4j::parse_configuration(bytes.substr(0, end));
    const int64_t count = dl4j::parameter_count(dl4j::Network(configuration, {}));
    if (count > kMemoryCap) return;
    archive = make_zip({{dl4j::kConfiguration, std::string(bytes.substr(0, end))},
                        {dl4j::kCoefficients, write_nd4j_array(ones(DType::Float32, {count}))},
                        {dl4j::kNormalizer, has_normalizer ? std::string(bytes.substr(end + 1)) : ""}});
  }
  const Graph graph = dl4j::read_graph(archive, {.normalizes = has_normalizer});
  dl4j::write_graph(graph, "/dev/null");
  run(dl4j::for_export(graph), true);
}

void read_any_matrix(std::string_view bytes) {
  if (is_cntk_matrix(bytes)) {
    write_cntk_matrix(read_cntk_matrix(bytes));
  } else if (bytes.starts_with('%')) {
    parse_matrix(bytes, {.path = {}, .format = MatrixFormat::Ijv, .rows = 2, .columns = 3});
    parse_matrix(bytes, {.path = {}, .format = MatrixFormat::Ijv, .rows = 2, .columns = 3, .wants_sparse = true});
  } else {
    parse_matrix(bytes, {});
  }
}

const std::map<std::string_view, void (*)(std::string_view)> readers = {
    {"samediff", [](std::string_view bytes) { run(samediff::read_graph(std::string(bytes))); }},
    {"onnx", [](std::string_view bytes) { run(onnx::read_graph(std::string(bytes), {})); }},
    {"onnx_ml", [](std::string_view bytes) { run(onnx::read_graph(std::string(bytes), {})); }},
    {"onnx_writer",
     [](std::string_view bytes) { onnx::write_graph(onnx::read_graph(std::string(bytes), {}), "/dev/null"); }},
    {"dl4j", read_dl4j},
    {"safetensors",
     [](std::string_view bytes) { write_safetensors("/dev/null", read_safetensors(std::string(bytes))); }},
    {"npy", [](std::string_view bytes) { write_npy(read_npy(bytes)); }},
    {"npz", [](std::string_view bytes) { read_npz(bytes); }},
    {"bin", [](std::string_view bytes) { write_nd4j_array(read_nd4j_array(bytes)); }},
    {"plan",
     [](std::string_view bytes) {
       if (systemml::is_plan(bytes)) run(systemml::read_plan(bytes).graph);
     }},
    {"matrix", read_any_matrix},
};

void try_reading(std::string_view bytes) {
  static const auto read = readers.at(std::getenv("NDGRAPH_FUZZ_READER"));
  set_memory_cap(Device::cpu(), kMemoryCap);
  const auto limit = std::make_shared<const RunLimit>(kSecondsForRun);
  apply_limit(limit);
  try {
    read(bytes);
  } catch (const Error& error) {
    if (error.status() == Status::Internal) throw;
  }
  lift_limit(limit);
}

}  // namespace
}  // namespace ndg::core::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  ndg::core::test::try_reading({bytes, size});
  return 0;
}
