// Reports what the engine finds on this machine, and how to install what is missing.
#include "bindings/c/boundary.h"
#include "helpers/cpu/linalg/batch.h"
#include "helpers/cpu/onednn/bfloat16.h"
#include "helpers/cuda/fft/fft.h"
#include "helpers/cuda/linalg/solver.h"
#include "helpers/cuda/sparse/sparse.h"
#include "libnd4j/json.h"
#include "libnd4j/platform/cpu.h"
#include "libnd4j/platform/modules.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/shared_library.h"
#include "libnd4j/threads.h"
#include "loops/cuda/disk_cache.h"

namespace ndg::core {
namespace {

struct Dependency {
  const char* name;
  const char* library;
  int major_version;
  const char* remedy;
};

constexpr const char* kDriverRemedy = "install NVIDIA's driver, version 580 or later";
constexpr std::array<Dependency, 5> kDependencies = {{
    {"driver for CUDA", "cuda", 1, kDriverRemedy},
    {"CUDA runtime", "cudart", 13, "pip install 'nvidia-cuda-runtime==13.*'"},
    {"NVRTC", "nvrtc", 13, "pip install 'nvidia-cuda-nvrtc==13.*'"},
    {"cuBLASLt", "cublasLt", 13, "pip install 'nvidia-cublas==13.*'"},
    {"cuDNN", "cudnn", 9, "pip install 'nvidia-cudnn-cu13>=9.14'"},
}};

class Findings {
 public:
  // `find` describes what it found, or fails with what is wrong.
  bool add(std::string_view name, const std::function<std::string()>& find, std::string_view remedy = {}) {
    nlohmann::ordered_json& finding = list_.emplace_back(nlohmann::ordered_json{{"name", name}});
    try {
      finding["found"] = find();
      return true;
    } catch (const Error& error) {
      finding["problem"] = error.what();
      if (!remedy.empty()) finding["remedy"] = remedy;
      return false;
    }
  }

  std::string text() const { return list_.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace); }

 private:
  nlohmann::ordered_json list_ = nlohmann::ordered_json::array();
};

// A module that fails to load names only the first library that it lacks, so each is looked for here.
std::string find_file(const std::string& file) {
  for (const char* folder : {"../nvidia/cu13/lib", "../nvidia/cudnn/lib"}) {
    if (path_exists(engine_folder() / folder / file)) return file;
  }
  require(can_load_library(file), "{} was not found", file);
  return file;
}

void add_cuda(Findings& findings) {
  const bool is_built = path_exists(module_path("ndgraph_cuda"));
  const bool is_loaded = findings.add(
      "CUDA module", [] { return cuda_module(), "loaded"; },
      is_built ? "" : "install ndgraph again where there is a driver, or with NDGRAPH_CUDA=1");
  for (const Dependency& each : kDependencies) {
    const auto find = [&] {
      const std::string file = library_file_name(each.library, each.major_version);
      if (!is_loaded) return find_file(file);
      std::string version = cuda_module().libraries().at(each.name);
      require(!version.empty(), "{} was not found", file);
      return version;
    };
    findings.add(each.name, find, each.remedy);
  }
  if (!is_loaded) return;
  findings.add(
      "cuFFT", [] { return helpers::cuda::fft_module().library_version(); }, "pip install 'nvidia-cufft==12.*'");
  findings.add(
      "cuSOLVER", [] { return helpers::cuda::solver_module().library_version(); },
      "pip install 'nvidia-cusolver==12.*'");
  findings.add(
      "cuSPARSE", [] { return helpers::cuda::sparse_module().library_version(); },
      "pip install 'nvidia-cusparse==12.*'");
  for (int gpu = 0; gpu < std::clamp(cuda_module().gpu_count(), 1, Device::kMaxGpus); ++gpu)
    findings.add(fmt::format("cuda:{}", gpu), [&] { return cuda_driver(Device::cuda(gpu)).describe(); });
  findings.add("kernel cache", [] { return cuda::cache_folder().value_or("none").string(); });
}

}  // namespace
}  // namespace ndg::core

using namespace ndg::core;

ndg_status ndg_diagnose(ndg_value** json) {
  return produce(json, [] {
    Findings findings;
    findings.add("ndgraph", [] { return NDGRAPH_VERSION; });
    findings.add("CPU vectors", [] { return name_of(cpu_vectors()); });
    findings.add("CPU bfloat16", [] { return helpers::cpu::has_bfloat16_arithmetic() ? "yes" : "no"; });
    findings.add("threads", [] { return std::to_string(default_threads()); });
    findings.add("LAPACK", [] { return helpers::lapack::module(), "loaded"; }, "install ndgraph again");
    add_cuda(findings);
    return array_of_texts({findings.text()}, {});
  });
}
