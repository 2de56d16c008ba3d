// PCRE2's DFA matcher.
#include "ops/onnx/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/interruption.h"

namespace ndg::core::onnx {
namespace {

// PCRE2 takes a null pointer for a mistake, even with no length.
PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()); }

std::string message_of(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

struct Regex::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{pcre2_match_data_create(1, nullptr),
                                                                           pcre2_match_data_free};
  std::vector<int> states = std::vector<int>(1 << 10);
};

Regex::Regex(std::string_view pattern) : compiled_(std::make_unique<Compiled>()) {
  if (compiled_->data == nullptr) throw std::bad_alloc();
  int code = 0;
  PCRE2_SIZE offset = 0;
  compiled_->code.reset(pcre2_compile(bytes_of(pattern), pattern.size(),
                                      PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C, &code, &offset,
                                      nullptr));
  require(compiled_->code != nullptr, "the pattern {:?} is wrong at byte {}: {}", pattern, offset,
          compiled_->code ? "" : message_of(code));
}

Regex::~Regex() = default;

bool Regex::matches_whole(std::string_view text) {
  const std::optional<std::string_view> longest = match(text, 0, PCRE2_ANCHORED);
  return longest && longest->size() == text.size();
}

std::optional<std::string_view> Regex::find(std::string_view text, size_t from) {
  return match(text, from, PCRE2_NOTEMPTY);
}

std::optional<std::string_view> Regex::match(std::string_view text, size_t from, unsigned options) {
  constexpr size_t kMaxStates = 1 << 20;
  auto& [code, data, states] = *compiled_;
  while (true) {
    held_limits().check();
    const int result = pcre2_dfa_match(code.get(), bytes_of(text), text.size(), from, options | PCRE2_NO_UTF_CHECK,
                                       data.get(), nullptr, states.data(), states.size());
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data.get());
    if (result >= 0) return text.substr(ends[0], ends[1] - ends[0]);
    require(result == PCRE2_ERROR_DFA_WSSIZE && states.size() < kMaxStates, "the pattern cannot be matched: {}",
            message_of(result));
    states.resize(4 * states.size());
  }
}

}  // namespace ndg::core::onnx
