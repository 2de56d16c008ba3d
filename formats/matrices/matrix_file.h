// These read and write matrices as text: CSV, MatrixMarket and ijv, each with an optional .mtd file of metadata beside
// it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/value.h"
#include "libnd4j/platform/path.h"

namespace ndg::core {

enum class MatrixFormat : uint8_t { Csv, MatrixMarket, Ijv };
// The names are SystemML's or SystemDS's.
MatrixFormat matrix_format_named(std::string_view name);
std::optional<MatrixFormat> matrix_format_of_extension(const Path& path);

// This is what is stated of a file. The rest comes from its .mtd, and failing that from its content.
struct MatrixFile {
  Path path;
  std::optional<MatrixFormat> format{};
  bool is_scalar = false;
  std::optional<int64_t> rows{};
  std::optional<int64_t> columns{};
  std::optional<int64_t> nonzeros{};

  // These are for CSV.
  std::optional<bool> has_header{};
  std::string separator{};
  std::optional<double> fill{};        // An empty field is read as this, or else is an error.
  std::vector<std::string> missing{};  // These texts are read as NaN.
  bool omits_zeros = false;

  bool wants_sparse = false;
  bool keeps_integers = false;  // If float64 would round one, the matrix is of an integer type.
};

Path metadata_path(const MatrixFile& file);

// The result is float64, but see keeps_integers. Coordinates give a CSR matrix if that is wanted, or an array would be
// huge. The path may be a folder of part files.
Value read_matrix(const MatrixFile& file);
// This form is for a file whose text has been read already.
Value read_matrix(MatrixFile file, std::string_view text);
// This form is for text that is in no file, and so has no .mtd.
Value parse_matrix(std::string_view text, const MatrixFile& file);
// Returns the text of a file of one scalar, without its last line ending.
std::string read_scalar(const MatrixFile& file);

// Both write the .mtd too.
void write_matrix(const MatrixFile& file, const Value& matrix);
void write_scalar(const MatrixFile& file, std::string_view text, DType dtype);

}  // namespace ndg::core
