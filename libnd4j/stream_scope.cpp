#include "libnd4j/stream_scope.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

thread_local StreamScope* innermost = nullptr;
std::atomic<uint64_t> scopes_made = 0;

}  // namespace

// A Capture is all that one CUDA graph of the caller's needs. Several threads may add to it, as PyTorch runs a backward
// pass on a thread of its own.
struct StreamScope::Capture {
  struct List {
    std::mutex mutex;
    std::list<std::shared_ptr<Capture>> captures;
  };

  // The list is never destroyed, since CUDA may set a flag in it while the process exits.
  static List& all() {
    static auto* const list = new List;
    return *list;
  }

  static std::shared_ptr<Capture> of(CudaDriver& driver, const CallerStream& stream) {
    const std::scoped_lock lock(all().mutex);
    std::list<std::shared_ptr<Capture>>& captures = all().captures;
    const auto known = std::ranges::find(captures, stream.capture, &Capture::number);
    if (known != captures.end()) return *known;
    std::list added{std::make_shared<Capture>(stream.capture)};
    driver.flag_end_of_graph(stream, added.front()->has_ended);
    captures.splice(captures.begin(), added);
    return captures.front();
  }

  explicit Capture(uint64_t capture) : number(capture) {}

  uint64_t number;
  std::atomic<bool> has_ended = false;
  std::mutex mutex;
  std::unordered_set<std::shared_ptr<const void>> objects;
  std::multimap<std::pair<void*, size_t>, Memory> blocks;  // The keys are streams and sizes.
};

StreamScope::StreamScope(Device device, void* stream)
    : device_(device),
      driver_(&cuda_driver(device)),
      stream_(driver_->describe_stream(stream)),
      number_(++scopes_made) {
  if (stream_.capture != 0) {
    capture_ = Capture::of(*driver_, stream_);
  } else {
    release_ended_graphs();
  }
  outer_ = std::exchange(innermost, this);
  driver_->redirect(&stream_);
}

StreamScope::StreamScope(Device device) noexcept : device_(device) {
  const StreamScope* callers = current(device);
  if (callers == nullptr) return;
  driver_ = callers->driver_;
  outer_ = std::exchange(innermost, this);
  driver_->redirect(nullptr);
}

StreamScope::~StreamScope() {
  if (driver_ == nullptr) return;
  innermost = outer_;
  const StreamScope* resumed = current(device_);
  driver_->redirect(resumed != nullptr ? &resumed->stream_ : nullptr);
}

void StreamScope::enter(Device device, void* stream) {
  require(device.is_cuda(), "device: expected a GPU, got {}", device);
  (new StreamScope(device, stream))->was_entered_ = true;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
}

void StreamScope::leave() {
  require(innermost != nullptr && innermost->was_entered_, "this thread has entered no stream");
  delete innermost;
}

StreamScope* StreamScope::current(Device device) noexcept {
  StreamScope* scope = innermost;
  while (scope != nullptr && scope->device_ != device) scope = scope->outer_;
  return scope != nullptr && scope->number_ != 0 ? scope : nullptr;
}

StreamScope* StreamScope::capturing(Device device) noexcept {
  StreamScope* scope = current(device);
  return scope != nullptr && scope->capture_ != nullptr ? scope : nullptr;
}

void StreamScope::refuse_capture(std::string_view work) {
  if (innermost != nullptr && innermost->capture_ != nullptr)
    fail(Status::Unsupported, "{} cannot be captured in a CUDA graph", work);
}

void StreamScope::release_ended_graphs() {
  std::list<std::shared_ptr<Capture>> ended;  // These are destroyed once the lock is free.
  const std::scoped_lock lock(Capture::all().mutex);
  std::list<std::shared_ptr<Capture>>& captures = Capture::all().captures;
  for (auto next = captures.begin(); next != captures.end();) {
    if (const auto each = next++; (*each)->has_ended) ended.splice(ended.end(), captures, each);
  }
}

void StreamScope::keep(std::shared_ptr<const void> object) {
  const std::scoped_lock lock(capture_->mutex);
  capture_->objects.insert(std::move(object));
}

void StreamScope::keep_block(size_t bytes, Memory block) noexcept {
  try {
    const std::scoped_lock lock(capture_->mutex);
    capture_->blocks.emplace(std::pair(stream_.handle, bytes), std::move(block));
  } catch (const std::exception&) {
    new (&block) Memory;  // The block is leaked, since the graph would write to it whoever had it next.
  }
}

Memory StreamScope::reuse_block(size_t bytes) {
  const std::scoped_lock lock(capture_->mutex);
  auto found = capture_->blocks.extract({stream_.handle, bytes});
  return found ? std::move(found.mapped()) : Memory();
}

}  // namespace ndg::core
