#pragma once

#include "tests_cpu/shared/fake_gpu.h"

namespace ndg::core::test {

// Nothing was computed, so a count that is read back must not be garbage.
class BlankGpu : public FakeGpu {
 public:
  // With no architecture given, it has that of NDGRAPH_CUDA_ARCH, or else sm_90.
  BlankGpu() : FakeGpu(chosen_architecture()) {}
  using FakeGpu::FakeGpu;

  void download(void* to, const void* /*from*/, size_t bytes) override { std::memset(to, 0, bytes); }
  // cuSOLVER would need a real GPU.
  void run_host_launches(const std::function<void()>& /*launch*/) override {}

 private:
  static int chosen_architecture() {
    const char* setting = std::getenv("NDGRAPH_CUDA_ARCH");
    return setting != nullptr && *setting != 0 ? std::stoi(setting + std::strspn(setting, "sm_")) : 90;
  }
};

}  // namespace ndg::core::test
