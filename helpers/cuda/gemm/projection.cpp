#include "helpers/cuda/gemm/projection.h"

#include <bit>

#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

std::string_view source() { return joined_sources<sources::weight_tiles, sources::projection>(); }

// A block multiplies so many rows at once. float32 has no tensor cores to do it with.
constexpr int64_t kMaxRows = 16;
int64_t max_rows_in_block(DType dtype) { return is_half(dtype) ? kMaxRows : kMaxRows / 2; }

// Returns null for an activation that the kernel lacks.
const char* name_of(const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::None: return "None";
    case Activation::Kind::Swish: return "Swish";
    case Activation::Kind::GeluErf: return "GeluErf";
    case Activation::Kind::GeluTanh: return "GeluTanh";
    default: return activation.is_relu() ? "Relu" : nullptr;
  }
}

// This leaves 1 KiB for each of the blocks that share an SM.
int64_t shared_bytes_of_sm(Device device) { return cuda_driver(device).max_shared_bytes() - (3 << 10); }

// Says how a projection is shared out, and how a block uses its shared memory. An SM's blocks take all of that if they
// can use it. Were room left, blocks that start early would crowd onto the SMs that become free first.
struct Geometry {
  Geometry(Device device, const Projection& problem)
      : rows(std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(problem.x.shape[0]))),
                      max_rows_in_block(problem.x.dtype))),
        groups(ceil_divide(problem.x.shape[0], rows)) {
    constexpr int64_t kWarps = Grid::kBlock / 32;
    constexpr int64_t kMinStages = 2;
    constexpr int64_t kMaxBlocksOnSm = 2;
    constexpr int64_t kMaxWidth = 5;  // More tiles would spill their totals from the registers.
    const TileFormat& format = problem.format;
    const auto bytes_of_rows = [&](int64_t depth) { return rows * depth * size_of(problem.x.dtype); };
    const int64_t staged_depth = format.units_in_tile() * format.unit_depth() + 4 * TileFormat::kDepthStep;
    const auto fixed_bytes = [&] {
      return width * kWarps * rows * TileFormat::kColumns * size_of(DType::Float32) +
             (problem.is_normed ? bytes_of_rows(staged_depth) : 0);
    };
    const auto stage_bytes = [&] {
      return kWarps * (width * format.unit_bytes() + (problem.is_normed ? 0 : bytes_of_rows(format.unit_depth())));
    };
    const int64_t budget = shared_bytes_of_sm(device);
    const auto fitting_blocks = [&] { return budget / (fixed_bytes() + kMinStages * stage_bytes()); };
    fits = fitting_blocks() > 0;

    const int64_t multiprocessors = cuda_driver(device).multiprocessors();
    const auto tiles_for = [&](int64_t blocks) {
      return ceil_divide(format.tiles(), std::max<int64_t>(blocks / groups, 1));
    };
    if (rows == kMaxRows && format.has_codes()) {
      width = kMaxWidth;
      while (width > 1 && fitting_blocks() == 0) --width;
      const int64_t tiles_of_sm = tiles_for(multiprocessors);
      width = ceil_divide(tiles_of_sm, ceil_divide(tiles_of_sm, width));
    }
    const int64_t max_blocks_on_sm = width > 1 ? 1 : std::clamp<int64_t>(fitting_blocks(), 1, kMaxBlocksOnSm);
    const int64_t passes = ceil_divide(tiles_for(max_blocks_on_sm * multiprocessors), width);
    blocks_in_group = ceil_divide(format.tiles(), passes * width);
    const int64_t blocks_on_sm = ceil_divide(blocks_in_group * groups, multiprocessors);
    const int64_t turns = passes * ceil_divide(format.units_in_tile(), kWarps);
    stages = std::clamp<int64_t>((budget / blocks_on_sm - fixed_bytes()) / stage_bytes(), 1, turns);
    shared_bytes = stages * stage_bytes() + fixed_bytes();
  }

  int64_t rows;
  int64_t groups;  // Each group of blocks has some of the rows, and reads all the weights.
  int64_t width = 1;
  int64_t blocks_in_group;
  int64_t stages;
  int64_t shared_bytes;
  bool fits;
};

std::string kernel_for(const Projection& problem, const Geometry& geometry) {
  return fmt::format("Projection<{}, {}, {}, {}, {}, Activation::{}, {}, {}, {}>",
                     core::cuda::type_name(problem.x.dtype), problem.format.type(), problem.format.depth, geometry.rows,
                     problem.is_normed, name_of(problem.activation), problem.is_gated, geometry.stages, geometry.width);
}

// For 16 rows of 4,096, each block would take 9 microseconds to norm them, and a kernel of its own takes 3.
bool norms_beforehand(Device device, const Projection& problem) {
  if (!problem.is_normed) return false;
  const Geometry geometry(device, problem);
  return geometry.rows == kMaxRows || !geometry.fits;
}

std::string norm_kernel_for(const Projection& problem) {
  return fmt::format("NormRows<{}, {}>", core::cuda::type_name(problem.x.dtype), problem.format.depth);
}

Projection with_normed_rows(Projection problem, const View& rows) {
  problem.x = rows;
  problem.is_normed = false;
  return problem;
}

}  // namespace

bool supports_projection(int64_t depth, int64_t columns, const Activation& activation) {
  constexpr int64_t kMaxSize = 1 << 28;
  return depth % TileFormat::kDepthStep == 0 && std::max(depth, columns) <= kMaxSize && name_of(activation) != nullptr;
}

int64_t max_projected_rows(DType dtype, const TileFormat& format) {
  return max_rows_in_block(dtype) * (format.has_codes() ? 4 : is_half(dtype) ? 1 : 2);
}

void precompile(Device device, const Projection& problem) {
  if (!norms_beforehand(device, problem))
    return precompile(device, source(), kernel_for(problem, Geometry(device, problem)));
  precompile(device, source(), norm_kernel_for(problem));
  precompile(device, with_normed_rows(problem, problem.x));
}

void project(Device device, const Projection& problem, const ProjectionAddresses& addresses) {
  View x = problem.x;
  std::optional<Scratch> aligned;
  if (x.strides[1] != 1 || lanes_for(x.dtype, x.data, x.shape[0] > 1 ? x.strides[0] * size_of(x.dtype) : 0) == 1) {
    copy(device, x, aligned.emplace(device, x.dtype, x.shape));
    x = static_cast<const View&>(*aligned);
  }
  if (norms_beforehand(device, problem)) {
    const Scratch normed(device, x.dtype, x.shape);
    launch(device, source(), norm_kernel_for(problem),
           Grid{.blocks = x.shape[0],
                .shared_bytes = Grid::kTokenSharedBytes,
                .starts_early = problem.has_constant_weights},
           x.data, addresses.gain, normed.data, x.strides[0], problem.epsilon);
    return project(device, with_normed_rows(problem, normed), addresses);
  }
  const Geometry geometry(device, problem);
  const Grid grid{.blocks = geometry.groups * geometry.blocks_in_group,
                  .shared_bytes = geometry.shared_bytes,
                  .starts_early = problem.has_constant_weights};
  launch(device, source(), kernel_for(problem, geometry), grid, problem.format.fields(addresses.weights), x.data,
         addresses.gain, addresses.bias, addresses.residual, addresses.result, x.shape[0], x.strides[0],
         geometry.blocks_in_group, problem.epsilon);
}

}  // namespace ndg::core::helpers::cuda
