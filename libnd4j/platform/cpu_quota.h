#pragma once

#include <filesystem>
#include <optional>

namespace ndg::core {

// Returns how many CPUs the process's control groups let it keep busy, rounded up, or nothing if they set no limit.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace ndg::core
