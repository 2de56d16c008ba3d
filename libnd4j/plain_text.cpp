#include "libnd4j/plain_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace ndg::core {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

// The text is a decimal number that is not zero.
bool is_less_than_one(std::string_view text) {
  const size_t letter = std::min(text.find_first_of("eE"), text.size());
  const std::string_view digits = text.substr(0, letter);
  const auto places = static_cast<double>(std::min(digits.find('.'), letter)) - digits.find_first_of("123456789");
  const std::string_view exponent = letter < text.size() ? text.substr(letter + 1) : "0";
  const std::optional<int64_t> power = parse_integer(exponent);
  return power ? places + *power < 0 : exponent.starts_with('-');
}

// A number that is too large is refused, and one that is too small rounds to zero.
template <typename Number>
std::optional<Number> parse(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (end != text.data() + text.size()) return std::nullopt;
  if constexpr (std::is_floating_point_v<Number>) {
    if (error == std::errc::result_out_of_range && is_less_than_one(text))
      return std::copysign(number, text.starts_with('-') ? -1 : 1);
  }
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trimmed(text); !text.empty(); text = trimmed(text.substr(words.back().size())))
    words.push_back(text.substr(0, text.find_first_of(kSpaces)));
  return words;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxShown = 60;
  return fmt::format("{:?}{}", text.substr(0, kMaxShown), text.size() > kMaxShown ? "..." : "");
}

std::optional<double> parse_number(std::string_view text) { return parse<double>(text); }
std::optional<int64_t> parse_integer(std::string_view text) { return parse<int64_t>(text); }
std::optional<uint64_t> parse_unsigned(std::string_view text) { return parse<uint64_t>(text); }

std::string java_number(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  const bool is_plain = number == 0 || (std::abs(number) >= 1e-3 && std::abs(number) < 1e7);
  std::array<char, 40> buffer{};
  const auto style = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string_view text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, style).ptr);
  const std::vector<std::string_view> parts = split(text, "e");
  const std::string digits = fmt::format("{}{}", parts[0], parts[0].find('.') == std::string_view::npos ? ".0" : "");
  return is_plain ? digits : fmt::format("{}E{}", digits, parse_integer(parts[1]).value_or(0));
}

}  // namespace ndg::core
