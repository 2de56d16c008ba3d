// A thread may send its work on a GPU to a stream of the caller's, such as PyTorch's current one. That stream may be
// in a capture, and the work then becomes part of the caller's CUDA graph.
#pragma once

#include <memory>
#include <string_view>
#include <unordered_set>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/memory/memory.h"

namespace ndg::core {

// While a StreamScope lives, it takes this thread's work on its GPU. Scopes end in the reverse order of their starts.
class StreamScope {
 public:
  StreamScope(Device device, void* stream);
  // This scope gives the work back to the main stream. Whatever outlasts a call, such as a plan's weights, is made
  // there: every stream waits for that one, and it is never in a caller's capture.
  explicit StreamScope(Device device) noexcept;
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

  // These two start and end a scope that lasts from one call of the C interface to another.
  static void enter(Device device, void* stream);
  static void leave();

  // Returns null if this thread's work on the device goes to the main stream.
  static StreamScope* current(Device device) noexcept;
  // Returns null unless that work is being captured.
  static StreamScope* capturing(Device device) noexcept;
  // Fails if any work of this thread is being captured, as the graph would not repeat `work`.
  static void refuse_capture(std::string_view work);
  // Drops what was kept for the CUDA graphs that have been destroyed.
  static void release_ended_graphs();

  const CallerStream& stream() const { return stream_; }
  uint64_t number() const { return number_; }  // No other scope of the process has the same.

  // Only the stream has used a block that is taken and freed within one scope, so it can have that block again at once.
  void note_block(const void* block) { blocks_.insert(block); }
  bool forget_block(const void* block) noexcept { return blocks_.erase(block) > 0; }

  // The rest are for a capture, whose graph holds addresses. This keeps an object for as long as the graph can run.
  void keep(std::shared_ptr<const void> object);
  // A block that the capture has freed can serve its later work on this stream, and nothing else.
  void keep_block(size_t bytes, Memory block) noexcept;
  Memory reuse_block(size_t bytes);  // The result has no data if no block has this size.

 private:
  struct Capture;

  Device device_;
  CudaDriver* driver_ = nullptr;  // This is null if the scope changes nothing.
  CallerStream stream_;
  uint64_t number_ = 0;
  StreamScope* outer_ = nullptr;
  bool was_entered_ = false;
  std::unordered_set<const void*> blocks_;
  std::shared_ptr<Capture> capture_;
};

}  // namespace ndg::core
