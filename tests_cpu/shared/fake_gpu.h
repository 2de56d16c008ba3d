#pragma once

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "helpers/cuda/libraries.h"

namespace ndg::core::test {

// A GPU whose memory is the host's. It counts what it is asked to do, and runs no kernel.
class FakeGpu : public helpers::cuda::Libraries {
 public:
  // A fake is never destroyed, since the pool keeps its memory.
  template <typename Gpu = FakeGpu>
  static Gpu& install(Device device) {
    static auto* const gpu = new Gpu;
    install_cuda_driver(device, gpu);
    return *gpu;
  }

  std::string describe() const override { return "a fake GPU"; }
  int architecture() const override { return 90; }
  int multiprocessors() const override { return 132; }
  void* allocate(size_t bytes) override { return std::aligned_alloc(256, (bytes + 255) / 256 * 256); }
  void free(void* memory) noexcept override { std::free(memory); }
  void upload(void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
    ++uploads;
  }
  void download(void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
    ++downloads;
  }
  void synchronize() override {}
  void order_before(void* /*stream*/) override {}
  void order_before_all() noexcept override { ++orderings; }
  bool order_after_all() noexcept override { return ++orderings, !is_capturing; }
  std::span<ErrorWord> allocate_error_words(size_t count) override { return words_.emplace_back(count); }
  void* load_kernel(const std::string& cubin) override { return cubin.starts_with("\177ELF") ? this : nullptr; }
  void launch(void* kernel, const LaunchGeometry& /*geometry*/, const void* /*arguments*/) override {
    launches += kernel == this ? 1 : 0;
  }
  bool multiply(const helpers::Gemm& /*product*/, const helpers::cuda::LibraryOptions& /*options*/,
                const helpers::cuda::Allocator& /*workspace*/) override {
    ++launches;
    return true;
  }
  // Refusing an epilogue sends that to a generated kernel.
  bool convolve(const helpers::Convolution& /*convolution*/, helpers::cuda::ConvDirection /*direction*/,
                const helpers::cuda::LibraryOptions& options, const helpers::cuda::Allocator& /*workspace*/) override {
    launches += options.epilogue.is_empty() ? 1 : 0;
    return options.epilogue.is_empty();
  }

  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;
  int launches = 0;
  int orderings = 0;
  bool is_capturing = false;

 private:
  std::vector<std::vector<ErrorWord>> words_;
};

}  // namespace ndg::core::test
