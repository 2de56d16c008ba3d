// These calls deal with errors, versions and the settings of the process.
#include <new>

#include "bindings/c/boundary.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/gate.h"
#include "libnd4j/host_failures.h"
#include "libnd4j/index_checks.h"
#include "libnd4j/interruption.h"
#include "libnd4j/stream_scope.h"
#include "libnd4j/threads.h"
#include "loops/random_state.h"

namespace ndg::core {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";
thread_local uint64_t failures = 0;

ndg_status record(Status status, std::string_view prefix, const char* message) noexcept {
  ++failures;
  try {
    last_message = std::string(prefix) + message;
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return static_cast<ndg_status>(status);
}

}  // namespace

ndg_status record_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(error.status(), "", error.what());
  } catch (const std::bad_alloc&) {
    return record(Status::OutOfMemory, "", "out of memory");
  } catch (const std::length_error&) {
    return record(Status::OutOfMemory, "", "out of memory");
  } catch (const std::exception& error) {
    return record(Status::Internal, "internal error: ", error.what());
  } catch (...) {
    return record(Status::Internal, "internal error: ", "an unknown exception");
  }
}

void call_host(const std::function<ndg_status()>& callback) {
  const uint64_t failures_before = failures;
  ndg_status status = NDG_OK;
  outside_engine([&] { status = callback(); });
  if (status == NDG_OK) return;
  const bool is_known = status > NDG_OK && status <= NDG_INTERRUPTED;
  throw Error(is_known ? static_cast<Status>(status) : kCallbackFailed,
              failures != failures_before ? last_error : fmt::format("its callback returned {}", status));
}

}  // namespace ndg::core

using namespace ndg::core;

const char* ndg_version() { return NDGRAPH_VERSION; }
const char* ndg_last_error() { return last_error; }

ndg_status ndg_fail(ndg_status status, const char* message) {
  record(kCallbackFailed, "", message != nullptr ? message : "");
  return status != NDG_OK ? status : NDG_CALLBACK_FAILED;
}

ndg_status ndg_watch(ndg_status (*poll)(void*), void* context) {
  const auto call = [=] { call_host([=] { return poll(context); }); };
  return status_of([&] { watch_runs(poll != nullptr ? call : std::function<void()>()); });
}

ndg_status ndg_seed(uint64_t seed, const char* generator) {
  return status_of([&] {
    const std::string_view name = generator != nullptr ? generator : "philox";
    require(name == "philox" || name == "nd4j", "generator: expected 'philox' or 'nd4j', got '{}'", name);
    set_seed(seed, name == "nd4j" ? Generator::Nd4j : Generator::Philox);
  });
}

ndg_status ndg_set_threads(int32_t threads) {
  return status_of([&] { set_default_threads(threads); });
}

int32_t ndg_threads() { return found_or(1, default_threads); }

ndg_status ndg_synchronize() {
  return status_of([] {
    StreamScope::refuse_capture("a wait for the GPU");
    synchronize_all();
    IndexChecks::raise_error_of_callers_graphs();
  });
}

ndg_status ndg_order_before(const char* device, void* stream) {
  return status_of([&] {
    const Device gpu = Device::parse(non_null(device, "device"));
    if (gpu.is_cuda()) cuda_driver(gpu).order_before(stream);
  });
}

ndg_status ndg_stream_enter(const char* device, void* stream) {
  return status_of([&] { StreamScope::enter(Device::parse(non_null(device, "device")), stream); });
}

ndg_status ndg_stream_leave() { return status_of(StreamScope::leave); }
