#include "libnd4j/array/data_buffer.h"

#include "libnd4j/array/file_table.h"
#include "libnd4j/array/sharing.h"
#include "libnd4j/error.h"
#include "libnd4j/gate.h"
#include "libnd4j/memory/transfers.h"
#include "libnd4j/stream_scope.h"
#include "libnd4j/warnings.h"

namespace ndg::core {
namespace {

constexpr int kCrossingsForWarning = 20;

}  // namespace

DataBuffer::DataBuffer(std::vector<std::string> strings) : bytes_(strings.size() * sizeof(std::string)) {
  auto elements = std::make_shared<std::vector<std::string>>(std::move(strings));
  host_side_.data = reinterpret_cast<std::byte*>(elements->data());
  host_side_.current = true;
  owner_ = std::move(elements);
}

DataBuffer::DataBuffer(std::byte* memory, size_t bytes, Device device, std::shared_ptr<void> owner, bool writable)
    : bytes_(bytes), writable_(writable), gpu_(device), shared_on_(device), owner_(dropped_outside(std::move(owner))) {
  side(device).data = memory;
  side(device).current = true;
}

Residence DataBuffer::residence() const {
  const std::scoped_lock lock(mutex_);
  if (host_side_.current) return gpu_side_.current ? Residence::Both : Residence::Host;
  return gpu_side_.current ? Residence::Device : Residence::Nowhere;
}

bool DataBuffer::is_pinned() const { return pins_ > 0; }

std::byte* DataBuffer::share(Device device) {
  const std::scoped_lock lock(mutex_);
  if (shared_on_) {
    require(*shared_on_ == device, "the array's memory is already shared on {}, not on {}", *shared_on_, device);
    return side(device).data;
  }
  std::byte* memory = make_current(device, Access::Write);
  if (device.is_cuda()) owner_ = lent_on(device, std::move(gpu_side_.owned));
  shared_on_ = device;
  return memory;
}

bool DataBuffer::accepts_writes_on(Device device) const {
  const std::scoped_lock lock(mutex_);
  return shared_on_.value_or(device) == device && (device.is_cuda() || replayed_accesses_ == 0);
}

const std::byte* DataBuffer::shared_memory() const {
  const std::scoped_lock lock(mutex_);
  if (!shared_on_) return nullptr;
  return shared_on_->is_cuda() ? gpu_side_.data : host_side_.data;
}

void DataBuffer::set_lazy_contents(std::function<void(std::byte*)> make_contents) {
  const std::scoped_lock lock(mutex_);
  make_contents_ = std::move(make_contents);
}

void DataBuffer::set_table(std::shared_ptr<FileTable> table) {
  table_ = std::move(table);
  set_lazy_contents([this](std::byte* memory) { table_->read(0, table_->rows(), memory); });
}

void DataBuffer::drop() {
  const std::scoped_lock lock(mutex_);
  if (!make_contents_ || pins_ > 0 || shared_on_) return;
  host_side_ = {};
  gpu_side_ = {};
  resident_.leave();
}

// The contents are downloaded only if the host has no current copy.
bool DataBuffer::evict() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || pins_ > 0 || shared_on_ == gpu_) return false;
  const StreamScope on_main_stream(gpu_);
  if (gpu_side_.current && !host_side_.current) {
    if (host_side_.data == nullptr) host_side_.owned = Memory(Device::cpu(), bytes_);
    host_side_.data = host_side_.owned.data();
    download(gpu_, host_side_.data, gpu_side_.data, bytes_);
    host_side_.current = true;
  }
  gpu_side_ = {};
  return true;
}

void DataBuffer::count_crossing(Device to) {
  const bool turns_back = std::exchange(was_uploaded_last_, to.is_cuda()) != to.is_cuda() || crossings_ == 0;
  if (!turns_back || crossings_ == kCrossingsForWarning) return;
  if (++crossings_ == kCrossingsForWarning) {
    warn(
        fmt::format("an array of {} bytes has gone back and forth between the host and {} {} times; run the ops that "
                    "write it on one device",
                    bytes_, gpu_, kCrossingsForWarning));
  }
}

