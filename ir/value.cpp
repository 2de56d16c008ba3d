#include "ir/value.h"

#include <array>

#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core {

Value::Value(const SparseMatrix& matrix) : contents_(std::make_shared<const SparseMatrix>(matrix)) {}

void Value::refuse(Kind expected) const {
  constexpr std::array kNames = {"nothing", "an array", "a list", "a sparse matrix"};
  fail(Status::InvalidArgument, "expected {}, got {}{}", kNames.at(static_cast<size_t>(expected)),
       kNames.at(contents_.index()), is_sparse() && expected == Kind::Dense ? ", which to_dense converts" : "");
}

const ArrayList& Value::list() const {
  if (!is_list()) refuse(Kind::List);
  return *std::get<std::shared_ptr<const ArrayList>>(contents_);
}

const SparseMatrix& Value::sparse() const {
  if (!is_sparse()) refuse(Kind::Sparse);
  return *std::get<std::shared_ptr<const SparseMatrix>>(contents_);
}

DType Value::dtype() const { return is_sparse() ? sparse().dtype() : dense().dtype(); }
Shape Value::shape() const { return is_sparse() ? sparse().shape : dense().shape(); }
Device Value::home() const { return is_sparse() ? sparse().home() : dense().home(); }

}  // namespace ndg::core
