#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "libnd4j/device.h"
#include "libnd4j/memory/memory.h"
#include "libnd4j/memory/resident.h"

namespace ndg::core {

class FileTable;

enum class Access {
  Read,
  Write,      // Some of the bytes will change, so the rest are fetched first.
  Overwrite,  // All of the bytes will change.
};

enum class Residence { Nowhere, Host, Device, Both };

// A DataBuffer holds bytes that may be current on the host, on one GPU, on both or nowhere. Each side is allocated on
// first use. The GPU's side may be evicted whenever no BufferAccess pins it.
class DataBuffer {
 public:
  explicit DataBuffer(size_t bytes) : bytes_(bytes) {}
  // Holds the elements of a text array.
  explicit DataBuffer(std::vector<std::string> strings);
  // Wraps another library's memory, which `owner` keeps alive. The buffer is shared from the start.
  DataBuffer(std::byte* memory, size_t bytes, Device device, std::shared_ptr<void> owner, bool writable);

  size_t bytes() const { return bytes_; }
  bool writable() const { return writable_; }
  Residence residence() const;
  bool is_pinned() const;

  // Gives another library access to the memory on `device`. That library may write at any time, so from then on the
  // contents stay there, and no copy of them is trusted.
  std::byte* share(Device device);
  // Returns false if the memory is shared on another device, or a CUDA graph uses it there.
  bool accepts_writes_on(Device device) const;
  // Returns null if the memory is not shared.
  const std::byte* shared_memory() const;

  // `make_contents` writes the contents to host memory, and is called whenever they are needed and are on no device. A
  // write to the buffer discards the function.
  void set_lazy_contents(std::function<void(std::byte*)> make_contents);
  // Frees the memory if the contents are lazy and nothing pins them.
  void drop();
  // Makes the table the source of the lazy contents. Call this before the buffer is shared between threads.
  void set_table(std::shared_ptr<FileTable> table);
  const std::shared_ptr<FileTable>& table() const { return table_; }

 private:
  friend class BufferAccess;

  struct Side {
    Memory owned;
    std::byte* data = nullptr;
    bool current = false;
  };

  Side& side(Device device) { return device.is_cuda() ? gpu_side_ : host_side_; }
  // The caller holds the mutex.
  std::byte* make_current(Device device, Access access);
  void count_crossing(Device to);
  bool evict();

  const size_t bytes_;
  const bool writable_ = true;
  mutable std::mutex mutex_;
  Side host_side_;
  Side gpu_side_;
  Device gpu_;
  std::optional<Device> shared_on_;
  std::atomic<int> pins_ = 0;
  // A caller's CUDA graph may repeat these accesses to the GPU's side at any time. So the host's side takes no writes,
  // and if the graph writes, it is never current.
  std::atomic<int> replayed_accesses_ = 0;
  std::atomic<int> replayed_writes_ = 0;
  int crossings_ = 0;  // This counts the transfers that reversed the one before.
  bool was_uploaded_last_ = false;
  std::shared_ptr<void> owner_;
  std::function<void(std::byte*)> make_contents_;
  std::shared_ptr<FileTable> table_;
  Resident resident_{Resident::Kind::Contents, [this] { return evict(); }};
};

// A BufferAccess is the only way to a buffer's bytes. It copies them to `device` if need be, and pins them while it
// lives.
class BufferAccess {
 public:
  // `home` is the array's. A capture reads an array of the host once, as it does a number.
  BufferAccess(std::shared_ptr<DataBuffer> buffer, Device device, Access access, Device home = Device::cpu());
  ~BufferAccess();
  BufferAccess(BufferAccess&&) noexcept = default;
  BufferAccess& operator=(BufferAccess&& other) noexcept;

  std::byte* data() const { return data_; }

 private:
  // Pins the buffer for as long as the result lives.
  std::shared_ptr<const void> for_capture(bool is_replayed, bool writes) const;

  std::shared_ptr<DataBuffer> buffer_;
  std::byte* data_;
};

}  // namespace ndg::core
