#include "formats/graphs.h"

#include <future>

#include "bindings/c/boundary.h"
#include "bindings/c/descriptions.h"
#include "formats/endings.h"
#include "formats/rounding/rounded_weights.h"
#include "formats/samediff/writer.h"
#include "graph/build/missing_ops.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/platform/files.h"
#include "libnd4j/threads.h"

using namespace ndg::core;

ModelOptions ndg::core::model_options(const ndg_load_options* given) {
  if (given == nullptr) return {};
  const ndg_load_options& options = sized(given, "options");
  ModelOptions chosen{Device::parse(options.device != nullptr ? options.device : "cpu"), options.threads,
                      options.no_optimize == 0};
  if (has_member(options, &ndg_load_options::precision) && options.precision != nullptr)
    chosen.precision = parse_precision(options.precision);
  chosen.tunes = has_member(options, &ndg_load_options::tune) && options.tune != 0;
  return chosen;
}

std::vector<std::string> ndg::core::names_of(const char* const* given, size_t count, std::string_view argument) {
  std::vector<std::string> names;
  for (const char* name : span_of(given, count, argument)) names.emplace_back(non_null(name, argument));
  return names;
}

NDArray ndg::core::trace_of(Device device, const char* path, const std::function<void(Profile&)>& run) {
  if (path != nullptr) check_ending(path, ".json");
  Profile profile(device);
  run(profile);
  NDArray text(DType::Utf8, {});
  const std::string_view json = *ArrayAccess::write(text).as<std::string>() = describe_profile(profile);
  if (path != nullptr) write_file(path, {&json, 1});
  return text;
}

namespace {

ReadOptions read_options(const ndg_load_options* options) {
  ReadOptions chosen;
  if (options == nullptr) return chosen;
  chosen.allows_missing_ops =
      has_member(*options, &ndg_load_options::allow_missing_ops) && options->allow_missing_ops != 0;
  chosen.normalizes = has_member(*options, &ndg_load_options::normalize) && options->normalize != 0;
  if (has_member(*options, &ndg_load_options::saved_by) && options->saved_by != nullptr)
    chosen.saved_by = options->saved_by;
  return chosen;
}

std::optional<DType> weight_dtype(const ndg_load_options* options) {
  const bool is_given =
      options != nullptr && has_member(*options, &ndg_load_options::weights) && options->weights != nullptr;
  return is_given ? std::optional(parse_weight_dtype(options->weights)) : std::nullopt;
}

// A GPU takes a quarter of a second to open, in which the file can be read. The model will meet any error again.
std::future<void> start_opening(Device device) {
  return device.is_cuda() ? std::async(std::launch::async, [device] { cuda_driver(device); }) : std::future<void>();
}

Object<ndg_graph> loaded(LoadedGraph read, const ModelOptions& options, std::optional<DType> weights = {}) {
  const ThreadLimit limit(options.threads);
  if (weights) read.graph = with_rounded_weights(std::move(read.graph), *weights);
  return {std::make_shared<const Model>(std::move(read.graph), options), std::move(read.files)};
}

}  // namespace

ndg_status ndg_graph_load(const char* path, const ndg_load_options* options, ndg_graph** graph) {
  return produce(graph, [&] {
    const ModelOptions chosen = model_options(options);
    const std::optional<DType> weights = weight_dtype(options);
    [[maybe_unused]] const std::future<void> opening = start_opening(chosen.device);
    std::string bytes = read_file(non_null(path, "path"));
    return loaded(
        with_context([&] { return path; }, [&] { return read_graph(std::move(bytes), path, read_options(options)); }),
        chosen, weights);
  });
}

