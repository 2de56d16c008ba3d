#include "helpers/cuda/gemm/hopper_gemm.h"

#include <fmt/ranges.h>

#include "helpers/cuda/activations.h"
#include "helpers/cuda/libraries.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

using core::cuda::type_name;
using enum GemmStep::Kind;

// These are as in the .cuh files.
constexpr int64_t kThreads = 3 * 128;
constexpr int64_t kSwizzledRow = 128;
constexpr int64_t kChunk = 32;
constexpr int64_t kRun = 8;
constexpr int64_t kBarrierBytes = 16;

std::string_view source() {
  return joined_sources<sources::activations, sources::codes, sources::warpgroup, sources::gemm_steps,
                        sources::hopper_gemm>();
}

// This is the work of one warpgroup, and how many blocks share their weights.
struct Tiling {
  int64_t rows;
  int64_t columns;
  int64_t cluster;

  int64_t clusters_for(const GemmViews& layout) const {
    return layout.batch() * ceil_divide(layout.rows(), rows * cluster) * ceil_divide(layout.b.shape[1], columns);
  }
};

// A tile takes about as long as its factors do to arrive, and a little longer to start. Sharing the weights gains only
// where they are deep.
Tiling tiling_for(const GemmViews& layout, bool is_gated, int64_t multiprocessors) {
  constexpr int64_t kStartingCost = 32;
  constexpr int64_t kDeepBytes = 2048;
  const auto cost_of = [&](const Tiling& tiling) {
    return ceil_divide(tiling.clusters_for(layout), multiprocessors) * (tiling.rows + tiling.columns + kStartingCost);
  };
  Tiling best{128, 128, 1};
  for (const int64_t rows : {128, 64}) {
    for (int64_t columns = 128; columns > 0; columns -= is_gated ? 2 * kChunk : kChunk)
      best = std::min(best, Tiling{rows, columns, 1},
                      [&](const Tiling& a, const Tiling& b) { return cost_of(a) < cost_of(b); });
  }
  const bool is_deep = !layout.window && layout.b.shape[2] * size_of(layout.b.dtype) >= kDeepBytes;
  if (is_deep && best.clusters_for(layout) > 2 * multiprocessors && layout.rows() >= 16 * best.rows) best.cluster = 2;
  return best;
}

bool stages_vector(const GemmStep& step) { return step.kind <= MultiplyColumns || step.kind == Lookup; }

// At 8 bits the products are so quick that an accurate GELU would take longer than they.
std::string_view function_for(const Activation& activation, DType result) {
  const bool is_gelu = activation.kind == Activation::Kind::GeluErf || activation.kind == Activation::Kind::GeluTanh;
  return is_gelu && size_of(result) == 1 ? "RoughGelu" : function_name(activation);
}

std::string type_of(const GemmStep& step, const View* operand, DType result, bool is_exact) {
  switch (step.kind) {
    case SubtractProducts: return "SubtractProducts";
    case AddOffsets: return "AddOffsets";
    case ToFloat: return "ToFloat";
    case AddColumns: return fmt::format("AddColumns<{}>", type_name(operand->dtype));
    case MultiplyColumns: return fmt::format("MultiplyColumns<{}>", type_name(operand->dtype));
    case MultiplyRows: return "MultiplyRows";
    case AddResidual: return fmt::format("AddResidual<{}>", type_name(operand->dtype));
    case Lookup: return fmt::format("Lookup<{}>", type_name(step.dtype));
    case Activate: return fmt::format("Activate<{}>", function_for(step.activation, result));
    case Gate: return fmt::format("Gate<{}>", function_name(step.activation));
    case Dequantize: return "Dequantize";
    case Quantize: break;
  }
  const char* division = step.scale == 1 ? "None" : is_exact ? "Exact" : "ByReciprocal";
  return fmt::format("Quantize<{}, Division::{}>", type_name(step.dtype), division);
}

std::array<float, 3> numbers_of(const GemmStep& step) {
  if (step.kind == Activate || step.kind == Gate) return {step.activation.low, step.activation.high, 0};
  return {step.scale, static_cast<float>(step.zero_point), 1 / step.scale};
}

TiledTensor tiles_of_rows(const GemmViews& views, int64_t tile_rows) {
  View a = views.a;
  for (int axis = 0; axis + 1 < a.rank(); ++axis) a.strides[axis] = stride_of(a, axis);
  return {a, {1, tile_rows, kSwizzledRow / size_of(a.dtype)}, views.window};
}

