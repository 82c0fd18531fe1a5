// Output files that appear only once all of them are written, and leave nothing behind otherwise.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

namespace ferrule::cli {

// Each file is written in a hidden folder beside its destination, and is moved there by commit(). A destination may be
// a link, which is followed, or a pipe or a device, which gets a copy. A file that is replaced keeps its permissions.
class StagedFiles {
 public:
  // Creates `folder` if it is absent. Without a commit it is removed again.
  explicit StagedFiles(std::filesystem::path folder);
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  // Where to write the folder's file of that name.
  std::filesystem::path add(const std::filesystem::path& name);
  void commit();

 private:
  struct File {
    std::filesystem::path staged;
    std::filesystem::path destination;
    bool is_stream;
  };

  std::filesystem::path staging_in(const std::filesystem::path& folder);

  std::filesystem::path folder_;
  std::map<std::filesystem::path, std::filesystem::path> stagings_;  // by the folder that they are in
  std::vector<File> files_;
};

// Says that the library is about to write `destination`, so that remove_unfinished_files covers its temporary file.
void expect_temporary_files(const std::filesystem::path& destination);

// For a process that a signal is about to end. It may run on any thread, and nothing can be staged afterwards.
void remove_unfinished_files();

}  // namespace ferrule::cli
