// The float32 kernels of planned graphs. Each does a whole layer in one pass, needs no preparing for a new shape, and
// allocates nothing but its threads' workspaces.
#pragma once

#include <array>

#include "helpers/cpu/conv/geometry.h"
#include "helpers/cpu/gemm/packed_weights.h"
#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

enum class Activation : uint8_t { None, Clamp, LeakyRelu, Sigmoid, Tanh, Swish, HardSwish, GeluErf, GeluTanh };

// result = activation(((total + bias) scale + shift) + residual), each step rounded. Any of the four may be null.
struct Epilogue {
  const float* bias = nullptr;  // These three have a value for each column.
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* residual = nullptr;  // Laid out as the result is.
  Activation activation = Activation::None;
  float low = 0;  // Clamp's lower limit, or LeakyRelu's slope.
  float high = 0;

  // For the part of the result that starts at a column, `offset` elements in.
  Epilogue from(int64_t column, int64_t offset) const {
    const auto moved = [](const float* array, int64_t by) { return array != nullptr ? array + by : nullptr; };
    return {moved(bias, column),
            moved(scale, column),
            moved(shift, column),
            moved(residual, offset),
            activation,
            low,
            high};
  }
};

// A deeper product is summed in its result, which then may not be its residual too.
inline constexpr int64_t kMaxChunkDepth = 1024;

struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// result[rows, columns] = a[rows, depth] b[depth, columns]. The result is dense.
struct DenseLayer {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a;
  Matrix b;  // Unless there are weights.
  const PackedWeights* weights;
  float* result;
  Epilogue epilogue;
};
void run_dense(const DenseLayer& layer);

// The weights are [groups, window..., channels of a group, filters of a group].
struct ConvolutionLayer {
  const ConvGeometry& images;
  const float* input;
  const PackedWeights& weights;
  float* result;
  Epilogue epilogue;
};
void run_convolution(const ConvolutionLayer& layer);
// Whether Winograd's F(4x4, 3x3) takes this convolution, and is the faster.
bool suits_winograd(const ConvGeometry& images, const PackedWeights& weights);
// Whether all the weights are short binary fractions, as those that count or filter are. A direct convolution is then
// often exact, which Winograd's never is.
bool gives_exact_totals(const PackedWeights& weights);
void run_winograd(const ConvolutionLayer& layer);
// Each channel has one filter. The weights are one group, of [window..., channels].
void run_depthwise(const ConvolutionLayer& layer);
void run_pool(PoolKind kind, const ConvGeometry& images, const float* input, float* result);

// The input is dense, and its gradient is laid out as it is. The first of a window's maxima gets it all.
void run_max_pool_gradient(const ConvGeometry& images, const float* input, const float* upstream, float* gradient);

// The gradient of a convolution's input, which is dense. The weights are one group, of [filters, window... channels].
void run_input_gradient(const ConvGeometry& images, const PackedWeights& weights, const float* upstream,
                        float* gradient);

// Arrays of one matrix for each index of `batch`.
struct AttentionLayer {
  // The keys are transposed. Kept holds booleans, and where it is false the bias replaces the score.
  enum Role : uint8_t { Queries, Keys, Values, Bias, Kept, Result, OperandCount };

  struct Operand {
    Strides batch_strides;
    int64_t row_stride;
    int64_t column_stride;
  };

  Shape batch;
  int64_t queries;
  int64_t keys;
  int64_t features;
  int64_t value_features;
  float scale;
  bool nan_to_zero;
  std::array<Operand, OperandCount> operands;  // The columns of the last three are adjacent.
};
// Bias and Kept may be null.
void run_attention(const AttentionLayer& layer, std::byte* const* arrays);

// Layer or RMS norm over dense rows. The gain and bias may be null.
struct NormLayer {
  int64_t rows;
  int64_t length;
  float epsilon;
  bool centres;
};
void run_norm(const NormLayer& layer, const float* input, const float* gain, const float* bias, float* result);

// Applies an epilogue to a dense result, in place.
void run_epilogue(float* result, int64_t rows, int64_t columns, const Epilogue& epilogue);

}  // namespace ndg::core::helpers::cpu
