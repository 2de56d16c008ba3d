#include "libnd4j/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "libnd4j/text.h"

namespace ndg::core {
namespace {

constexpr size_t kMaxEdits = 3;
constexpr size_t kLettersPerEdit = 3;
// The distance takes quadratic time, and nobody types a longer name.
constexpr size_t kMaxTypedLength = 200;

std::string without_style(std::string_view name) {
  std::string plain = lower_case(std::string(name));
  std::erase(plain, '_');
  return plain;
}

// This is the optimal string alignment distance, in which swapping two neighbours is one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> two_back(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    two_back.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_back[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string_view> same_but_for_style(std::string_view typed, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, without_style(typed), without_style);
  return found != names.end() && !found->empty() ? std::optional(*found) : std::nullopt;
}

std::optional<std::string_view> closest_name(std::string_view typed, std::span<const std::string_view> names) {
  if (typed.size() > kMaxTypedLength) return std::nullopt;
  const std::string wanted = without_style(typed);
  size_t limit = std::min(kMaxEdits, wanted.size() / kLettersPerEdit) + 1;
  std::optional<std::string_view> closest;
  for (const std::string_view name : names) {
    const std::string plain = without_style(name);
    if (name.empty() || std::max(plain.size(), wanted.size()) - std::min(plain.size(), wanted.size()) >= limit)
      continue;
    if (const size_t distance = edit_distance(wanted, plain); distance < limit) {
      limit = distance;
      closest = name;
    }
  }
  return closest;
}

std::string did_you_mean(std::optional<std::string_view> name) {
  return name ? fmt::format("; did you mean '{}'?", *name) : "";
}

}  // namespace ndg::core
