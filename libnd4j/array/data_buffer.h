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

// Bytes that may be current on the host, on one GPU, on both or nowhere. Each side is allocated on first use.
// The GPU's may be evicted whenever no guard holds it.
class DataBuffer {
 public:
  explicit DataBuffer(size_t bytes) : bytes_(bytes) {}
  // The elements of a UTF-8 array.
  explicit DataBuffer(std::vector<std::string> strings);
  // Another library's memory, which `owner` keeps alive. It is shared from the start.
  DataBuffer(std::byte* memory, size_t bytes, Device device, std::shared_ptr<void> owner, bool writable);

  size_t bytes() const { return bytes_; }
  bool writable() const { return writable_; }
  Residence residence() const;
  bool is_pinned() const;

  // Lets another library at the memory on `device`. That library may write at any time, so from then on the
  // contents stay there, and no copy of them is trusted.
  std::byte* share(Device device);
  // False if the memory is shared somewhere else.
  bool accepts_writes_on(Device device) const;
  // The address of the shared memory, or null.
  const std::byte* shared_memory() const;

  // For contents that never change: `recipe` writes them to host memory, and is called whenever they are needed and are
  // nowhere.
  void set_lazy_contents(std::function<void(std::byte*)> make_contents);
  // Frees the memory, if there is a recipe and no guard holds it.
  void drop();
  // Makes the table the recipe. Call it before the buffer is shared between threads.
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
  int crossings_ = 0;  // Those that turned back from the one before, up to the warning.
  bool was_uploaded_last_ = false;
  std::shared_ptr<void> owner_;
  std::function<void(std::byte*)> make_contents_;
  std::shared_ptr<FileTable> table_;
  Resident resident_{Resident::Kind::Contents, [this] { return evict(); }};
};

// The only way to a buffer's bytes. It copies them to `device` if need be, and pins them while it lives.
class BufferAccess {
 public:
  BufferAccess(std::shared_ptr<DataBuffer> buffer, Device device, Access access);
  ~BufferAccess();
  BufferAccess(BufferAccess&&) noexcept = default;
  BufferAccess& operator=(BufferAccess&& other) noexcept;

  std::byte* data() const { return data_; }

 private:
  std::shared_ptr<DataBuffer> buffer_;
  std::byte* data_;
};

}  // namespace ndg::core
