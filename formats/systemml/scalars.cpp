#include "formats/systemml/scalars.h"

#include "ir/type.h"
#include "libnd4j/plain_text.h"

namespace ndg::core::systemml {

DType dtype_named(std::string_view value_type) {
  if (value_type == "STRING") return DType::Utf8;
  if (value_type == "BOOLEAN") return DType::Bool;
  return value_type.starts_with("INT") ? DType::Int64 : DType::Float64;
}

std::optional<NDArray> parse_scalar(std::string_view text, DType dtype) {
  if (dtype == DType::Utf8) {
    NDArray array(dtype, {});
    *ArrayAccess::write(array).as<std::string>() = text;
    return array;
  }
  text = trimmed(text);
  std::optional<Scalar> value;
  if (dtype == DType::Bool) {
    if (text == "true" || text == "TRUE" || text == "false" || text == "FALSE") value = text.size() == 4 ? 1 : 0;
  } else if (const std::optional<int64_t> whole = parse_integer(text); whole && dtype == DType::Int64) {
    value = *whole;
  } else if (const std::optional<double> number = parse_number(text); number && Scalar(*number).fits(dtype)) {
    value = *number;
  }
  return value ? std::optional(array_of_scalars({*value}, dtype, {})) : std::nullopt;
}

}  // namespace ndg::core::systemml
