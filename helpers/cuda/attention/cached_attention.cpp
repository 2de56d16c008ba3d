#include "helpers/cuda/attention/cached_attention.h"

#include <bit>
#include <numeric>

#include "helpers/cuda/attention/attend.h"
#include "helpers/cuda/attention/flash_attention.h"
#include "helpers/cuda/launch.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

using core::cuda::type_name;

enum Axis : uint8_t { Batch, Heads, Time, Features };

std::string_view source() {
  return joined_sources<sources::cache_lengths, sources::warp_attention, sources::cached_attention>();
}

int64_t group_of(const CachedAttention& step) { return step.queries.shape[Heads] / step.keys.shape[Heads]; }

// The lanes of a team share a key, and each has a run of neighbouring features.
struct Team {
  Team(int64_t features, int64_t value_features)
      : run(std::gcd(std::gcd(features, value_features), 8)),
        lanes(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(features, value_features) / run)))) {}

  int64_t run;
  int64_t lanes;
};

// Says how SplitAttention shares out the queries and the keys. It follows from the capacity, and not from the lengths.
struct Split {
  Split(Device device, const CachedAttention& step) : team(step.keys.shape[Features], step.values.shape[Features]) {
    constexpr int64_t kMaxRows = 8;
    constexpr int64_t kMaxFeaturesInBlock = 1024;
    constexpr int64_t kKeysOfTeam = 4;
    constexpr int64_t kKeysInTensorRound = 128;
    constexpr int64_t kMaxCluster = 8;
    // Up to this many rounds for each block, more blocks than a cluster holds do not pay for a second launch.
    constexpr int64_t kMaxRoundsInCluster = 8;
    const CudaDriver& driver = cuda_driver(device);
    const int64_t queries = group_of(step) * step.cache.time;
    const int64_t max_rows = std::min(kMaxRows, kMaxFeaturesInBlock / (team.lanes * team.run));
    const int64_t chunks_of_head = ceil_divide(queries, max_rows);
    rows = step.cache.time == 1 ? ceil_divide(queries, chunks_of_head) : max_rows;
    chunks = step.keys.shape[Batch] * step.keys.shape[Heads] * ceil_divide(queries, rows);
    uses_tensor_cores = is_half(step.queries.dtype) && step.key_cache.dtype == step.queries.dtype && team.run == 8;
    const int64_t keys = step.cache.window > 0 && step.cache.is_causal ? step.cache.window : step.cache.room;
    const int64_t rounds =
        ceil_divide(keys, uses_tensor_cores ? kKeysInTensorRound : Grid::kBlock / team.lanes * kKeysOfTeam);
    // An SM has the registers for one block of such heads, and a second wave of blocks would only add a merge.
    const bool is_wide = uses_tensor_cores && step.keys.shape[Features] + step.values.shape[Features] > 128;
    const int64_t resident_blocks = int64_t{is_wide ? 1 : 2} * driver.multiprocessors();
    splits = std::clamp<int64_t>(resident_blocks / chunks, 1, rounds);
    const auto cluster = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(splits, kMaxCluster))));
    // A cluster needs neighbouring SMs, so large ones that would fill the GPU do not all start at once.
    const bool has_room = cluster <= 2 || 2 * chunks * cluster <= resident_blocks;
    is_cluster = driver.architecture() >= kHopper && has_room &&
                 (splits <= kMaxCluster || rounds <= kMaxCluster * kMaxRoundsInCluster);
    if (is_cluster) splits = cluster;
  }

  // These are the kinds of work of the kernel's launches.
  std::vector<const char*> launches() const {
    if (is_cluster) return {"AttendAndMerge"};
    return splits == 1 ? std::vector{"Attend"} : std::vector{"Attend", "Merge"};
  }

  Team team;
  bool uses_tensor_cores;
  int64_t rows;
  int64_t chunks;
  int64_t splits;
  bool is_cluster;
};

std::string step_type(const CachedAttention& step) {
  return fmt::format("Step<{}, {}, {}, {}, {}>", type_name(step.queries.dtype), type_name(step.key_cache.dtype),
                     type_name(step.cosines.value_or(View()).dtype), step.keys.shape[Features],
                     step.values.shape[Features]);
}

std::string append_kernel(const CachedAttention& step) { return fmt::format("Append<{}>", step_type(step)); }

std::string split_kernel(const CachedAttention& step, const Split& split, const char* work) {
  const DType stored = step.key_cache.dtype;
  const int64_t lanes = std::min(lanes_for(stored, step.key_cache.data, step.value_cache.data), split.team.run);
  const char* masks = step.kept ? "BiasAndKept" : step.bias ? "Bias" : "None";
  const std::string sizes =
      fmt::format("{}, {}, {}", split.rows, step.keys.shape[Features], step.values.shape[Features]);
  const std::string warp = split.uses_tensor_cores
                               ? fmt::format("TensorAttention<{}, {}>", sizes, type_name(stored))
                               : fmt::format("TeamAttention<{}, {}, {}>", sizes, split.team.lanes, split.team.run);
  return fmt::format("SplitAttention<{}, {}, {}, {}, Masks::{}, {}, Work::{}>", step_type(step), warp,
                     lanes * size_of(stored), step.cache.time == 1, masks, type_name(step.bias.value_or(View()).dtype),
                     work);
}

