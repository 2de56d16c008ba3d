// These functions find the name that a user probably meant, for the end of an error message.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ndg::core {

using Names = std::vector<std::string_view>;

// Gives the name that differs only in case and underscores.
std::optional<std::string_view> same_but_for_style(std::string_view typed, std::span<const std::string_view> names);

// Gives that name, or else the first of the nearest by edit distance, if it is near enough to be a slip of the hand.
std::optional<std::string_view> closest_name(std::string_view typed, std::span<const std::string_view> names);

// Gives "; did you mean 'NAME'?", or no text if there is no name.
std::string did_you_mean(std::optional<std::string_view> name);

}  // namespace ndg::core
