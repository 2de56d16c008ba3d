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
    if (width_ > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(width_), "");
  }

  void show(std::string_view title, int64_t done, int64_t total, double loss) {
    constexpr int64_t kWidth = 30;
    const auto now = std::chrono::steady_clock::now();
    if (!is_shown_ || now < next_) return;
    next_ = now + std::chrono::milliseconds(100);
    const std::string line = fmt::format("{} [{:.<{}}] {}/{}, loss {:.6g}", title,
                                         std::string(kWidth * done / total, '#'), kWidth, done, total, loss);
    // Spaces erase a longer line, since Windows's older console knows no escape sequences.
    width_ = std::max(width_, line.size());
    fmt::print(stderr, "\r{:<{}}", line, width_);
  }

 private:
  bool is_shown_ = isatty(STDERR_FILENO) != 0;
  size_t width_ = 0;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace ndg::cli
