#pragma once

#include <fmt/format.h>

#include <random>

#include "libnd4j/platform/system.h"

namespace ndg::core::os {

// This is a temporary name beside a file. Its destructor removes any file that still has the name.
class ScratchName {
 public:
  explicit ScratchName(const Path& beside)
      : name_(name_of(beside.with_suffix(fmt::format(".{:08x}.partial", std::random_device()())))) {}
  ~ScratchName() {
    std::error_code is_absent;
    std::filesystem::remove(name_, is_absent);
  }
  ScratchName(const ScratchName&) = delete;
  ScratchName& operator=(const ScratchName&) = delete;

  const Text::value_type* c_str() const { return name_.c_str(); }
  // Leaves the file where it is, and returns its name.
  Path keep() { return Path(std::exchange(name_, {})); }

 private:
  std::filesystem::path name_;
};

}  // namespace ndg::core::os
