#include "formats/matrices/cntk.h"

#include "ir/type.h"
#include "libnd4j/error.h"
#include "loops/loops.h"

namespace ndg::core {
namespace {

using namespace std::string_view_literals;

// Its strings are UTF-16, and end in a zero.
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

}  // namespace

bool is_cntk_matrix(std::string_view bytes) {
  return (bytes.starts_with('d') || bytes.starts_with('s')) && bytes.substr(1).starts_with(kBegin);
}

NDArray read_cntk_matrix(std::string_view bytes) {
  if (!is_cntk_matrix(bytes)) fail(Status::BadFile, "expected a CNTK matrix");
  if (bytes[0] == 's') fail(Status::Unsupported, "expected a dense CNTK matrix, got a sparse one");
  bytes.remove_prefix(1 + kBegin.size());
  const auto width = take<uint64_t>(bytes);
  if (width != 4 && width != 8) fail(Status::BadFile, "expected elements of 4 or 8 bytes, got {}", width);
  while (take<char16_t>(bytes) != 0) continue;  // The name means nothing.
  take<int32_t>(bytes);
  const auto rows = take<int64_t>(bytes);
  const auto columns = take<int64_t>(bytes);
  check_shape({rows, columns});
  const size_t size = rows * columns * width;
  if (bytes.size() < size || bytes.substr(size) != kEnd) {
    fail(Status::BadFile, "expected {} bytes for {} x {} and then the end mark, got {} in all", size, rows, columns,
         bytes.size());
  }
  const NDArray matrix(width == 4 ? DType::Float32 : DType::Float64, {rows, columns}, Device::cpu(), {1, 0});
  bytes.copy(ArrayGuard::write(matrix).as<char>(), size);
  return matrix;
}

std::string write_cntk_matrix(const NDArray& matrix) {
  const DType dtype = matrix.dtype();
  require(matrix.rank() == 2 && (dtype == DType::Float32 || dtype == DType::Float64),
          "expected a matrix of float32 or float64, got {}", type_of(matrix));
  const ArrayGuard given = ArrayGuard::read(matrix);
  const Staged cells(Device::cpu(), given, dtype, {1, 0});
  const uint64_t width = dtype == DType::Float32 ? 4 : 8;
  std::string bytes = "d" + std::string(kBegin);
  append(bytes, width);
  append(bytes, u'\0');
  append(bytes, int32_t{0});
  append(bytes, cells.shape[0]);
  append(bytes, cells.shape[1]);
  return bytes.append(cells.as<char>(), cells.count() * width).append(kEnd);
}

}  // namespace ndg::core