// A box is a chunk of 32 columns, in the order in which wgmma hands them to a thread: the first pair of each run of 8,
// then the second pair of each, and so on.
TiledTensor chunks_of_weights(const View& b) {
  const int64_t column = stride_of(b, 1);
  return {{b.data,
           b.dtype,
           {b.shape[0], kRun / 2, b.shape[1] / kRun, 2, b.shape[2]},
           {stride_of(b, 0), 2 * column, kRun * column, column, 1}},
          {1, kRun / 2, kChunk / kRun, 2, kSwizzledRow / size_of(b.dtype)}};
}

}  // namespace

bool HopperGemm::runs_on(Device device) { return cuda_driver(device).architecture() == kHopper; }

// These are the limits of TMA's im2col mode, in which a window's corner has 8 bits.
bool HopperGemm::takes(const Window& window) {
  constexpr int64_t kMaxStride = 8;
  constexpr int64_t kMaxReach = 127;
  return window.axes() == 2 && std::ranges::all_of(std::array{0, 1}, [&](int axis) {
           return window.strides[axis] <= kMaxStride &&
                  std::max({window.span(axis), window.pads_before[axis], window.pads_after[axis]}) <= kMaxReach &&
                  std::min(window.pads_before[axis], window.pads_after[axis]) >= 0;
         });
}

bool HopperGemm::is_exact(const GemmStep& step) { return step.activation.kind <= Activation::Kind::LeakyRelu; }

HopperGemm::HopperGemm(Device device, const GemmViews& layout, GemmSteps steps, bool is_exact)
    : device_(device), steps_(std::move(steps)) {
  constexpr int64_t kMaxStages = 12;
  constexpr int64_t kWarps = 8;
  constexpr int64_t kTableBytes = 256;
  const CudaDriver& driver = cuda_driver(device);
  const bool is_gated = std::ranges::count(steps_, Gate, &GemmStep::kind) > 0;
  const Tiling tiling = tiling_for(layout, is_gated, driver.multiprocessors());
  const int64_t vector_bytes =
      kWarps * std::ranges::count_if(steps_, stages_vector) * std::max(4 * tiling.columns, kTableBytes);
  const int64_t stage_bytes = (tiling.rows + tiling.columns) * kSwizzledRow + kBarrierBytes;
  const int64_t stages = std::min(kMaxStages, (driver.max_shared_bytes() - vector_bytes) / stage_bytes);

  type_ = fmt::format("HopperGemm<{}Rows<{}>, {}, {}, {}, {}, {}, {}", layout.window ? "Window" : "Matrix",
                      type_name(layout.a.dtype), type_name(layout.b.dtype), type_name(layout.result.dtype),
                      tiling.rows / 64, tiling.columns, stages, tiling.cluster);
  for (const View* operand = layout.operands.data(); const GemmStep& step : steps_) {
    type_ += ", " + type_of(step, operand, layout.result.dtype, is_exact);
    operand += step.operand_count();
  }
  type_ += ">";
  tile_rows_ = tiling.rows;
  grid_ = {.blocks = std::min(tiling.clusters_for(layout), driver.multiprocessors() / tiling.cluster) * tiling.cluster,
           .threads = kThreads,
           .shared_bytes = stages * stage_bytes + vector_bytes,
           .cluster = tiling.cluster,
           .starts_early = true};
  precompile(device, source(), type_, kThreads);
}

void HopperGemm::run(const GemmViews& views) const {
  const auto& [a, b, result, operands, window, gate] = views;
  Words words;
  append(words, libraries(device_).tensor_map(tiles_of_rows(views, tile_rows_)));
  append(words, libraries(device_).tensor_map(chunks_of_weights(b)));
  append(words, result.data);
  append(words, std::array{stride_of(result, 0), views.batch(), views.rows(), result.shape[1],
                           ceil_divide(b.shape[2] * size_of(b.dtype), kSwizzledRow)});
  for (const View* operand = operands.data(); const GemmStep& step : steps_) {
    for (int i = 0; i < 2; ++i) append(words, i < step.operand_count() ? operand++->data : nullptr);
    append(words, numbers_of(step));
  }
  append(words, std::array<int64_t, 5>{});  // There is one spare step, since there may be no others.
  if (window) {
    append(words, a.shape[3]);
    const Shape windows = result_shape(*window, {0, 0, a.shape[1], a.shape[2]}, 0);
    for (const int axis : {0, 1}) {
      append(words, std::array{windows[axis + 2], window->strides[axis], window->pads_before[axis],
                               window->dilations[axis], window->span(axis)});
    }
  }
  append(words, std::array<int64_t, 8>{});  // The struct is padded to a tensor map's alignment.
  launch_words(device_, source(), type_, grid_, words);
}

}  // namespace ndg::core::helpers::cuda
