#include "formats/dl4j/normalizer.h"

#include "formats/nd4j_array.h"
#include "ir/type.h"
#include "libnd4j/error.h"
#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

// These are numbered as in a hybrid normalizer's file.
enum Strategy : uint8_t { None, Standardize, MinMax };

constexpr double kLeastRange = 1e-5;

struct Target {
  double low = 0;
  double high = 1;
};

Target read_target(Nd4jReader& reader) { return {reader.real(), reader.real()}; }

// The statistics are a mean and a deviation, or a minimum and a maximum.
Scaling read_statistics(Nd4jReader& reader, bool is_min_max, const Target& target = {}) {
  const NDArray offset = reader.array();
  std::vector<Scalar> range = scalars_of(reader.array());
  require(std::ssize(range) == offset.count() && !range.empty(), "expected statistics of one size, got {} and {}",
          offset.count(), range.size());
  const std::vector<Scalar> lowest = scalars_of(offset);
  for (size_t i = 0; i < range.size(); ++i)
    range[i] = std::max(range[i].to_double() - (is_min_max ? lowest[i].to_double() : 0), kLeastRange);
  return {offset, array_of_scalars(range, DType::Float64, {offset.count()}), target.low, target.high};
}

Normalizer read_uniform(Nd4jReader& reader, bool is_multiple, bool is_min_max) {
  const bool has_labels = reader.number(1) != 0;
  const size_t inputs = is_multiple ? reader.number(4) : 1;
  const size_t outputs = is_multiple ? reader.number(4) : 1;
  const Target target = is_min_max ? read_target(reader) : Target();
  Normalizer normalizer{{}, {}, inputs};
  for (size_t i = 0; i < inputs; ++i) normalizer.inputs.emplace(i, read_statistics(reader, is_min_max, target));
  for (size_t i = 0; has_labels && i < outputs; ++i)
    normalizer.outputs.emplace(i, read_statistics(reader, is_min_max, target));
  return normalizer;
}

// It has the statistics of the inputs and of the outputs, then a strategy for all of each, and then those for single
// ones.
Normalizer read_hybrid(Nd4jReader& reader) {
  Normalizer normalizer;
  const std::array sides = {&normalizer.inputs, &normalizer.outputs};
  for (std::map<size_t, Scaling>* side : sides) {
    for (uint64_t left = reader.number(4); left > 0; --left) {
      const size_t index = reader.number(4);
      side->emplace(index, read_statistics(reader, reader.number(4) == MinMax));
    }
  }
  const auto read_strategy = [&] { return reader.number(4) == MinMax ? read_target(reader) : Target(); };
  const auto aim = [](Scaling& scaling, const Target& target) {
    std::tie(scaling.low, scaling.high) = std::pair(target.low, target.high);
  };
  for (std::map<size_t, Scaling>* side : sides) {
    const Target target = read_strategy();
    for (auto& [index, scaling] : *side) aim(scaling, target);
  }
  for (std::map<size_t, Scaling>* side : sides) {
    for (uint64_t left = reader.number(4); left > 0; --left) {
      const auto found = side->find(reader.number(4));
      const Target target = read_strategy();
      if (found != side->end()) aim(found->second, target);
    }
  }
  return normalizer;
}

}  // namespace

Normalizer read_normalizer(std::string_view bytes) {
  if (bytes.starts_with("\xAC\xED"))
    fail(Status::Unsupported,
         "it is a serialised Java object, which is never read; save the network from a later DL4J");
  Nd4jReader reader(bytes);
  require(reader.text() == "NORMALIZER" && reader.number(4) == 1, "it lacks the header of a normalizer");
  const std::string_view kind = reader.text();
  if (is_among(kind, {"STANDARDIZE", "MIN_MAX", "MULTI_STANDARDIZE", "MULTI_MIN_MAX"}))
    return read_uniform(reader, kind.starts_with("MULTI"), kind.ends_with("MIN_MAX"));
  if (kind == "MULTI_HYBRID") return read_hybrid(reader);
  if (kind != "IMAGE_MIN_MAX")
    fail(Status::Unsupported, "the normalizer {:?} is not supported", kind == "CUSTOM" ? reader.text() : kind);
  const Target target = read_target(reader);
  const auto one = [](double number) { return array_of_scalars({number}, DType::Float64, {1}); };
  return {{{0, {one(0), one(reader.real()), target.low, target.high, false}}}, {}, 1};
}

}  // namespace ndg::core::dl4j
