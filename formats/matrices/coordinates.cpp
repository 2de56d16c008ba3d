// The lines of MatrixMarket and ijv files are "row column value", counted from 1.
#include <algorithm>
#include <iterator>

#include "formats/matrices/layouts.h"
#include "formats/matrices/numbers.h"
#include "helpers/sparse/conversion.h"

namespace ndg::core {
namespace {

namespace sparse = helpers::sparse;

// A few lines can declare any size.
constexpr int64_t kMaxDenseCells = 1 << 28;

class Cells {
 public:
  // `mirror` is the factor with which a cell also stands across the diagonal.
  Cells(const Shape& sizes, double mirror, bool wants_sparse, bool keeps_integers)
      : shape(checked(sizes)),
        mirror_(mirror),
        is_sparse_(wants_sparse || shape[0] * shape[1] > kMaxDenseCells),
        values_(keeps_integers) {
    if (is_sparse_ && shape[0] > SparseMatrix::kMaxDeclaredLines)
      fail(Status::BadFile, "expected a sparse matrix of at most {} rows, got {} x {}", SparseMatrix::kMaxDeclaredLines,
           shape[0], shape[1]);
  }

  void add(int64_t row, int64_t column, const Line& line, std::string_view word) {
    const std::optional<double> value = parse_number(word);
    if (!value) fail_at(line, "expected a number, got {}", excerpt(word));
    indices_.push_back(row * shape[1] + column);
    values_.add(line, word, *value);
    if (mirror_ == 0 || row == column) return;
    indices_.push_back(column * shape[1] + row);
    values_.add(line, word, *value, mirror_ < 0);
  }

  Value matrix() const {
    const sparse::ArrayMath host(Device::cpu());
    const NDArray indices(DType::Int64, {std::ssize(indices_)});
    std::ranges::copy(indices_, ArrayAccess::write(indices).as<int64_t>());
    const NDArray values = values_.array(indices.shape());
    if (is_sparse_)
      return sparse::without_zeros(host, sparse::from_keys(host, SparseFormat::csr(), shape, indices, values));
    const NDArray cells = host.full(values.dtype(), shape, 0);
    host.put(sparse::shaped(cells, {cells.count()}), indices, values, helpers::Combine::Add);
    return cells;
  }

  // Returns how many lines were entries.
  int64_t add_lines(std::span<const Line> lines, bool has_values) {
    int64_t count = 0;
    for (const Line& line : lines) {
      const std::vector<std::string_view> words = words_of(line.text);
      if (words.size() != (has_values ? 3 : 2))
        fail_at(line, "expected a row, a column{}, got {}", has_values ? " and a value" : "", excerpt(line.text));
      const std::string_view value = has_values ? words[2] : "1";
      // SystemDS writes this for a matrix of zeros.
      if (words[0] == "0" && words[1] == "0" && parse_number(value) == 0) continue;
      add(index(line, words[0], 0), index(line, words[1], 1), line, value);
      ++count;
    }
    return count;
  }

  const Shape shape;

 private:
  static Shape checked(const Shape& sizes) {
    if (std::ranges::min(sizes) < 0 || std::ranges::max(sizes) > kMaxDenseCells)
      fail(Status::BadFile, "expected sizes from 0 to {}, got {} x {}", kMaxDenseCells, sizes[0], sizes[1]);
    return sizes;
  }

  int64_t index(const Line& line, std::string_view word, int axis) const {
    const int64_t number = parse_integer(word).value_or(0);
    if (number < 1 || number > shape[axis])
      fail_at(line, "expected a {} from 1 to {}, got {}", axis == 0 ? "row" : "column", shape[axis], excerpt(word));
    return number - 1;
  }

