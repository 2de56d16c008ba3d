#include "formats/arrays.h"

#include "formats/endings.h"
#include "formats/identify.h"
#include "formats/matrices/cntk.h"
#include "formats/matrices/matrix_file.h"
#include "formats/nd4j_array.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/zip.h"
#include "libnd4j/error.h"
#include "libnd4j/plain_text.h"
#include "libnd4j/platform/files.h"
#include "libnd4j/platform/paths.h"

namespace ndg::core {
namespace {

bool is_scipy_matrix(std::string_view bytes) {
  return is_zip(bytes) && std::ranges::count(ZipReader(bytes).names(), "format.npy") > 0;
}

Value read_scipy_matrix(std::string_view bytes) {
  const NamedValues entries = read_npz(bytes);
  if (entries.size() != 1 || !entries.front().second.is_sparse())
    fail(Status::BadFile, "expected one array, or one of SciPy's sparse matrices, got an .npz archive of {} arrays",
         entries.size());
  return entries.front().second;
}

}  // namespace

Value read_array(const Path& path, bool wants_sparse) {
  const MatrixFile file{.path = path, .wants_sparse = wants_sparse, .keeps_integers = true};
  const bool shows_no_kind = is_folder(path) || regular_file_size(path) == 0U;
  if (shows_no_kind && path_exists(metadata_path(file))) return read_matrix(file);
  const std::string bytes = read_file(path);
  if (is_text(bytes)) return read_matrix(file, bytes);
  return with_context([&] { return path.string(); },
                      [&]() -> Value {
                        if (is_cntk_matrix(bytes)) return read_cntk_matrix(bytes);
                        if (is_scipy_matrix(bytes)) return read_scipy_matrix(bytes);
                        return is_nd4j_array(bytes) ? read_nd4j_array(bytes) : read_npy(bytes);
                      });
}

void write_matrix_by_extension(const Path& path, const Value& matrix) {
  const std::string extension = ending_of(path);
  const std::optional<MatrixFormat> format = matrix_format_of_extension(path);
  require(format || extension == ".bmat" || (extension == ".npz" && matrix.is_sparse()),
          "path: expected a name that ends in .csv, .mtx, .ijv or .bmat, or for a sparse matrix .npz, got '{}'",
          path.string());
  check_ending(path, extension);
  if (format) return write_matrix({path, format}, matrix);
  const std::string bytes = extension == ".npz" ? write_npz({{"", matrix}}) : write_cntk_matrix(matrix);
  const std::string_view whole = bytes;
  write_file(path, {&whole, 1});
}

NamedValues read_arrays(const Path& path) {
  std::string bytes = read_file(path);
  return with_context([&] { return path.string(); },
                      [&] {
                        if (is_zip(bytes)) return read_npz(bytes);
                        if (is_safetensors(bytes)) return read_safetensors(std::move(bytes));
                        fail(Status::BadFile, "expected a safetensors file or a NumPy .npz archive, got {}",
                             identify(bytes).value_or("something else"));
                      });
}

void write_arrays(const Path& path, const NamedValues& arrays) {
  const std::string ending = ending_of(path);
  require(ending == ".safetensors" || ending == ".npz",
          "path: expected a name that ends in .safetensors or .npz, got '{}'", path.string());
  check_ending(path, ending);
  if (ending == ".safetensors") return write_safetensors(path, arrays);
  const std::string bytes = write_npz(arrays);
  const std::string_view whole = bytes;
  write_file(path, {&whole, 1});
}

}  // namespace ndg::core
