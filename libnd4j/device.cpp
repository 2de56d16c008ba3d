#include "libnd4j/device.h"

#include <charconv>

#include "libnd4j/error.h"

namespace ndg::core {

Device Device::cuda(int card) {
  require(card >= 0 && card < kMaxCards, "expected a CUDA card from 0 to {}, got {}", kMaxCards - 1, card);
  Device device;
  device.card_ = card;
  return device;
}

Device Device::parse(std::string_view text) {
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (text.starts_with("cuda:")) {
    const std::string_view digits = text.substr(5);
    int card = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), card);
    if (error == std::errc() && end == digits.end()) return cuda(card);
  }
  fail(Status::InvalidArgument, "expected the device 'cpu', 'cuda' or 'cuda:N', got '{}'", text);
}

std::string format_as(Device device) {
  if (!device.is_cuda()) return "cpu";
  return device.card_ == 0 ? "cuda" : fmt::format("cuda:{}", device.card_);
}

}  // namespace ndg::core
