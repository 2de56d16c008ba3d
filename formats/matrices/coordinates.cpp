// MatrixMarket and ijv, whose lines are "row column value", counted from 1.
#include <algorithm>
#include <iterator>

#include "formats/matrices/layouts.h"

namespace ndg::core {
namespace {

// A few lines can declare any size, and the matrix is dense.
constexpr int64_t kMostCells = 1 << 28;

class Cells {
 public:
  // `mirror` is the factor with which a cell also stands across the diagonal.
  Cells(int64_t rows, int64_t columns, double mirror)
      : matrix(DType::Float64, checked(rows, columns)), cells_(ArrayGuard::write(matrix)), mirror_(mirror) {
    std::fill_n(cells_.as<double>(), cells_.count(), 0);
  }

  void add(int64_t row, int64_t column, double value) {
    cells_.as<double>()[row * cells_.shape[1] + column] += value;
    if (mirror_ != 0 && row != column) cells_.as<double>()[column * cells_.shape[1] + row] += mirror_ * value;
  }

  // It returns how many lines were entries.
  int64_t add_lines(std::span<const Line> lines, bool has_values) {
    int64_t count = 0;
    for (const Line& line : lines) {
      const std::vector<std::string_view> words = words_of(line.text);
      if (words.size() != (has_values ? 3 : 2))
        fail_at(line, "expected a row, a column{}, got {}", has_values ? " and a value" : "", excerpt(line.text));
      const double value = has_values ? number_at(line, words[2]) : 1;
      if (words[0] == "0" && words[1] == "0" && value == 0) continue;  // SystemDS writes it for a matrix of zeros.
      add(index(line, words[0], 0), index(line, words[1], 1), value);
      ++count;
    }
    return count;
  }

  static double number_at(const Line& line, std::string_view word) {
    if (const std::optional<double> number = parse_number(word)) return *number;
    fail_at(line, "expected a number, got {}", excerpt(word));
  }

  const NDArray matrix;

 private:
  static Shape checked(int64_t rows, int64_t columns) {
    if (rows < 0 || columns < 0 || rows > kMostCells || columns > kMostCells || rows * columns > kMostCells)
      fail(Status::BadFile, "expected a matrix of at most {} cells, got {} x {}", kMostCells, rows, columns);
    return {rows, columns};
  }

  int64_t index(const Line& line, std::string_view word, int axis) const {
    const int64_t number = parse_integer(word).value_or(0);
    if (number < 1 || number > cells_.shape[axis])
      fail_at(line, "expected a {} from 1 to {}, got {}", axis == 0 ? "row" : "column", cells_.shape[axis],
              excerpt(word));
    return number - 1;
  }

  ArrayGuard cells_;
  double mirror_;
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
  return {choice(2, {"coordinate", "array"}) == 1, choice(3, {"pattern", "real", "double", "integer"}) > 0,
          static_cast<double>(choice(4, {"skew-symmetric", "general", "symmetric"}) - 1)};
}

// Down each column in turn, from the diagonal if the other triangle mirrors it.
void add_array(Cells& cells, std::span<const Line> lines, const Banner& banner) {
  const Shape shape = cells.matrix.shape();
  auto line = lines.begin();
  for (int64_t column = 0; column < shape[1] && shape[0] > 0; ++column) {
    for (int64_t row = banner.mirror == 0 ? 0 : column + (banner.mirror < 0 ? 1 : 0); row < shape[0]; ++row, ++line) {
      if (line == lines.end()) fail(Status::BadFile, "the file ends before row {} of column {}", row + 1, column + 1);
      cells.add(row, column, Cells::number_at(*line, line->text));
    }
  }
  if (line != lines.end()) fail_at(*line, "expected no more values for {} x {}", shape[0], shape[1]);
}

std::string entries_of(const View& matrix) {
  std::string text;
  for (int64_t place = 0; place < matrix.count(); ++place) {
    if (const double cell = matrix.as<double>()[place]; cell != 0)
      text += fmt::format("{} {} {}\n", place / matrix.shape[1] + 1, place % matrix.shape[1] + 1, java_number(cell));
  }
  return text;
}

}  // namespace

NDArray read_matrix_market(std::span<const Line> lines) {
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

  Cells cells(sizes[0], sizes[1], banner.mirror);
  if (banner.is_array)
    add_array(cells, std::span(rest).subspan(1), banner);
  else if (const int64_t count = cells.add_lines(std::span(rest).subspan(1), banner.has_values); count != sizes[2])
    fail_at(rest[0], "it declares {} entries, and the file has {}", sizes[2], count);
  return cells.matrix;
}

NDArray read_ijv(std::span<const Line> lines, int64_t rows, int64_t columns) {
  Cells cells(rows, columns, 0);
  cells.add_lines(without_comments(lines), true);
  return cells.matrix;
}

std::string matrix_market_of(const View& matrix) {
  return fmt::format("{} matrix coordinate real general\n{} {} {}\n{}", kMarketBanner, matrix.shape[0], matrix.shape[1],
                     count_non_zeros(matrix), entries_of(matrix));
}

// SystemML reads no empty file.
std::string ijv_of(const View& matrix) {
  return count_non_zeros(matrix) > 0 ? entries_of(matrix) : matrix.count() > 0 ? "1 1 0\n" : "0 0 0\n";
}

int64_t count_non_zeros(const View& matrix) {
  return matrix.count() - std::count(matrix.as<double>(), matrix.as<double>() + matrix.count(), 0);
}

}  // namespace ndg::core
