// This file has the CUDA module's entry point, and its JIT compiler, NVRTC.
#include <nvrtc.h>

#include <mutex>
#include <string_view>
#include <vector>

#include "helpers/cuda/module/gpu.h"
#include "libnd4j/error.h"
#include "libnd4j/platform/linux/signals.h"

namespace ndg::core::helpers::cuda {
namespace {

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail(Status::DeviceError, "NVRTC: {}", nvrtcGetErrorString(status));
}

void destroy_program(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

std::string read_output(nvrtcProgram program, nvrtcResult (*query_size)(nvrtcProgram, size_t*),
                        nvrtcResult (*read)(nvrtcProgram, char*)) {
  size_t size = 0;
  check(query_size(program, &size));
  std::string bytes(size, '\0');
  if (size > 0) check(read(program, bytes.data()));
  return bytes;
}

// During a process's first compilation, NVRTC has handlers on SIGINT and SIGTERM that exit, so a host would get no
// chance to save its work. So an empty program is compiled first, out of reach of the host's signals.
void compile_nothing() {
  // NVRTC's cache is the driver's, which would take the other process id for a fork and refuse all later work.
  const char* const option = "--no-cache";
  Owned<nvrtcProgram, destroy_program> program;
  if (nvrtcCreateProgram(program.out(), "", "empty.cu", 0, nullptr, nullptr) == NVRTC_SUCCESS)
    nvrtcCompileProgram(program, 1, &option);
}

class Module final : public CudaModule {
 public:
  std::map<std::string, std::string> libraries() const override {
    const auto dotted = [](size_t version, size_t major, size_t minor) {
      return version > 0 ? fmt::format("{}.{}", version / major, version % major / minor) : "";
    };
    int driver = 0;
    int runtime = 0;
    cudaDriverGetVersion(&driver);
    cudaRuntimeGetVersion(&runtime);
    return {{"driver for CUDA", dotted(driver, 1000, 10)},
            {"CUDA runtime", dotted(runtime, 1000, 10)},
            {"NVRTC", dotted(compiler_version(), 100, 1)},
            {"cuBLASLt", dotted(cublasLtGetVersion(), 10000, 100)},
            {"cuDNN", dotted(cudnnGetVersion(), 10000, 100)}};
  }

  int gpu_count() const override {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
  }

  int compiler_version() const override {
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor));
    return 100 * major + minor;
  }

  std::vector<int> architectures() const override {
    int count = 0;
    check(nvrtcGetNumSupportedArchs(&count));
    std::vector<int> known(count);
    check(nvrtcGetSupportedArchs(known.data()));
    return known;
  }

  std::string compile(const std::string& source, std::span<const std::string> options) override {
    std::call_once(first_compilation_, run_with_own_signal_handlers, compile_nothing);
    Owned<nvrtcProgram, destroy_program> program;
    check(nvrtcCreateProgram(program.out(), source.c_str(), "kernel.cu", 0, nullptr, nullptr));
    std::vector<const char*> words;
    for (const std::string& option : options) words.push_back(option.c_str());
    if (nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data()) != NVRTC_SUCCESS) {
      fail(Status::DeviceError, "NVRTC could not compile a kernel: {}",
           read_output(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
    }
    std::string cubin = read_output(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
    return cubin.empty() ? read_output(program, nvrtcGetPTXSize, nvrtcGetPTX) : cubin;
  }

  CudaDriver* open(int gpu) override { return new Gpu(gpu); }

 private:
  std::once_flag first_compilation_;
};

}  // namespace
}  // namespace ndg::core::helpers::cuda

extern "C" [[gnu::visibility("default")]] ndg::core::CudaModule* ndg_cuda_module(const char* version) {
  static auto* const module = new ndg::core::helpers::cuda::Module;
  return version == std::string_view(NDGRAPH_VERSION) ? module : nullptr;
}
