#include "formats/zip.h"

#include <libdeflate.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <set>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

constexpr std::string_view kHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kIsEncrypted = 1;
constexpr uint16_t kHasUtf8Name = 1 << 11;
constexpr uint16_t kZip64Field = 1;
constexpr uint32_t kSeeZip64 = UINT32_MAX;
constexpr int kFirstYear = 1980;

constexpr uint64_t kBestDeflateRatio = 1040;

void check_archive(bool is_whole, std::string_view problem) {
  if (!is_whole) fail(Status::BadFile, "the ZIP archive is truncated or damaged: {}", problem);
}

uint32_t checksum_of(std::string_view bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); }

// Numbers are little-endian, as on every supported CPU.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, uint64_t offset = 0) : rest_(bytes) { take(offset); }

  bool has(size_t count) const { return rest_.size() >= count; }
  std::string_view take(uint64_t count) {
    check_archive(has(count), "a part of it lies past its end");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  template <typename T>
  T next() {
    T number = 0;
    const std::string_view bytes = take(sizeof number);
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }
  void expect(std::string_view signature) { check_archive(take(signature.size()) == signature, "a header is wrong"); }

 private:
  std::string_view rest_;
};

template <typename... Numbers>
void append(std::string& bytes, Numbers... numbers) {
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
}

// A comment may follow the end record, and ZIP64's own records come before it.
std::string_view find_directory(std::string_view bytes) {
  const size_t end = bytes.size() >= kEndBytes ? bytes.rfind(kEnd, bytes.size() - kEndBytes) : std::string_view::npos;
  check_archive(end != std::string_view::npos, "it has no directory");
  Cursor record(bytes, end + 12);
  uint64_t size = record.next<uint32_t>();
  uint64_t offset = record.next<uint32_t>();
  if (end >= kLocatorBytes && bytes.substr(end - kLocatorBytes).starts_with(kZip64Locator)) {
    record = Cursor(bytes, Cursor(bytes, end - kLocatorBytes + 8).next<uint64_t>());
    record.expect(kZip64End);
    record.take(36);
    size = record.next<uint64_t>();
    offset = record.next<uint64_t>();
  }
  return Cursor(bytes, offset).take(size);
}

// ZIP64's field has only the numbers that did not fit in 32 bits.
void read_extra_fields(Cursor fields, ZipRecord& record) {
  while (fields.has(4)) {
    const auto kind = fields.next<uint16_t>();
    Cursor field(fields.take(fields.next<uint16_t>()));
    for (uint64_t* number : {&record.size, &record.packed_size, &record.header_offset}) {
      if (kind == kZip64Field && *number == kSeeZip64) *number = field.next<uint64_t>();
    }
  }
}

std::pair<std::string_view, ZipRecord> read_entry(Cursor& directory) {
  directory.expect(kDirectoryEntry);
  directory.take(4);  // These are the versions that wrote it and that can read it.
  ZipRecord record{.flags = directory.next<uint16_t>(),
                   .method = directory.next<uint16_t>(),
                   .time = directory.next<uint32_t>(),
                   .checksum = directory.next<uint32_t>(),
                   .packed_size = directory.next<uint32_t>(),
                   .size = directory.next<uint32_t>()};
  const auto name_size = directory.next<uint16_t>();
  const auto fields_size = directory.next<uint16_t>();
  const auto comment_size = directory.next<uint16_t>();
  directory.take(8);  // These are its disk and its attributes.
  record.header_offset = directory.next<uint32_t>();
  const std::string_view name = directory.take(name_size);
  read_extra_fields(Cursor(directory.take(fields_size)), record);
  directory.take(comment_size);
  return {name, record};
}

std::string inflate(std::string_view packed, uint64_t size) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!state) throw std::bad_alloc();
  std::string contents(size, '\0');
  check_archive(libdeflate_deflate_decompress(state.get(), packed.data(), packed.size(), contents.data(), size,
                                              nullptr) == LIBDEFLATE_SUCCESS,
                "an entry cannot be inflated");
  return contents;
}

std::string deflate(std::string_view contents) {
  constexpr int kFastest = 1;
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> state(
      libdeflate_alloc_compressor(kFastest), libdeflate_free_compressor);
  if (!state) throw std::bad_alloc();
  std::string packed(libdeflate_deflate_compress_bound(state.get(), contents.size()), '\0');
  packed.resize(
      libdeflate_deflate_compress(state.get(), contents.data(), contents.size(), packed.data(), packed.size()));
  return packed;
}

uint32_t dos_time_now() {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const auto midnight = std::chrono::floor<std::chrono::days>(now);
  const std::chrono::year_month_day day(midnight);
  const std::chrono::hh_mm_ss time(now - midnight);
  const uint32_t date = (static_cast<int>(day.year()) - kFirstYear) << 9 | static_cast<unsigned>(day.month()) << 5 |
                        static_cast<unsigned>(day.day());
  return date << 16 | time.hours().count() << 11 | time.minutes().count() << 5 | time.seconds().count() / 2;
}

// Each header has its entry's sizes, so that the archive can be read as a stream.
class ZipWriter {
 public:
  void add(std::string_view name, std::string_view contents, uint16_t method) {
    const ZipRecord record{kHasUtf8Name, method, dos_time_now(), checksum_of(contents), 0, contents.size()};
    method == kDeflated ? add(name, record, deflate(contents)) : add(name, record, contents);
  }

