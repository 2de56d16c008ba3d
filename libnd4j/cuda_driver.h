// This is the interface from the engine to the CUDA module. The module keeps no pool or JIT cache, and sees only plain
// data.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "libnd4j/device.h"

namespace ndg::core {

// A kernel that meets a bad index fills in an ErrorWord, which is in host memory that the GPU can write.
struct ErrorWord {
  uint64_t site = 0;  // The site is 0 if there is no error.
  int64_t index = 0;
  int64_t size = 0;
};

struct LaunchGeometry {
  std::array<uint32_t, 2> grid = {1, 1};
  std::array<uint32_t, 2> block = {1, 1};
  uint32_t shared_bytes = 0;  // This is a block's dynamic shared memory.
  // These two need sm_90. So many neighbouring blocks form a cluster, and can wait for each other.
  uint32_t cluster = 1;
  // With programmatic dependent launch (PDL), the kernel may start before earlier ones end, and waits for them itself.
  bool starts_early = false;
};

// Returns the most shared memory, static and dynamic together, that a block may have on a GPU of an architecture. From
// sm_80 on, an SM has 1 KiB more than this, and keeps 1 KiB for each of its blocks.
constexpr int64_t max_shared_bytes_of(int architecture) {
  switch (architecture) {
    case 75: return 64 << 10;
    case 80:
    case 87: return 163 << 10;
    case 90:
    case 100:
    case 103:
    case 110: return 227 << 10;
    default: return 99 << 10;
  }
}

// A CallerStream is a stream of the program that has loaded the engine.
struct CallerStream {
  void* handle = nullptr;
  uint64_t id = 0;       // This is never 0, and never another stream's. It is not known during a capture.
  uint64_t capture = 0;  // This is the number of the capture that the stream is in, or else 0.
};

// A CUDA graph repeats the launches that were captured, with the addresses and arguments that they had.
class CudaGraph {
 public:
  virtual ~CudaGraph() = default;
  virtual void launch() const = 0;
};

// A CudaDriver drives one GPU. Work goes in order to its main stream, and only download and synchronize wait for it.
class CudaDriver {
 public:
  virtual ~CudaDriver() = default;

  virtual std::string describe() const = 0;
  // Returns 90 for sm_90. This is the architecture whose paths are taken, which NDGRAPH_CUDA_ARCH can make an older one
  // than the hardware's.
  virtual int architecture() const = 0;
  virtual int hardware_architecture() const { return architecture(); }
  int64_t max_shared_bytes() const { return max_shared_bytes_of(architecture()); }
  virtual int multiprocessors() const = 0;

  virtual void* allocate(size_t bytes) = 0;  // Returns null if the GPU has no room.
  virtual void free(void* memory) noexcept = 0;
  // Call these two through transfers.h, which counts the traffic.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void synchronize() = 0;
  // Makes another library's stream wait for the work queued so far.
  virtual void order_before(void* stream) = 0;
  // Makes the later work of every stream wait for the work queued so far.
  virtual void order_before_all() noexcept {}
  // Makes our later work wait for what every stream has queued so far. Returns false if a stream is being captured.
  virtual bool order_after_all() noexcept { return true; }
  // The words start as zeros, and last as long as the process.
  virtual std::span<ErrorWord> allocate_error_words(size_t count) = 0;
  // Calls a user's function, which queues work of its own, with this as the thread's GPU.
  virtual void run_host_launches(const std::function<void()>& launch) { launch(); }

  // Loads a cubin or PTX, and returns its function named "kernel". `cubin` must outlive the process's last launch.
  virtual void* load_kernel(const std::string& cubin) = 0;
  // The kernel takes one struct by value, whose bytes are `arguments`.
  virtual void launch(void* kernel, const LaunchGeometry& geometry, const void* arguments) = 0;

  // Captures what `launch` queues as a CUDA graph, and runs none of it. Returns null if the capture fails.
  virtual std::unique_ptr<CudaGraph> capture(const std::function<void()>& /*launch*/) { return nullptr; }
  // If another thread's run is on the GPU, what `launch` queues goes to a side stream and is waited for, since the main
  // stream could follow it only by making the next run wait too. So `launch` must neither take nor free memory.
  virtual void run_beside_others(const std::function<void()>& launch) { launch(); }

  virtual CallerStream describe_stream(void* handle) { return {handle, reinterpret_cast<uintptr_t>(handle) + 1}; }
  // Sends this thread's work to a stream, or with null to the main one. Our work on the main stream and our work on a
  // caller's wait for each other, in the order in which they are queued. Callers' streams do not wait for each other.
  virtual void redirect(const CallerStream* /*stream*/) noexcept {}
  // Sets the flag, on any thread, once the CUDA graph that the stream is capturing can never run again.
  virtual void flag_end_of_graph(const CallerStream& /*stream*/, std::atomic<bool>& /*has_ended*/) {}
};

class CudaModule {
 public:
  virtual ~CudaModule() = default;

  // Returns the versions of NVIDIA's libraries and of the driver, by name. A missing one's version is empty.
  virtual std::map<std::string, std::string> libraries() const = 0;
  virtual int gpu_count() const = 0;

  // The JIT compiler is NVRTC, which needs no GPU and no driver.
  virtual int compiler_version() const = 0;
  // Returns the architectures that NVRTC knows, in ascending order.
  virtual std::vector<int> architectures() const = 0;
  // Returns PTX if the options name a virtual architecture, and otherwise a cubin.
  virtual std::string compile(const std::string& source, std::span<const std::string> options) = 0;

  // The driver lasts as long as the process.
  virtual CudaDriver* open(int gpu) = 0;
};

// The module exports only this function, which returns null if `version` is not the module's own.
using CudaModuleEntry = CudaModule*(const char* version);

// These load the module, and open the GPU, on first use. They fail with the reason if that is impossible.
CudaModule& cuda_module();
CudaDriver& cuda_driver(Device device);

// Waits for the work on every GPU opened so far.
void synchronize_all();

// Replaces a GPU's driver, so that the handling of device memory can be tested without a GPU.
void install_cuda_driver(Device device, CudaDriver* driver);

}  // namespace ndg::core
