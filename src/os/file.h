// The calls on files that std::filesystem lacks. As in C, a failure gives -1, false or null, and sets errno.
// Files are binary, and child processes do not inherit them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>

namespace ferrule::os {

// Both give a descriptor. The first does not wait for a pipe's writer, and the second fails if the file exists.
int open_file(const std::filesystem::path& path);
int create_file(const std::filesystem::path& path);
bool close_file(int descriptor);

struct FileStatus {
  std::filesystem::file_type type{};  // regular, directory or unknown
  std::uint64_t size = 0;
  std::uint64_t modified = 0;  // a time, only to be compared with another
};
bool read_status(int descriptor, FileStatus& status);

// Both give the number of bytes, which may be less than was asked for.
std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> into);
std::int64_t write_some(int descriptor, std::string_view bytes);

enum class Access { Read, Write };
std::FILE* open_stream(const std::filesystem::path& path, Access access);

// Absolute and without links, or empty where the path leads nowhere.
std::filesystem::path real_path(const std::filesystem::path& path);

}  // namespace ferrule::os
