#include "libnd4j/memory/transfers.h"

#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "libnd4j/index_checks.h"
#include "libnd4j/stream_scope.h"

namespace ndg::core {
namespace {

thread_local std::function<void(const Transfer&)> watcher;
thread_local int64_t steps = 0;

struct Traffic {
  std::atomic<int64_t> transfers;
  std::atomic<int64_t> bytes;
};

Traffic& traffic_of(Device gpu, bool is_upload) {
  static std::array<std::array<Traffic, 2>, Device::kMaxGpus + 1> all;
  return all[gpu.index() + 1][is_upload ? 1 : 0];
}

void transfer(Device gpu, bool is_upload, void* to, const void* from, size_t bytes) {
  const auto start = std::chrono::steady_clock::now();
  StreamScope::refuse_capture("a copy between the host and the GPU");
  count_host_step();
  CudaDriver& driver = cuda_driver(gpu);
  is_upload ? driver.upload(to, from, bytes) : driver.download(to, from, bytes);
  Traffic& traffic = traffic_of(gpu, is_upload);
  ++traffic.transfers;
  traffic.bytes += static_cast<int64_t>(bytes);
  if (watcher) watcher({is_upload, bytes, start});
}

}  // namespace

void upload(Device gpu, void* to, const void* from, size_t bytes) { transfer(gpu, true, to, from, bytes); }

void download(Device gpu, void* to, const void* from, size_t bytes) {
  transfer(gpu, false, to, from, bytes);
  IndexChecks::raise_error_so_far();
}

void copy_to_host(Device from, void* to, const void* source, size_t bytes) {
  if (from.is_cuda()) {
    download(from, to, source, bytes);
  } else if (bytes > 0) {
    std::memcpy(to, source, bytes);
  }
}

void synchronize(Device device) {
  if (!device.is_cuda()) return;
  StreamScope::refuse_capture("a wait for the GPU");
  cuda_driver(device).synchronize();
}

TransferTotals transfer_totals(Device gpu) {
  const Traffic& up = traffic_of(gpu, true);
  const Traffic& down = traffic_of(gpu, false);
  return {up.transfers, up.bytes, down.transfers, down.bytes};
}

TransferWatch::TransferWatch(std::function<void(const Transfer&)> tell)
    : outer_(std::exchange(watcher, std::move(tell))) {}

TransferWatch::~TransferWatch() { watcher = std::move(outer_); }

void count_host_step() { ++steps; }
int64_t host_steps() { return steps; }

}  // namespace ndg::core
