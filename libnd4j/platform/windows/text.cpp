#include <fmt/format.h>

#include <array>

#include "libnd4j/error.h"
#include "libnd4j/platform/system.h"
#include "libnd4j/platform/windows/win32.h"

namespace ndg::core::os {

Text from_utf8(std::string_view text) {
  Text wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed too.
  wide.resize(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text.data(), size, wide.data(), size));
  require(text.empty() || !wide.empty(), "path: expected UTF-8, got {:?}", text);
  return wide;
}

std::string to_utf8(const Text& text) {
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), narrow.data(),
                                    static_cast<int>(narrow.size()), nullptr, nullptr));
  return narrow;
}

std::string describe(DWORD error) {
  constexpr DWORD kOneLine = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::array<wchar_t, 512> buffer{};
  const Text text(buffer.data(), FormatMessageW(kOneLine, nullptr, error, 0, buffer.data(), buffer.size(), nullptr));
  return fmt::format("{} (error {})", to_utf8(text.substr(0, text.find_last_not_of(L". ") + 1)), error);
}

}  // namespace ndg::core::os
