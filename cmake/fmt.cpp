// Compiles fmt once, from its headers alone. Its header-only mode would compile it again in every file.
#include <fmt/format-inl.h>

#include <locale>

template std::locale fmt::locale_ref::get<std::locale>() const;

namespace fmt::detail {

template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);

}  // namespace fmt::detail
