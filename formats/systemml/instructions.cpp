#include "formats/systemml/instructions.h"

#include <algorithm>
#include <array>

#include "formats/identify.h"

namespace ndg::core::systemml {
namespace {

constexpr std::string_view kBetweenInstructions = "‡";
constexpr std::string_view kBetweenFields = "°";
constexpr std::string_view kBetweenParts = "·";

bool starts_instruction(std::string_view text) {
  const size_t end = text.substr(0, 16).find(kBetweenFields);
  return end != std::string_view::npos && is_exec_type(trimmed(text.substr(0, end)));
}

Field field_of(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, kBetweenParts);
  if (parts.size() == 2) return {fmt::format("{}.{}", parts[0], parts[1])};  // As -explain prints ctable's sizes.
  if (parts.size() < 3) return {std::string(text)};
  return {std::string(parts[0]), std::string(parts[1]), std::string(parts[2]), parts.size() > 3 && parts[3] == "true"};
}

void add_instructions(std::vector<Instruction>& all, int64_t line, std::string_view text) {
  for (const std::string_view one : split(text, kBetweenInstructions)) {
    if (trimmed(one).empty()) continue;
    if (!starts_instruction(one))
      fail_at({line, one}, "expected an instruction such as CP°rmvar°x, got {}", excerpt(one));
    const std::vector<std::string_view> fields = split(one.substr(0, one.find_last_not_of(' ') + 1), kBetweenFields);
    Instruction& added = all.emplace_back(line, std::string(trimmed(fields[0])), std::string(fields[1]));
    std::transform(fields.begin() + 2, fields.end(), std::back_inserter(added.fields), field_of);
  }
}

// Nothing is escaped, so a line break is inside a literal if that literal's type is still to come.
bool ends_in_literal(std::string_view text) {
  const size_t field = text.rfind(kBetweenFields);
  return field != std::string_view::npos && text.find(kBetweenParts, field) == std::string_view::npos;
}

std::vector<Instruction> read_internal(const std::vector<Line>& lines) {
  std::vector<Instruction> all;
  for (auto line = lines.begin(); line != lines.end();) {
    const auto next =
        std::find_if(line + 1, lines.end(), [](const Line& each) { return starts_instruction(each.text); });
    const auto last_typed =
        std::find_if(std::make_reverse_iterator(next), std::make_reverse_iterator(line + 1), [](const Line& each) {
          return each.text.find("·SCALAR·STRING") != std::string_view::npos && !each.text.starts_with('#');
        });
    std::string text(line->text);
    const int64_t number = line->number;
    const bool continues = ends_in_literal(text);
    for (++line; continues && line < last_typed.base(); ++line) text.append("\n").append(line->text);
    if (!text.starts_with('#')) add_instructions(all, number, text);
    for (; line != next; ++line) {
      if (!line->text.starts_with('#')) add_instructions(all, line->number, line->text);
    }
  }
  return all;
}

}  // namespace

bool is_exec_type(std::string_view word) {
  return std::ranges::count(std::array<std::string_view, 6>{"CP", "GPU", "SPARK", "MR", "FED", "OOC"}, word) > 0;
}

// The other encodings count, so that their error can name the cause.
bool is_plan(std::string_view bytes) {
  if (!is_text(bytes)) return false;
  std::string start(bytes.substr(0, 1 << 16));
  std::erase(start, '\0');
  for (size_t from = 0; from < start.size(); from = std::min(start.find_first_of("\r\n", from), start.size()) + 1) {
    from = std::min(start.find_first_not_of("\xEF\xBB\xBF\xFF\xFE- \t\r\n", from), start.size());
    const std::string_view line = std::string_view(start).substr(from, 16);
    const size_t end = line.find_first_of(" \xC2\xB0");
    if (line.starts_with("PROGRAM (") || (end != std::string_view::npos && is_exec_type(line.substr(0, end))))
      return true;
  }
  return false;
}

std::vector<Instruction> read_instructions(std::string_view text) {
  const std::vector<Line> lines = lines_of(text);
  for (const Line& line : lines) {
    if (const size_t end = line.text.substr(0, 8).find('\xB0');
        end != std::string_view::npos && is_exec_type(line.text.substr(0, end)))
      fail_at(line, "expected UTF-8, got Latin-1; save the file as UTF-8");
  }
  const bool is_internal = std::ranges::any_of(lines, starts_instruction, &Line::text);
  std::vector<Instruction> all = is_internal ? read_internal(lines) : read_explained(lines);
  if (all.empty() || std::ssize(all) > kMaxInstructions)
    fail(Status::BadFile, "expected a plan of 1 to {} instructions, got {}", kMaxInstructions, all.size());
  return all;
}

}  // namespace ndg::core::systemml
