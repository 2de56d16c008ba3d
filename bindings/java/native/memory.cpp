// Reports the engine's memory to Java, which runs its collector when that grows or runs out.
#include <atomic>

#include "bindings/java/native/bridge.h"

namespace ndg::java {
namespace {

void figures(const char* device, std::vector<int64_t>* numbers) {
  const ndg_memory_info use = memory_use(device);
  *numbers = {use.cap,     use.live,           use.peak,      use.cached,          use.evictions,
              use.uploads, use.uploaded_bytes, use.downloads, use.downloaded_bytes};
}

// Counts the bytes on the host, and on each GPU that has held a Java array. Asking about any other GPU would initialise
// it.
void live_bytes(const ndg_value* array, int64_t* bytes) {
  constexpr int kMaxGpus = 64;
  static std::atomic<uint64_t> gpus = 0;
  ndg_array_info info{};
  info.size = sizeof info;
  if (array != nullptr && ndg_array_describe(array, &info) == NDG_OK && info.cuda_card >= 0)
    gpus |= uint64_t{info.cuda_card < kMaxGpus} << info.cuda_card % kMaxGpus;
  *bytes = memory_use().live;
  for (uint64_t rest = gpus; rest != 0; rest &= rest - 1)
    *bytes += memory_use("cuda:" + std::to_string(std::countr_zero(rest))).live;
}

thread_local int64_t effects = 0;

}  // namespace

void note_effect() { ++effects; }

Retries::Retries() : effects_before_(effects) {}

bool Retries::make_room(JNIEnv* java, jclass natives) {
  constexpr int kMaxRetries = 8;
  if (effects != effects_before_ || count_ == kMaxRetries || java->ExceptionCheck() == JNI_TRUE) return false;
  const bool has_freed =
      java->CallStaticBooleanMethod(natives, java->GetStaticMethodID(natives, "collect", "()Z")) == JNI_TRUE;
  // Another thread may have freed the memory since the call failed, so the first retry is always made.
  return java->ExceptionCheck() == JNI_FALSE && (++count_ == 1 || has_freed);
}

void add_memory(Natives& natives) {
  natives.add_query<figures>("memoryFigures");
  natives.add_query<live_bytes>("liveBytes");
  natives.add_action<note_effect>("noteEffect");
  natives.add_action<ndg_memory_set_cap>("memorySetCap");
  natives.add_action<ndg_memory_set_eviction>("memorySetEviction");
  natives.add_action<ndg_memory_trim>("memoryTrim");
}

}  // namespace ndg::java
