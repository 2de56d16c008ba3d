#include "libnd4j/device.h"

#include <charconv>

#include "libnd4j/error.h"

namespace ndg::core {

Device Device::cuda(int gpu) {
  require(gpu >= 0 && gpu < kMaxGpus, "expected a GPU from 0 to {}, got {}", kMaxGpus - 1, gpu);
  Device device;
  device.index_ = gpu;
  return device;
}

Device Device::parse(std::string_view text) {
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (text.starts_with("cuda:")) {
    const std::string_view digits = text.substr(5);
    int gpu = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), gpu);
    if (error == std::errc() && end == digits.end()) return cuda(gpu);
  }
  fail(Status::InvalidArgument, "expected the device 'cpu', 'cuda' or 'cuda:N', got '{}'", text);
}

std::string format_as(Device device) {
  if (!device.is_cuda()) return "cpu";
  return device.index_ == 0 ? "cuda" : fmt::format("cuda:{}", device.index_);
}

}  // namespace ndg::core
