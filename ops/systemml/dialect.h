// SystemML's opcodes, as composites over the core ops, in a registry of their own. A matrix is float64 of rank 2, and a
// scalar is float64, int64, a boolean or text of rank 0.
#pragma once

#include <map>

#include "ops/compose.h"
#include "ops/sample_inputs.h"

namespace ndg::core::systemml {

// A slot is one word of a layout, such as "a b? - #rows out !cbind". A plain name is an input, which "?" makes optional
// and "..." variadic. #, %, ! and $ mark an integer, a number, a flag and a text attribute. "-" is an unused field.
struct Slot {
  enum class Kind : uint8_t { Input, Attribute, Ignored, Output };
  Kind kind;
  size_t index = 0;  // This indexes the op's inputs or its attributes.
  std::string name{};
};
using Layout = std::vector<Slot>;

struct Opcode {
  const OpDecl* op;
  std::vector<Layout> layouts;  // They are told apart by the number of fields before the result.
  bool is_keyed;                // A keyed opcode's fields are name=value, in any order.
};

// Every op has the flags `gpu`, for a line that follows the GPU's meaning, and `early`, for a plan of 2017.
class Dialect {
 public:
  static const Dialect& get();

  // `layouts` has "|" between them, and starts with "= " if the opcode is keyed.
  OpDecl& declare(const char* opcode, std::string_view layouts);
  const Opcode* find(const std::string& opcode) const;
  const Registry& registry() const { return ops_; }

 private:
  Registry ops_;
  std::map<std::string, Opcode> opcodes_;
};

const Registry& dialect();

Var as_real(const Var& x);
// Returns an input, which must be a matrix, as float64.
Var matrix_at(const Inputs& x, const Call& call, size_t index);
// Converts a column of indices counted from 1 to int64 counted from 0. They are cut toward zero, and must be positive.
Var indices_of(const Var& numbers, const char* what);

void declare_aggregates(Dialect& opcodes);
void declare_linear_algebra(Dialect& opcodes);
void declare_indexing(Dialect& opcodes);
void declare_elementwise(Dialect& opcodes);
void declare_generators(Dialect& opcodes);
void declare_conv_pool(Dialect& opcodes);
void declare_printing(Dialect& opcodes);
void declare_tables(Dialect& opcodes);

// Both give the text that print shows for a scalar, such as 19, 8.0 or TRUE.
std::string text_of(const View& scalar);
Var as_text(const Var& scalar);
Var joined_text(const Var& a, const Var& b);

}  // namespace ndg::core::systemml
