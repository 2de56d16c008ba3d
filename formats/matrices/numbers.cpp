#include "formats/matrices/numbers.h"

#include <cmath>

#include "ir/type.h"

namespace ndg::core {

void NumberList::add(const Line& line, std::string_view word, double value, bool negates) {
  constexpr double kFirstGap = 0x1p53;
  values_.push_back(negates ? -value : value);
  if (!keeps_integers_ || !(std::abs(value) >= kFirstGap)) return;
  word = trimmed(word);
  const std::optional<uint64_t> size = parse_unsigned(word.substr(value < 0 ? 1 : 0));
  if (!size || (std::abs(value) < 0x1p64 && *size == static_cast<uint64_t>(std::abs(value)))) return;
  if (values_.back() > 0) {
    large_.push_back({values_.size() - 1, *size, line.number});
  } else if (std::in_range<int64_t>(*size)) {
    large_.push_back({values_.size() - 1, -static_cast<int64_t>(*size), line.number});
  }
}

NDArray NumberList::array(const Shape& shape) const {
  if (large_.empty()) {
    const NDArray numbers(DType::Float64, shape);
    std::ranges::copy(values_, ArrayAccess::write(numbers).as<double>());
    return numbers;
  }
  std::vector<Scalar> exact(values_.begin(), values_.end());
  for (const LargeInteger& each : large_) exact[each.index] = each.value;
  for (const DType dtype : {DType::Int64, DType::UInt64}) {
    if (std::ranges::all_of(exact, [&](const Scalar& each) { return each.fits(dtype); }))
      return array_of_scalars(exact, dtype, shape);
  }
  fail_at({large_[0].line, {}},
          "float64 would round {0}, and no integer type holds all the other numbers; write {0}.0 to have it rounded",
          large_[0].value);
}

DType written_type(DType dtype) {
  return dtype == DType::UInt64 ? dtype : is_integer(dtype) ? DType::Int64 : DType::Float64;
}

bool is_zero_at(const View& array, int64_t index) {
  return array.dtype == DType::Float64 ? array.as<double>()[index] == 0 : array.as<int64_t>()[index] == 0;
}

std::string text_of_element(const View& array, int64_t index) {
  if (array.dtype == DType::Int64) return fmt::to_string(array.as<int64_t>()[index]);
  if (array.dtype == DType::UInt64) return fmt::to_string(array.as<uint64_t>()[index]);
  return java_number(array.as<double>()[index]);
}

}  // namespace ndg::core
