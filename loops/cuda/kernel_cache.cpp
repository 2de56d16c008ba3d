#include "loops/cuda/kernel_cache.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "libnd4j/error.h"
#include "libnd4j/threads.h"
#include "loops/cuda/disk_cache.h"
#include "loops/cuda/embedded_sources.h"

namespace ndg::core::cuda {
namespace {

// A GPU that is newer than NVRTC, or than the architecture whose paths it takes, gets PTX, which the driver compiles.
std::string target_for(const CudaDriver& driver) {
  constexpr int kHopper = 90;
  const int architecture = driver.architecture();
  const std::vector<int> known = cuda_module().architectures();
  const auto later = std::ranges::upper_bound(known, architecture);
  if (later == known.begin())
    fail(Status::DeviceError, "NVRTC cannot compile for sm_{}: expected sm_{} or later", architecture, known.front());
  if (later[-1] != driver.hardware_architecture()) return fmt::format("compute_{}", later[-1]);
  // The suffix gives the instructions that only this architecture has, such as wgmma.
  return fmt::format("sm_{}{}", architecture, architecture == kHopper ? "a" : "");
}

std::string compile(const Source& kernel, const CudaDriver& driver) {
  // Without fused multiply-adds, arithmetic rounds as it does on the CPU. NVRTC's own cache would only repeat ours.
  std::vector<std::string> options = {fmt::format("--gpu-architecture={}", target_for(driver)), "--std=c++20",
                                      "--fmad=false", "--no-cache"};
  const bool is_lean = kernel.prelude == Prelude::Lean;
  if (is_lean) options.emplace_back("--minimal");
  const std::string source = fmt::format("{}{}\nnamespace ndg::core::scalar {{\n{}\n}}\n", kScalarSource,
                                         is_lean ? "" : kSpecialAndRandomSource, kernel.text);
  const std::string key = fmt::format("NVRTC {} {} {} {} {}\n", cuda_module().compiler_version(), options,
                                      source.size(), digest(source), digest(kernel.text));
  return cached_on_disk(key, ".kernel", [&] { return cuda_module().compile(source, options); });
}

struct Entry {
  std::mutex loading;
  std::atomic<bool> is_precompiling = false;
  std::string cubin;
  void* handle = nullptr;
};

// Entries are never dropped, since a queued launch may still need one. Sizes are no part of a signature, so their
// number is bounded by the formulas and layouts in use.
struct Entries {
  std::mutex mutex;
  std::unordered_map<const CudaDriver*, std::unordered_map<std::string, Entry>> of_gpus;
};

Entries& entries() {
  static auto* const all = new Entries;
  return *all;
}

Entry& entry_for(const CudaDriver& driver, const std::string& signature) {
  const std::scoped_lock lock(entries().mutex);
  return entries().of_gpus[&driver][signature];
}

thread_local ParallelJit* current_jit = nullptr;

}  // namespace

Kernel::Kernel(Device device, const std::string& signature, const WriteSource& write_source)
    : driver_(cuda_driver(device)) {
  Entry& entry = entry_for(driver_, signature);
  const std::scoped_lock lock(entry.loading);
  if (entry.handle == nullptr) {
    entry.is_precompiling = true;
    if (entry.cubin.empty()) entry.cubin = compile(write_source(), driver_);
    entry.handle = driver_.load_kernel(entry.cubin);
  }
  handle_ = entry.handle;
}

ParallelJit::ParallelJit() : outer_(std::exchange(current_jit, this)) {}
ParallelJit::~ParallelJit() { current_jit = outer_; }

void ParallelJit::precompile(Device device, const std::string& signature, const WriteSource& write_source) {
  if (current_jit == nullptr) return;
  const CudaDriver& driver = cuda_driver(device);
  Entry& entry = entry_for(driver, signature);
  if (entry.is_precompiling.exchange(true)) return;
  const Source source = write_source();
  const auto work = [&entry, &driver, source] {
    const std::scoped_lock lock(entry.loading);
    if (entry.cubin.empty()) entry.cubin = compile(source, driver);
  };
  start(work, source.text.size());
}

void ParallelJit::start(std::function<void()> work, size_t size) {
  ParallelJit* const jit = current_jit;
  if (jit == nullptr) return;
  const std::scoped_lock lock(jit->mutex_);
  jit->queue_.emplace(size, std::move(work));
  if (jit->busy_threads_ >= default_threads()) return;
  std::erase_if(jit->threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  jit->threads_.reserve(jit->threads_.size() + 1);  // A future that is dropped here would wait for the lock.
  jit->threads_.push_back(std::async(std::launch::async, &ParallelJit::work_through_queue, jit));
  ++jit->busy_threads_;
}

void ParallelJit::work_through_queue() {
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    // The task keeps any error, which the kernel's user will meet again.
    std::packaged_task<void()> task(std::move(queue_.extract(queue_.begin()).mapped()));
    lock.unlock();
    task();
    lock.lock();
  }
  --busy_threads_;
}

std::vector<std::string> loaded_kernels(Device device) {
  const CudaDriver& driver = cuda_driver(device);
  const std::scoped_lock lock(entries().mutex);
  std::vector<std::string> signatures;
  for (auto& [signature, entry] : entries().of_gpus[&driver]) {
    if (const std::scoped_lock loading(entry.loading); entry.handle != nullptr) signatures.push_back(signature);
  }
  return signatures;
}

std::string_view type_name(DType dtype) {
  if (dtype == DType::Utf8) fail(Status::Unsupported, "{} arrays cannot be used on CUDA", dtype);
  return info_of(dtype).scalar_name;
}

}  // namespace ndg::core::cuda
