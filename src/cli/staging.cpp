#include "cli/staging.h"

#include <cerrno>
#include <mutex>
#include <set>
#include <utility>

#include "cli/files.h"
#include "cli/npy/message.h"
#include "os/file.h"
#include "os/output.h"
#include "os/system.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

// What the process would leave behind if it ended now.
struct Unfinished {
  std::mutex mutex;
  std::set<fs::path> folders_in_use;
  std::vector<fs::path> new_folders;  // the innermost first
};

// Never freed, since a signal may come while the process exits.
Unfinished& unfinished() {
  static auto* const state = new Unfinished;
  return *state;
}

// The library's temporary files start with it too; see OutputFile.
std::string temporary_prefix() {
  return fmt::format(".ferrule-{}-", os::process_id());
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

void remove_all_of(Unfinished& state) {
  const std::string prefix = temporary_prefix();
  std::error_code error;
  for (const fs::path& folder : std::exchange(state.folders_in_use, {})) {
    for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
      if (!entry->path().filename().string().starts_with(prefix)) continue;
      // After a signal, the main thread may still be writing one more file into a staging folder.
      for (int tries = 0; tries < 10; ++tries) {
        if (fs::remove_all(entry->path(), error); !error) break;
      }
    }
  }
  for (const fs::path& folder : std::exchange(state.new_folders, {})) fs::remove(folder, error);
}

void copy_to_stream(const fs::path& from, const fs::path& stream) {
  const std::vector<std::byte> content = read_file(from);
  std::string_view rest(reinterpret_cast<const char*>(content.data()), content.size());
  const int descriptor = os::open_stream_for_writing(stream);
  int cause = descriptor < 0 ? errno : 0;
  while (cause == 0 && !rest.empty()) {
    const std::int64_t count = os::write_to_stream(descriptor, rest);
    if (count >= 0) rest.remove_prefix(static_cast<std::size_t>(count));
    if (count < 0 && errno != EINTR) cause = errno;
  }
  if (descriptor >= 0) os::close_file(descriptor);
  if (cause != 0) throw_file_error("write", stream, {cause, std::generic_category()});
}

}  // namespace

StagedFiles::StagedFiles(fs::path folder) : folder_(std::move(folder)) {
  if (folder_.empty()) return;
  const std::scoped_lock lock(unfinished().mutex);
  std::error_code error;
  for (fs::path absent = folder_;
       fs::symlink_status(absent, error).type() == fs::file_type::not_found && !absent.empty();
       absent = absent.parent_path()) {
    unfinished().new_folders.push_back(absent);
    if (!absent.has_relative_path()) break;
  }
  fs::create_directories(folder_, error);
  if (!error) return;
  remove_all_of(unfinished());
  throw_file_error("create the folder", folder_, error);
}

StagedFiles::~StagedFiles() {
  const std::scoped_lock lock(unfinished().mutex);
  remove_all_of(unfinished());
}

fs::path StagedFiles::staging_in(const fs::path& folder) {
  if (const auto found = stagings_.find(folder); found != stagings_.end()) return found->second;
  const std::scoped_lock lock(unfinished().mutex);
  unfinished().folders_in_use.insert(folder);
  std::error_code error;
  for (int serial = 0; !error; ++serial) {
    const fs::path staging = folder / fmt::format("{}{}", temporary_prefix(), serial);
    if (!fs::create_directory(staging, error)) continue;
    // The files get their permissions only when they are moved.
    fs::permissions(staging, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, error);
    return stagings_[folder] = staging;
  }
  throw_file_error("write in", folder, error);
}

fs::path StagedFiles::add(const fs::path& name) {
  const fs::path path = folder_ / name;
  const bool is_stream = os::is_stream(path);
  const fs::path destination = is_stream ? path : os::link_target(path);
  // Found out now, as commit() should not stop halfway.
  if (destination.empty()) {
    throw_file_error("write", path, std::make_error_code(std::errc::too_many_symbolic_link_levels));
  }
  if (std::error_code absent; fs::is_directory(destination, absent)) {
    throw_file_error("write", path, std::make_error_code(std::errc::is_a_directory));
  }
  const fs::path staging = staging_in(is_stream ? fs::temp_directory_path() : folder_of(destination));
  return files_.emplace_back(File{staging / name, destination, is_stream}).staged;
}

void StagedFiles::commit() {
  // Streams go first, since they may fail, and without the lock, since they may wait for a reader for ever.
  for (const File& file : files_) {
    if (file.is_stream) copy_to_stream(file.staged, file.destination);
  }
  const std::scoped_lock lock(unfinished().mutex);
  for (const File& file : files_) {
    if (file.is_stream) continue;
    os::copy_permissions(file.destination, file.staged);
    std::error_code error;
    fs::rename(file.staged, file.destination, error);
    if (error) throw_file_error("write", file.destination, error);
  }
  unfinished().new_folders.clear();
}

void expect_temporary_files(const fs::path& destination) {
  const std::scoped_lock lock(unfinished().mutex);
  unfinished().folders_in_use.insert(folder_of(os::link_target(destination)));
}

void remove_unfinished_files() {
  // It stays locked, so that the main thread starts nothing new.
  unfinished().mutex.lock();
  remove_all_of(unfinished());
}

}  // namespace ferrule::cli
