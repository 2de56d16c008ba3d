#pragma once

#include <string>
#include <string_view>

namespace ndg::core {

// The CPU, or one CUDA card.
class Device {
 public:
  static constexpr int kMaxCards = 64;

  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static Device cuda(int card = 0);
  // Reads "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view text);

  constexpr bool is_cuda() const { return card_ >= 0; }
  constexpr int card() const { return card_; }

  friend constexpr bool operator==(Device, Device) = default;
  friend std::string format_as(Device device);

 private:
  int card_ = -1;
};

}  // namespace ndg::core
