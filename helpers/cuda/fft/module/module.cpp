// This module calls cuFFT's batched complex transforms.
#include <cufft.h>

#include "helpers/cuda/fft/fft.h"
#include "helpers/cuda/module/library_version.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

void check(cufftResult status) {
  if (status == CUFFT_SUCCESS) return;
  fail(status == CUFFT_ALLOC_FAILED ? Status::OutOfMemory : Status::DeviceError, "cuFFT: error {}",
       static_cast<int>(status));
}

struct Plan {
  Plan() { check(cufftCreate(&handle)); }
  ~Plan() { cufftDestroy(handle); }
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  cufftHandle handle = 0;
  size_t workspace_bytes = 0;
};

std::shared_ptr<Plan> make_plan(const Fft& problem) {
  auto plan = std::make_shared<Plan>();
  long long length = problem.length;  // NOLINT(google-runtime-int): cuFFT takes this type.
  check(cufftSetAutoAllocation(plan->handle, 0));
  check(cufftMakePlanMany64(plan->handle, 1, &length, nullptr, 1, length, nullptr, 1, length,
                            problem.dtype == DType::Float64 ? CUFFT_Z2Z : CUFFT_C2C, problem.rows,
                            &plan->workspace_bytes));
  return plan;
}

class GpuLibrary final : public FftLibrary {
 public:
  void transform(const Fft& problem, const Allocator& workspace) override {
    const std::array key = {problem.rows, problem.length, size_of(problem.dtype)};
    std::shared_ptr<Plan> plan = plans_.find(key);
    if (plan == nullptr) plan = plans_.add(key, make_plan(problem));
    if (plan->workspace_bytes > 0) check(cufftSetWorkArea(plan->handle, workspace(plan->workspace_bytes)));
    const int direction = problem.inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
    auto* singles = reinterpret_cast<cufftComplex*>(problem.data);
    auto* doubles = reinterpret_cast<cufftDoubleComplex*>(problem.data);
    check(problem.dtype == DType::Float64 ? cufftExecZ2Z(plan->handle, doubles, doubles, direction)
                                          : cufftExecC2C(plan->handle, singles, singles, direction));
  }

 private:
  LruCache<std::array<int64_t, 3>, Plan, NoMutex> plans_{32};
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const LibraryModule<FftLibrary> ndg_fft_module = {
    NDGRAPH_VERSION, []() -> FftLibrary* { return new GpuLibrary; },
    [] { return version_of(cufftGetProperty, check); }};

}  // namespace ndg::core::helpers::cuda
