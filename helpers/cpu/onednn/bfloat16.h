// GEMMs and convolutions of bfloat16 operands into float32 totals, by oneDNN, which can use AMX.
#pragma once

#include <memory>
#include <string>

#include "helpers/problems.h"
#include "libnd4j/array/ndarray.h"

namespace ndg::core::helpers::cpu {

#if NDGRAPH_ONEDNN
bool has_bfloat16_arithmetic();
#else
inline bool has_bfloat16_arithmetic() { return false; }
#endif

struct Bfloat16Weights;

class Bfloat16Gemm {
 public:
  // The weights are float32 [1, depth, columns].
  explicit Bfloat16Gemm(const NDArray& weights);
  // Both matrices are dense.
  void multiply(std::byte* a, int64_t rows, std::byte* result) const;

 private:
  std::shared_ptr<const Bfloat16Weights> weights_;
};

class Bfloat16Conv {
 public:
  // The input and the result are dense, in NHWC.
  struct Problem {
    Window window;
    Shape input;
    Shape result;
  };

  // The text is equal for problems that want their weights in one layout.
  static std::string layout_for(const Problem& problem, const Shape& weights);

  Bfloat16Conv(const NDArray& weights, const Problem& problem);
  void convolve(const Problem& problem, std::byte* input, std::byte* result) const;

 private:
  std::shared_ptr<const Bfloat16Weights> weights_;
};

}  // namespace ndg::core::helpers::cpu
