// The ops that make or read maps.
#include <map>

#include "ops/onnx/ml/ml.h"
#include "ops/onnx/text/text.h"

namespace ndg::core::onnx {
namespace {

Value zip_map(const Values& x, const Call& call, Device /*device*/) {
  const NDArray& scores = x[0].dense();
  const NDArray& labels = call.array(labels_attribute(call));
  require((scores.rank() == 1 || scores.rank() == 2) && scores.shape().back() == labels.count(),
          "input 'X': expected rows of {} scores, got the shape {}", labels.count(), scores.shape());
  return Map{labels.view({labels.count()}, {1}),
             scores.rank() == 2 ? scores : scores.broadcast_to({1, labels.count()})};
}

std::vector<std::string> as_texts(const NDArray& vector) {
  std::vector<std::string> elements;
  if (vector.dtype() != DType::Utf8) {
    std::ranges::transform(scalars_of(vector), std::back_inserter(elements), format_number);
    return elements;
  }
  const ArrayAccess access = ArrayAccess::read(vector);
  for (int64_t i = 0; i < access.count(); ++i) elements.push_back(access.as<std::string>()[i * access.strides[0]]);
  return elements;
}

// Returns one row with the values at some indices, and `blank` where the index is -1.
NDArray row_of(const NDArray& values, const std::vector<int64_t>& indices, DType dtype, const char* blank) {
  const auto chosen = [&]<typename T>(const std::vector<T>& all, const T& otherwise) {
    std::vector<T> row;
    row.reserve(indices.size());
    for (const int64_t index : indices) row.push_back(index >= 0 ? all[index] : otherwise);
    return row;
  };
  const Shape shape = {1, std::ssize(indices)};
  if (dtype == DType::Utf8) return array_of_texts(chosen(as_texts(values), std::string(blank)), shape);
  if (values.dtype() != DType::Utf8) return array_of_scalars(chosen(scalars_of(values), Scalar(0)), dtype, shape);
  std::vector<Scalar> numbers;
  std::ranges::transform(as_texts(values), std::back_inserter(numbers), parse_number);
  return array_of_scalars(chosen(numbers, Scalar(0)), dtype, shape);
}

Value vectorize(const Values& x, const Call& call, Device /*device*/) {
  const Map& map = x[0].map();
  const NDArray& vocabulary = call.array(map.keys.dtype() == DType::Utf8 ? "string_vocabulary" : "int64_vocabulary");
  std::map<std::string, int64_t> given;
  for (int64_t index = 0; std::string& key : as_texts(map.keys)) given[std::move(key)] = index++;
  std::vector<int64_t> indices;
  for (const std::string& word : as_texts(vocabulary.view({vocabulary.count()}, {1})))
    indices.push_back(given.contains(word) ? given[word] : -1);
  return row_of(map.values, indices, map.values.dtype(), "");
}

Value cast_map(const Values& x, const Call& call, Device /*device*/) {
  constexpr int64_t kMaxWidth = 1 << 24;
  constexpr std::array kDTypes = {DType::Float32, DType::Utf8, DType::Int64};
  const Map& map = x[0].map();
  require(is_integer(map.keys.dtype()), "input 'X': expected keys that are integers, got {}", map.keys.dtype());
  std::map<int64_t, int64_t> in_order;
  for (int64_t index = 0; const Scalar& key : scalars_of(map.keys)) in_order[key.to_int64()] = index++;
  const bool is_dense = call.choice("map_form", {"DENSE", "SPARSE"}) == 0;
  const int64_t width = is_dense ? 0 : call.integer("max_map");
  require(width >= 0 && width <= kMaxWidth, "attribute 'max_map': expected 0 to {}, got {}", kMaxWidth, width);
  std::vector<int64_t> indices(width, -1);
  for (const auto& [key, index] : in_order) {
    if (is_dense) indices.push_back(index);
    if (key >= 0 && key < width) indices[key] = index;
  }
  return row_of(map.values, indices, kDTypes.at(call.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})), "0.f");
}

}  // namespace

void declare_maps(Registry& registry) {
  registry.declare("ai.onnx.ml.ZipMap", "For each row of scores, a map from the labels to them.")
      .inputs({"X"})
      .attributes({list("classlabels_int64s"), list("classlabels_strings")})
      .on_lists({zip_map});
  registry.declare("ai.onnx.ml.DictVectorizer", "One row with a map's value for each word of a vocabulary, or 0.")
      .inputs({{"X", TypeSet::Map}})
      .attributes({list("int64_vocabulary"), list("string_vocabulary")})
      .on_lists({vectorize});
  registry.declare("ai.onnx.ml.CastMap", "One row with a map's values, in the order of their keys or at them.")
      .inputs({{"X", TypeSet::Map}})
      .attributes({attr::text("cast_to", "TO_FLOAT"), attr::text("map_form", "DENSE"), attr::integer("max_map", 1)})
      .on_lists({cast_map});
}

}  // namespace ndg::core::onnx
