#include "base/file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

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

TEST(File, WritesThroughALinkEvenToAnAbsentFile) {
  const testing::TemporaryFolder folder;
  fs::create_symlink("real", folder / "link");
  for (const std::string text : {"first", "the second"}) {
    write_file(folder / "link", text);
    EXPECT_TRUE(fs::is_symlink(folder / "link"));
    EXPECT_EQ(fs::file_size(folder / "real"), text.size());
  }
}

TEST(File, APipeWithoutAReaderIsAnErrorAndNoSignal) {
  const testing::TemporaryFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const int reader = open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK);
  OutputFile file(folder / "pipe");
  file.write("abc");
  std::string received(8, ' ');
  EXPECT_EQ(read(reader, received.data(), received.size()), 3);
  EXPECT_EQ(received, "abc     ");
  close(reader);
  EXPECT_THROW(file.write("more"), FileError);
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
