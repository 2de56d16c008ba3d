// Text lives on the host, so the ops that compute with it are kernels of their own there.
#pragma once

#include "loops/loops.h"
#include "ops/onnx/array_attributes.h"

namespace ndg::core::onnx {

// Holds an input's strings in C order.
class Texts : public std::span<const std::string> {
 public:
  Texts(const Operands& on, const Call& call, size_t input);

 private:
  DenseInput dense_;
};

using Pieces = std::vector<std::string_view>;
// Makes the next output, of this shape and then an axis for the longest row. The other rows end in `padding`.
void write_padded(const Operands& on, Shape shape, const std::vector<Pieces>& rows, std::string_view padding);

// Splits UTF-8 into its characters, and fails if it is not valid.
Pieces characters_of(std::string_view text);

// These two convert as Cast does. A parsed number is exact if it is whole.
std::string format_number(Scalar number);
Scalar parse_number(std::string_view text);

// Returns for each element of x the index of its key in that attribute, or -1.
Var look_up(const Var& x, const Call& call, std::string_view keys, bool last_wins, bool matches_nan = false);

void declare_conversions(Registry& registry);
void declare_lookup(Registry& registry);
void declare_ngrams(Registry& registry);
void declare_tokenizer(Registry& registry);

}  // namespace ndg::core::onnx
