#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/matrices/layouts.h"
#include "formats/matrices/numbers.h"

namespace ndg::core {
namespace {

// Quotes keep a separator inside a field.
std::vector<std::string_view> fields_of(const Line& line, std::string_view separator) {
  std::vector<std::string_view> fields;
  for (std::string_view rest = line.text;;) {
    size_t from = 0;
    while (rest.substr(from).starts_with('"')) {
      from = rest.find('"', from + 1) + 1;
      if (from == 0) fail_at(line, "a quote is not closed");
    }
    const size_t end = rest.find(separator, from);
    fields.push_back(
        trimmed(from > 0 && from >= std::min(end, rest.size()) ? rest.substr(1, from - 2) : rest.substr(0, end)));
    if (end == std::string_view::npos) return fields;
    rest.remove_prefix(end + separator.size());
  }
}

std::string_view separator_of(const Line& line) {
  bool is_quoted = false;
  for (const char& letter : line.text) {
    is_quoted = is_quoted != (letter == '"');
    if (!is_quoted && (letter == ';' || letter == '\t')) return {&letter, 1};
  }
  return ",";
}

// Past ASCII, this counts all but the bytes with which UTF-8 starts its signs, spaces and wide digits.
bool starts_letter(unsigned char byte) {
  constexpr unsigned char kLowerCase = 0x20;
  if (byte < 0x80) return (byte | kLowerCase) >= 'a' && (byte | kLowerCase) <= 'z';
  return byte >= 0xC0 && byte != 0xC2 && byte != 0xE2 && byte != 0xEF;
}

// Says whether a field that is no number names a column. A missing value does not, nor a spreadsheet's error, nor a
// number in a form that is not read. To take one of those for a header would lose its row.
bool is_name(std::string_view field) {
  const bool stands_for_value =
      is_among(lower_case(std::string(field)), {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nat", "\\n", "null",
                                                "none", "nil", "missing", "undefined", "true", "false", "yes", "no"}) ||
      (field.starts_with('#') && (field.ends_with('!') || field.ends_with('?')));
  const std::string_view before_digits = field.substr(0, field.find_first_of("0123456789"));
  const std::string_view last_word = field.substr(field.rfind(' ') + 1);
  const bool is_amount = last_word.find('.') != std::string_view::npos && parse_number(last_word);
  return !stands_for_value && !is_amount && std::ranges::any_of(before_digits, starts_letter);
}

class Table {
 public:
  Table(std::span<const Line> lines, const MatrixFile& file) : file_(file), lines_(lines), separator_(file.separator) {
    if (!lines_.empty() && lines_[0].text.starts_with("sep=") && lines_[0].text.size() > 4) {
      separator_ = lines_[0].text.substr(4);
      lines_ = lines_.subspan(1);
    }
    if (lines_.empty()) return;
    if (separator_.empty()) separator_ = separator_of(lines_[0]);
    if (file.has_header ? *file.has_header : is_header(lines_[0])) {
      header_ = &lines_.front();
      lines_ = lines_.subspan(1);
    }
    while (std::ssize(lines_) > file.rows.value_or(0) && is_blank(lines_.back()))
      lines_ = lines_.first(lines_.size() - 1);
  }

  NDArray read() const {
    if (lines_.empty() && file_.rows != 0) fail(Status::BadFile, "expected rows of numbers, got none");
    const int64_t columns = lines_.empty() ? file_.columns.value_or(0) : std::ssize(fields_of(lines_[0], separator_));
    check_header_spans(columns);
    check_decimal_marks();
    NumberList cells(
        file_.keeps_integers);  // The list grows with what the file holds, whatever its first line promises.
    for (const Line& line : lines_) {
      const std::vector<std::string_view> fields = fields_of(line, separator_);
      if (std::ssize(fields) != file_.columns.value_or(columns)) {
        fail_at(line, "expected {} fields with {} between them, got {}: {}", file_.columns.value_or(columns),
                excerpt(separator_), fields.size(), excerpt(line.text));
      }
      for (size_t column = 0; column < fields.size(); ++column)
        cells.add(line, fields[column], cell(line, column, fields[column]));
    }
    return cells.array({std::ssize(lines_), columns});
  }

