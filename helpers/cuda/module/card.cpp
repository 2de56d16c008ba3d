#include "helpers/cuda/module/card.h"

#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the host would find our error as its own.
  fail(status == cudaErrorMemoryAllocation ? Status::OutOfMemory : Status::DeviceError, "CUDA: {}",
       cudaGetErrorString(status));
}

namespace {

int attribute_of(int card, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, card));
  return value;
}

}  // namespace

Card::Current::Current(const Card& card) {
  int current = 0;
  check(cudaGetDevice(&current));
  if (current == card.number_) return;
  check(cudaSetDevice(card.number_));
  hosts_card_ = current;
}

Card::Current::~Current() {
  if (hosts_card_ >= 0) cudaSetDevice(hosts_card_);
}

Card::Card(int number) : number_(number) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    fail(Status::DeviceError, "CUDA is not available: found no NVIDIA GPU with a driver for CUDA 13 ({})",
         cudaGetErrorString(status));
  }
  if (number >= count)
    fail(Status::DeviceError, "there is no device cuda:{}; this machine has {} GPU(s)", number, count);
  const Current current(*this);
  architecture_ = 10 * attribute_of(number, cudaDevAttrComputeCapabilityMajor) +
                  attribute_of(number, cudaDevAttrComputeCapabilityMinor);
  multiprocessors_ = attribute_of(number, cudaDevAttrMultiProcessorCount);
  check(cudaHostAlloc(&error_word_, sizeof(ErrorWord), cudaHostAllocMapped | cudaHostAllocPortable));
  *error_word_ = {};
}

std::string Card::describe() const {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, number_));
  return fmt::format("{}, sm_{}, {} MiB", std::string_view(properties.name), architecture_,
                     properties.totalGlobalMem >> 20);
}

void* Card::allocate(size_t bytes) {
  const Current current(*this);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status);
  return memory;
}

// It can fail only when the context is already lost, or the process is ending.
void Card::free(void* memory) noexcept {
  if (cudaFree(memory) != cudaSuccess) cudaGetLastError();
}

void Card::run_host_launches(const std::function<void()>& launch) {
  const Current current(*this);
  launch();
}

void* Card::load_kernel(const std::string& cubin) {
  const Current current(*this);
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(cudaLibraryGetKernel(&kernel, library, "kernel"));
  return kernel;
}

void Card::launch(void* kernel, const LaunchGeometry& geometry, const void* arguments) {
  const Current current(*this);
  void* argument = const_cast<void*>(arguments);
  check(cudaLaunchKernel(kernel, {geometry.grid[0], geometry.grid[1]}, {geometry.block[0], geometry.block[1]},
                         &argument, 0, stream()));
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
