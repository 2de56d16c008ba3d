// This file orders a GPU's work: transfers, waits, the capture of CUDA graphs, and the streams of concurrent runs
// and of callers.
#include <cstring>

#include "helpers/cuda/module/contexts.h"
#include "helpers/cuda/module/gpu.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr size_t kStagingBytes = 2 << 20;

thread_local cudaStream_t side_stream = nullptr;
thread_local std::array<const CallerStream*, Device::kMaxGpus> redirections{};
thread_local const CallerStream* current_redirection = nullptr;  // This is that of the innermost Current's GPU.

cudaStream_t handle_of(const CallerStream* stream) {
  return stream != nullptr ? static_cast<cudaStream_t>(stream->handle) : cudaStreamLegacy;
}

// Work on the main stream would be out of order with the side stream's launches. A signal handler can start such work.
void expect_main_stream() {
  if (side_stream != nullptr)
    fail(Status::DeviceError, "cannot use the GPU while this thread captures a CUDA graph or runs on a side stream");
}

class Graph final : public CudaGraph {
 public:
  explicit Graph(const Gpu& gpu) : gpu_(gpu) {}

  bool instantiate(cudaGraph_t graph) { return cudaGraphInstantiate(executable_.out(), graph) == cudaSuccess; }

  void launch() const override {
    const Gpu::Current current(gpu_);
    check(cudaGraphLaunch(executable_, Gpu::stream()));
  }

 private:
  const Gpu& gpu_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace

// A SideStream takes this thread's launches while it lives. It and the main stream do not wait for each other.
class Gpu::SideStream {
 public:
  explicit SideStream(Gpu& gpu) : gpu_(gpu) {
    expect_main_stream();
    const std::scoped_lock lock(gpu.streams_mutex_);
    if (gpu.idle_streams_.empty()) {
      gpu.idle_streams_.reserve(gpu.idle_streams_.capacity() + 1);  // Giving the stream back then cannot fail.
      check(cudaStreamCreateWithFlags(&side_stream, cudaStreamNonBlocking));
    } else {
      side_stream = gpu.idle_streams_.back();
      gpu.idle_streams_.pop_back();
    }
  }

  ~SideStream() {
    const std::scoped_lock lock(gpu_.streams_mutex_);
    gpu_.idle_streams_.push_back(std::exchange(side_stream, nullptr));
  }

  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;

 private:
  Gpu& gpu_;
};

Gpu::Current::Current(const Gpu& gpu) : gpu_(gpu), context_(gpu), outer_(current_redirection) {
  gpu.order_.before_work(gpu.callers_stream());
  current_redirection = gpu.callers_stream();
}

Gpu::Current::~Current() { gpu_.order_.after_work(std::exchange(current_redirection, outer_)); }

cudaStream_t Gpu::stream() { return side_stream != nullptr ? side_stream : handle_of(current_redirection); }

const CallerStream* Gpu::callers_stream() const { return redirections.at(number_); }

void Gpu::redirect(const CallerStream* stream) noexcept { redirections[number_] = stream; }

CallerStream Gpu::describe_stream(void* handle) {
  const InContext context(*this);
  const cudaStream_t stream = handle != nullptr ? static_cast<cudaStream_t>(handle) : cudaStreamLegacy;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;  // NOLINT(google-runtime-int): CUDA takes this type.
  check(cudaStreamGetCaptureInfo(stream, &status, &id));
  if (status == cudaStreamCaptureStatusInvalidated) check(cudaErrorStreamCaptureInvalidated);
  if (status == cudaStreamCaptureStatusActive) {
    order_.note_capture();
    return {.handle = stream, .capture = id + 1};
  }
  check(cudaStreamGetId(stream, &id));
  return {.handle = stream, .id = id + 1};
}

// A user object lives as long as the graph, its executables and their launches.
void Gpu::flag_end_of_graph(const CallerStream& stream, std::atomic<bool>& has_ended) {
  const InContext context(*this);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(static_cast<cudaStream_t>(stream.handle), &status, nullptr, &graph));
  const cudaHostFn_t set_flag = [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; };
  cudaUserObject_t object = nullptr;
  check(cudaUserObjectCreate(&object, &has_ended, set_flag, 1, cudaUserObjectNoDestructorSync));
  check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
}

