#include "formats/zip.h"

#include <miniz.h>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

constexpr uint64_t kBestDeflateRatio = 1040;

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
};

constexpr std::string_view kUnreadable = "the ZIP archive is truncated or damaged";

}  // namespace

struct ZipReader::Archive : OpenArchive {
  mz_zip_archive_file_stat describe(size_t entry) {
    mz_zip_archive_file_stat description;
    check(mz_zip_reader_file_stat(this, entry, &description), kUnreadable);
    return description;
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
    names_.emplace_back(description.m_filename);
  }
}

ZipReader::~ZipReader() = default;

std::string ZipReader::read(size_t entry) const {
  const uint64_t size = archive_->describe(entry).m_uncomp_size;
  std::string contents(size, '\0');
  archive_->check(mz_zip_reader_extract_to_mem(archive_.get(), entry, contents.data(), size, 0), kUnreadable);
  return contents;
}

std::string make_zip(const std::vector<std::pair<std::string, std::string>>& entries) {
  constexpr std::string_view kUnwritable = "cannot make a ZIP archive";
  OpenArchive archive;
  archive.check(mz_zip_writer_init_heap_v2(&archive, 0, 0, MZ_ZIP_FLAG_WRITE_ZIP64), kUnwritable);
  for (const auto& [name, contents] : entries) {
    archive.check(mz_zip_writer_add_mem(&archive, name.c_str(), contents.data(), contents.size(), MZ_NO_COMPRESSION),
                  fmt::format("{} with the entry '{}'", kUnwritable, name));
  }
  void* bytes = nullptr;
  size_t size = 0;
  archive.check(mz_zip_writer_finalize_heap_archive(&archive, &bytes, &size), kUnwritable);
  const std::unique_ptr<void, decltype(&mz_free)> owner(bytes, mz_free);
  return {static_cast<const char*>(bytes), size};
}

}  // namespace ndg::core
