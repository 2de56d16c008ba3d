#pragma once

#include <string>
#include <string_view>

namespace ndg::core {

// A Device is the CPU or one GPU.
class Device {
 public:
  static constexpr int kMaxGpus = 64;

  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static Device cuda(int gpu = 0);
  // Reads "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view text);

  constexpr bool is_cuda() const { return index_ >= 0; }
  constexpr int index() const { return index_; }

  friend constexpr bool operator==(Device, Device) = default;
  friend std::string format_as(Device device);

 private:
  int index_ = -1;
};

}  // namespace ndg::core
