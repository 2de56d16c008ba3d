#pragma once

#include <variant>

#include "libnd4j/error.h"
#include "libnd4j/ndarray.h"

namespace ndg::core {

// What an argument, an edge and a C handle hold.
class Value {
 public:
  enum class Kind { Absent, Dense };

  Value() = default;
  Value(NDArray array) : contents_(std::move(array)) {}

  Kind kind() const { return static_cast<Kind>(contents_.index()); }
  bool is_present() const { return kind() != Kind::Absent; }

  const NDArray& dense() const {
    require(kind() == Kind::Dense, "expected an array, got nothing");
    return std::get<NDArray>(contents_);
  }

 private:
  std::variant<std::monostate, NDArray> contents_;
};

using Values = SmallVector<Value, 2>;

}  // namespace ndg::core
