#include "ir/value.h"

#include <array>

#include "ir/array_list.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core {
namespace {

constexpr std::array kKindNames = {"nothing", "an array", "a list", "a sparse matrix", "a map", "an empty optional"};

}  // namespace

Value::Value(const SparseMatrix& matrix) : contents_(std::make_shared<const SparseMatrix>(matrix)) {}
Value::Value(ArrayList list) : contents_(std::make_shared<const ArrayList>(std::move(list))) {}

std::string_view Value::describe_kind() const {
  return kind() == Kind::Map && map().is_sequence() ? "a list of maps" : kKindNames.at(contents_.index());
}

void Value::refuse(Kind expected) const {
  fail(Status::InvalidArgument, "expected {}, got {}{}", kKindNames.at(static_cast<size_t>(expected)), describe_kind(),
       is_sparse() && expected == Kind::Dense ? ", which to_dense converts" : "");
}

const Map& Value::map() const {
  if (kind() != Kind::Map) refuse(Kind::Map);
  return *std::get<std::shared_ptr<const Map>>(contents_);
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
