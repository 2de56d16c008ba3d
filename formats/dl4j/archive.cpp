#include "formats/dl4j/archive.h"

#include <algorithm>

#include "libnd4j/error.h"
#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

std::string_view folder_of(std::string_view name) { return name.substr(0, name.find_last_of("/\\") + 1); }

bool is_main_entry(std::string_view name) {
  name.remove_prefix(folder_of(name).size());
  return name == kConfiguration || name == kCoefficients;
}

}  // namespace

bool has_old_layouts(std::string_view version) {
  constexpr std::string_view kMajor = "1.0.0-";
  const std::string name = lower_case(std::string(version.substr(version.starts_with(kMajor) ? kMajor.size() : 0)));
  if (is_among(name, {"m1", "m1.1", "m2", "m2.1"})) return false;
  require(is_among(name, {"alpha", "beta", "beta2", "beta3", "beta4", "beta5", "beta6", "beta7"}) ||
              (name.size() > 2 && name.starts_with("0.") && name.find_first_not_of("0123456789.") == std::string::npos),
          "expected a version of DL4J such as \"0.9.1\", \"1.0.0-beta7\" or \"1.0.0-M2.1\", got {:?}", version);
  return true;
}

Archive::Archive(std::string_view bytes) : zip_(bytes) {
  const std::vector<std::string>& names = zip_.names();
  if (const auto first = std::ranges::find_if(names, is_main_entry); first != names.end()) folder_ = folder_of(*first);
  for (const std::string& name : names) {
    if (is_main_entry(name) && folder_of(name) != folder_)
      fail(Status::BadFile, "the zip has several networks, in {:?} and {:?}; pack one alone", folder_, folder_of(name));
  }
}

std::optional<size_t> Archive::find(std::string_view name) const {
  const std::vector<std::string>& names = zip_.names();
  const std::string whole = folder_ + std::string(name);
  if (std::ranges::count(names, whole) > 1) fail(Status::BadFile, "the zip has {} twice", name);
  const auto found = std::ranges::find(names, whole);
  return found != names.end() ? std::optional<size_t>(found - names.begin()) : std::nullopt;
}

uint64_t Archive::size_of(std::string_view name) const {
  const std::optional<size_t> entry = find(name);
  if (!entry) fail(Status::BadFile, "the zip lacks {}", name);
  return zip_.size_of(*entry);
}

std::string Archive::read(std::string_view name, uint64_t limit) const {
  if (size_of(name) > limit) fail(Status::BadFile, "{}: expected at most {} bytes, got {}", name, limit, size_of(name));
  return with_context([&] { return name; }, [&] { return zip_.read(find(name).value()); });
}

int Archive::month() const { return zip_.month_of(find(kConfiguration).value()); }

std::string Archive::with(const ZipEntries& entries, const std::vector<std::string_view>& left_out) const {
  std::vector<size_t> kept;
  for (size_t entry = 0; entry < zip_.names().size(); ++entry) {
    std::string_view name = zip_.names()[entry];
    if (!name.starts_with(folder_) || name.ends_with('/')) continue;
    name.remove_prefix(folder_.size());
    if (std::ranges::count(entries, name, &ZipEntries::value_type::first) + std::ranges::count(left_out, name) == 0)
      kept.push_back(entry);
  }
  return zip_.copy_with(kept, entries);
}

bool is_network(std::string_view bytes) {
  return is_zip(bytes) && std::ranges::any_of(ZipReader(bytes).names(), is_main_entry);
}

}  // namespace ndg::core::dl4j
