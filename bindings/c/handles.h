// A handle is a number that names a slot of one table, and is never an address. So one that is released, made up or of
// another type can be refused without touching freed memory.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace ndg::core {

// Object<Handle> is what a handle stands for. Each specialisation has a `kType`, whose address tells the types apart.
template <typename Handle>
struct Object;

void* open_slot(void* object, const std::string_view& type);
// Throws unless the handle is open and of this type.
void* object_in_slot(const void* handle, const std::string_view& type, std::string_view argument);
// Gives the object, or null unless the handle is open and of this type.
void* close_slot(const void* handle, const std::string_view& type) noexcept;
// Calls `destroy` inside the engine's gate, or outside if there is no memory for the gate's second stack.
void destroy_object(const std::function<void()>& destroy) noexcept;

template <typename Handle>
auto& object_of(Handle* handle, std::string_view argument) {
  using Own = Object<std::remove_const_t<Handle>>;
  using Seen = std::conditional_t<std::is_const_v<Handle>, const Own, Own>;
  return *static_cast<Seen*>(object_in_slot(handle, Own::kType, argument));
}

// The object starts with what `make` returns.
template <typename Handle, typename Make>
Handle* new_handle(const Make& make) {
  std::unique_ptr<Object<Handle>> object(new Object<Handle>{make()});
  void* handle = open_slot(object.get(), Object<Handle>::kType);
  std::ignore = object.release();
  return static_cast<Handle*>(handle);
}

template <typename Handle>
void release_handle(Handle* handle) noexcept {
  if (auto* object = static_cast<Object<Handle>*>(close_slot(handle, Object<Handle>::kType)))
    destroy_object([object] { delete object; });
}

// Gives the host a handle, for one scope, to an object that the engine owns.
template <typename Handle>
class LentHandle {
 public:
  explicit LentHandle(Object<Handle>& object) : handle_(open_slot(&object, Object<Handle>::kType)) {}
  ~LentHandle() { close_slot(handle_, Object<Handle>::kType); }
  LentHandle(const LentHandle&) = delete;
  LentHandle& operator=(const LentHandle&) = delete;

  Handle* get() const { return static_cast<Handle*>(handle_); }

 private:
  void* handle_;
};

}  // namespace ndg::core
