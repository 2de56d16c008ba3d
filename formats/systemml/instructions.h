// These cut the text of a plan, in its internal form or as -explain prints it, into instructions and their fields.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/matrices/lines.h"

namespace ndg::core::systemml {

struct Field {
  std::string text;
  std::string data_type{};  // This is empty for a bare field.
  std::string value_type{};
  bool is_literal = false;

  bool is_typed() const { return !data_type.empty(); }
};

struct Instruction {
  int64_t line;
  std::string exec_type;  // This is CP, GPU or SPARK.
  std::string opcode;
  std::vector<Field> fields{};
};

inline constexpr int64_t kMaxInstructions = 1 << 19;

bool is_plan(std::string_view bytes);
std::vector<Instruction> read_instructions(std::string_view text);

// read_instructions calls one of these for each form of the text.
bool is_exec_type(std::string_view word);
std::vector<Instruction> read_explained(const std::vector<Line>& lines);

}  // namespace ndg::core::systemml
