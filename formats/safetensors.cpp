#include "formats/safetensors.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <set>

#include "formats/identify.h"
#include "formats/packed_bits.h"
#include "formats/raw_array.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/json.h"
#include "libnd4j/platform/files.h"

namespace ndg::core {
namespace {

using Json = nlohmann::json;

// The format's own library sets this limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr std::string_view kNotes = "__metadata__";

// The result is empty for a dtype that the format lacks.
std::string_view saved_name(DType dtype) {
  switch (dtype) {
    case DType::Float8E4M3: return "F8_E4M3";
    case DType::Float8E4M3UZ: return "F8_E4M3FNUZ";
    case DType::Float8E5M2: return "F8_E5M2";
    case DType::Float8E5M2UZ: return "F8_E5M2FNUZ";
    case DType::Float8E8M0: return "F8_E8M0";
    case DType::Float4E2M1: return "F4";
    case DType::Bool: return "BOOL";
    case DType::Int8: return "I8";
    case DType::Int16: return "I16";
    case DType::Int32: return "I32";
    case DType::Int64: return "I64";
    case DType::UInt8: return "U8";
    case DType::UInt16: return "U16";
    case DType::UInt32: return "U32";
    case DType::UInt64: return "U64";
    case DType::Float16: return "F16";
    case DType::BFloat16: return "BF16";
    case DType::Float32: return "F32";
    case DType::Float64: return "F64";
    case DType::Float6E2M3:
    case DType::Float6E3M2:
    case DType::Int4:
    case DType::UInt4:
    case DType::Int2:
    case DType::UInt2:
    case DType::Utf8: break;
  }
  return {};
}

// Four-bit floats lie two to a byte, the first in the low bits.
bool is_paired(DType dtype) { return info_of(dtype).bits == 4; }

int64_t saved_bytes(DType dtype, const Shape& shape) {
  const int64_t count = element_count(shape);
  require(!is_paired(dtype) || count % 2 == 0, "expected an even number of {} elements, got {}", dtype, count);
  return is_paired(dtype) ? count / 2 : count * size_of(dtype);
}

uint64_t header_length(std::string_view bytes) {
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  return length;
}

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  int64_t begin;
  int64_t end;
};

Shape sizes_in(const Json& description, const char* key) {
  const auto found = description.find(key);
  const auto is_size = [](const Json& each) { return each.is_number_unsigned() && each.get<int64_t>() >= 0; };
  if (found == description.end() || !found->is_array() || !std::ranges::all_of(*found, is_size))
    fail(Status::BadFile, "expected '{}' to be a list of sizes", key);
  return {found->begin(), found->end()};
}

Entry entry_of(const std::string& name, const Json& description) {
  const auto saved = description.find("dtype");
  if (saved == description.end() || !saved->is_string()) fail(Status::BadFile, "expected 'dtype' to be a string");
  const auto& code = saved->get_ref<const std::string&>();
  const auto* const dtype = std::ranges::find(kAllDTypes, code, saved_name);
  if (code.empty() || dtype == kAllDTypes.end()) fail(Status::Unsupported, "the dtype {:?} is not supported", code);
  const Shape shape = sizes_in(description, "shape");
  const Shape offsets = sizes_in(description, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != saved_bytes(*dtype, shape)) {
    fail(Status::BadFile, "expected offsets {} bytes apart for {}{}, got {}", saved_bytes(*dtype, shape), *dtype, shape,
         offsets);
  }
  return {name, *dtype, shape, offsets[0], offsets[1]};
}

std::vector<Entry> entries_in(std::string_view text) {
  // A header nests three deep. The parser would keep the last of two entries with one name, and so lose the other.
  std::set<std::string> names;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > 3) fail(Status::BadFile, "the safetensors header is damaged: it nests too deeply");
    if (depth == 1 && event == Json::parse_event_t::key && !names.insert(parsed.get<std::string>()).second)
      fail(Status::BadFile, "two arrays have the name {}", parsed.dump());
    return true;
  };
  const Json header = Json::parse(text, check, false);
  if (!header.is_object()) fail(Status::BadFile, "the safetensors header is damaged: it is not a JSON object");
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == kNotes) continue;
    entries.push_back(with_context([&] { return fmt::format("array '{}'", item.key()); },
                                   [&] { return entry_of(item.key(), item.value()); }));
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  return entries;
}

