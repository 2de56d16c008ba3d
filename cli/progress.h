#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>

namespace ndg::cli {

// The bar is one line of standard error, which is redrawn in place. It shows only on a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_shown_) std::fputs("\r\x1B[K", stderr);
  }

  void show(std::string_view title, int64_t done, int64_t total, double loss) {
    constexpr int64_t kWidth = 30;
    const auto now = std::chrono::steady_clock::now();
    if (!is_shown_ || now < next_) return;
    next_ = now + std::chrono::milliseconds(100);
    fmt::print(stderr, "\r\x1B[K{} [{:.<{}}] {}/{}, loss {:.6g}", title, std::string(kWidth * done / total, '#'),
               kWidth, done, total, loss);
  }

 private:
  bool is_shown_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace ndg::cli
