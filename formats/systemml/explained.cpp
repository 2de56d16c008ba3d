// The form that -explain prints is lossy: its separators are spaces and dots, which literals and file names may hold.
#include <algorithm>
#include <span>

#include "formats/systemml/instructions.h"

namespace ndg::core::systemml {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kTextLiteral = ".SCALAR.STRING.true";

bool is_flag(std::string_view word) { return is_among(word, {"true", "false"}); }
bool is_data_type(std::string_view word) { return is_among(word, {"MATRIX", "SCALAR", "FRAME", "TENSOR", "LIST"}); }

using Words = std::span<const std::string_view>;

// Returns the text that some neighbouring words were cut from.
std::string joined(Words words) { return words.empty() ? "" : std::string(words.front().begin(), words.back().end()); }

Field field_of(std::string_view word) {
  std::vector<std::string_view> parts = split(word, ".");
  const bool is_literal = parts.back() == "true";
  if (is_flag(parts.back())) parts.pop_back();
  const size_t count = parts.size();
  if (count < 3 || !is_data_type(parts[count - 2])) return {std::string(word)};
  return {joined(Words(parts).first(count - 2)), std::string(parts[count - 2]), std::string(parts.back()), is_literal};
}

// A literal text takes all the bare words before it, as far back as the last operand.
std::vector<Field> fields_of(Words words) {
  std::vector<Field> fields;
  size_t first_bare = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i].ends_with(kTextLiteral)) {
      fields.resize(fields.size() - (i - first_bare));
      fields.push_back(field_of(joined(words.subspan(first_bare, i + 1 - first_bare))));
    } else {
      fields.push_back(field_of(words[i]));
    }
    if (fields.back().is_typed()) first_bare = i + 1;
  }
  return fields;
}

// "header separator flag", where the separator may be a space.
size_t add_csv_options(std::vector<Field>& fields, Words words) {
  if (words.size() < 3 || !is_flag(words[0])) return 0;
  const auto flag = std::find_if(words.begin() + 2, words.end(), is_flag);
  if (flag == words.end()) return 0;
  fields.insert(fields.end(), {{std::string(words[0])}, {joined({words.begin() + 1, flag})}, {std::string(*flag)}});
  return flag + 1 - words.begin();
}

std::vector<Field> fields_of_createvar(Words words) {
  size_t end = 2;
  while (end + 1 < words.size() && !(is_flag(words[end]) && is_data_type(words[end + 1]))) ++end;
  if (end + 1 >= words.size()) return fields_of(words);
  std::vector<Field> fields = {{std::string(words[0])}, {joined(words.subspan(1, end - 1))}, {std::string(words[end])}};
  for (size_t i = end + 1; i < words.size(); ++i) {
    const size_t taken = add_csv_options(fields, words.subspan(i));
    if (taken == 0) fields.push_back({std::string(words[i])});
    i += std::max<size_t>(taken, 1) - 1;
  }
  return fields;
}

// The options of CSV are bare, so the description after them has taken them in.
std::vector<Field> fields_of_write(Words words) {
  std::vector<Field> fields = fields_of(words);
  if (fields.size() < 4) return fields;
  const std::string description = fields[3].text;
  fields.resize(3);
  add_csv_options(fields, split(description, " "));
  return fields;
}

Instruction instruction_of(int64_t line, std::string_view text) {
  const std::vector<std::string_view> words = split(trimmed(text), " ");
  if (words.size() < 2) fail_at({line, text}, "expected an opcode after {}", words[0]);
  const Words rest = Words(words).subspan(2);
  return {line, std::string(words[0]), std::string(words[1]),
          words[1] == "createvar" ? fields_of_createvar(rest)
          : words[1] == "write"   ? fields_of_write(rest)
                                  : fields_of(rest)};
}

// A comma parts instructions where an execution type follows it, unless a literal text ends before the next operand
// does.
void add_instructions(std::vector<Instruction>& all, int64_t line, std::string_view text) {
  size_t start = 0;
  for (size_t comma = text.find(", "); comma != kNowhere; comma = text.find(", ", comma + 1)) {
    const std::string_view after = text.substr(comma + 2);
    if (!is_exec_type(after.substr(0, after.substr(0, 8).find(' ')))) continue;
    const std::string_view near = after.substr(0, 1024);
    const size_t operand = std::min(near.find(".SCALAR."), near.find(".MATRIX."));
    const bool starts_with_text = after.substr(after.find(' ') + 1).starts_with("print ") || after.starts_with("CP + ");
    if (operand != kNowhere && after.substr(operand).starts_with(kTextLiteral) && !starts_with_text) continue;
    all.push_back(instruction_of(line, text.substr(start, comma - start)));
    start = comma + 2;
  }
  all.push_back(instruction_of(line, text.substr(start)));
}

std::string_view without_dashes(const Line& line) {
  return line.text.substr(std::min(line.text.find_first_not_of("- \t"), line.text.size()));
}
std::string_view first_word(const Line& line) {
  const std::string_view text = without_dashes(line);
  return text.substr(0, text.find(' '));
}

bool is_control_block(const Line& line) {
  return line.text.starts_with("--") &&
         is_among(first_word(line), {"IF", "ELSE", "WHILE", "FOR", "PARFOR", "FUNCTIONS", "FUNCTION", "MR-Job["});
}

}  // namespace

// Whatever stands before the plan or after it, such as a log or the script's own output, is passed over.
std::vector<Instruction> read_explained(const std::vector<Line>& lines) {
  const bool has_dashes = std::ranges::any_of(
      lines, [](const Line& line) { return line.text.starts_with("--") && is_exec_type(first_word(line)); });
  const auto is_of_plan = [&](const Line& line) {
    if (has_dashes && !line.text.starts_with("--")) return false;
    return is_exec_type(first_word(line)) || is_control_block(line) || is_among(first_word(line), {"MAIN", "GENERIC"});
  };
  std::vector<Instruction> all;
  for (auto line = std::ranges::find_if(lines, is_of_plan); line != lines.end();) {
    const Line& first = *line;
    if (is_control_block(first))
      fail(Status::Unsupported, "line {}: expected a straight-line plan, got the block {}", first.number,
           first_word(first));
    const auto next = std::find_if(line + 1, lines.end(), is_of_plan);
    const auto last_literal = std::find_if(std::make_reverse_iterator(next), std::make_reverse_iterator(line + 1),
                                           [](const Line& each) { return each.text.find(kTextLiteral) != kNowhere; });
    std::string text(without_dashes(first));
    for (++line; line < last_literal.base(); ++line) text.append("\n").append(line->text);
    if (is_exec_type(first_word(first))) add_instructions(all, first.number, text);
    for (; line != next; ++line) {
      if (next == lines.end() && has_dashes && !line->text.starts_with("--")) return all;
      if (!trimmed(line->text).empty() && !line->text.starts_with('#'))
        fail_at(*line, "expected an instruction, got {}", excerpt(line->text));
    }
  }
  return all;
}

}  // namespace ndg::core::systemml
