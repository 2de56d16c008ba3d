#include "formats/onnx/tensors.h"

#include <charconv>
#include <cstring>
#include <map>

#include "formats/raw_array.h"
#include "libnd4j/array/file_table.h"
#include "libnd4j/platform/paths.h"

namespace ndg::core::onnx {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A model can name any file, so only those in its own folder are read. If the model is a link, as in Hugging Face's
// cache, the folder of the file that it links to counts too.
fs::path find_external(std::string_view location, const fs::path& model) {
  check_file(!model.empty(), "its data is in the file {:?}, so the model must be loaded by its path", location);
  const std::array folders = {real_path(absolute_path(model).parent_path()), real_path(model).parent_path()};
  const fs::path relative = fs::path(location).lexically_normal();
  const auto refuse = [&] { fail(Status::BadFile, "its data file {:?} lies outside the model's folder", location); };
  if (relative.is_absolute() || is_within(relative, "..") || location.find('\0') != std::string_view::npos) refuse();
  for (const fs::path& folder : folders) {
    const fs::path file = real_path(folder / relative);
    if (file.empty() || folder.empty()) continue;
    if (std::ranges::none_of(folders, [&](const fs::path& each) { return !each.empty() && is_within(file, each); }))
      refuse();
    check_file(regular_file_size(file).has_value(), "its data file {:?} is not a regular file", location);
    return file;
  }
  fail(Status::BadFile, "its data file {:?} is not in {}", location, folders[0].string());
}

NDArray read_external(const ndg_onnx_Tensor* tensor, DType dtype, const Shape& shape, ModelFiles& model,
                      bool is_table) {
  constexpr int64_t kMinTableInFile = 16 << 20;
  constexpr int64_t kMinRowBytesInFile = 512;
  // Tied weights name the same bytes, and a small model could name them without end.
  constexpr uintmax_t kSharedBytes = 64 << 20;
  constexpr uintmax_t kSharedFileSizes = 4;
  std::map<std::string_view, std::string_view> entries;
  for (const ndg_onnx_Entry* entry : each(ndg_onnx_Tensor_external, tensor))
    entries[text(ndg_onnx_Entry_key(entry))] = text(ndg_onnx_Entry_value(entry));
  const auto number = [&](std::string_view key, int64_t value) {
    if (!entries.contains(key)) return value;
    const std::string_view digits = entries[key];
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    check_file(error == std::errc() && end == digits.end() && value >= 0, "its {} is {:?}", key, digits);
    return value;
  };
  const fs::path file = find_external(entries["location"], model.path);
  const int64_t bytes = element_count(shape) * size_of(dtype);
  const int64_t offset = number("offset", 0);
  // Some writers leave it out, and some give 0 for that.
  const int64_t length = number("length", 0);
  check_file(length == 0 || length == bytes, "{}{} needs {} bytes, and its length is {}", dtype, shape, bytes, length);
  const uintmax_t size = regular_file_size(file).value_or(0);
  check_file(std::cmp_less_equal(checked_add(offset, bytes), size), "{} is truncated: it ends before byte {}",
             file.string(), offset + bytes);
  check_file((model.bytes_read[file] += bytes) <= kSharedBytes + kSharedFileSizes * size,
             "the tensors that share {} come to more than {} times its size", file.string(), kSharedFileSizes);
  const NDArray array(dtype, shape);
  if (is_table && bytes >= kMinTableInFile && bytes / shape[0] >= kMinRowBytesInFile) {
    array.buffer()->set_table(std::make_shared<FileTable>(file, offset, shape[0], bytes / shape[0]));
  } else {
    OpenFile(file).read(offset, std::span(ArrayAccess::write(array).data, bytes));
  }
  return array;
}

template <typename T>
NDArray from_list(std::span<const T> list, DType dtype, const Shape& shape) {
  check_file(std::ssize(list) == element_count(shape), "the shape {} needs {} elements, and there are {}", shape,
             element_count(shape), list.size());
  const NDArray array(dtype, shape);
  const ArrayAccess elements = ArrayAccess::write(array);
  if constexpr (std::is_same_v<T, upb_StringView>) {
    std::ranges::transform(list, elements.as<std::string>(), text);
  } else {
    // Narrower types are the low bytes.
    for (size_t i = 0; i < list.size(); ++i) std::memcpy(elements.data + i * size_of(dtype), &list[i], size_of(dtype));
  }
  return array;
}

}  // namespace

