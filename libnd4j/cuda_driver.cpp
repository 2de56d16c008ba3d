#include "libnd4j/cuda_driver.h"

#include <atomic>
#include <mutex>

#include "libnd4j/error.h"
#include "libnd4j/platform/modules.h"
#include "libnd4j/platform/path.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/shared_library.h"

namespace ndg::core {
namespace {

std::array<std::atomic<CudaDriver*>, Device::kMaxGpus> drivers;

CudaModule* load_module() {
  const Path path = module_path("ndgraph_cuda");
  if (!path_exists(path)) {
    fail(Status::DeviceError,
         "CUDA is not available: this build of ndgraph has no CUDA module. It is built on machines with an NVIDIA "
         "GPU and driver, or with NDGRAPH_CUDA=1");
  }
  const SharedLibrary library(path);
  if (!library.is_loaded()) {
    fail(Status::DeviceError, "CUDA is not available: it needs CUDA 13 and cuDNN 9.14 or later: {}",
         SharedLibrary::last_error());
  }
  auto* entry = reinterpret_cast<CudaModuleEntry*>(library.find("ndg_cuda_module"));
  CudaModule* module = entry != nullptr ? entry(NDGRAPH_VERSION) : nullptr;
  if (module == nullptr) {
    fail(Status::DeviceError, "CUDA is not available: {} is not of ndgraph {}", path.string(), NDGRAPH_VERSION);
  }
  return module;
}

}  // namespace

CudaModule& cuda_module() {
  static CudaModule* const module = load_module();
  return *module;
}

CudaDriver& cuda_driver(Device device) {
  std::atomic<CudaDriver*>& driver = drivers.at(device.index());
  if (driver.load() == nullptr) {
    static std::mutex opening;
    const std::scoped_lock lock(opening);
    if (driver.load() == nullptr) driver = cuda_module().open(device.index());
  }
  return *driver.load();
}

void synchronize_all() {
  for (CudaDriver* driver : drivers) {
    if (driver != nullptr) driver->synchronize();
  }
}

void install_cuda_driver(Device device, CudaDriver* driver) { drivers.at(device.index()) = driver; }

}  // namespace ndg::core
