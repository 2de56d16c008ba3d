#pragma once

#include <filesystem>
#include <optional>

namespace ndg::core {

// How many CPUs the process's control groups let it keep busy, rounded up. Nothing if they set no limit.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace ndg::core
