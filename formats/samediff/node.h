// These find which op a saved node names, and with what arguments.
#pragma once

#include <string>

#include "formats/samediff/schema_generated.h"
#include "ir/op_decl.h"
#include "ops/nd4j/binding.h"

namespace ndg::core::samediff {

inline constexpr int8_t kCustomOp = 21;
inline constexpr int8_t kLogicOp = 119;
inline constexpr std::array<std::pair<std::string_view, DType>, 4> kFloatingNames = {
    {{"HALF", DType::Float16}, {"BFLOAT16", DType::BFloat16}, {"FLOAT", DType::Float32}, {"DOUBLE", DType::Float64}}};

// Returns null for an op that the registry lacks.
const OpDecl* find_op(const FlatNode& node);
// Names such an op for the error message.
std::string describe_op(const FlatNode& node);

// The legacy ops keep their arguments in fields and properties. They come out as the positional lists of the others.
Nd4jArguments read_arguments(const FlatNode& node, const OpDecl& op);
Attributes read_attributes(const flatbuffers::Vector<flatbuffers::Offset<FlatProperty>>* list, const OpDecl& op);
Binding read_binding(const OwnNode& own, const OpDecl& op, size_t input_count);

}  // namespace ndg::core::samediff
