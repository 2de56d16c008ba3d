#pragma once

#include <memory>
#include <variant>

#include "libnd4j/error.h"
#include "libnd4j/ndarray.h"

namespace ndg::core {

class ArrayList;

// What an argument, an edge and a C handle hold.
class Value {
 public:
  enum class Kind { Absent, Dense, List };

  Value() = default;
  Value(NDArray array) : contents_(std::move(array)) {}
  explicit Value(std::shared_ptr<const ArrayList> list) : contents_(std::move(list)) {}

  Kind kind() const { return static_cast<Kind>(contents_.index()); }
  bool is_present() const { return kind() != Kind::Absent; }
  bool is_dense() const { return kind() == Kind::Dense; }
  bool is_list() const { return kind() == Kind::List; }

  const NDArray& dense() const {
    require(is_dense(), "expected an array, got {}", is_list() ? "a list" : "nothing");
    return std::get<NDArray>(contents_);
  }

  const ArrayList& list() const {
    require(is_list(), "expected a list, got {}", is_dense() ? "an array" : "nothing");
    return *std::get<std::shared_ptr<const ArrayList>>(contents_);
  }

 private:
  std::variant<std::monostate, NDArray, std::shared_ptr<const ArrayList>> contents_;
};

using Values = SmallVector<Value, 2>;

}  // namespace ndg::core
