// These are C++ views of what upb has parsed.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "formats/onnx/schema.upb.h"
#include "libnd4j/error.h"

namespace ndg::core::onnx {

// These are the numbers of AttributeProto's kinds.
enum class AttributeKind : uint8_t { Number = 1, Integer, Text, Tensor, Subgraph, Numbers, Integers, Texts, Type = 13 };

// An Arena owns messages.
class Arena {
 public:
  Arena() {
    if (!arena_) throw std::bad_alloc();
  }

  upb_Arena* get() const { return arena_.get(); }

 private:
  std::unique_ptr<upb_Arena, decltype(&upb_Arena_Free)> arena_{upb_Arena_New(), upb_Arena_Free};
};

inline std::string_view text(upb_StringView view) { return {view.data, view.size}; }

// Returns a repeated field, by its accessor.
template <typename Element, typename Message>
std::span<const Element> each(const Element* (*field)(const Message*, size_t*), const Message* message) {
  size_t count = 0;
  const Element* first = field(message, &count);
  return {first, count};
}

template <typename... Args>
void check_file(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(Status::BadFile, format, std::forward<Args>(args)...);
}

}  // namespace ndg::core::onnx
