#include "helpers/cuda/attention/flash_attention.h"

#include "helpers/cuda/launch.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kBatchAxes = 3;
constexpr int64_t kThreads = 128;
constexpr int64_t kQueriesInBlock = 64;

std::string_view source() { return joined_sources<sources::cache_lengths, sources::flash_attention>(); }

Shape with_batch_axes(Shape shape) {
  shape.insert(shape.begin(), kBatchAxes + 2 - shape.size(), 1);
  return shape;
}

// Tells whether each row is contiguous, and can be read in runs of this many elements.
bool has_aligned_rows(const View& view, int64_t run) {
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] % run != 0) return false;
  }
  return view.strides.back() == 1 && view.shape.back() % run == 0 &&
         reinterpret_cast<uintptr_t>(view.data) % (run * size_of(view.dtype)) == 0;
}

void append_operand(Words& words, const View& view) {
  append(words, view.data);
  append(words, std::span(view.strides.data(), kBatchAxes + 1));
}

std::string kernel_for(const Attention& problem) {
  const View bias = problem.bias.value_or(View());
  const bool has_pairs = bias.rank() > 0 && !problem.cache && has_aligned_rows(bias, 2);
  const char* masking = !problem.bias ? (problem.is_causal ? "Causal" : "None") : has_pairs ? "BiasInPairs" : "Bias";
  return fmt::format("FlashAttention<{}, {}, {}, Masking::{}, {}, {}, {}, {}>",
                     core::cuda::type_name(problem.result.dtype), problem.keys.shape.back(),
                     problem.result.shape.back(), masking, core::cuda::type_name(bias.dtype), problem.kept.has_value(),
                     problem.cache.has_value(), kThreads);
}

}  // namespace

bool supports_flash_attention(Device device, DType dtype, int64_t rank, int64_t features, int64_t value_features) {
  constexpr int64_t kMaxFeatures = 128;
  return is_half(dtype) && rank <= kBatchAxes + 2 && std::max(features, value_features) <= kMaxFeatures &&
         features % 8 == 0 && value_features % 8 == 0 && cuda_driver(device).architecture() >= kAmpere;
}

void precompile(Device device, const Attention& problem) {
  precompile(device, source(), kernel_for(problem), kThreads);
}

void flash_attention(Device device, const Attention& problem) {
  const Shape whole = with_batch_axes(problem.result.shape);
  const auto stretched = [&](const View& view, int64_t rows, int64_t columns) {
    return view.broadcast_to({whole[0], whole[1], whole[2], rows, columns});
  };
  const int64_t queries = whole[kBatchAxes];
  const int64_t keys = problem.keys.shape[problem.keys.rank() - 2];
  require(std::max(queries, keys) <= kMaxKeys, "expected at most {} queries and keys, got {} and {}", kMaxKeys, queries,
          keys);
  Words words;
  std::vector<Scratch> copies;
  for (View view : {problem.queries, problem.keys, problem.values}) {
    if (!has_aligned_rows(view, 8)) {
      copy(device, view, copies.emplace_back(device, view.dtype, view.shape));
      view = static_cast<const View&>(copies.back());
    }
    append_operand(words, stretched(view, view.shape[view.rank() - 2], view.shape.back()));
  }
  const View bias = stretched(problem.bias.value_or(View()), queries, keys);
  const View kept = stretched(problem.kept.value_or(View()), queries, keys);
  append_operand(words, bias);
  append_operand(words, kept);
  append_operand(words, problem.result.broadcast_to(whole));
  append(words, std::array{whole[0], whole[1], whole[2], queries, keys, bias.strides.back(), kept.strides.back()});
  append(words, problem.zeroes_nan);
  append(words, problem.scale);
  append(words, problem.cache.value_or(CacheLengths()).fields());
  launch_words(device, source(), kernel_for(problem),
               {whole[0] * whole[1] * whole[2] * ceil_divide(queries, kQueriesInBlock), kThreads}, words);
}

}  // namespace ndg::core::helpers::cuda