std::byte* DataBuffer::make_current(Device device, Access access) {
  const bool away_from_shared = shared_on_ && *shared_on_ != device;
  if (access != Access::Read) {
    require(writable_, "the array is read-only");
    require(!away_from_shared, "the array's memory is shared with another library, so it cannot be written on {}",
            device);
    if (!device.is_cuda() && replayed_accesses_ > 0) StreamScope::release_ended_graphs();
    require(device.is_cuda() || replayed_accesses_ == 0,
            "a captured CUDA graph uses the array on {}, so it cannot be written on the host", gpu_);
  }
  if (device.is_cuda()) {
    require(!gpu_.is_cuda() || gpu_ == device, "the array is on {}, and cannot also be used on {}", gpu_, device);
  }
  if (make_contents_ && !host_side_.current && !gpu_side_.current) {
    const Unpaused unpaused;
    Memory memory(Device::cpu(), bytes_);
    std::byte* data = memory.data();
    make_contents_(data);
    host_side_ = {.owned = std::move(memory), .data = data, .current = true};
  }
  Side& here = side(device);
  Side& there = device.is_cuda() ? host_side_ : gpu_side_;
  const bool is_copied = !here.current && there.current && access != Access::Overwrite;
  std::optional<StreamScope> on_main_stream;  // The copy on the GPU may serve any stream.
  if (is_copied && device.is_cuda()) {
    if (shared_on_) StreamScope::refuse_capture("a read of another library's memory on the host");
    on_main_stream.emplace(device);
  }
  if (here.data == nullptr) {
    Memory memory(device, bytes_);
    if (device.is_cuda()) resident_.enter(gpu_ = device);
    here.data = memory.data();
    here.owned = std::move(memory);
  }
  if (device.is_cuda()) resident_.count_use();
  if (is_copied) {
    (device.is_cuda() ? upload : download)(gpu_, here.data, there.data, bytes_);
    count_crossing(device);
  }
  if (access == Access::Read) {
    here.current = here.current || (there.current && !away_from_shared && replayed_writes_ == 0);
  } else {
    here.current = true;
    there.current = false;
    make_contents_ = {};
    table_ = {};
  }
  return here.data;
}

BufferAccess::BufferAccess(std::shared_ptr<DataBuffer> buffer, Device device, Access access, Device home)
    : data_(nullptr) {
  const std::scoped_lock lock(buffer->mutex_);
  // A host's array, such as a cached constant, may be read on several GPUs. The buffer keeps the first one's copy, and
  // an access on another has its own.
  const bool is_on_another_gpu = device.is_cuda() && buffer->gpu_.is_cuda() && buffer->gpu_ != device;
  if (is_on_another_gpu && access == Access::Read && (buffer->host_side_.current || !buffer->gpu_side_.current)) {
    *this = BufferAccess(std::make_shared<DataBuffer>(buffer->bytes_), device, Access::Overwrite);
    upload(device, data_, buffer->make_current(Device::cpu(), access), buffer->bytes_);
    return;
  }
  data_ = buffer->make_current(device, access);
  buffer_ = std::move(buffer);
  // Memory that is shared is the caller's to keep.
  if (StreamScope* scope = StreamScope::capturing(device); scope != nullptr && buffer_->shared_on_ != device) {
    const bool writes = access != Access::Read;
    scope->keep(for_capture(!buffer_->shared_on_ && (writes || home.is_cuda()), writes));
  }
  ++buffer_->pins_;
}

// A capture keeps one object for each address, so each kind of access has that of the last count that it raises.
std::shared_ptr<const void> BufferAccess::for_capture(bool is_replayed, bool writes) const {
  const auto count = [buffer = buffer_, is_replayed, writes](int change) {
    buffer->pins_ += change;
    if (is_replayed) buffer->replayed_accesses_ += change;
    if (writes) buffer->replayed_writes_ += change;
  };
  count(1);
  const auto& last = writes ? buffer_->replayed_writes_ : is_replayed ? buffer_->replayed_accesses_ : buffer_->pins_;
  return {&last, [count](const void* /*last*/) { count(-1); }};
}

BufferAccess::~BufferAccess() {
  if (buffer_ != nullptr) --buffer_->pins_;
}

BufferAccess& BufferAccess::operator=(BufferAccess&& other) noexcept {
  std::swap(buffer_, other.buffer_);
  std::swap(data_, other.data_);
  return *this;
}

}  // namespace ndg::core
