#include "formats/matrices/cntk.h"

#include "helpers/sparse/construction.h"
#include "helpers/sparse/conversion.h"
#include "ir/type.h"
#include "libnd4j/error.h"

namespace ndg::core {
namespace {

using namespace std::string_view_literals;
namespace sparse = helpers::sparse;

constexpr int32_t kDense = 0;
constexpr int32_t kCsc = 6;
constexpr int32_t kCsr = 7;

// CNTK's strings are UTF-16, and end in a zero.
constexpr std::string_view kBegin = "B\0M\0A\0T\0\0\0"sv;
constexpr std::string_view kEnd = "E\0M\0A\0T\0\0\0"sv;

template <typename Number>
Number take(std::string_view& bytes) {
  if (bytes.size() < sizeof(Number)) fail(Status::BadFile, "the CNTK matrix is cut short");
  Number number{};
  bytes.copy(reinterpret_cast<char*>(&number), sizeof number);
  bytes.remove_prefix(sizeof number);
  return number;
}

template <typename Number>
void append(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

NDArray take_array(std::string_view& bytes, DType dtype, const Shape& shape, const Axes& order = {0}) {
  const size_t size = element_count(shape) * size_of(dtype);
  if (bytes.size() < size)
    fail(Status::BadFile, "the CNTK matrix is cut short: expected {} bytes for the shape {}, got {}", size, shape,
         bytes.size());
  NDArray array(dtype, shape, Device::cpu(), order);
  bytes.remove_prefix(bytes.copy(ArrayAccess::write(array).as<char>(), size));
  return array;
}

void append_array(std::string& bytes, const NDArray& array, DType dtype, const Axes& order = {0}) {
  const ArrayAccess given = ArrayAccess::read(array);
  const DenseInput elements(Device::cpu(), given, dtype, order);
  bytes.append(elements.as<char>(), elements.count() * size_of(dtype));
}

NDArray take_dense(std::string_view& bytes, DType dtype) {
  const auto rows = take<int64_t>(bytes);
  return take_array(bytes, dtype, {rows, take<int64_t>(bytes)}, {1, 0});
}

SparseMatrix take_sparse(std::string_view& bytes, DType dtype, int32_t code) {
  if (code != kCsr && code != kCsc) fail(Status::BadFile, "expected the format {} or {}, got {}", kCsc, kCsr, code);
  const SparseFormat format = {code == kCsc ? 1 : 0};
  const auto entries = take<int64_t>(bytes);
  const auto columns = take<int64_t>(bytes);
  const Shape shape = {take<int64_t>(bytes), columns};
  check_sparse_shape(shape);
  const int64_t lines = shape[format.axis];
  if (entries == 0 && lines > SparseMatrix::kMaxDeclaredLines)
    fail(Status::BadFile, "expected an empty matrix of at most {} lines, got {}", SparseMatrix::kMaxDeclaredLines,
         lines);
  const NDArray values = take_array(bytes, dtype, {entries});
  const NDArray indices = take_array(bytes, DType::Int64, {entries});
  return sparse::from_parts(format, shape, values, indices,
                            entries > 0 ? take_array(bytes, DType::Int64, {lines + 1})
                                        : sparse::ArrayMath(Device::cpu()).full(DType::Int32, {lines + 1}, 0));
}

void append_sparse(std::string& bytes, const SparseMatrix& matrix) {
  append(bytes, matrix.format.axis == 0 ? kCsr : kCsc);
  for (const int64_t size : {matrix.values.count(), matrix.shape[1], matrix.shape[0]}) append(bytes, size);
  if (matrix.values.count() == 0) return;
  append_array(bytes, matrix.values, matrix.dtype());
  append_array(bytes, matrix.indices, DType::Int64);
  append_array(bytes, matrix.offsets.value(), DType::Int64);
}

}  // namespace

bool is_cntk_matrix(std::string_view bytes) {
  return (bytes.starts_with('d') || bytes.starts_with('s')) && bytes.substr(1).starts_with(kBegin);
}

Value read_cntk_matrix(std::string_view bytes) {
  if (!is_cntk_matrix(bytes)) fail(Status::BadFile, "expected a CNTK matrix");
  const bool is_sparse = bytes[0] == 's';
  bytes.remove_prefix(1 + kBegin.size());
  const auto width = take<uint64_t>(bytes);
  if (width != 4 && width != 8) fail(Status::BadFile, "expected elements of 4 or 8 bytes, got {}", width);
  const DType dtype = width == 4 ? DType::Float32 : DType::Float64;
  while (take<char16_t>(bytes) != 0) continue;  // The name means nothing.
  const auto code = take<int32_t>(bytes);
  Value matrix = is_sparse ? Value(take_sparse(bytes, dtype, code)) : take_dense(bytes, dtype);
  if (bytes != kEnd)
    fail(Status::BadFile, "expected the end mark after {}, got {} other bytes", type_of(matrix), bytes.size());
  return matrix;
}

std::string write_cntk_matrix(const Value& matrix) {
  const DType dtype = matrix.dtype();
  const Shape shape = matrix.shape();
  require(shape.size() == 2 && (dtype == DType::Float32 || dtype == DType::Float64),
          "expected a matrix of float32 or float64, got {}", type_of(matrix));
  std::string bytes = (matrix.is_sparse() ? "s" : "d") + std::string(kBegin);
  append(bytes, size_of(dtype));
  append(bytes, u'\0');
  if (matrix.is_sparse()) {
    append_sparse(bytes, sparse::compressed(sparse::ArrayMath(Device::cpu()), matrix.sparse()));
  } else {
    append(bytes, kDense);
    for (const int64_t size : shape) append(bytes, size);
    append_array(bytes, matrix.dense(), dtype, {1, 0});
  }
  return bytes.append(kEnd);
}

}  // namespace ndg::core
