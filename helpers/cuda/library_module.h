// One of NVIDIA's larger libraries, behind a module that is loaded on first use.
#pragma once

#include <array>
#include <mutex>

#include "helpers/cuda/libraries.h"
#include "libnd4j/memory/transfers.h"
#include "libnd4j/platform/modules.h"
#include "libnd4j/stream_scope.h"

namespace ndg::core::helpers::cuda {

// What the module exports.
template <typename Library>
struct LibraryModule {
  const char* version;  // ndgraph's.
  Library* (*open)();   // For the thread's GPU.
  std::string (*library_version)();

  static const LibraryModule& load(std::string_view name, const char* module_name, const char* symbol) {
    const std::string trouble = fmt::format("{} is not available", name);
    const auto& found =
        *static_cast<const LibraryModule*>(module_export(module_name, symbol, Status::DeviceError, trouble));
    if (found.version != std::string_view(NDGRAPH_VERSION))
      fail(Status::DeviceError, "{}: its module is of ndgraph {}", trouble, found.version);
    return found;
  }

  // Calls work(library). A GPU's handle serves one thread at a time, and one stream, as it has memory of its own.
  void use(Device device, const std::function<void(Library&)>& work) const {
    static std::array<std::pair<std::mutex, Library*>, Device::kMaxGpus> opened;
    auto& entry = opened.at(device.index());
    StreamScope::refuse_capture("a factorisation, a Fourier transform or a sparse matmul");
    const StreamScope on_main_stream(device);
    count_host_step();
    cuda_driver(device).run_host_launches([&] {
      const std::scoped_lock lock(entry.first);
      if (entry.second == nullptr) entry.second = open();
      work(*entry.second);
    });
  }
};

}  // namespace ndg::core::helpers::cuda
