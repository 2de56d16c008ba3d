#include "formats/zip.h"

#include <miniz.h>

#include <chrono>
#include <optional>
#include <set>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

constexpr uint64_t kBestDeflateRatio = 1040;
constexpr std::string_view kUnreadable = "the ZIP archive is truncated or damaged";
constexpr std::string_view kUnwritable = "cannot make a ZIP archive";

// Ends the reader or writer.
struct OpenArchive : mz_zip_archive {
  OpenArchive() : mz_zip_archive{} {}
  ~OpenArchive() { mz_zip_end(this); }
  OpenArchive(const OpenArchive&) = delete;
  OpenArchive& operator=(const OpenArchive&) = delete;

  void check(mz_bool succeeded, std::string_view problem) {
    if (succeeded == MZ_FALSE)
      fail(Status::BadFile, "{}: {}", problem, mz_zip_get_error_string(mz_zip_get_last_error(this)));
  }

  std::string finish() {
    void* bytes = nullptr;
    size_t size = 0;
    check(mz_zip_writer_finalize_heap_archive(this, &bytes, &size), kUnwritable);
    const std::unique_ptr<void, decltype(&mz_free)> owner(bytes, mz_free);
    return {static_cast<const char*>(bytes), size};
  }
};

// miniz refuses a name that starts with a slash, which NumPy takes and PyTorch gives its values. Such an entry is added
// under a stand-in, and mended here in its own header and in the directory. No checksum covers a name.
struct Slashes {
  static constexpr size_t kNameInHeader = 30;
  static constexpr size_t kNameInDirectory = 46;
  static constexpr size_t kLengthsInDirectory = 28;  // They are those of the name, the extra fields and the comment.

  static std::string stand_in(const std::string& name) { return name.starts_with('/') ? "_" + name.substr(1) : name; }

  void restore(std::string& archive, size_t directory) const {
    const auto length_at = [&](size_t at) -> size_t {
      return static_cast<uint8_t>(archive[at]) | static_cast<uint8_t>(archive[at + 1]) << 8;
    };
    for (const std::optional<size_t>& header : headers) {
      if (header) archive[*header + kNameInHeader] = archive[directory + kNameInDirectory] = '/';
      const size_t lengths = directory + kLengthsInDirectory;
      directory += kNameInDirectory + length_at(lengths) + length_at(lengths + 2) + length_at(lengths + 4);
    }
  }

  std::vector<std::optional<size_t>> headers;  // An entry with a stand-in has its offset here.
};

}  // namespace

struct ZipReader::Archive : OpenArchive {
  mz_zip_archive_file_stat describe(size_t entry) {
    mz_zip_archive_file_stat description;
    check(mz_zip_reader_file_stat(this, entry, &description), kUnreadable);
    return description;
  }

  // A description holds only the start of a long name.
  std::string name_of(size_t entry) {
    std::vector<char> name(mz_zip_reader_get_filename(this, entry, nullptr, 0) + 1);
    mz_zip_reader_get_filename(this, entry, name.data(), name.size());
    return name.data();
  }
};

ZipReader::ZipReader(std::string_view bytes) : archive_(std::make_unique<Archive>()) {
  archive_->check(mz_zip_reader_init_mem(archive_.get(), bytes.data(), bytes.size(), 0), kUnreadable);
  // Entries that share their bytes could make a small archive into any amount.
  uint64_t bytes_left = bytes.size();
  for (size_t entry = 0; entry < mz_zip_reader_get_num_files(archive_.get()); ++entry) {
    const mz_zip_archive_file_stat description = archive_->describe(entry);
    if (description.m_comp_size > bytes_left) fail(Status::BadFile, "{}: its entries overlap", kUnreadable);
    if (description.m_uncomp_size / kBestDeflateRatio > description.m_comp_size) {
      fail(Status::BadFile, "{}: an entry claims {} bytes, more than it could hold", kUnreadable,
           description.m_uncomp_size);
    }
    bytes_left -= description.m_comp_size;
    names_.push_back(archive_->name_of(entry));
  }
}

ZipReader::~ZipReader() = default;

std::string ZipReader::read(size_t entry) const {
  const uint64_t size = archive_->describe(entry).m_uncomp_size;
  std::string contents(size, '\0');
  archive_->check(mz_zip_reader_extract_to_mem(archive_.get(), entry, contents.data(), size, 0), kUnreadable);
  return contents;
}

uint64_t ZipReader::size_of(size_t entry) const { return archive_->describe(entry).m_uncomp_size; }

int ZipReader::month_of(size_t entry) const {
  const auto written = std::chrono::system_clock::from_time_t(archive_->describe(entry).m_time);
  const std::chrono::year_month_day day(std::chrono::floor<std::chrono::days>(written));
  return static_cast<int>(day.year()) * 100 + static_cast<int>(static_cast<unsigned>(day.month()));
}

// miniz writes an entry's sizes after its bytes, which Java allows only if they are deflated.
std::string ZipReader::copy_with(const std::vector<size_t>& kept, const ZipEntries& added) const {
  OpenArchive archive;
  archive.check(mz_zip_writer_init_heap_v2(&archive, 0, 0,
                                           mz_zip_is_zip64(archive_.get()) != MZ_FALSE ? MZ_ZIP_FLAG_WRITE_ZIP64 : 0),
                kUnwritable);
  for (const auto& [name, contents] : added)
    archive.check(mz_zip_writer_add_mem(&archive, name.c_str(), contents.data(), contents.size(), MZ_BEST_SPEED),
                  kUnwritable);
  for (const size_t entry : kept)
    archive.check(mz_zip_writer_add_from_zip_reader(&archive, archive_.get(), entry), kUnreadable);
  return archive.finish();
}

std::string make_zip(const ZipEntries& entries) {
  OpenArchive archive;
  archive.check(mz_zip_writer_init_heap_v2(&archive, 0, 0, MZ_ZIP_FLAG_WRITE_ZIP64), kUnwritable);
  Slashes slashes;
  std::set<std::string_view> names;
  for (const auto& [name, contents] : entries) {
    require(names.insert(name).second, "{}: two entries are named '{}'", kUnwritable, name);
    require(name.size() <= UINT16_MAX && name.find('\0') == std::string::npos, "{} with the entry {:?}", kUnwritable,
            name);
    slashes.headers.push_back(name.starts_with('/') ? std::optional<size_t>(archive.m_archive_size) : std::nullopt);
    archive.check(mz_zip_writer_add_mem(&archive, Slashes::stand_in(name).c_str(), contents.data(), contents.size(),
                                        MZ_NO_COMPRESSION),
                  fmt::format("{} with the entry '{}'", kUnwritable, name));
  }
  const size_t directory = archive.m_archive_size;
  std::string whole = archive.finish();
  slashes.restore(whole, directory);
  return whole;
}

}  // namespace ndg::core
