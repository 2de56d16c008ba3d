#pragma once

#include <compare>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace ndg::core {

// A Path's text is UTF-8 on every system. On Windows, std::filesystem::path would take it in the user's code page.
class Path {
 public:
  Path() = default;
  Path(std::string_view text);                                     // NOLINT(google-explicit-constructor)
  Path(const std::string& text) : Path(std::string_view(text)) {}  // NOLINT(google-explicit-constructor)
  Path(const char* text) : Path(std::string_view(text)) {}         // NOLINT(google-explicit-constructor)
  explicit Path(std::filesystem::path standard) : standard_(std::move(standard)) {}

  std::string string() const;
  const std::filesystem::path& standard() const { return standard_; }

  bool empty() const { return standard_.empty(); }
  // A path on Windows may have a root and yet not be absolute, as "C:x" and "\x" do.
  bool has_root() const { return standard_.has_root_path(); }
  // Tells whether the first names are those of `folder`, without asking the file system.
  bool is_within(const Path& folder) const;

  Path parent_path() const { return Path(standard_.parent_path()); }
  Path filename() const { return Path(standard_.filename()); }
  Path stem() const { return Path(standard_.stem()); }
  Path extension() const { return Path(standard_.extension()); }
  Path lexically_normal() const { return Path(standard_.lexically_normal()); }

  friend Path operator/(const Path& folder, const Path& name) { return Path(folder.standard_ / name.standard_); }
  Path with_suffix(std::string_view suffix) const { return string().append(suffix); }

  auto operator<=>(const Path&) const = default;

 private:
  std::filesystem::path standard_;
};

}  // namespace ndg::core
