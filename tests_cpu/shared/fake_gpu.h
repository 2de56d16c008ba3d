#pragma once

#if __has_include(<elf.h>)
#include <elf.h>
#endif

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <new>

#include "helpers/cuda/architectures.h"
#include "helpers/cuda/libraries.h"

namespace ndg::core::test {

// A GPU whose memory is the host's. It counts what it is asked to do, and runs no kernel, but refuses a launch
// that its architecture would.
class FakeGpu : public helpers::cuda::Libraries {
 public:
  // A fake is never destroyed, since the pool keeps its memory.
  template <typename Gpu = FakeGpu>
  static Gpu& install(Device device) {
    static auto* const gpu = new Gpu;
    install_cuda_driver(device, gpu);
    return *gpu;
  }

  FakeGpu() = default;
  explicit FakeGpu(int architecture) : architecture_(architecture) {}

  std::string describe() const override { return "a fake GPU"; }
  int architecture() const override { return architecture_; }
  int multiprocessors() const override { return 132; }
  void* allocate(size_t bytes) override { return operator new(bytes, kAlignment, std::nothrow); }
  void free(void* memory) noexcept override { operator delete(memory, kAlignment); }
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
  void* load_kernel(const std::string& cubin) override {
    if (!cubin.starts_with("\177ELF")) return nullptr;
    const std::scoped_lock lock(mutex_);
    return &static_shared_bytes_.try_emplace(&cubin, static_shared_bytes_of(cubin)).first->second;
  }
  void launch(void* kernel, const LaunchGeometry& geometry, const void* /*arguments*/) override {
    if (kernel == nullptr) return;
    helpers::cuda::check_launch(architecture(), geometry, *static_cast<int64_t*>(kernel));
    ++launches;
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
  helpers::cuda::TensorMap tensor_map(const helpers::cuda::TiledTensor& /*tensor*/) override { return {}; }

  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;
  int launches = 0;
  int orderings = 0;
  bool is_capturing = false;

 private:
  static constexpr std::align_val_t kAlignment{256};

  // From sm_90 on, a cubin's section for shared memory starts with the 1 KiB that the system keeps.
  // Cubins are made only on Linux.
  int64_t static_shared_bytes_of([[maybe_unused]] const std::string& cubin) const {
#if __has_include(<elf.h>)
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(cubin.data());
    const std::span sections(reinterpret_cast<const Elf64_Shdr*>(cubin.data() + header->e_shoff), header->e_shnum);
    const char* names = cubin.data() + sections[header->e_shstrndx].sh_offset;
    for (const Elf64_Shdr& section : sections) {
      if (std::string_view(names + section.sh_name) != ".nv.shared.kernel") continue;
      return std::max<int64_t>(static_cast<int64_t>(section.sh_size) - (architecture() >= 90 ? 1024 : 0), 0);
    }
#endif
    return 0;
  }

  int architecture_ = 90;
  std::mutex mutex_;
  std::map<const std::string*, int64_t> static_shared_bytes_;
  std::vector<std::vector<ErrorWord>> words_;
};

}  // namespace ndg::core::test
