#include "helpers/cuda/module/gpu.h"

#include <charconv>

#include "helpers/cuda/module/contexts.h"
#include "libnd4j/error.h"
#include "libnd4j/platform/environment.h"

namespace ndg::core::helpers::cuda {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the host would find our error as its own.
  fail(status == cudaErrorMemoryAllocation ? Status::OutOfMemory : Status::DeviceError, "CUDA: {}",
       cudaGetErrorString(status));
}

namespace {

constexpr int kMinArchitecture = 75;

int attribute_of(int gpu, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, gpu));
  return value;
}

int chosen_architecture(int hardware) {
  const std::string_view setting = environment_variable("NDGRAPH_CUDA_ARCH").value_or("");
  if (setting.empty()) return hardware;
  const std::string_view digits = setting.substr(setting.starts_with("sm_") ? 3 : 0);
  int architecture = 0;
  const char* end = std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), architecture).ptr;
  const bool is_known = std::ranges::count(std::array{75, 80, 86, 87, 89, 90, 100, 103, 110, 120}, architecture) > 0;
  if (end != std::to_address(digits.end()) || !(architecture == hardware || (is_known && architecture < hardware))) {
    fail(Status::InvalidArgument,
         "NDGRAPH_CUDA_ARCH: expected an architecture from sm_{} to this GPU's sm_{}, got '{}'", kMinArchitecture,
         hardware, setting);
  }
  return architecture;
}

}  // namespace

// In a caller's capture, CUDA would otherwise refuse the calls that are no part of it, such as cudaMalloc.
Gpu::InContext::InContext(const Gpu& gpu) {
  CUcontext current = nullptr;
  check(context_calls().get_current(&current));
  if (current != gpu.context_) {
    check(context_calls().set_current(gpu.context_));
    hosts_context_ = current;
  }
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  if (gpu.order_.has_met_capture() && cudaThreadExchangeStreamCaptureMode(&mode) == cudaSuccess) hosts_mode_ = mode;
}

Gpu::InContext::~InContext() {
  if (hosts_mode_) cudaThreadExchangeStreamCaptureMode(&*hosts_mode_);
  if (hosts_context_) context_calls().set_current(*hosts_context_);
}

Gpu::Gpu(int number) : number_(number) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    fail(Status::DeviceError, "CUDA is not available: found no NVIDIA GPU with a driver for CUDA 13 ({})",
         cudaGetErrorString(status));
  }
  if (number >= count)
    fail(Status::DeviceError, "there is no device cuda:{}; this machine has {} GPU(s)", number, count);
  hardware_architecture_ = 10 * attribute_of(number, cudaDevAttrComputeCapabilityMajor) +
                           attribute_of(number, cudaDevAttrComputeCapabilityMinor);
  multiprocessors_ = attribute_of(number, cudaDevAttrMultiProcessorCount);
  architecture_ = hardware_architecture_;
  if (architecture_ < kMinArchitecture) {
    fail(Status::DeviceError, "cuda:{} ({}) is too old for CUDA 13: expected sm_{} or later", number, Gpu::describe(),
         kMinArchitecture);
  }
  architecture_ = chosen_architecture(hardware_architecture_);
  CUdevice device = 0;
  check(context_calls().get_device(&device, number));
  check(context_calls().retain_primary(&context_, device));
  const InContext context(*this);
  check(cudaEventCreateWithFlags(&ordering_, cudaEventDisableTiming));
}

std::span<ErrorWord> Gpu::allocate_error_words(size_t count) {
  const InContext context(*this);
  ErrorWord* words = nullptr;
  check(cudaHostAlloc(&words, count * sizeof(ErrorWord), cudaHostAllocMapped | cudaHostAllocPortable));
  std::uninitialized_value_construct_n(words, count);
  return {words, count};
}

std::string Gpu::describe() const {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, number_));
  const std::string paths = architecture_ != hardware_architecture_ ? fmt::format(" as sm_{}", architecture_) : "";
  return fmt::format("{}, sm_{}{}, {} MiB", std::string_view(properties.name), hardware_architecture_, paths,
                     properties.totalGlobalMem >> 20);
}

void* Gpu::allocate(size_t bytes) {
  const InContext context(*this);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status);
  return memory;
}

void Gpu::free(void* memory) noexcept {
  succeeds([&] { check(cudaFree(memory)); });
}

bool Gpu::succeeds(const std::function<void()>& calls) const noexcept {
  try {
    const InContext context(*this);
    calls();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void Gpu::run_host_launches(const std::function<void()>& launch) {
  const Current current(*this);
  launch();
}

void* Gpu::load_kernel(const std::string& cubin) {
  const InContext context(*this);
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(cudaLibraryGetKernel(&kernel, library, "kernel"));
  return kernel;
}

void Gpu::hold_to_architecture(void* kernel, const LaunchGeometry& geometry) const {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  check_launch(architecture_, geometry, static_cast<int64_t>(attributes.sharedSizeBytes));
}

void Gpu::launch(void* kernel, const LaunchGeometry& geometry, const void* arguments) {
  const Current current(*this);
  if (architecture_ != hardware_architecture_) hold_to_architecture(kernel, geometry);
  if (geometry.shared_bytes > 0) {
    check(cudaKernelSetAttributeForDevice(static_cast<cudaKernel_t>(kernel),
                                          cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          static_cast<int>(geometry.shared_bytes), number_));
  }
  std::array<cudaLaunchAttribute, 3> attributes{};
  unsigned count = 0;
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes.at(count).id = id;
    return attributes.at(count++).val;
  };
  if (geometry.cluster > 1) add(cudaLaunchAttributeClusterDimension).clusterDim = {geometry.cluster, 1, 1};
  if (geometry.starts_early) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
    // Two kernels share an SM only if they divide its memory alike between the L1 cache and shared memory. One that
    // asks for none is better off with the cache.
    if (geometry.shared_bytes > 0)
      add(cudaLaunchAttributePreferredSharedMemoryCarveout).sharedMemCarveout = cudaSharedmemCarveoutMaxShared;
  }
  const cudaLaunchConfig_t config{{geometry.grid[0], geometry.grid[1]},
                                  {geometry.block[0], geometry.block[1]},
                                  geometry.shared_bytes,
                                  stream(),
                                  attributes.data(),
                                  count};
  void* argument = const_cast<void*>(arguments);
  check(cudaLaunchKernelExC(&config, kernel, &argument));
}

std::optional<size_t> choose_algorithm(const Tuner& tuner, const std::string& problem, size_t count,
                                       const std::function<bool(size_t)>& run) {
  if (tuner && count > 1) {
    if (const size_t fastest = tuner(problem, count, run); run(fastest)) return fastest;
  }
  for (size_t i = 0; i < count; ++i) {
    if (run(i)) return i;
  }
  return std::nullopt;
}

}  // namespace ndg::core::helpers::cuda
