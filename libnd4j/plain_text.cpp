#include "libnd4j/plain_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace ndg::core {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

template <typename Number>
std::optional<Number> parse(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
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

std::optional<double> parse_number(std::string_view text) {
  if (const std::optional<double> number = parse<double>(text)) return number;
  // For this type, libstdc++ reads a word that starts like "inf" up to a NUL, so it is given a copy that ends in one.
  const std::optional<long double> wide = parse<long double>(std::string(text));
  return wide && std::abs(*wide) < 1 ? std::optional(static_cast<double>(*wide)) : std::nullopt;
}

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
