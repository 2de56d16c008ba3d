#include "helpers/cuda/attention/flash_attention.h"

#include "helpers/cuda/launch.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

using enum Attention::Axis;

constexpr int64_t kChunkBytes = 16;
constexpr int64_t kNotesBytes = 20;  // Each query has these, as flash_gradients.cuh says.

std::string_view source() {
  return joined_sources<sources::cache_lengths, sources::attention_tiles, sources::attention_problem,
                        sources::attention_pipeline, sources::flash_attention, sources::flash_gradients>();
}

// Tells whether each row is contiguous, and can be read in runs of this many elements.
bool has_rows_in_runs(const View& view, int64_t run) {
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] % run != 0) return false;
  }
  return view.strides.back() == 1 && view.shape.back() % run == 0 &&
         reinterpret_cast<uintptr_t>(view.data) % (run * size_of(view.dtype)) == 0;
}

std::string problem_type(const Attention& problem) {
  const auto type_of = [](const std::optional<View>& mask) {
    return mask ? core::cuda::type_name(mask->dtype) : "Absent";
  };
  const auto is_in_pairs = [](const auto* mask) { return !*mask || has_rows_in_runs(**mask, 2); };
  const std::array masks = {&problem.bias, &problem.kept, &problem.offsets, &problem.survivors};
  return fmt::format("AttentionProblem<{}, {}, {}, {}, {}, {}, {}, {}>", core::cuda::type_name(problem.queries.dtype),
                     problem.features(), problem.value_features(), type_of(problem.bias), problem.kept.has_value(),
                     type_of(problem.offsets), problem.survivors.has_value(), std::ranges::all_of(masks, is_in_pairs));
}

enum class Work : uint8_t { Result, QueryGradients, KeyAndValueGradients, KeyGradients, ValueGradients };

void append_operand(Words& words, const std::optional<View>& view) {
  append(words, view ? view->data : nullptr);
  append(words, view ? view->strides : Strides(AxisCount, 0));
}

// Says how one kernel cuts the scores into tiles. A block owns some rows of queries, or of keys for their gradients.
class Tiling {
 public:
  Tiling(Device device, const Attention& problem, Work work)
      : problem_(problem),
        work_(work),
        uses_wgmma_(is_half(problem.queries.dtype) && cuda_driver(device).architecture() == kHopper) {
    const CudaDriver& driver = cuda_driver(device);
    const auto max_bytes = static_cast<int64_t>(driver.max_shared_bytes());
    choose_fastest();
    // Tall blocks share each tile among more warps, but must still fill the GPU.
    if (own_count() <= 64 || blocks() < driver.multiprocessors() || shared_bytes() > max_bytes) rows_ = 64;
    while (shared_bytes() > max_bytes) (columns_ > 16 ? columns_ : rows_) /= 2;
    constexpr int64_t kRegistersOfSm = 1 << 16;
    blocks_on_sm_ = std::min(max_bytes / shared_bytes(), kRegistersOfSm / threads() / registers());
  }

  void precompile(Device device) const { cuda::precompile(device, source(), kernel(), threads()); }

  // Only the kernels of the gradients read the last two arguments.
  void launch(Device device, const AttentionGradients* gradients = nullptr, std::byte* notes = nullptr) const {
    const Attention& p = problem_;
    require(std::max(p.query_count(), p.key_count()) < kMaxKeys,
            "expected fewer than {} queries and keys, got {} and {}", kMaxKeys, p.query_count(), p.key_count());
    Words words;
    const auto append_operands = [&](const auto&... views) { (append_operand(words, views), ...); };
    append_operands(p.queries, p.keys, p.values, p.result, p.ranges, p.bias, p.kept, p.offsets, p.survivors,
                    p.statistics);
    append(words, std::array{p.matrices(), p.queries.shape[Batch], p.queries.shape[Heads], p.group(), p.query_count(),
                             p.key_count(), p.band.first, p.band.last, int64_t{p.zeroes_nan}, blocks_in_matrix(),
                             heads_in_section()});
    append(words, std::array{p.scale, p.dropout_scale});
    append(words, p.cache.value_or(CacheLengths()).fields());
    if (gradients != nullptr)
      append_operands(gradients->result, gradients->queries, gradients->keys, gradients->values);
    append(words, notes);
    // A few blocks that started early would crowd onto the first SMs to come free, and leave the others idle.
    const bool fills_gpu = blocks() >= blocks_on_sm_ * cuda_driver(device).multiprocessors();
    launch_words(device, source(), kernel(),
                 {.blocks = blocks(), .threads = threads(), .shared_bytes = shared_bytes(), .starts_early = fills_gpu},
                 words);
  }

 private:
  // These are the fastest on an H200. Narrow heads leave registers for wider tiles, unless masks need those.
  void choose_fastest() {
    columns_ = is_half(problem_.queries.dtype) ? 64 : 32;
    if (!uses_wgmma_) return;
    const bool is_narrow = widest() <= 64;
    if (is_narrow && !has_masks() && work_ != Work::QueryGradients && other_count() > 64) columns_ = 128;
    const bool is_tall = work_ == Work::Result
                             ? !is_narrow || columns_ == 128
                             : !is_narrow && (widest() > 128 || (!owns_keys() && other_count() > 1024));
    rows_ = is_tall ? 128 : 64;
  }

