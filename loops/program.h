#pragma once

#include <array>
#include <bitset>
#include <span>
#include <vector>

#include "libnd4j/array/dtype.h"
#include "libnd4j/array/shape.h"
#include "loops/primitive.h"

namespace ndg::core {

using AxisSet = std::bitset<kMaxRank>;

// An Instruction defines one value of a formula, which is held in compute_type(dtype).
struct Instruction {
  Primitive primitive;
  DType dtype;
  std::array<int, 3> sources{};  // These are the indices of earlier instructions.
  // This is an Input's index, a Position's axes, a Literal's or Parameter's bits, or a random primitive's stream.
  uint64_t immediate = 0;

  Domain domain() const { return info(primitive).domain; }
  std::span<const int> arguments() const { return {sources.data(), static_cast<size_t>(info(primitive).arity)}; }
  bool is_constant() const { return primitive == Primitive::Literal || primitive == Primitive::Parameter; }
  // An operand varies with the loop's indices by strides of its own.
  bool is_operand() const { return primitive == Primitive::Input || primitive == Primitive::Position; }
};

// A Program is a finished formula, in SSA form. It knows dtypes and axes, but no sizes or strides. A "row" is the set
// of elements that differ only along the reduced axes.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<int> outputs;
  AxisSet reduced_axes;

  bool uses(Domain domain) const;
  bool uses(Primitive primitive) const;
  // Marks each instruction that comes from reductions and constants alone, and so has one value for each row.
  std::vector<bool> row_values() const;
};

// Removes the instructions that no output needs, which is dead-code elimination.
Program pruned(const Program& program);

// Returns the bits of a reduction's identity, which is its result for no elements.
uint64_t identity_bits(const Instruction& reduction);

}  // namespace ndg::core