  void add(std::string_view name, const ZipRecord& record, std::string_view packed) {
    const uint64_t offset = archive_.size();
    const bool is_large = std::max({record.size, uint64_t{packed.size()}, offset}) >= kSeeZip64;
    const auto shown = [&](uint64_t number) { return is_large ? kSeeZip64 : static_cast<uint32_t>(number); };
    const uint16_t version = is_large ? kZip64Version : kDeflateVersion;
    std::string field;
    if (is_large) append(field, kZip64Field, uint16_t{24}, record.size, uint64_t{packed.size()}, offset);
    std::string facts;
    append(facts, version, static_cast<uint16_t>(record.flags & (kHasUtf8Name | kIsEncrypted)), record.method,
           record.time, record.checksum, shown(packed.size()), shown(record.size), static_cast<uint16_t>(name.size()),
           static_cast<uint16_t>(field.size()));
    archive_.append(kHeader).append(facts).append(name).append(field).append(packed);
    append(directory_.append(kDirectoryEntry), version);
    // It has no comment, disk or attributes.
    append(directory_.append(facts).append(10, '\0'), shown(offset));
    directory_.append(name).append(field);
    ++count_;
  }

  std::string finish() && {
    const uint64_t offset = archive_.size();
    const uint64_t size = directory_.size();
    archive_ += directory_;
    if (count_ >= UINT16_MAX || offset + size >= kSeeZip64) {
      constexpr uint64_t kBytesThatFollow = 44;
      append(archive_.append(kZip64End), kBytesThatFollow, kZip64Version, kZip64Version, kFirstDisk, kFirstDisk, count_,
             count_, size, offset);
      append(archive_.append(kZip64Locator), kFirstDisk, offset + size, uint32_t{1});
    }
    const auto count = clamped<uint16_t>(count_);
    append(archive_.append(kEnd), kFirstDisk, count, count, clamped<uint32_t>(size), clamped<uint32_t>(offset),
           uint16_t{0});
    return std::move(archive_);
  }

 private:
  static constexpr uint16_t kDeflateVersion = 20;
  static constexpr uint16_t kZip64Version = 45;
  static constexpr uint32_t kFirstDisk = 0;

  template <typename T>
  static T clamped(uint64_t number) {
    return static_cast<T>(std::min<uint64_t>(number, std::numeric_limits<T>::max()));
  }

  std::string archive_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace

ZipReader::ZipReader(std::string_view bytes) : bytes_(bytes) {
  // Entries that share their bytes could make a small archive into any amount.
  uint64_t bytes_left = bytes.size();
  for (Cursor directory(find_directory(bytes)); directory.has(1);) {
    const auto [name, record] = read_entry(directory);
    check_archive(record.packed_size <= bytes_left, "its entries overlap");
    if (record.size / kBestDeflateRatio > record.packed_size)
      check_archive(false, fmt::format("an entry claims {} bytes, more than it could hold", record.size));
    bytes_left -= record.packed_size;
    names_.emplace_back(name);
    records_.push_back(record);
  }
}

std::string_view ZipReader::packed_bytes(size_t entry) const {
  Cursor header(bytes_, records_.at(entry).header_offset);
  header.expect(kHeader);
  header.take(22);  // The directory has these facts too, and a writer that streams leaves them out here.
  const auto name_size = header.next<uint16_t>();
  header.take(name_size + header.next<uint16_t>());
  return header.take(records_[entry].packed_size);
}

std::string ZipReader::read(size_t entry) const {
  const ZipRecord& record = records_.at(entry);
  if ((record.flags & kIsEncrypted) != 0) fail(Status::BadFile, "the ZIP entry {:?} is encrypted", names_[entry]);
  if (record.method != kStored && record.method != kDeflated) {
    fail(Status::BadFile, "the ZIP entry {:?} is compressed by method {}, and only Deflate can be read", names_[entry],
         record.method);
  }
  const std::string_view packed = packed_bytes(entry);
  std::string contents =
      record.method == kDeflated && !packed.empty() ? inflate(packed, record.size) : std::string(packed);
  check_archive(contents.size() == record.size && checksum_of(contents) == record.checksum, "a checksum is wrong");
  return contents;
}

int ZipReader::month_of(size_t entry) const {
  const auto date = static_cast<int>(records_.at(entry).time >> 16);
  return (kFirstYear + (date >> 9)) * 100 + (date >> 5 & 15);
}

std::string ZipReader::copy_with(const std::vector<size_t>& kept, const ZipEntries& added) const {
  ZipWriter archive;
  for (const auto& [name, contents] : added) archive.add(name, contents, kDeflated);
  for (const size_t entry : kept) archive.add(names_[entry], records_[entry], packed_bytes(entry));
  return std::move(archive).finish();
}

std::string make_zip(const ZipEntries& entries) {
  constexpr std::string_view kUnwritable = "cannot make a ZIP archive";
  ZipWriter archive;
  std::set<std::string_view> names;
  for (const auto& [name, contents] : entries) {
    require(names.insert(name).second, "{}: two entries are named '{}'", kUnwritable, name);
    require(name.size() <= UINT16_MAX && name.find('\0') == std::string::npos, "{} with the entry {:?}", kUnwritable,
            name);
    archive.add(name, contents, kStored);
  }
  return std::move(archive).finish();
}

}  // namespace ndg::core
