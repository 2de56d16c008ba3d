#include "formats/dl4j/reader.h"

#include "formats/dl4j/archive.h"
#include "formats/dl4j/flat_vectors.h"
#include "formats/dl4j/training.h"
#include "formats/nd4j_array.h"
#include "graph/build/missing_ops.h"
#include "graph/eager/dispatch.h"

namespace ndg::core::dl4j {
namespace {

constexpr uint64_t kMaxHeaderBytes = 1024;
constexpr int kMonthOfBeta7sSuccessor = 202105;
constexpr int kMonthOfFirstZips = 201601;

// Returns the vector as one axis, and whether it had only that.
std::pair<NDArray, bool> read_vector(const Archive& archive, const char* name, int64_t count, std::string_view of) {
  const auto mismatch = [&](const std::string& found) {
    fail(Status::BadFile, "{} does not fit the configuration: {} {} numbers, and it has {}", name, of, count, found);
  };
  const uint64_t limit = count * sizeof(double) + kMaxHeaderBytes;
  if (archive.size_of(name) > limit) mismatch(fmt::format("{} bytes", archive.size_of(name)));
  const std::string bytes = archive.read(name, limit);
  const NDArray array =
      bytes.empty() ? NDArray(DType::Float32, {0}) : in_c_order(within(name, [&] { return read_nd4j_array(bytes); }));
  if (array.count() != count) mismatch(std::to_string(array.count()));
  if (!is_floating(array.dtype())) fail(Status::BadFile, "{}: expected floating numbers, got {}", name, array.dtype());
  return {array.view({count}, {1}), array.rank() == 1};
}

// Only 1.0.0-M2.1 writes a vector of one axis. A zip's date is never before the release that wrote it.
bool shows_old_layouts(const Archive& archive, const LayoutEvidence& evidence, bool has_one_axis) {
  if (archive.has(kLayoutVersion)) return has_old_layouts(archive.read(kLayoutVersion, kMaxVersionBytes));
  if (evidence.first_affected.empty() || evidence.is_new || has_one_axis) return false;
  if (evidence.is_old || (archive.month() >= kMonthOfFirstZips && archive.month() < kMonthOfBeta7sSuccessor))
    return true;
  fail(Status::InvalidArgument,
       "the weights of {} changed their layout after DL4J 1.0.0-beta7, and this zip does not show which it has; give "
       "the version that trained it as saved_by, such as \"1.0.0-beta7\" or \"1.0.0-M1.1\"",
       evidence.first_affected);
}

Normalizer normalizer_in(const Archive& archive) {
  if (!archive.has(kNormalizer)) {
    fail(Status::InvalidArgument, "normalize: the zip has no {}{}", kNormalizer,
         archive.has("preprocessor.bin") ? "; its preprocessor.bin is a serialised Java object, which is never read"
                                         : "");
  }
  const std::string bytes = archive.read(kNormalizer, kMaxNormalizerBytes);
  return within(kNormalizer, [&] { return read_normalizer(bytes); });
}

// A fault of the configuration is the file's, and not the caller's.
template <typename Read>
auto in_configuration(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(error.status() == Status::InvalidArgument ? Status::BadFile : error.status(), "{}: {}", kConfiguration,
         error.what());
  }
}

// Up to 0.8, the layers have no updater objects.
bool has_blocks(const Network& network) {
  return std::ranges::any_of(network.parameters, [](const PlacedParameter& each) {
    return !each.layer.has("updater") || !each.layer.at("updater").is_string() || each.layer.has("iupdater");
  });
}

}  // namespace

Graph read_graph(std::string_view bytes, const ReadOptions& options) {
  const Archive archive(bytes);
  const std::optional<bool> is_said_old =
      options.saved_by ? std::optional(within("saved_by", [&] { return has_old_layouts(*options.saved_by); }))
                       : std::nullopt;
  const std::string text = archive.read(kConfiguration, kMaxConfigurationBytes);
  Json configuration = in_configuration([&] { return parse_configuration(text); });

  // The sizes come first, so that no more is inflated than they allow. The vector then tells the dtype.
  const Network sizes = in_configuration([&] { return Network(configuration, {}); });
  if (!options.allows_missing_ops) refuse_missing_ops(sizes.graph);
  const auto [vector, has_one_axis] = read_vector(archive, kCoefficients, parameter_count(sizes), "the layers have");
  const bool is_old = is_said_old ? *is_said_old : shows_old_layouts(archive, sizes.evidence, has_one_axis);
  const DType dtype =
      vector.count() > 0 ? vector.dtype() : in_configuration([&] { return declared_dtype(configuration); });
  const Normalizer normalizer = options.normalizes ? normalizer_in(archive) : Normalizer();
  Network network = in_configuration([&] { return Network(configuration, {dtype, is_old, normalizer}); });
  set_parameters(network, vector);
  network.graph.training_configuration = in_configuration([&] { return training_configuration(network); });

  std::vector<std::string_view> left_out = {kCoefficients};
  const std::optional<int64_t> state_size = in_configuration([&] { return state_count(network); });
  if (archive.has(kUpdaterState) && state_size) {
    const NDArray state = read_vector(archive, kUpdaterState, *state_size, "the updaters keep").first;
    set_updater_states(network, state, has_blocks(network) || archive.has(kLayoutVersion));
    left_out.emplace_back(kUpdaterState);
  }
  ZipEntries entries = {{kConfiguration, text}};
  if (!sizes.evidence.first_affected.empty() || !has_blocks(network))
    entries.emplace_back(kLayoutVersion, is_old ? "1.0.0-beta7" : "1.0.0-M2.1");
  if (archive.has(kNormalizer)) entries.emplace_back(kNormalizer, archive.read(kNormalizer, kMaxNormalizerBytes));
  network.graph.dl4j_source = std::make_shared<const Source>(archive.with(entries, left_out));
  add_optional_inputs(network.graph, network.optional);
  return std::move(network.graph);
}

}  // namespace ndg::core::dl4j
