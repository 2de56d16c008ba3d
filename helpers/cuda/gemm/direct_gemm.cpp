#include "helpers/cuda/gemm/direct_gemm.h"

#include <fmt/format.h>

#include "helpers/cuda/activations.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kWarps = 4;
constexpr int64_t kThreads = 32 * kWarps;
constexpr int64_t kSide = 32;  // It is as in the .cuh file.

std::string_view source() { return joined_sources<sources::activations, sources::direct_gemm>(); }

}  // namespace

bool DirectGemm::runs_on(Device device) { return cuda_driver(device).architecture() >= kAmpere; }

DirectGemm::DirectGemm(Device device, const GemmViews& layout, GemmSteps steps)
    : device_(device), steps_(std::move(steps)), activation_(steps_.empty() ? Activation() : steps_.back().activation) {
  const int64_t blocks = ceil_divide(layout.b.shape[2], kSide);
  const bool has_residual = std::ranges::count(steps_, GemmStep::Kind::AddResidual, &GemmStep::kind) > 0;
  type_ = fmt::format("DirectGemm<{}, {}, {}, {}, {}>", core::cuda::type_name(layout.a.dtype), blocks,
                      function_name(activation_), layout.gate.rank() > 0, has_residual);
  // There are as many warps as the GPU holds at once, but at least one for each tile across.
  const int64_t resident = cuda_driver(device).multiprocessors() * (blocks == 1 ? 4 : 3) * kWarps;
  const int64_t across = ceil_divide(layout.result.shape[1], kSide);
  const int64_t down = std::clamp<int64_t>(resident / across, 1, ceil_divide(layout.rows(), kSide));
  grid_ = {.blocks = ceil_divide(down * across, kWarps), .threads = kThreads, .starts_early = true};
  precompile(device, source(), type_, kThreads);
}

void DirectGemm::run(const GemmViews& views) const {
  const auto operand_of = [&](GemmStep::Kind kind) -> const std::byte* {
    const auto found = std::ranges::find(steps_, kind, &GemmStep::kind);
    return found != steps_.end() ? views.operands[found - steps_.begin()].data : nullptr;
  };
  launch(device_, source(), type_, grid_, views.a.data, views.b.data, views.result.data,
         operand_of(GemmStep::Kind::AddColumns), operand_of(GemmStep::Kind::AddResidual), views.gate.data,
         views.a.strides[1], views.b.strides[1], views.result.strides[0], views.result.shape, views.b.shape[2],
         views.gate.rank() > 0 ? views.rows() / views.gate.shape[0] : 0, activation_.low, activation_.high);
}

}  // namespace ndg::core::helpers::cuda