ndg_status ndg_graph_load_bytes(const void* bytes, size_t size, const ndg_load_options* options, ndg_graph** graph) {
  return produce(graph, [&] {
    const ModelOptions chosen = model_options(options);
    const std::optional<DType> weights = weight_dtype(options);
    [[maybe_unused]] const std::future<void> opening = start_opening(chosen.device);
    const std::span contents = span_of(static_cast<const char*>(bytes), size, "bytes");
    return loaded(read_graph({contents.begin(), contents.end()}, {}, read_options(options)), chosen, weights);
  });
}

ndg_status ndg_graph_describe(const ndg_graph* graph, const char** json) {
  return status_of([&] {
    const Object<ndg_graph>& own = object_of(graph, "graph");
    std::call_once(own.described, [&] { own.description = describe_graph(own.model->graph(), own.files); });
    *non_null(json, "json") = own.description.c_str();
  });
}

ndg_status ndg_graph_run(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs, size_t output_count,
                         ndg_list** results) {
  return ndg_graph_run_into(graph, feeds, outputs, output_count, nullptr, results);
}

ndg_status ndg_graph_run_into(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs,
                              size_t output_count, const ndg_list* out, ndg_list** results) {
  return produce(results, [&] {
    return model_of(graph).run(values_of(feeds), names_of(outputs, output_count, "outputs"), nullptr, values_of(out));
  });
}

ndg_status ndg_graph_run_with_files(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs,
                                    size_t output_count, ndg_list** results) {
  return produce(results, [&] {
    const Object<ndg_graph>& own = object_of(graph, "graph");
    return systemml::run_with_files(*own.model, own.files, values_of(feeds),
                                    names_of(outputs, output_count, "outputs"));
  });
}

ndg_status ndg_graph_file_use(const ndg_graph* graph, int32_t* flags) {
  return status_of([&] {
    const systemml::Files& files = object_of(graph, "graph").files;
    *non_null(flags, "flags") = (files.reads.empty() ? 0 : NDG_READS_FILES) |
                                (files.writes.empty() ? 0 : NDG_WRITES_FILES) | (files.prints ? NDG_PRINTS : 0);
  });
}

ndg_status ndg_graph_profile(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs,
                             size_t output_count, const char* path, ndg_value** trace) {
  return produce(trace, [&] {
    const Model& model = model_of(graph);
    return trace_of(model.device(), path, [&](Profile& profile) {
      model.run(values_of(feeds), names_of(outputs, output_count, "outputs"), &profile);
    });
  });
}

ndg_status ndg_graph_gradients(const ndg_graph* graph, const ndg_list* feeds, const char* const* wrt, size_t wrt_count,
                               const ndg_list* upstream, ndg_list** gradients) {
  return produce(gradients, [&] {
    return model_of(graph).gradients(values_of(feeds), names_of(wrt, wrt_count, "wrt"), values_of(upstream));
  });
}

ndg_status ndg_graph_sparse_gradients(const ndg_graph* graph, const ndg_list* feeds, const char* const* wrt,
                                      size_t wrt_count, const ndg_list* upstream, ndg_list** gradients) {
  return produce(gradients, [&] {
    return model_of(graph).gradients(values_of(feeds), names_of(wrt, wrt_count, "wrt"), values_of(upstream), true);
  });
}

ndg_status ndg_graph_save(const ndg_graph* graph, const char* path, ndg_value** obstacles) {
  return status_of([&] {
    const Model& model = model_of(graph);
    const ThreadLimit limit(model.options().threads);
    const std::vector<std::string> lines = write_graph(model.graph(), non_null(path, "path"));
    if (obstacles != nullptr) *obstacles = new_value(array_of_texts(lines, {std::ssize(lines)}));
  });
}

ndg_status ndg_graph_save_bytes(const ndg_graph* graph, ndg_value** bytes) {
  return produce(bytes, [&] {
    const Model& model = model_of(graph);
    const ThreadLimit limit(model.options().threads);
    refuse_missing_ops(model.graph());
    return array_of_bytes(samediff::graph_to_bytes(model.graph()));
  });
}

void ndg_graph_release(ndg_graph* graph) { release_handle(graph); }
