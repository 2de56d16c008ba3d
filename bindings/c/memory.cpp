#include "bindings/c/boundary.h"
#include "libnd4j/memory_use.h"

using namespace ndg::core;

namespace {

Device device_named(const char* name) { return Device::parse(name != nullptr ? name : "cpu"); }

}  // namespace

ndg_status ndg_memory_describe(const char* device, ndg_memory_info* info) {
  return guarded([&] {
    const MemoryUse use = memory_use(device_named(device));
    ndg_memory_info& figures = sized(info, "info");
    figures.cap = use.cap;
    figures.live = use.live;
    figures.peak = use.peak;
    figures.cached = use.cached;
  });
}

ndg_status ndg_memory_set_cap(const char* device, int64_t bytes) {
  return guarded([&] { set_memory_cap(device_named(device), bytes); });
}

ndg_status ndg_memory_trim(const char* device) {
  return guarded([&] { trim_memory(device_named(device)); });
}
