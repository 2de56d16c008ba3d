#include "helpers/cuda/module/stream_order.h"

#include "helpers/cuda/module/gpu.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr size_t kMaxStreams = 256;

template <typename Event>
cudaEvent_t made(Event& event) {
  if (event == nullptr) check(cudaEventCreateWithFlags(event.out(), cudaEventDisableTiming));
  return event;
}

}  // namespace

void StreamOrder::follow_callers() {
  for (const auto& [id, stream] : streams_) {
    if (stream.latest_work != nullptr) check(cudaStreamWaitEvent(cudaStreamLegacy, stream.latest_work));
  }
  has_callers_work_ = false;
}

void StreamOrder::before_work(const CallerStream* stream) {
  if (stream == nullptr && !has_callers_work_) return;
  const std::scoped_lock lock(mutex_);
  if (stream == nullptr) return follow_callers();
  if (const int64_t queued = main_work_; queued != recorded_work_) {
    check(cudaEventRecord(made(main_event_), cudaStreamLegacy));
    recorded_work_ = queued;
  }
  // A CUDA graph cannot wait for work from before its capture, so the host does.
  if (stream->capture != 0) return check(recorded_work_ > 0 ? cudaEventSynchronize(main_event_) : cudaSuccess);
  if (streams_.size() >= kMaxStreams && !streams_.contains(stream->id)) {
    follow_callers();
    streams_.clear();
  }
  Followed& followed = streams_[stream->id];
  if (followed.main_work != recorded_work_)
    check(cudaStreamWaitEvent(static_cast<cudaStream_t>(stream->handle), main_event_));
  followed.main_work = recorded_work_;
}

// The event is recorded at once, since the caller may have destroyed the stream by the time that it is wanted.
void StreamOrder::after_work(const CallerStream* stream) noexcept {
  if (stream == nullptr) return void(++main_work_);
  if (stream->capture != 0 || stream->handle == cudaStreamLegacy) return;
  const auto handle = static_cast<cudaStream_t>(stream->handle);
  try {
    const std::scoped_lock lock(mutex_);
    check(cudaEventRecord(made(streams_[stream->id].latest_work), handle));
    has_callers_work_ = true;
  } catch (const std::exception&) {
    cudaStreamSynchronize(handle);
  }
}

}  // namespace ndg::core::helpers::cuda
