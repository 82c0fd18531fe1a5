#include "base/file.h"

#include <gtest/gtest.h>

#include "ferrule/error.h"
#include "support/temporary_folder.h"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

TEST(File, AWriteThatIsNotCommittedLeavesTheOldFileAlone) {
  const testing::TemporaryFolder folder;
  write_file(folder / "a", "old");
  OutputFile(folder / "a").write("a newer text");
  EXPECT_EQ(fs::file_size(folder / "a"), 3U);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(File, ReplacingKeepsPermissions) {
  const testing::TemporaryFolder folder;
  write_file(folder / "a", "old");
  fs::permissions(folder / "a", fs::perms::owner_read | fs::perms::owner_write);
  write_file(folder / "a", "newer");
  EXPECT_EQ(fs::file_size(folder / "a"), 5U);
  EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(File, WritingNeedsAFolderAndReplacesNone) {
  const testing::TemporaryFolder folder;
  EXPECT_THROW(write_file(folder / "absent/a", ""), FileError);
  EXPECT_THROW(write_file(folder.path(), ""), FileError);
}

TEST(File, AFileThatShrinksIsAnError) {
  const testing::TemporaryFolder folder;
  write_file(folder / "a", "12345678");
  const InputFile file(folder / "a");
  fs::resize_file(folder / "a", 2);
  std::byte bytes[8];
  EXPECT_THROW(file.read(0, bytes), FileError);
}

}  // namespace
}  // namespace ferrule
