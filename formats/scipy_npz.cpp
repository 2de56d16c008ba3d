#include "formats/scipy_npz.h"

#include <map>

#include "helpers/sparse/construction.h"
#include "helpers/sparse/conversion.h"
#include "libnd4j/text.h"

namespace ndg::core {
namespace {

namespace sparse = helpers::sparse;

constexpr std::string_view kFormat = "format";

// Returns the format that an entry names, if the entry belongs to a matrix.
std::optional<std::string> format_in(const std::string& name, const NDArray& array) {
  if (!(name == kFormat || name.ends_with(".format")) || array.dtype() != DType::Utf8 || array.rank() > 0)
    return std::nullopt;
  std::string format = *ArrayAccess::read(array).as<std::string>();
  return is_among(format, {"csr", "csc", "coo", "bsr", "dia"}) ? std::optional(format) : std::nullopt;
}

// take(name, is_index) removes one of the matrix's parts from the archive.
template <typename Take>
SparseMatrix join(const std::string& format, const Take& take) {
  if (is_among(format, {"bsr", "dia"}))
    fail(Status::Unsupported, "expected the format csr, csc or coo, got {}", format);
  const NDArray sizes = take("shape", true);
  require(sizes.shape() == Shape{2}, "expected a matrix, got {} sizes", sizes.count());
  const Shape shape = {scalars_of(sizes)[0].to_int64(), scalars_of(sizes)[1].to_int64()};
  const NDArray values = take("data", false);
  if (format != "coo")
    return sparse::from_parts(SparseFormat::parse(format), shape, values, take("indices", true), take("indptr", true));
  require(shape[0] <= SparseMatrix::kMaxDeclaredLines, "expected at most {} rows, got {}",
          SparseMatrix::kMaxDeclaredLines, shape[0]);
  return sparse::from_coordinates(sparse::ArrayMath(Device::cpu()), SparseFormat::csr(), shape, values,
                                  take("row", true), take("col", true));
}

}  // namespace

NamedValues with_sparse_matrices_in_parts(const NamedValues& values) {
  NamedValues arrays;
  for (const auto& [name, value] : values) {
    if (!value.is_sparse()) {
      arrays.emplace_back(name, value);
      continue;
    }
    const SparseMatrix matrix = sparse::compressed(sparse::ArrayMath(Device::cpu()), value.sparse());
    const NDArray format(DType::Utf8, {});
    *ArrayAccess::write(format).as<std::string>() = format_as(matrix.format);
    const NDArray shape = array_of_scalars({matrix.shape[0], matrix.shape[1]}, DType::Int64, {2});
    const NamedValues parts = {{"format", format},
                               {"shape", shape},
                               {"data", matrix.values},
                               {"indices", matrix.indices},
                               {"indptr", matrix.offsets.value()}};
    for (const auto& [part, array] : parts)
      arrays.emplace_back(name.empty() ? part : fmt::format("{}.{}", name, part), array);
  }
  return arrays;
}

NamedValues with_sparse_matrices_joined(NamedValues arrays) {
  std::map<std::string, Value*> by_name;
  for (auto& [name, value] : arrays) by_name.emplace(name, &value);
  for (auto& [name, value] : arrays) {
    const std::optional<std::string> format = value.is_dense() ? format_in(name, value.dense()) : std::nullopt;
    const std::string stem = format ? name.substr(0, name.size() - kFormat.size()) : "";
    if (!format || !by_name.contains(stem + "shape") || !by_name.contains(stem + "data")) continue;
    const auto take = [&](const char* part, bool is_index) {
      const auto found = by_name.find(stem + part);
      if (found == by_name.end() || !found->second->is_dense())
        fail(Status::BadFile, "the entry '{}{}' is missing", stem, part);
      NDArray array = std::exchange(*found->second, {}).dense();
      if (is_index ? !is_integer(array.dtype()) : array.dtype() == DType::Utf8)
        fail(Status::BadFile, "entry '{}{}': expected {}, got {}", stem, part, is_index ? "integers" : "numbers",
             array.dtype());
      return array;
    };
    value = with_context([] { return "a sparse matrix"; }, [&] { return join(*format, take); });
    if (const auto mark = by_name.find(stem + "_is_array"); mark != by_name.end()) *mark->second = {};
    name = stem.substr(0, stem.size() - 1);
  }
  std::erase_if(arrays, [](const auto& each) { return !each.second.is_present(); });
  return arrays;
}

}  // namespace ndg::core
