#include "cli/npz.h"

#include <zip.h>

#include <deque>
#include <memory>
#include <tuple>

#include "cli/npy/message.h"
#include "cli/npy/npy.h"

namespace ferrule::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

struct Release {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* entry) const { zip_fclose(entry); }
  void operator()(zip_source_t* source) const { zip_source_free(source); }
};
template <class T>
using Owned = std::unique_ptr<T, Release>;

// Consumes the error.
std::string describe(zip_error_t& error) {
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

Owned<zip_t> open_archive(std::span<const std::byte> bytes) {
  zip_error_t error;
  zip_error_init(&error);
  Owned<zip_source_t> source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error));
  Owned<zip_t> archive(source ? zip_open_from_source(source.get(), ZIP_RDONLY, &error) : nullptr);
  if (!archive) refuse("the archive is truncated or damaged ({})", describe(error));
  std::ignore = source.release();  // the archive has taken it
  return archive;
}

// Grows with what is really there, as the size in the archive's directory may lie.
std::vector<std::byte> read_entry(zip_t* archive, zip_int64_t index) {
  const Owned<zip_file_t> entry(zip_fopen_index(archive, index, 0));
  if (!entry) refuse("it cannot be unpacked ({})", zip_strerror(archive));
  std::vector<std::byte> bytes;
  std::vector<std::byte> block(1 << 16);
  while (const zip_int64_t count = zip_fread(entry.get(), block.data(), block.size())) {
    if (count < 0) refuse("it is damaged ({})", zip_file_strerror(entry.get()));
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  }
  return bytes;
}

}  // namespace

bool starts_like_npz(std::span<const std::byte> bytes) {
  return bytes.size() >= 2 && bytes[0] == std::byte{'P'} && bytes[1] == std::byte{'K'};
}

std::vector<NamedValue> parse_npz(std::span<const std::byte> bytes) {
  const Owned<zip_t> archive = open_archive(bytes);
  std::vector<NamedValue> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry_name = zip_get_name(archive.get(), index, 0);
    std::string_view name = entry_name == nullptr ? "" : entry_name;
    // macOS's archiver adds a twin of each file under __MACOSX.
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    name.remove_suffix(kSuffix.size());
    try {
      arrays.push_back({std::string(name), parse_npy(read_entry(archive.get(), index))});
    } catch (const ArgumentError& error) {
      refuse("array {}: {}", quote(name), error.what());
    }
  }
  if (arrays.empty()) refuse("it is a zip archive without NumPy arrays; save them with numpy.savez");
  return arrays;
}

void write_npz(const std::filesystem::path& path, const std::vector<NamedValue>& arrays) {
  const auto fail = [&](std::string_view cause) {
    throw FileError(ErrorCode::FileAccess, fmt::format("cannot write {}: {}", quote(path.filename().string()), cause));
  };
  std::deque<std::string> files;  // libzip reads them when the archive is closed
  int code = 0;
  Owned<zip_t> archive(zip_open(path.string().c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code));
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    fail(describe(error));
  }
  for (const NamedValue& array : arrays) {
    const std::string& file = files.emplace_back(to_npy(array.value.tensor()));
    const std::string name = array.name + std::string(kSuffix);
    Owned<zip_source_t> source(zip_source_buffer(archive.get(), file.data(), file.size(), 0));
    const zip_int64_t index = source ? zip_file_add(archive.get(), name.c_str(), source.get(), ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0) fail(zip_strerror(archive.get()));
    std::ignore = source.release();
    // Like numpy.savez: floats hardly compress, and trying is slow.
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0) fail(zip_strerror(archive.get()));
  std::ignore = archive.release();
}

}  // namespace ferrule::cli