void append_strided(Words& words, const std::optional<View>& view) {
  append(words, view ? view->data : nullptr);
  append(words, view ? view->strides : Strides(4, 0));
}

Words step_fields(const CachedAttention& step) {
  Words words;
  for (const View* view : {&step.queries, &step.keys, &step.values}) append_strided(words, *view);
  append_strided(words, step.cosines);
  append_strided(words, step.sines);
  append(words, std::array{step.key_cache.data, step.value_cache.data});
  append(words, step.cache.fields());
  append(words, std::array{step.keys.shape[Heads], group_of(step), step.key_cache.shape[Time],
                           step.cosines ? step.cosines->shape.back() : 0, int64_t{step.interleaves}});
  return words;
}

void append_to_cache(Device device, const CachedAttention& step, const std::optional<View>& rotated_queries) {
  Words words = step_fields(step);
  append_strided(words, rotated_queries);
  launch_words(device, source(), append_kernel(step),
               {step.keys.shape[Batch] * step.keys.shape[Heads] * step.cache.time}, words);
}

View rotated_queries_of(const CachedAttention& step) {
  return {step.workspace, step.queries.dtype, step.queries.shape, c_strides(step.queries.shape)};
}

Attention as_flash_attention(const CachedAttention& step) {
  const auto with_outer_axis = [](const View& view) {
    Shape shape = view.shape;
    shape.insert(shape.begin(), 1);
    return view.broadcast_to(shape);
  };
  const auto mask = [&](const std::optional<View>& view) {
    return view ? std::optional(with_outer_axis(view->slice(Features, 0, step.cache.room))) : std::nullopt;
  };
  return {.queries = with_outer_axis(rotated_queries_of(step)),
          .keys = with_outer_axis(step.key_cache.slice(Time, 0, step.cache.room)),
          .values = with_outer_axis(step.value_cache.slice(Time, 0, step.cache.room)),
          .result = with_outer_axis(step.result),
          .scale = step.scale,
          .zeroes_nan = step.zeroes_nan,
          .cache = step.cache,
          .bias = mask(step.bias),
          .kept = mask(step.kept)};
}

}  // namespace

bool supports_cached_attention(int64_t features, int64_t value_features) {
  constexpr int64_t kWarp = 32;
  return Team(features, value_features).lanes <= kWarp;
}

bool uses_flash_attention(Device device, const CachedAttention& step) {
  const int64_t min_queries = is_half(step.queries.dtype) ? 16 : 64;
  return step.cache.time >= min_queries && step.scale > 0 && step.key_cache.dtype == step.queries.dtype &&
         supports_flash_attention(device, step.queries.dtype, step.keys.shape[Features], step.values.shape[Features]);
}

int64_t workspace_bytes(Device device, const CachedAttention& step) {
  if (uses_flash_attention(device, step)) return step.queries.count() * size_of(step.queries.dtype);
  const Split split(device, step);
  const int64_t floats_in_part = split.rows * (2 + step.values.shape[Features]);
  return split.splits == 1 ? 0 : split.chunks * split.splits * floats_in_part * size_of(DType::Float32);
}

void precompile(Device device, const CachedAttention& step) {
  if (step.cache.time > 1) precompile(device, source(), append_kernel(step));
  if (uses_flash_attention(device, step)) return precompile(device, as_flash_attention(step));
  const Split split(device, step);
  for (const char* work : split.launches()) precompile(device, source(), split_kernel(step, split, work));
}

void cached_attention(Device device, const CachedAttention& step) {
  if (uses_flash_attention(device, step)) {
    append_to_cache(device, step, rotated_queries_of(step));
    return attend(device, as_flash_attention(step), Implementation::Own);
  }
  if (step.cache.time > 1) append_to_cache(device, step, std::nullopt);
  const Split split(device, step);
  Words words = step_fields(step);
  append_strided(words, step.bias);
  append_strided(words, step.kept);
  append_strided(words, step.result);
  append(words, step.workspace);
  append(words, std::array{split.splits, int64_t{step.zeroes_nan}});
  append(words, step.scale);
  const Grid grid{.blocks = split.chunks * split.splits,
                  .shared_bytes = Grid::kTokenSharedBytes,
                  .cluster = split.is_cluster ? split.splits : 1,
                  .starts_early = true};
  for (const char* work : split.launches())
    launch_words(device, source(), split_kernel(step, split, work), grid, words);
}

}  // namespace ndg::core::helpers::cuda
