// This finds the entries of a zip that ModelSerializer wrote.
#pragma once

#include <optional>

#include "formats/zip.h"

namespace ndg::core::dl4j {

inline constexpr const char* kConfiguration = "configuration.json";
inline constexpr const char* kCoefficients = "coefficients.bin";
inline constexpr const char* kUpdaterState = "updaterState.bin";
inline constexpr const char* kNormalizer = "normalizer.bin";
// DL4J ignores this entry. It is ours, and names a version whose layouts the weights have.
inline constexpr const char* kLayoutVersion = "layoutVersion.txt";

inline constexpr uint64_t kMaxConfigurationBytes = 64 << 20;
inline constexpr uint64_t kMaxNormalizerBytes = 256 << 20;
inline constexpr uint64_t kMaxVersionBytes = 64;

// Tells whether a version of DL4J is 1.0.0-beta7 or older. It fails for text that is no version.
bool has_old_layouts(std::string_view version);

// This is a zip of all of a network's entries but its two vectors, which the graph holds.
struct Source {
  std::string archive;
};

// A user may have unpacked the zip, and packed its folder.
class Archive {
 public:
  // The bytes must outlive this.
  explicit Archive(std::string_view bytes);

  bool has(std::string_view name) const { return find(name).has_value(); }
  // Fails, before it inflates anything, for an entry of more than `limit` bytes.
  std::string read(std::string_view name, uint64_t limit) const;
  uint64_t size_of(std::string_view name) const;
  // Returns the year and the month of the configuration, as 202105.
  int month() const;

  // Returns a zip with some entries in place of those of their names, and with none of those that are left out. The
  // others, such as serialised Java objects, are copied without being inflated.
  std::string with(const ZipEntries& entries, const std::vector<std::string_view>& left_out = {}) const;

 private:
  std::optional<size_t> find(std::string_view name) const;

  ZipReader zip_;
  std::string folder_;
};

bool is_network(std::string_view bytes);

}  // namespace ndg::core::dl4j