  double mirror_;
  bool is_sparse_;
  std::vector<int64_t> indices_;
  NumberList values_;
};

std::vector<Line> without_comments(std::span<const Line> lines) {
  std::vector<Line> kept;
  std::ranges::copy_if(lines, std::back_inserter(kept),
                       [](const Line& line) { return !trimmed(line.text).empty() && !line.text.starts_with('%'); });
  return kept;
}

struct Banner {
  bool is_array;
  bool has_values;
  bool is_real;
  double mirror;
};

Banner read_banner(const Line& line) {
  const std::string text = lower_case(std::string(line.text));
  std::vector<std::string_view> words = words_of(text);
  words.resize(5);
  const auto choice = [&](size_t word, std::initializer_list<std::string_view> allowed) {
    const auto* const found = std::ranges::find(allowed, words[word]);
    if (found == allowed.end())
      fail_at(line, "expected a banner such as '{} matrix coordinate real general', got {}", kMarketBanner,
              excerpt(line.text));
    return found - allowed.begin();
  };
  choice(1, {"matrix"});
  const bool is_array = choice(2, {"coordinate", "array"}) == 1;
  const ptrdiff_t field = choice(3, {"pattern", "integer", "unsigned-integer", "real", "double"});
  // Among real numbers, Hermitian is symmetric.
  const ptrdiff_t symmetry = choice(4, {"skew-symmetric", "general", "symmetric", "hermitian"});
  return {is_array, field > 0, field > 2, std::min(static_cast<double>(symmetry - 1), 1.0)};
}

// The values go down each column in turn, from the diagonal if the other triangle mirrors it.
void add_array(Cells& cells, std::span<const Line> lines, const Banner& banner) {
  const Shape& shape = cells.shape;
  auto line = lines.begin();
  for (int64_t column = 0; column < shape[1] && shape[0] > 0; ++column) {
    for (int64_t row = banner.mirror == 0 ? 0 : column + (banner.mirror < 0 ? 1 : 0); row < shape[0]; ++row, ++line) {
      if (line == lines.end()) fail(Status::BadFile, "the file ends before row {} of column {}", row + 1, column + 1);
      cells.add(row, column, *line, line->text);
    }
  }
  if (line != lines.end()) fail_at(*line, "expected no more values for {} x {}", shape[0], shape[1]);
}

std::string entries_of(const SparseMatrix& matrix) {
  const ArrayAccess indices = ArrayAccess::read(sparse::keys_of(sparse::ArrayMath(Device::cpu()), matrix));
  const ArrayAccess values = ArrayAccess::read(matrix.values);
  std::string text;
  for (int64_t entry = 0; entry < values.count(); ++entry) {
    const auto [row, column] = std::div(indices.as<int64_t>()[entry], matrix.shape[1]);
    text += fmt::format("{} {} {}\n", row + 1, column + 1, text_of_element(values, entry));
  }
  return text;
}

}  // namespace

Value read_matrix_market(std::span<const Line> lines, const MatrixFile& file) {
  const std::vector<Line> rest = without_comments(lines);
  if (rest.empty()) fail(Status::BadFile, "expected a MatrixMarket banner and then the sizes, got no sizes");
  const Banner banner = read_banner(lines.front());
  std::vector<int64_t> sizes;
  for (const std::string_view word : words_of(rest[0].text)) sizes.push_back(parse_integer(word).value_or(-1));
  if (sizes.size() != (banner.is_array ? 2 : 3) || std::ranges::min(sizes) < 0)
    fail_at(rest[0], "expected the counts of rows, columns{}, got {}", banner.is_array ? "" : " and entries",
            excerpt(rest[0].text));
  if (banner.mirror != 0 && sizes[0] != sizes[1])
    fail_at(rest[0], "expected a square matrix, got {} x {}", sizes[0], sizes[1]);

  Cells cells({sizes[0], sizes[1]}, banner.mirror, file.wants_sparse, file.keeps_integers && !banner.is_real);
  if (banner.is_array)
    add_array(cells, std::span(rest).subspan(1), banner);
  else if (const int64_t count = cells.add_lines(std::span(rest).subspan(1), banner.has_values); count != sizes[2])
    fail_at(rest[0], "it declares {} entries, and the file has {}", sizes[2], count);
  return cells.matrix();
}

Value read_ijv(std::span<const Line> lines, const MatrixFile& file) {
  if (!file.rows || !file.columns) fail(Status::BadFile, "an ijv file needs an .mtd file that gives its rows and cols");
  Cells cells({*file.rows, *file.columns}, 0, file.wants_sparse, file.keeps_integers);
  // Zeros and repeats may make more lines than that, but only a loss makes fewer.
  if (const int64_t count = cells.add_lines(without_comments(lines), true); count < file.nonzeros.value_or(0))
    fail(Status::BadFile, "it is truncated: its .mtd file gives an nnz of {}, and it has {} entries", *file.nonzeros,
         count);
  return cells.matrix();
}

std::string matrix_market_of(const SparseMatrix& matrix) {
  const DType dtype = matrix.values.dtype();
  const char* field = dtype == DType::Int64 ? "integer" : dtype == DType::UInt64 ? "unsigned-integer" : "real";
  return fmt::format("{} matrix coordinate {} general\n{} {} {}\n{}", kMarketBanner, field, matrix.shape[0],
                     matrix.shape[1], matrix.values.count(), entries_of(matrix));
}

// SystemML reads no empty file.
std::string ijv_of(const SparseMatrix& matrix) {
  return matrix.values.count() > 0 ? entries_of(matrix) : element_count(matrix.shape) > 0 ? "1 1 0\n" : "0 0 0\n";
}

}  // namespace ndg::core
