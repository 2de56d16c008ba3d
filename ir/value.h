#pragma once

#include <memory>
#include <variant>

#include "libnd4j/array/ndarray.h"
#include "libnd4j/error.h"

namespace ndg::core {

class ArrayList;
struct SparseMatrix;

// Holds one map, whose values are a vector, or a sequence of maps with the same keys, whose values are the rows of a
// matrix. The keys are a vector of int64 or of text.
struct Map {
  NDArray keys;
  NDArray values;

  bool is_sequence() const { return values.rank() == 2; }
};

// This is an optional that holds nothing. One that holds something is just that value.
struct None {};

// A Value is what an argument, an edge of a graph and a C handle hold.
class Value {
 public:
  enum class Kind { Absent, Dense, List, Sparse, Map, None };

  Value() = default;
  Value(NDArray array) : contents_(std::move(array)) {}
  Value(const SparseMatrix& matrix);
  Value(ArrayList list);
  Value(const Map& map) : contents_(std::make_shared<const Map>(map)) {}
  Value(None none) : contents_(none) {}

  Kind kind() const { return static_cast<Kind>(contents_.index()); }
  bool is_present() const { return kind() != Kind::Absent; }
  bool is_dense() const { return kind() == Kind::Dense; }
  bool is_list() const { return kind() == Kind::List; }
  bool is_sparse() const { return kind() == Kind::Sparse; }
  bool is_tensor() const { return is_dense() || is_sparse(); }
  bool is_none() const { return kind() == Kind::None; }
  // Names the kind as messages do: "an array", "a list".
  std::string_view describe_kind() const;

  const NDArray& dense() const {
    if (!is_dense()) refuse(Kind::Dense);
    return std::get<NDArray>(contents_);
  }
  const ArrayList& list() const;
  const SparseMatrix& sparse() const;
  const Map& map() const;

  // These apply to an array or a sparse matrix.
  DType dtype() const;
  Shape shape() const;
  Device home() const;

 private:
  [[noreturn]] void refuse(Kind expected) const;

  std::variant<std::monostate, NDArray, std::shared_ptr<const ArrayList>, std::shared_ptr<const SparseMatrix>,
               std::shared_ptr<const Map>, None>
      contents_;
};

using Values = SmallVector<Value, 2>;

}  // namespace ndg::core
