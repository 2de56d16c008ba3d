// These calls copy between the host and a GPU, and count the steps of a GPU's work in which the host takes part.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "libnd4j/device.h"

namespace ndg::core {

// The source may change as soon as the call returns.
void upload(Device gpu, void* to, const void* from, size_t bytes);
// A download waits for the GPU, and so raises any error that a kernel left.
void download(Device gpu, void* to, const void* from, size_t bytes);

// These two work on any device. On the CPU they are a memcpy and nothing, and on a GPU they wait for its queued work.
void copy_to_host(Device from, void* to, const void* source, size_t bytes);
void synchronize(Device device);

// The totals count from the start of the process.
struct TransferTotals {
  int64_t uploads;
  int64_t uploaded_bytes;
  int64_t downloads;
  int64_t downloaded_bytes;
};
TransferTotals transfer_totals(Device gpu);

struct Transfer {
  bool is_upload;
  size_t bytes;
  std::chrono::steady_clock::time_point start;
};

// While a TransferWatch lives, `tell` is called at the end of each of this thread's transfers.
class TransferWatch {
 public:
  explicit TransferWatch(std::function<void(const Transfer&)> tell);
  ~TransferWatch();
  TransferWatch(const TransferWatch&) = delete;
  TransferWatch& operator=(const TransferWatch&) = delete;

 private:
  std::function<void(const Transfer&)> outer_;
};

// A host step is a transfer, a random draw or a call to a user's code. A CUDA graph would leave it out, so work that
// has one cannot be captured.
void count_host_step();
int64_t host_steps();  // Returns this thread's count so far.

}  // namespace ndg::core
