// Writes the nodes that compute, when the model runs, the sizes that a trace holds as expressions.
#pragma once

#include "formats/onnx/writing/net.h"

namespace ndg::core::onnx {

class SizeWriter {
 public:
  explicit SizeWriter(Net& net) : net_(net) {}

  // These make a symbol for the size of a value's axis, and for an element of a value of integers.
  Dim size_of_axis(const Name& value, int64_t axis, int64_t example);
  Dim element_of(const Name& value, int64_t index, int64_t example);

  // Each of these gives int64: a vector of all the sizes, and one size with no axes.
  Name vector(const Dims& sizes);
  Name scalar(const Dim& size);

  Name reshape(const Name& x, const Dims& shape);
  Name expand(const Name& x, const Dims& shape) { return net_.add("Expand", {x, vector(shape)}); }
  Name count_to(const Dim& count);

  const SizeTrace& trace() const { return trace_; }

 private:
  // The result is a vector of one element.
  Name write(const Dim& size);

  Net& net_;
  SizeTrace trace_;
  std::vector<std::function<Name()>> symbols_;
};

inline bool are_fixed(const Dims& sizes) { return std::ranges::all_of(sizes, &Dim::is_fixed); }

}  // namespace ndg::core::onnx
