#pragma once

#include "tests_cpu/shared/fake_gpu.h"

namespace ndg::core::test {

// Nothing was computed, so a count that is read back must not be garbage.
class BlankGpu : public FakeGpu {
 public:
  using FakeGpu::FakeGpu;

  void download(void* to, const void* /*from*/, size_t bytes) override { std::memset(to, 0, bytes); }
  // cuSOLVER would need a real GPU.
  void run_host_launches(const std::function<void()>& /*launch*/) override {}
};

}  // namespace ndg::core::test
