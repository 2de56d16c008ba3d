#pragma once

#include <memory>
#include <variant>

#include "libnd4j/array/ndarray.h"
#include "libnd4j/error.h"

namespace ndg::core {

class ArrayList;
struct SparseMatrix;

// A Value is what an argument, an edge of a graph and a C handle hold.
class Value {
 public:
  enum class Kind { Absent, Dense, List, Sparse };

  Value() = default;
  Value(NDArray array) : contents_(std::move(array)) {}
  Value(const SparseMatrix& matrix);
  explicit Value(std::shared_ptr<const ArrayList> list) : contents_(std::move(list)) {}

  Kind kind() const { return static_cast<Kind>(contents_.index()); }
  bool is_present() const { return kind() != Kind::Absent; }
  bool is_dense() const { return kind() == Kind::Dense; }
  bool is_list() const { return kind() == Kind::List; }
  bool is_sparse() const { return kind() == Kind::Sparse; }

  const NDArray& dense() const {
    if (!is_dense()) refuse(Kind::Dense);
    return std::get<NDArray>(contents_);
  }
  const ArrayList& list() const;
  const SparseMatrix& sparse() const;

  // These apply to an array or a sparse matrix.
  DType dtype() const;
  Shape shape() const;
  Device home() const;

 private:
  [[noreturn]] void refuse(Kind expected) const;

  std::variant<std::monostate, NDArray, std::shared_ptr<const ArrayList>, std::shared_ptr<const SparseMatrix>>
      contents_;
};

using Values = SmallVector<Value, 2>;

}  // namespace ndg::core
