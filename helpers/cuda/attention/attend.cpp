#include "helpers/cuda/attention/attend.h"

#include "helpers/cuda/aligned.h"
#include "helpers/cuda/attention/flash_attention.h"
#include "helpers/cuda/launch.h"
#include "helpers/cuda/libraries.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

using enum Attention::Axis;

void align(AlignedCopies& copies, std::initializer_list<View*> operands, std::initializer_list<View*> results) {
  for (View* operand : operands) copies.align_input(*operand, suits_flash_attention(*operand));
  for (View* result : results) copies.align_result(*result, suits_flash_attention(*result));
}

bool suits_cudnn(const Attention& problem) {
  const auto is_broadcast = [](const View* view) {
    return !std::ranges::equal(view->shape, view->strides,
                               [](int64_t size, int64_t stride) { return size == 1 || stride > 0; });
  };
  const int64_t causal_last = problem.key_count() - problem.query_count();
  const bool is_causal = causal_last >= 0 && (problem.band.last == causal_last || problem.band.last == 0);
  return is_half(problem.queries.dtype) && !problem.cache && !problem.bias && !problem.offsets && !problem.survivors &&
         problem.queries.shape[Outer] == 1 && (is_causal || (!problem.band.has_first() && !problem.band.has_last())) &&
         std::ranges::none_of(std::array{&problem.queries, &problem.keys, &problem.values}, is_broadcast);
}

// Counts the operations of the two products, with half of the scores under a causal mask.
double operations_of(const Attention& problem) {
  const Band& band = problem.band;
  const int64_t keys = std::min(problem.key_count() / (band.has_last() ? 2 : 1), band.last - band.first + 1);
  return 2.0 * static_cast<double>(problem.matrices() * problem.query_count()) *
         static_cast<double>(keys * (problem.features() + problem.value_features()));
}

// cuDNN takes a second for a kernel, and 60 ms more for each shape. Round lengths are few, and likely to come again.
bool is_worth_compiling(Device device, const Attention& problem, bool tunes) {
  constexpr double kMinTunedOperations = 1e9;
  constexpr double kMinOperations = 3e10;
  if (tunes) return operations_of(problem) >= kMinTunedOperations;
  return operations_of(problem) >= kMinOperations && problem.query_count() % 256 == 0 &&
         problem.key_count() % 256 == 0 && cuda_driver(device).architecture() >= kHopper;
}

// cuDNN leaves NaN where the result is to be zeros, and its statistics show which rows those are.
View statistics_for_zeroing(const Attention& problem) {
  Shape shape = problem.queries.shape;
  shape[Columns] = 1;
  return {nullptr, DType::Float32, shape, c_strides(shape)};
}

// NVRTC must have been through the module's first compilation before cuDNN calls it.
void precompile_in_cudnn(Device device, const Attention& problem, const std::optional<AttentionGradients>& gradients) {
  core::cuda::ParallelJit::start([=] {
    cuda_module().compile("", {});
    libraries(device).attend(problem, gradients ? &*gradients : nullptr, nullptr);
  });
}

bool attend_by_cudnn(Device device, Attention problem) {
  std::optional<Scratch> own_statistics;
  if (problem.zeroes_nan && !problem.statistics) {
    problem.statistics = statistics_for_zeroing(problem);
    problem.statistics->data = own_statistics.emplace(device, DType::Float32, problem.statistics->shape).data;
  }
  if (!libraries(device).attend(problem, nullptr, Workspace(device).allocator())) return false;
  if (!problem.statistics) return true;
  const View& result = problem.result;
  const int64_t rows = problem.matrices() * problem.query_count();
  launch(device, sources::attention_rows, "FinishRows", Grid::of_items(rows), result.data, result.strides[Batch],
         result.strides[Heads], result.strides[Rows], problem.statistics->data, rows, result.shape[Heads],
         result.shape[Rows], result.shape[Columns], problem.zeroes_nan, !own_statistics.has_value());
  return true;
}

}  // namespace

Implementation prepare_attention(Device device, const Attention& problem, bool tunes) {
  if (!suits_cudnn(problem) || !is_worth_compiling(device, problem, tunes)) {
    precompile(device, problem);
    return Implementation::Own;
  }
  Attention as_run = problem;
  if (problem.zeroes_nan && !problem.statistics) as_run.statistics = statistics_for_zeroing(problem);
  precompile_in_cudnn(device, as_run, std::nullopt);
  if (as_run.statistics) precompile(device, sources::attention_rows, "FinishRows");
  return Implementation::Cudnn;
}

Implementation prepare_gradients(Device device, const Attention& problem, const AttentionGradients& gradients,
                                 bool tunes) {
  const bool fits =
      std::max(problem.features(), problem.value_features()) <= 128 || cuda_driver(device).architecture() == kHopper;
  if (fits && suits_cudnn(problem) && is_worth_compiling(device, problem, tunes)) {
    precompile_in_cudnn(device, problem, gradients);
    return Implementation::Cudnn;
  }
  precompile_gradients(device, problem);
  return Implementation::Own;
}

void attend(Device device, Attention problem, Implementation implementation) {
  AlignedCopies copies(device);
  align(copies, {&problem.queries, &problem.keys, &problem.values}, {&problem.result});
  if (implementation == Implementation::Own || !attend_by_cudnn(device, problem)) flash_attention(device, problem);
  copies.write_back();
}

void find_gradients(Device device, Attention problem, AttentionGradients gradients, std::byte* workspace,
                    Implementation implementation) {
  AlignedCopies copies(device);
  align(copies, {&problem.queries, &problem.keys, &problem.values, &problem.result, &gradients.result},
        {&gradients.queries, &gradients.keys, &gradients.values});
  if (implementation == Implementation::Own ||
      !libraries(device).attend(problem, &gradients, Workspace(device).allocator()))
    flash_gradients(device, problem, gradients, workspace);
  copies.write_back();
}

}  // namespace ndg::core::helpers::cuda