DType dtype_of(int64_t number) {
  if (const std::optional<DType> dtype = find_dtype(&DTypeInfo::onnx_code, number)) return *dtype;
  // These are ONNX's names for its later type numbers, for the error.
  constexpr int64_t kFirstOther = 14;
  constexpr std::array<std::string_view, 15> kOthers = {
      "complex64",  "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
      "float8e5m2", "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",
      "float8e8m0", "uint2",          "int2",     "float6e2m3",   "float6e3m2"};
  if (number < kFirstOther || number >= kFirstOther + std::ssize(kOthers))
    fail(Status::Unsupported, "the type number {}", number);
  fail(Status::Unsupported, "the type {}", kOthers.at(number - kFirstOther));
}

void read_declared_type(const ndg_onnx_Value* declared, ValueInfo& info) {
  const ndg_onnx_Type* type = ndg_onnx_Value_type(declared);
  if (type == nullptr) return;
  if (ndg_onnx_Type_has_sequence(type)) fail(Status::Unsupported, "the type sequence");
  if (ndg_onnx_Type_has_map(type)) fail(Status::Unsupported, "the type map");
  if (ndg_onnx_Type_has_sparse(type)) fail(Status::Unsupported, "the type sparse tensor");
  if (ndg_onnx_Type_has_option(type)) fail(Status::Unsupported, "the type optional");
  const ndg_onnx_TensorType* tensor = ndg_onnx_Type_tensor(type);
  if (tensor == nullptr) return;
  if (ndg_onnx_TensorType_dtype(tensor) != 0) info.dtype = dtype_of(ndg_onnx_TensorType_dtype(tensor));
  if (ndg_onnx_TensorType_shape(tensor) == nullptr) return;
  const auto sizes = each(ndg_onnx_Shape_sizes, ndg_onnx_TensorType_shape(tensor));
  check_file(sizes.size() <= kMaxRank, "its rank is {}, past the limit of {}", sizes.size(), kMaxRank);
  info.shape.emplace();
  info.size_names.clear();
  for (const ndg_onnx_Size* size : sizes) {
    info.shape->emplace_back(ndg_onnx_Size_has_number(size) ? std::max(ndg_onnx_Size_number(size), kAnySize)
                                                            : kAnySize);
    info.size_names.emplace_back(text(ndg_onnx_Size_name(size)));
  }
}

NDArray read_tensor(const ndg_onnx_Tensor* tensor, ModelFiles& model, bool is_table) {
  const DType dtype = dtype_of(ndg_onnx_Tensor_dtype(tensor));
  const auto sizes = each(ndg_onnx_Tensor_shape, tensor);
  const Shape shape(sizes.begin(), sizes.end());
  if (dtype == DType::Utf8) return from_list(each(ndg_onnx_Tensor_texts, tensor), dtype, shape);
  if (ndg_onnx_Tensor_is_external(tensor) != 0) return read_external(tensor, dtype, shape, model, is_table);
  if (const std::string_view raw = text(ndg_onnx_Tensor_raw(tensor)); !raw.empty()) {
    const int64_t bytes = element_count(shape) * size_of(dtype);
    check_file(std::ssize(raw) <= bytes, "{}{} needs {} bytes, and there are {}", dtype, shape, bytes, raw.size());
    return array_from_bytes(raw, std::endian::little, dtype, shape, all_axes(std::ssize(shape)));
  }
  if (dtype == DType::Float32) return from_list(each(ndg_onnx_Tensor_floats, tensor), dtype, shape);
  if (dtype == DType::Float64) return from_list(each(ndg_onnx_Tensor_doubles, tensor), dtype, shape);
  if (dtype == DType::Int64) return from_list(each(ndg_onnx_Tensor_int64s, tensor), dtype, shape);
  if (dtype == DType::UInt32 || dtype == DType::UInt64)
    return from_list(each(ndg_onnx_Tensor_uint64s, tensor), dtype, shape);
  // ONNX keeps int32 and every narrower type in this field.
  return from_list(each(ndg_onnx_Tensor_int32s, tensor), dtype, shape);
}

}  // namespace ndg::core::onnx
