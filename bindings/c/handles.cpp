// The table takes no lock, so that threads do not wait for each other and a fork finds it usable.
#include "bindings/c/handles.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "libnd4j/error.h"
#include "libnd4j/gate.h"

namespace ndg::core {
namespace {

// A token has the slot's index in its low half, and a count of the slot's uses in its high half.
using Token = uint64_t;
constexpr Token kOneSlot = 16;  // Hosts may keep marks in the low bits, as they do in an address.
constexpr Token kOneUse = Token{1} << 32;
constexpr Token kMark = Token{1} << 62;  // No address has this bit.

struct Slot {
  std::atomic<Token> open_token = 0;
  std::atomic<Token> next_free = 0;
  void* object = nullptr;
  const std::string_view* type = nullptr;
};

constexpr size_t kSlotsInPage = 1 << 12;
constexpr size_t kMaxPages = kOneUse / kOneSlot / kSlotsInPage;
using Page = std::array<Slot, kSlotsInPage>;

std::array<std::atomic<Page*>, kMaxPages> pages;
std::atomic<uint64_t> slots_made = 0;
// This is a lock-free stack of the closed tokens. No token is pushed twice, so the stack has no ABA problem.
std::atomic<Token> first_free = 0;

Slot* slot_of(Token token) {
  const size_t index = token % kOneUse / kOneSlot;
  Page* page = pages[index / kSlotsInPage];
  return page != nullptr ? &(*page)[index % kSlotsInPage] : nullptr;
}

Slot* open_slot_of(const void* handle) {
  const auto token = std::bit_cast<Token>(handle);
  Slot* slot = handle != nullptr ? slot_of(token) : nullptr;
  return slot != nullptr && slot->open_token == token ? slot : nullptr;
}

Token unused_token() {
  Token closed = first_free;
  while (closed != 0 && !first_free.compare_exchange_weak(closed, slot_of(closed)->next_free)) {
  }
  if (closed != 0) return kMark | ((closed + kOneUse) % kMark);

  const uint64_t index = slots_made++;
  if (index >= kSlotsInPage * kMaxPages) fail(Status::OutOfMemory, "{} handles are open", kSlotsInPage * kMaxPages);
  if (pages[index / kSlotsInPage] == nullptr) {
    auto page = std::make_unique<Page>();
    Page* none = nullptr;
    if (pages[index / kSlotsInPage].compare_exchange_strong(none, page.get())) std::ignore = page.release();
  }
  return kMark | (index * kOneSlot);
}

}  // namespace

void* open_slot(void* object, const std::string_view& type) {
  const Token token = unused_token();
  Slot& slot = *slot_of(token);
  slot.object = object;
  slot.type = &type;
  slot.open_token.store(token, std::memory_order_release);
  return std::bit_cast<void*>(token);
}

void* object_in_slot(const void* handle, const std::string_view& type, std::string_view argument) {
  const Slot* slot = open_slot_of(handle);
  if (slot != nullptr && slot->type == &type) return slot->object;
  require(handle != nullptr, "argument '{}' is NULL", argument);
  fail(Status::InvalidArgument, "argument '{}': expected an {}, got {}", argument, type,
       slot != nullptr ? fmt::format("an {}", *slot->type) : "a handle that is released or was never made");
}

void* close_slot(const void* handle, const std::string_view& type) noexcept {
  Slot* slot = open_slot_of(handle);
  auto token = std::bit_cast<Token>(handle);
  if (slot == nullptr || slot->type != &type || !slot->open_token.compare_exchange_strong(token, 0)) return nullptr;
  void* object = slot->object;
  Token below = first_free;
  do {
    slot->next_free.store(below, std::memory_order_relaxed);
  } while (!first_free.compare_exchange_weak(below, token));
  return object;
}

void destroy_object(const std::function<void()>& destroy) noexcept {
  try {
    inside_engine(destroy);
  } catch (const std::bad_alloc&) {
    destroy();
  }
}

}  // namespace ndg::core
