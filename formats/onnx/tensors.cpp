#include "formats/onnx/tensors.h"

#include <charconv>
#include <cstring>
#include <map>

#include "formats/packed_bits.h"
#include "formats/raw_array.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/array/file_table.h"
#include "libnd4j/platform/paths.h"
#include "ops/registry.h"

namespace ndg::core::onnx {
namespace {

// A model can name any file, so only those in its own folder are read. If the model is a link, as in Hugging Face's
// cache, the folder of the file that it links to counts too.
Path find_external(std::string_view location, const Path& model) {
  check_file(!model.empty(), "its data is in the file {:?}, so the model must be loaded by its path", location);
  const std::array folders = {real_path(absolute_path(model).parent_path()), real_path(model).parent_path()};
  const Path relative = Path(location).lexically_normal();
  const auto refuse = [&] { fail(Status::BadFile, "its data file {:?} lies outside the model's folder", location); };
  if (relative.has_root() || relative.is_within("..") || location.find('\0') != std::string_view::npos) refuse();
  for (const Path& folder : folders) {
    const Path file = real_path(folder / relative);
    if (file.empty() || folder.empty()) continue;
    if (std::ranges::none_of(folders, [&](const Path& each) { return !each.empty() && file.is_within(each); }))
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
  const Path file = find_external(entries["location"], model.path);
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

NDArray read_whole_bytes(const ndg_onnx_Tensor* tensor, DType dtype, const Shape& shape, ModelFiles& model,
                         bool is_table) {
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

void read_tensor_type(const ndg_onnx_TensorType* tensor, ValueInfo& info) {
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

// Returns the flat index of each value. They must rise, as the format says.
std::vector<int64_t> flat_indices(const NDArray& indices, int64_t count, const Shape& shape) {
  const bool is_flat = indices.shape() == Shape{count};
  check_file(is_integer(indices.dtype()) && (is_flat || indices.shape() == Shape{count, std::ssize(shape)}),
             "expected integer indices for {} values of the shape {}, got {}", count, shape, type_of(indices));
  const Shape sizes = is_flat ? Shape{element_count(shape)} : shape;
  const std::vector<Scalar> coordinates = scalars_of(indices);
  std::vector<int64_t> flat(count);
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    const int64_t coordinate = coordinates[i].to_int64();
    check_file(coordinate >= 0 && coordinate < size, "it has the index {} along an axis of size {}", coordinate, size);
    flat[i / sizes.size()] = flat[i / sizes.size()] * size + coordinate;
  }
  check_file(std::ranges::adjacent_find(flat, std::greater_equal()) == flat.end(), "its indices do not rise");
  return flat;
}

Value as_csr(const NDArray& values, const std::vector<int64_t>& flat, const Shape& shape) {
  std::vector<Scalar> columns;
  std::vector<Scalar> offsets;
  for (const int64_t index : flat) {
    offsets.resize(index / shape[1] + 1, columns.size());
    columns.emplace_back(index % shape[1]);
  }
  offsets.resize(shape[0] + 1, columns.size());
  const OpDecl& op = Registry::get().at("sparse_matrix");
  const auto vector_of = [](const std::vector<Scalar>& list) {
    return array_of_scalars(list, DType::Int64, {std::ssize(list)});
  };
  return run_op(op, {values, vector_of(columns), vector_of(offsets)},
                Attributes(op.attribute_specs, {{"shape", shape}, {"format", "csr"}}), {})
      .front();
}

}  // namespace

DType dtype_of(int64_t number) {
  if (const std::optional<DType> dtype = find_dtype(&DTypeInfo::onnx_code, number)) return *dtype;
  constexpr int64_t kComplex64 = 14;
  if (number == kComplex64 || number == kComplex64 + 1)
    fail(Status::Unsupported, "the type complex{}", number == kComplex64 ? 64 : 128);
  fail(Status::Unsupported, "the type number {}", number);
}

// The deepest nesting that any op takes is an optional sequence of maps.
void read_declared_type(const ndg_onnx_Value* declared, ValueInfo& info) {
  using enum Container::Kind;
  const ndg_onnx_Type* type = ndg_onnx_Value_type(declared);
  const auto enters = [&](const ndg_onnx_ElementType* (*field)(const ndg_onnx_Type*)) {
    const ndg_onnx_ElementType* outer = type != nullptr ? field(type) : nullptr;
    if (outer != nullptr) type = ndg_onnx_ElementType_element(outer);
    return outer != nullptr;
  };
  info.container.is_optional = enters(ndg_onnx_Type_option);
  info.container.kind = enters(ndg_onnx_Type_sequence) ? Sequence : Tensor;
  if (const ndg_onnx_MapType* map = type != nullptr ? ndg_onnx_Type_map(type) : nullptr) {
    info.container.kind = info.container.kind == Sequence ? MapSequence : Map;
    info.container.key_dtype = dtype_of(ndg_onnx_MapType_keys(map));
    type = ndg_onnx_MapType_values(map);
  }
  if (type == nullptr) return;
  if (ndg_onnx_Type_has_sparse(type) && info.container.kind == Tensor) {
    info.container.kind = SparseTensor;
    return read_tensor_type(ndg_onnx_Type_sparse(type), info);
  }
  if (ndg_onnx_Type_has_sequence(type) || ndg_onnx_Type_has_map(type) || ndg_onnx_Type_has_option(type) ||
      ndg_onnx_Type_has_sparse(type))
    fail(Status::Unsupported, "a container inside another, other than a sequence of maps");
  read_tensor_type(ndg_onnx_Type_tensor(type), info);
}

NDArray read_tensor(const ndg_onnx_Tensor* tensor, ModelFiles& model, bool is_table) {
  const DType dtype = dtype_of(ndg_onnx_Tensor_dtype(tensor));
  const auto sizes = each(ndg_onnx_Tensor_shape, tensor);
  const Shape shape(sizes.begin(), sizes.end());
  if (dtype == DType::Utf8) return from_list(each(ndg_onnx_Tensor_texts, tensor), dtype, shape);
  // In a list of integers, a type of six bits has one element in each, and narrower ones a packed byte.
  const int bits = info_of(dtype).bits;
  if (bits >= 8 || (bits == 6 && !each(ndg_onnx_Tensor_int32s, tensor).empty()))
    return read_whole_bytes(tensor, dtype, shape, model, is_table);
  const NDArray stream =
      read_whole_bytes(tensor, DType::UInt8, {stored_bytes(dtype, element_count(shape))}, model, false);
  return unpack_bits(ArrayAccess::read(stream).as<uint8_t>(), dtype, shape);
}

Value read_sparse_tensor(const ndg_onnx_SparseTensor* tensor, ModelFiles& model, bool wants_sparse) {
  // A tensor with fewer entries than this share of its elements draws on the model's allowance.
  constexpr int64_t kElementsForEntry = 1000;
  const ndg_onnx_Tensor* saved_values = ndg_onnx_SparseTensor_values(tensor);
  const ndg_onnx_Tensor* saved_indices = ndg_onnx_SparseTensor_indices(tensor);
  check_file(saved_values != nullptr, "it has no values");
  const NDArray values = read_tensor(saved_values, model);
  const auto sizes = each(ndg_onnx_SparseTensor_shape, tensor);
  const Shape shape(sizes.begin(), sizes.end());
  const std::vector<int64_t> flat = flat_indices(
      saved_indices != nullptr ? read_tensor(saved_indices, model) : NDArray(DType::Int64, {0}), values.count(), shape);
  const bool stays_sparse = wants_sparse && shape.size() == 2;
  const int64_t excess = (stays_sparse ? shape[0] : element_count(shape)) - kElementsForEntry * values.count();
  const int64_t width = stays_sparse ? static_cast<int64_t>(sizeof(Scalar)) : size_of(values.dtype());
  check_file(excess <= model.bytes_for_sparse / width,
             "{} values in the shape {} would take far more memory than the file does", values.count(), shape);
  model.bytes_for_sparse -= std::max<int64_t>(excess, 0) * width;
  if (stays_sparse) return as_csr(values.view({values.count()}, {1}), flat, shape);

  const NDArray array(values.dtype(), shape);
  const ArrayAccess from = ArrayAccess::read(values);
  const ArrayAccess to = ArrayAccess::write(array);
  const bool is_text = values.dtype() == DType::Utf8;
  if (!is_text) std::fill_n(to.data, to.count() * width, std::byte{0});
  for (int64_t i = 0; i < std::ssize(flat); ++i) {
    if (is_text) to.as<std::string>()[flat[i]] = from.as<std::string>()[i];
    if (!is_text) std::copy_n(from.data + i * width, width, to.data + flat[i] * width);
  }
  return array;
}

}  // namespace ndg::core::onnx
