#pragma once

#include <memory>
#include <optional>
#include <string_view>

namespace ndg::core::onnx {

// A regular expression that finds the leftmost longest match, as RE2 does in ONNX Runtime. It never backtracks, so no
// pattern takes exponential time. It is for one thread, and its subjects must be valid UTF-8.
class Regex {
 public:
  explicit Regex(std::string_view pattern);
  ~Regex();
  Regex(const Regex&) = delete;
  Regex& operator=(const Regex&) = delete;

  bool matches_whole(std::string_view text);
  // Returns the first match that is not empty and starts at or after an offset.
  std::optional<std::string_view> find(std::string_view text, size_t from);

 private:
  struct Compiled;
  std::optional<std::string_view> match(std::string_view text, size_t from, unsigned options);

  std::unique_ptr<Compiled> compiled_;
};

}  // namespace ndg::core::onnx
