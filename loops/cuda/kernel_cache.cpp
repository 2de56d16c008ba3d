#include "loops/cuda/kernel_cache.h"

#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "libnd4j/error.h"
#include "libnd4j/files.h"
#include "loops/cuda/embedded_sources.h"

namespace ndg::core::cuda {
namespace {

namespace fs = std::filesystem;

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>()(bytes)); }

std::optional<fs::path> cache_folder() {
  if (const char* chosen = std::getenv("NDGRAPH_KERNEL_CACHE")) {
    return *chosen == '\0' ? std::nullopt : std::optional<fs::path>(chosen);
  }
  if (const char* caches = std::getenv("XDG_CACHE_HOME")) return fs::path(caches) / "ndgraph/kernels";
  if (const char* home = std::getenv("HOME")) return fs::path(home) / ".cache/ndgraph/kernels";
  return std::nullopt;
}

// An entry holds its key, a digest of the cubin, and the cubin. One that cannot be read or written costs only time.
std::optional<std::string> read_entry(const fs::path& path, const std::string& key) try {
  const std::string entry = read_file(path);
  const size_t start = key.size() + digest("").size();
  if (entry.size() <= start) return std::nullopt;
  std::string cubin = entry.substr(start);
  return entry.starts_with(key + digest(cubin)) ? std::optional(std::move(cubin)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

void write_entry(const fs::path& path, const std::string& key, const std::string& cubin) try {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  write_file(path, std::array<std::string_view, 3>{key, digest(cubin), cubin});
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): see read_entry.
}

std::string compile(const std::string& kernel_source, int architecture) {
  // Without fused multiply-adds, arithmetic rounds as it does on the CPU.
  const std::array<std::string, 3> options = {fmt::format("--gpu-architecture=sm_{}", architecture), "--std=c++20",
                                              "--fmad=false"};
  const std::string source = fmt::format("{}\nnamespace ndg::core::scalar {{\n{}\n}}\n", kScalarSource, kernel_source);
  const std::string key = fmt::format("NVRTC {} {} {} {} {}\n", cuda_module().compiler_version(), options,
                                      source.size(), digest(source), digest(kernel_source));
  const std::optional<fs::path> folder = cache_folder();
  if (!folder) return cuda_module().compile(source, options);

  const fs::path path = *folder / (digest(key) + ".kernel");
  if (std::optional<std::string> cubin = read_entry(path, key)) return *std::move(cubin);
  std::string cubin = cuda_module().compile(source, options);
  write_entry(path, key, cubin);
  return cubin;
}

struct Entry {
  std::mutex loading;
  std::string cubin;
  void* handle = nullptr;
};

// Entries are never dropped, since a queued launch may still need one. Sizes are no part of a signature, so their
// number is bounded by the formulas and layouts in use.
Entry& entry_for(const CudaDriver& driver, const std::string& signature) {
  static std::mutex mutex;
  static auto* const entries = new std::unordered_map<const CudaDriver*, std::unordered_map<std::string, Entry>>;
  const std::scoped_lock lock(mutex);
  return (*entries)[&driver][signature];
}

}  // namespace

Kernel::Kernel(Device device, const std::string& signature, const std::function<std::string()>& write_source)
    : driver_(cuda_driver(device)) {
  Entry& entry = entry_for(driver_, signature);
  const std::scoped_lock lock(entry.loading);
  if (entry.handle == nullptr) {
    entry.cubin = compile(write_source(), driver_.architecture());
    entry.handle = driver_.load_kernel(entry.cubin);
  }
  handle_ = entry.handle;
}

std::string_view type_name(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "Bool";
    case DType::Int8: return "I8";
    case DType::Int16: return "I16";
    case DType::Int32: return "I32";
    case DType::Int64: return "I64";
    case DType::UInt8: return "U8";
    case DType::UInt16: return "U16";
    case DType::UInt32: return "U32";
    case DType::UInt64: return "U64";
    case DType::Float16: return "F16";
    case DType::BFloat16: return "BF16";
    case DType::Float32: return "F32";
    case DType::Float64: return "F64";
    default: fail(Status::Unsupported, "{} arrays cannot be used on CUDA", dtype);
  }
}

}  // namespace ndg::core::cuda
