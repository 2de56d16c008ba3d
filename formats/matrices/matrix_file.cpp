#include "formats/matrices/matrix_file.h"

#include <algorithm>

#include "formats/matrices/layouts.h"
#include "formats/matrices/numbers.h"
#include "ir/type.h"
#include "libnd4j/json.h"
#include "libnd4j/platform/files.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/replacement.h"
#include "ops/sparse/support.h"

namespace ndg::core {
namespace {

using Json = nlohmann::json;

struct FormatNames {
  MatrixFormat format;
  std::string_view name;
  std::string_view early_name;
  std::string_view extension;
};
constexpr std::array kFormats = {FormatNames{MatrixFormat::Csv, "csv", "csv", ".csv"},
                                 FormatNames{MatrixFormat::MatrixMarket, "mm", "matrixmarket", ".mtx"},
                                 FormatNames{MatrixFormat::Ijv, "text", "textcell", ".ijv"}};

template <typename Action>
auto about(const Path& path, const Action& action) {
  return with_context([&] { return path.string(); }, action);
}

void add_stated(MatrixFile& file, const Json& stated) {
  const auto add_size = [&](std::optional<int64_t>& size, const char* key) {
    if (const int64_t given = stated.value(key, int64_t{-1}); !size && given >= 0) size = given;
  };
  add_size(file.rows, "rows");
  add_size(file.columns, "cols");
  add_size(file.nonzeros, "nnz");
  if (!file.format && stated.contains("format")) file.format = matrix_format_named(stated["format"].get<std::string>());
  if (file.has_header) return;  // A plan states all the options of CSV, or none.
  if (stated.contains("header")) file.has_header = stated["header"].get<bool>();
  file.separator = stated.value("sep", "");
  if (stated.value("fill", true)) file.fill = stated.value("default", 0.0);
  file.missing = stated.value("naStrings", std::vector<std::string>());
}

void add_metadata(MatrixFile& file) {
  if (!path_exists(metadata_path(file))) return;
  const std::string text = read_file(metadata_path(file));
  about(metadata_path(file), [&] {
    try {
      add_stated(file, Json::parse(text));
    } catch (const Json::exception& error) {
      fail(Status::BadFile, "expected a JSON object of metadata: {}", error.what());
    }
  });
}

// Hadoop keeps its own files among the parts, under names that start with a dot or an underscore.
std::string text_at(const Path& path) {
  if (!is_folder(path)) return read_file(path);
  std::string text;
  for (const Path& part : list_folder(path)) {
    if (part.filename().string().find_first_of("._") == 0) continue;
    text.append(text.empty() || text.ends_with('\n') ? "" : "\n").append(read_file(part));
  }
  return text;
}

void write_with_metadata(const MatrixFile& file, std::string_view text, const Json& metadata) {
  const std::string json = metadata.dump(4, ' ', false, Json::error_handler_t::replace) + '\n';
  const std::string_view stated = json;
  // Both are written before either is renamed, so that a failure leaves the old pair.
  Replacement cells(file.path, {&text, 1});
  Replacement description(metadata_path(file), {&stated, 1});
  cells.commit();
  description.commit();
}

}  // namespace

MatrixFormat matrix_format_named(std::string_view name) {
  for (const FormatNames& each : kFormats) {
    if (name == each.name || name == each.early_name) return each.format;
  }
  fail(Status::Unsupported, "expected the format csv, mm or text, got {}", excerpt(name));
}

std::optional<MatrixFormat> matrix_format_of_extension(const Path& path) {
  const std::string extension = lower_case(path.extension().string());
  const auto* const found = std::ranges::find(kFormats, extension, &FormatNames::extension);
  return found != kFormats.end() ? std::optional(found->format) : std::nullopt;
}

Path metadata_path(const MatrixFile& file) { return file.path.with_suffix(".mtd"); }

Value parse_matrix(std::string_view text, const MatrixFile& file) {
  const std::vector<Line> lines = lines_of(text);
  const bool has_banner = !lines.empty() && lines[0].text.starts_with(kMarketBanner);
  Value matrix = [&]() -> Value {
    if (has_banner || file.format == MatrixFormat::MatrixMarket) return read_matrix_market(lines, file);
    return file.format == MatrixFormat::Ijv ? read_ijv(lines, file) : read_csv(lines, file);
  }();
  const Shape stated = {file.rows.value_or(matrix.shape()[0]), file.columns.value_or(matrix.shape()[1])};
  if (matrix.shape() != stated) {
    fail(Status::BadFile, "expected a matrix of {} x {}, got {} x {}", stated[0], stated[1], matrix.shape()[0],
         matrix.shape()[1]);
  }
  return matrix;
}

Value read_matrix(const MatrixFile& file) { return read_matrix(file, text_at(file.path)); }

Value read_matrix(MatrixFile file, std::string_view text) {
  add_metadata(file);
  if (!file.format) file.format = matrix_format_of_extension(file.path);
  return about(file.path, [&] { return parse_matrix(text, file); });
}

std::string read_scalar(const MatrixFile& file) {
  const std::string text = text_at(file.path);
  std::string joined;
  for (const Line& line : about(file.path, [&] { return lines_of(text); }))
    joined.append(line.number > 1 ? "\n" : "").append(line.text);
  return joined;
}

void write_matrix(const MatrixFile& file, const Value& matrix) {
  require(matrix.shape().size() == 2 && matrix.dtype() != DType::Utf8, "{}: expected a matrix of numbers, got {}",
          file.path.string(), type_of(matrix));
  const ArrayMath host(Device::cpu());
  const DType dtype = written_type(matrix.dtype());
  const MatrixFormat format = file.format.value_or(MatrixFormat::Ijv);
  Json metadata = {{"data_type", "matrix"},
                   {"value_type", "double"},
                   {"rows", matrix.shape()[0]},
                   {"cols", matrix.shape()[1]},
                   {"format", std::ranges::find(kFormats, format, &FormatNames::format)->name}};
  if (format != MatrixFormat::Csv) {
    SparseMatrix entries = sparse::without_zeros(host, as_sparse(host, matrix, SparseFormat::csr()));
    entries.values = host.packed(entries.values, dtype);
    metadata["nnz"] = entries.values.count();
    return write_with_metadata(file, format == MatrixFormat::Ijv ? ijv_of(entries) : matrix_market_of(entries),
                               metadata);
  }
  const ArrayAccess cells = ArrayAccess::read(host.packed(as_dense(host, matrix), dtype));
  int64_t nonzeros = 0;
  for (int64_t index = 0; index < cells.count(); ++index) nonzeros += is_zero_at(cells, index) ? 0 : 1;
  metadata["nnz"] = nonzeros;
  MatrixFile complete = file;
  if (complete.separator.empty()) complete.separator = ",";
  metadata["header"] = complete.has_header.value_or(false);
  metadata["sep"] = complete.separator;
  write_with_metadata(file, csv_of(cells, complete), metadata);
}

void write_scalar(const MatrixFile& file, std::string_view text, DType dtype) {
  const char* type = dtype == DType::Utf8   ? "string"
                     : dtype == DType::Bool ? "boolean"
                     : is_floating(dtype)   ? "double"
                                            : "int";
  write_with_metadata(file, fmt::format("{}\n", text),
                      {{"data_type", "scalar"}, {"value_type", type}, {"format", "text"}});
}

}  // namespace ndg::core
