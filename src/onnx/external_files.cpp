#include "onnx/external_files.h"

#include <algorithm>

#include "os/file.h"

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

}  // namespace

ExternalFiles ExternalFiles::in_folder(const fs::path& folder) {
  return {folder, {}};
}

ExternalFiles ExternalFiles::beside(const fs::path& file) {
  return {file.has_parent_path() ? file.parent_path() : ".", os::real_path(file).parent_path()};
}

void ExternalFiles::add(const FilesInMemory& files) {
  for (const auto& [name, bytes] : files) in_memory_[name.lexically_normal()] = bytes;
}

std::shared_ptr<Source> ExternalFiles::share(const std::string& location) {
  if (source_ && location == location_) return source_;
  source_.reset();
  require(!location.empty() && location.find('\0') == std::string::npos, "that is no file name");
  if (const auto given = in_memory_.find(fs::path(location).lexically_normal()); given != in_memory_.end()) {
    location_ = location;
    return source_ = std::make_shared<Source>(given->second);
  }
  if (folder_.empty()) {
    fail(ErrorCode::InvalidArgument,
         "a model that is loaded from bytes has no folder; load it by its path, or name the folder in the options");
  }
  const fs::path relative = fs::path(location).lexically_normal();
  require(!relative.has_root_path(), "an absolute path is not allowed, since it may lead outside the model's folder");
  require(*relative.begin() != "..", "the path leads outside the model's folder, which is not allowed");
  const fs::path path = folder_ / relative;
  const fs::path real = os::real_path(path);
  require(real.empty() || is_inside(real, os::real_path(folder_)) || is_inside(real, real_folder_),
          "it is a link that leads outside the model's folder, which is not allowed");
  const auto source = std::make_shared<Source>(real.empty() ? path : real);
  const auto [first, is_new] = opened_.emplace(location, source->file()->version());
  if (!is_new) source->file()->check_version(first->second);
  location_ = location;
  return source_ = source;
}

std::vector<std::string> ExternalFiles::opened() const {
  std::vector<std::string> locations;
  locations.reserve(opened_.size());
  for (const auto& entry : opened_) locations.push_back(entry.first);
  return locations;
}

}  // namespace ferrule::onnx