  // A thread gets this many, for its totals, its scores and the rest.
  int64_t registers() const {
    constexpr int64_t kFew = 128;
    constexpr int64_t kSome = 168;
    constexpr int64_t kMost = 255;
    if (!is_half(problem_.queries.dtype) || owns_keys() || widest() > 128) return kMost;
    if (work_ == Work::Result) return widest() <= 64 || (uses_wgmma_ && rows_ == 128) ? kFew : kMost;
    return widest() > 64 ? kMost : uses_wgmma_ && !has_masks() ? kFew : kSome;
  }

  bool has_masks() const { return problem_.bias || problem_.offsets || problem_.survivors; }
  int64_t widest() const { return std::max(problem_.features(), problem_.value_features()); }
  bool owns_keys() const { return work_ != Work::Result && work_ != Work::QueryGradients; }
  int64_t own_count() const { return owns_keys() ? problem_.key_count() : problem_.query_count(); }
  int64_t other_count() const { return owns_keys() ? problem_.query_count() : problem_.key_count(); }
  int64_t blocks_in_matrix() const { return ceil_divide(own_count(), rows_); }
  int64_t blocks() const { return problem_.matrices() * blocks_in_matrix(); }
  int64_t threads() const { return 2 * rows_; }

  int64_t row_bytes(int64_t features) const {
    constexpr int64_t kPanelBytes = 128;
    return ceil_divide(features * size_of(problem_.queries.dtype), kPanelBytes) * kPanelBytes;
  }
  int64_t both_rows_bytes() const { return row_bytes(problem_.features()) + row_bytes(problem_.value_features()); }

  int64_t shared_bytes() const {
    constexpr int64_t kAlignment = 1024;
    const int64_t own = work_ == Work::Result ? row_bytes(widest()) : both_rows_bytes();
    const int64_t notes = owns_keys() ? ceil_divide(columns_ * kNotesBytes, kAlignment) * kAlignment : 0;
    return rows_ * own + 2 * (columns_ * both_rows_bytes() + notes);
  }

  // The sections are of equal size, and what their blocks go through fits the L2 cache.
  int64_t heads_in_section() const {
    constexpr int64_t kCachedBytes = 16 << 20;
    const int64_t shared_by = owns_keys() ? 1 : problem_.group();
    const int64_t most = std::max<int64_t>(kCachedBytes * shared_by / (other_count() * both_rows_bytes()), 1);
    return ceil_divide(problem_.matrices(), ceil_divide(problem_.matrices(), most));
  }

  std::string task() const {
    const std::string common = fmt::format("{}, {}, {}", problem_type(problem_), rows_, columns_);
    if (work_ == Work::Result) return fmt::format("FlashAttention<{}>", common);
    if (work_ == Work::QueryGradients) return fmt::format("QueryGradients<{}>", common);
    return fmt::format("KeyGradients<{}, {}, {}>", common, work_ != Work::ValueGradients, work_ != Work::KeyGradients);
  }

  std::string kernel() const { return fmt::format("Pipeline<{}, {}>", task(), blocks_on_sm_); }

  const Attention& problem_;
  Work work_;
  bool uses_wgmma_;
  int64_t rows_ = 128;
  int64_t columns_ = 0;
  int64_t blocks_on_sm_ = 1;
};

std::vector<Work> gradient_launches(const Attention& problem) {
  constexpr int64_t kMaxTotals = 256;
  if (problem.features() + problem.value_features() <= kMaxTotals)
    return {Work::QueryGradients, Work::KeyAndValueGradients};
  return {Work::QueryGradients, Work::KeyGradients, Work::ValueGradients};
}

}  // namespace

// Before Ampere, the tensor cores have only float16.
bool supports_flash_attention(Device device, DType dtype, int64_t features, int64_t value_features) {
  constexpr int64_t kMaxFeatures = 256;
  const bool needs_ampere = dtype == DType::BFloat16 || dtype == DType::Float32;
  return (needs_ampere ? cuda_driver(device).architecture() >= kAmpere : dtype == DType::Float16) &&
         std::max(features, value_features) <= kMaxFeatures && features % 8 == 0 && value_features % 8 == 0;
}

bool suits_flash_attention(const View& matrices) {
  return has_rows_in_runs(matrices, kChunkBytes / size_of(matrices.dtype));
}

void precompile(Device device, const Attention& problem) { Tiling(device, problem, Work::Result).precompile(device); }

void precompile_gradients(Device device, const Attention& problem) {
  for (const Work work : gradient_launches(problem)) Tiling(device, problem, work).precompile(device);
}

void flash_attention(Device device, const Attention& problem) { Tiling(device, problem, Work::Result).launch(device); }

int64_t gradients_workspace_bytes(const Attention& problem) {
  return problem.matrices() * ceil_divide(problem.query_count(), 4) * 4 * kNotesBytes;
}

void flash_gradients(Device device, const Attention& problem, const AttentionGradients& gradients,
                     std::byte* workspace) {
  for (const Work work : gradient_launches(problem))
    Tiling(device, problem, work).launch(device, &gradients, workspace);
}

}  // namespace ndg::core::helpers::cuda