 private:
  // One name above "1,5" shows a decimal comma, and not two columns. NumPy writes a comment there.
  void check_header_spans(int64_t columns) const {
    if (header_ == nullptr || lines_.empty() || file_.has_header || header_->text.starts_with('#')) return;
    if (const int64_t names = std::ssize(fields_of(*header_, separator_)); names < columns)
      fail_at(*header_, "expected a header of {} fields, as in {}, got {}", columns, excerpt(lines_[0].text),
              excerpt(header_->text));
  }

  // Where a comma is the decimal mark, the point in 1.234 may group thousands.
  void check_decimal_marks() const {
    if (separator_ != ";") return;
    const auto first_with_only = [&](char mark, char other) -> std::optional<Line> {
      for (const Line& line : lines_) {
        for (const std::string_view field : fields_of(line, separator_)) {
          if (field.find(mark) != std::string_view::npos && field.find(other) == std::string_view::npos &&
              number(field))
            return Line{line.number, field};
        }
      }
      return std::nullopt;
    };
    const std::optional<Line> comma = first_with_only(',', '.');
    if (const std::optional<Line> point = comma ? first_with_only('.', ',') : std::nullopt)
      fail_at(*point, "expected one decimal mark and no grouping of digits, got {}, and {} in line {}",
              excerpt(point->text), excerpt(comma->text), comma->number);
  }

  std::optional<double> number(std::string_view field) const {
    if (std::ranges::count(file_.missing, field) > 0) return std::numeric_limits<double>::quiet_NaN();
    if (separator_ != ";" || field.find(',') == std::string_view::npos) return parse_number(field);
    std::string with_point(field);  // Spreadsheets save semicolons where the comma is the decimal mark.
    std::ranges::replace(with_point, ',', '.');
    return parse_number(with_point);
  }

  double cell(const Line& line, size_t column, std::string_view field) const {
    if (const std::optional<double> value = field.empty() ? file_.fill : number(field)) return *value;
    const bool may_be_header = line.number == 1 && is_header(line);
    fail_at(line, "field {}: expected a number, got {}{}", column + 1,
            field.empty() ? "an empty field" : excerpt(field),
            may_be_header ? ", and the file is said to have no header" : "");
  }

  bool is_header(const Line& line) const {
    const std::vector<std::string_view> fields = fields_of(line, separator_);
    return std::ranges::any_of(fields, is_name) &&
           std::ranges::none_of(fields, [&](std::string_view each) { return number(each).has_value(); });
  }

  // Where empty fields are filled, a line of separators is a row. So is "", which is how a lone missing value is saved.
  bool is_blank(const Line& line) const {
    if (line.text == R"("")") return false;
    if (file_.fill && !file_.rows) return trimmed(line.text).empty();
    return std::ranges::all_of(fields_of(line, separator_), &std::string_view::empty);
  }

  const MatrixFile& file_;
  std::span<const Line> lines_;
  std::string_view separator_;
  const Line* header_ = nullptr;
};

}  // namespace

NDArray read_csv(std::span<const Line> lines, const MatrixFile& file) { return Table(lines, file).read(); }

std::string csv_of(const View& matrix, const MatrixFile& file) {
  std::string text;
  const auto add_line = [&](const auto& field) {
    for (int64_t column = 0; column < matrix.shape[1]; ++column)
      text.append(column > 0 ? file.separator : "").append(field(column));
    text += '\n';
  };
  if (file.has_header.value_or(false)) add_line([](int64_t column) { return fmt::format("C{}", column + 1); });
  for (int64_t row = 0; row < matrix.shape[0]; ++row) {
    add_line([&](int64_t column) -> std::string {
      const int64_t index = row * matrix.shape[1] + column;
      if (!is_zero_at(matrix, index)) return text_of_element(matrix, index);
      const bool has_sign = matrix.dtype == DType::Float64 && std::signbit(matrix.as<double>()[index]);
      return file.omits_zeros ? "" : has_sign ? "-0.0" : "0";
    });
  }
  return text;
}

}  // namespace ndg::core