// Arrays that overlapped would let a small file take any amount of memory.
void check_tiling(const std::vector<Entry>& entries, int64_t size) {
  int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end)
      fail(Status::BadFile, "array '{}': expected its elements to begin at {}, got {}", entry.name, end, entry.begin);
    end = entry.end;
  }
  if (end != size) {
    fail(Status::BadFile, "the file is {}: its arrays take {} bytes, and there are {}",
         end > size ? "truncated" : "too long", end, size);
  }
}

NDArray array_of(const Entry& entry, std::string_view saved) {
  if (!is_paired(entry.dtype))
    return array_from_bytes(saved, std::endian::little, entry.dtype, entry.shape, all_axes(std::ssize(entry.shape)));
  return unpack_bits(reinterpret_cast<const uint8_t*>(saved.data()), entry.dtype, entry.shape);
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > kLengthBytes && bytes[kLengthBytes] == '{' && header_length(bytes) <= UINT32_MAX;
}

NamedValues read_safetensors(std::string&& bytes) {
  if (!is_safetensors(bytes))
    fail(Status::BadFile, "expected a safetensors file, got {}", identify(bytes).value_or("something else"));
  const uint64_t length = header_length(bytes);
  if (length > kMaxHeaderBytes)
    fail(Status::Unsupported, "expected a header of at most {} bytes, got {}", kMaxHeaderBytes, length);
  if (kLengthBytes + length > bytes.size()) fail(Status::BadFile, "the safetensors header is truncated");
  const std::vector<Entry> entries = entries_in(std::string_view(bytes).substr(kLengthBytes, length));
  const std::string_view data = std::string_view(bytes).substr(kLengthBytes + length);
  check_tiling(entries, std::ssize(data));

  NamedValues arrays;
  for (const Entry& entry : entries) {
    const std::string_view saved = data.substr(entry.begin, entry.end - entry.begin);
    arrays.emplace_back(entry.name, array_of(entry, saved));
    discard_pages(saved);
  }
  return arrays;
}

void write_safetensors(const Path& path, const NamedValues& arrays) {
  // The widest elements go first, so that each array is aligned for a reader that maps the file.
  NamedValues ordered = arrays;
  for (const auto& [name, value] : ordered) {
    require(value.is_dense(), "array '{}': expected an array, got {}", name, value.describe_kind());
    require(!saved_name(value.dtype()).empty(), "array '{}': safetensors cannot hold {}", name, value.dtype());
  }
  std::ranges::stable_sort(ordered, std::greater(), [](const auto& each) { return size_of(each.second.dtype()); });

  Json header = Json::object();
  std::deque<ArrayAccess> held;
  std::vector<std::string_view> pieces(2);
  int64_t end = 0;
  for (const auto& [name, value] : ordered) {
    require(name != kNotes && !header.contains(name), "array '{}': the name is taken", name);
    const NDArray& array = value.dense();
    const Shape shape = array.shape();
    const int64_t size = saved_bytes(array.dtype(), shape);
    header[name] = {{"dtype", saved_name(array.dtype())},
                    {"shape", std::vector(shape.begin(), shape.end())},
                    {"data_offsets", {end, end + size}}};
    held.push_back(ArrayAccess::read(pack_bits(array)));
    pieces.emplace_back(held.back().as<char>(), size);
    end += size;
  }
  // transformers refuses a file that does not name one of its frameworks.
  header[kNotes] = {{"format", "pt"}};
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error& error) {
    fail(Status::InvalidArgument, "expected names in UTF-8: {}", error.what());
  }
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');
  const uint64_t length = text.size();
  require(length <= kMaxHeaderBytes, "expected a header of at most {} bytes, got {}", kMaxHeaderBytes, length);
  pieces[0] = {reinterpret_cast<const char*>(&length), kLengthBytes};
  pieces[1] = text;
  write_file(path, pieces);
}

}  // namespace ndg::core