void Gpu::upload(void* to, const void* from, size_t bytes) {
  expect_main_stream();
  const Current current(*this);
  const std::scoped_lock lock(staging_mutex_);
  for (size_t done = 0; done < bytes; done += kStagingBytes) {
    auto& [memory, copied] = staging_.at(next_staging_++ % staging_.size());
    if (memory == nullptr) check(cudaHostAlloc(&memory, kStagingBytes, cudaHostAllocDefault));
    if (copied == nullptr) check(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming));
    check(cudaEventSynchronize(copied));
    const size_t size = std::min(kStagingBytes, bytes - done);
    std::memcpy(memory, static_cast<const std::byte*>(from) + done, size);
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, memory, size, cudaMemcpyHostToDevice, stream()));
    check(cudaEventRecord(copied, stream()));
  }
}

void Gpu::download(void* to, const void* from, size_t bytes) {
  expect_main_stream();
  const Current current(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream()));
  check(cudaStreamSynchronize(stream()));
}

// The main stream follows all of our work, on any stream.
void Gpu::synchronize() {
  const InContext context(*this);
  const CallerStream* callers = callers_stream();
  order_.before_work(callers);
  check(cudaStreamSynchronize(handle_of(callers)));
}

void Gpu::order_before(void* other) {
  const InContext context(*this);
  const CallerStream* callers = callers_stream();
  order_.before_work(callers);
  Owned<cudaEvent_t, cudaEventDestroy> queued;
  check(cudaEventCreateWithFlags(queued.out(), cudaEventDisableTiming));
  check(cudaEventRecord(queued, handle_of(callers)));
  check(cudaStreamWaitEvent(static_cast<cudaStream_t>(other), queued));
}

// While another library captures a stream, the host waits instead.
void Gpu::order_before_all() noexcept {
  succeeds([&] {
    order_.before_work(nullptr);
    if (cudaStreamQuery(cudaStreamLegacy) == cudaSuccess) return;
    const std::scoped_lock lock(capture_mutex_);
    check(cudaEventRecord(ordering_, cudaStreamLegacy));
    if (context_calls().wait_event(context_, ordering_) != CUDA_SUCCESS) synchronize();
  });
}

bool Gpu::order_after_all() noexcept {
  return succeeds([&] {
    const std::scoped_lock lock(capture_mutex_);
    check(context_calls().record_event(context_, ordering_));
    check(cudaStreamWaitEvent(cudaStreamLegacy, ordering_));
  });
}

// If another library waits for the whole GPU, on any thread, that spoils the capture and makes later launches fail.
std::unique_ptr<CudaGraph> Gpu::capture(const std::function<void()>& launch) {
  const Current current(*this);
  const SideStream side(*this);
  const std::scoped_lock lock(capture_mutex_);
  Owned<cudaGraph_t, cudaGraphDestroy> graph;
  const auto end = [&] {
    const bool is_whole = cudaStreamEndCapture(side_stream, graph.out()) == cudaSuccess;
    cudaGetLastError();
    return is_whole;
  };
  check(cudaStreamBeginCapture(side_stream, cudaStreamCaptureModeRelaxed));
  try {
    launch();
  } catch (...) {
    if (end()) throw;
    return nullptr;
  }
  if (!end()) return nullptr;
  auto captured = std::make_unique<Graph>(*this);
  if (captured->instantiate(graph)) return captured;
  cudaGetLastError();
  return nullptr;
}

void Gpu::run_beside_others(const std::function<void()>& launch) {
  const Current current(*this);
  const bool follows_another = latest_runner_.exchange(std::this_thread::get_id()) != std::this_thread::get_id();
  if (runs_beside_ == 0 && !(follows_another && cudaStreamQuery(cudaStreamLegacy) == cudaErrorNotReady))
    return launch();
  const SideStream side(*this);
  order_before(side_stream);
  const auto wait = [&] {
    const cudaError_t status = cudaStreamSynchronize(side_stream);
    --runs_beside_;
    return status;
  };
  ++runs_beside_;
  try {
    launch();
  } catch (...) {
    wait();
    throw;
  }
  check(wait());
}

}  // namespace ndg::core::helpers::cuda
