#include "formats/npy.h"

#include <boost/locale/encoding_utf.hpp>
#include <charconv>

#include "formats/identify.h"
#include "formats/raw_array.h"
#include "formats/scipy_npz.h"
#include "formats/zip.h"
#include "graph/eager/dispatch.h"

namespace ndg::core {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

// The header is a Python dictionary. This is the text of one value in it, from between its delimiters.
std::string_view field(std::string_view header, std::string_view key, std::string_view openers,
                       std::string_view closers) {
  const size_t name = header.find(key);
  const size_t open = header.find_first_of(openers, header.find(':', name));
  const size_t close = open == std::string_view::npos ? open : header.find_first_of(closers, open + 1);
  if (close == std::string_view::npos) fail(Status::BadFile, "the .npy header is damaged: it has no {}", key);
  return header.substr(open + 1, close - open - 1);
}

Shape parse_sizes(std::string_view text) {
  Shape sizes;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), sizes.emplace_back());
    if (error != std::errc()) fail(Status::BadFile, "the .npy header is damaged: '{}' is not a list of sizes", text);
    at = end - text.data();
  }
  return sizes;
}

// Between UTF-8 and UTF-32. What is neither would otherwise be left out.
template <typename To, typename From>
std::basic_string<To> recoded(const std::basic_string<From>& text, size_t element) {
  namespace conv = boost::locale::conv;
  try {
    return conv::utf_to_utf<To>(text, conv::stop);
  } catch (const conv::conversion_error&) {
    if constexpr (sizeof(From) == 1)
      fail(Status::Unsupported, "element {}: expected text in UTF-8, got {:?}", element, text);
    fail(Status::Unsupported, "element {}: expected Unicode text, got a surrogate or a code past U+10FFFF", element);
  }
}

// Each element is `length` characters of type Character, padded with zeros.
template <typename Character>
NDArray read_text(std::string_view data, std::endian byte_order, int64_t length, const Shape& shape,
                  const Axes& order) {
  const int64_t count = element_count(shape);
  require(length > 0, "text of width {} is not supported", length);
  const NDArray characters = array_from_bytes(data, byte_order, sizeof(Character) == 1 ? DType::UInt8 : DType::UInt32,
                                              {count, length}, {0, 1});
  NDArray array(DType::Utf8, shape, Device::cpu(), order);
  const ArrayAccess from = ArrayAccess::read(characters);
  const ArrayAccess to = ArrayAccess::write(array);
  for (int64_t i = 0; i < count; ++i) {
    std::basic_string<Character> element(from.as<Character>() + i * length, length);
    element.erase(element.find_last_not_of(Character{0}) + 1);
    to.as<std::string>()[i] = recoded<char>(element, i);
  }
  return array;
}

std::string with_header(std::string_view code, const Shape& shape, std::string_view data) {
  const char byte_order = code[0] != 'U' && code.substr(1) == "1" ? '|' : '<';
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", byte_order, code,
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  constexpr size_t kPrefix = kMagic.size() + 4;
  header.resize((kPrefix + header.size() + kHeaderAlignment) / kHeaderAlignment * kHeaderAlignment - kPrefix, ' ');
  header.back() = '\n';
  const std::array version_and_length = {'\1', '\0', static_cast<char>(header.size()),
                                         static_cast<char>(header.size() >> 8)};
  return std::string(kMagic).append(version_and_length.data(), version_and_length.size()).append(header).append(data);
}

}  // namespace

NDArray read_npy(std::string_view bytes) {
  if (!is_npy(bytes))
    fail(Status::BadFile, "expected a NumPy .npy file, got {}", identify(bytes).value_or("something else"));
  const size_t start = kMagic.size() + (bytes.size() > kMagic.size() && bytes[kMagic.size()] == 1 ? 4 : 6);
  size_t length = 0;
  for (size_t at = std::min(start, bytes.size()); at > kMagic.size() + 2; --at)
    length = length << 8 | static_cast<uint8_t>(bytes[at - 1]);
  if (bytes.size() < start + length) fail(Status::BadFile, "the .npy header is truncated");
  const std::string_view header = bytes.substr(start, length);
  const std::string_view data = bytes.substr(start + length);

  const Shape shape = parse_sizes(field(header, "shape", "(", ")"));
  element_count(shape);
  Axes order = all_axes(std::ssize(shape));
  if (field(header, "fortran_order", ":", ",}").find("True") != std::string_view::npos) std::ranges::reverse(order);
  if (header.find('[') != std::string_view::npos) fail(Status::Unsupported, "arrays of records are not supported");
  const std::string_view description = field(header, "descr", "'\"", "'\"");
  const std::endian byte_order = description.starts_with('>') ? std::endian::big : std::endian::little;
  const std::string_view code = description.substr(std::min(description.find_first_not_of("<>|="), description.size()));

  if (const std::optional<DType> dtype = find_dtype(&DTypeInfo::numpy_code, code); dtype && dtype != DType::Utf8)
    return array_from_bytes(data, byte_order, *dtype, shape, order);
  const Shape width = code.starts_with('U') || code.starts_with('S') ? parse_sizes(code.substr(1)) : Shape();
  if (width.size() != 1) {
    fail(Status::Unsupported, "the NumPy type '{}'{} is not supported", description,
         code == "O" ? " (pickled Python objects)" : "");
  }
  return code[0] == 'U' ? read_text<char32_t>(data, byte_order, width[0], shape, order)
                        : read_text<char>(data, byte_order, width[0], shape, order);
}

NamedValues read_npz(std::string_view bytes) {
  if (!is_zip(bytes))
    fail(Status::BadFile, "expected a NumPy .npz archive, got {}", identify(bytes).value_or("something else"));
  const ZipReader archive(bytes);
  NamedValues arrays;
  for (size_t entry = 0; entry < archive.names().size(); ++entry) {
    std::string name = archive.names()[entry];
    // Zipping by hand adds entries for folders, and on macOS for Finder's notes.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    const NDArray array =
        with_context([&] { return fmt::format("entry '{}'", name); }, [&] { return read_npy(archive.read(entry)); });
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    arrays.emplace_back(std::move(name), array);
  }
  return with_sparse_matrices_joined(std::move(arrays));
}

std::string write_npy(const NDArray& array) {
  require(!is_storage_only(array.dtype()), "NumPy's files cannot hold {}; cast the array first", array.dtype());
  const ArrayAccess dense = ArrayAccess::read(in_c_order(array));
  if (array.dtype() != DType::Utf8) {
    return with_header(info_of(array.dtype()).numpy_code, dense.shape,
                       {dense.as<char>(), static_cast<size_t>(dense.count() * size_of(dense.dtype))});
  }
  std::vector<std::u32string> elements;
  size_t length = 1;
  for (const std::string& text : std::span(dense.as<std::string>(), dense.count())) {
    require(!text.ends_with('\0'), "element {}: NumPy would take the last byte of {:?} for padding", elements.size(),
            text);
    length = std::max(length, elements.emplace_back(recoded<char32_t>(text, elements.size())).size());
  }
  std::u32string padded;
  for (const std::u32string& element : elements) padded.append(element).append(length - element.size(), 0);
  return with_header(fmt::format("U{}", length), dense.shape,
                     {reinterpret_cast<const char*>(padded.data()), padded.size() * sizeof(char32_t)});
}

std::string write_npz(const NamedValues& arrays) {
  std::vector<std::pair<std::string, std::string>> entries;
  for (const auto& [name, value] : with_sparse_matrices_in_parts(arrays))
    entries.emplace_back(name + ".npy", write_npy(value.dense()));
  return make_zip(entries);
}

}  // namespace ndg::core
