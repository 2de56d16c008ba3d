// These read an op's long attributes, which are arrays. One that is unset gives no elements.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

inline AttributeSpec list(const char* name) { return attr::array(name).optional(); }
inline NDArray texts(const std::vector<std::string>& elements) {
  return array_of_texts(elements, {std::ssize(elements)});
}

std::vector<int64_t> integers_in(const Attributes& attributes, std::string_view name);
std::vector<double> numbers_in(const Attributes& attributes, std::string_view name);
// The strings last as long as the attribute.
std::span<const std::string> texts_in(const Attributes& attributes, std::string_view name);
int64_t length_of(const Attributes& attributes, std::string_view name);

// Returns the first of these attributes that has elements, or else the first that is set. It fails if none is.
std::string_view first_given(const Attributes& attributes, std::initializer_list<std::string_view> names);
// Returns the attribute as a vector.
Var constant_of(Builder& builder, const Attributes& attributes, std::string_view name);

}  // namespace ndg::core::onnx
