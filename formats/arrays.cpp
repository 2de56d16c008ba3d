#include "formats/arrays.h"

#include "formats/identify.h"
#include "formats/matrices/cntk.h"
#include "formats/matrices/matrix_file.h"
#include "formats/matrices/text.h"
#include "formats/nd4j_array.h"
#include "formats/npy.h"
#include "libnd4j/error.h"
#include "libnd4j/files.h"

namespace ndg::core {

Value read_array(const std::filesystem::path& path, bool wants_sparse) {
  const MatrixFile file{.path = path, .wants_sparse = wants_sparse};
  std::error_code unreadable;
  const bool shows_no_kind = is_directory(path, unreadable) || file_size(path, unreadable) == 0;
  if (shows_no_kind && exists(metadata_path(file), unreadable)) return read_matrix(file);
  const std::string bytes = read_file(path);
  if (is_text(bytes)) return read_matrix(file, bytes);
  return with_context([&] { return path.string(); },
                      [&]() -> Value {
                        if (is_cntk_matrix(bytes)) return read_cntk_matrix(bytes);
                        return is_nd4j_array(bytes) ? read_nd4j_array(bytes) : read_npy(bytes);
                      });
}

void write_matrix_by_extension(const std::filesystem::path& path, const Value& matrix) {
  if (lower_case(path.extension().string()) == ".bmat") {
    const std::string bytes = write_cntk_matrix(matrix);
    const std::string_view whole = bytes;
    return write_file(path, {&whole, 1});
  }
  const std::optional<MatrixFormat> format = matrix_format_of_extension(path);
  require(format.has_value(), "path: expected a name that ends in .csv, .mtx, .ijv or .bmat, got '{}'", path.string());
  write_matrix({path, format}, matrix);
}

}  // namespace ndg::core
