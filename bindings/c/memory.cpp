#include "bindings/c/boundary.h"
#include "libnd4j/memory/memory_use.h"
#include "libnd4j/memory/transfers.h"
#include "libnd4j/warnings.h"

using namespace ndg::core;

namespace {

thread_local std::string taken_warning;

Device device_named(const char* name) { return Device::parse(name != nullptr ? name : "cpu"); }

}  // namespace

ndg_status ndg_memory_describe(const char* device, ndg_memory_info* info) {
  return status_of([&] {
    const Device named = device_named(device);
    const MemoryUse use = memory_use(named);
    ndg_memory_info& figures = sized(info, "info");
    figures.cap = use.cap;
    figures.live = use.live;
    figures.peak = use.peak;
    figures.cached = use.cached;
    if (!has_member(figures, &ndg_memory_info::downloaded_bytes)) return;
    const TransferTotals totals = transfer_totals(named);
    figures.evictions = evictions_from(named);
    figures.uploads = totals.uploads;
    figures.uploaded_bytes = totals.uploaded_bytes;
    figures.downloads = totals.downloads;
    figures.downloaded_bytes = totals.downloaded_bytes;
  });
}

ndg_status ndg_memory_set_cap(const char* device, int64_t bytes) {
  return status_of([&] { set_memory_cap(device_named(device), bytes); });
}

ndg_status ndg_memory_trim(const char* device) {
  return status_of([&] {
    if (device == nullptr || device != std::string_view("all")) return trim_memory(device_named(device));
    for (int index = 0; index < Device::kMaxGpus; ++index) {
      const Device gpu = Device::cuda(index);
      if (const MemoryUse use = memory_use(gpu); use.live > 0 || use.cached > 0) trim_memory(gpu);
    }
    trim_memory(Device::cpu());
  });
}

ndg_status ndg_memory_set_eviction(const char* device, const char* policy) {
  return status_of([&] { set_eviction_policy(device_named(device), non_null(policy, "policy")); });
}

const char* ndg_take_warning() {
  return found_or<const char*>(nullptr, []() -> const char* {
    std::optional<std::string> warning = take_warning();
    if (!warning) return nullptr;
    return (taken_warning = *std::move(warning)).c_str();
  });
}
