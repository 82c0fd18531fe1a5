// Where a program's output goes: links, pipes and devices, and the signals that cut writing short.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace ferrule::os {

// The file that a write to `path` reaches after following links. It need not exist yet. Empty for a loop of links.
std::filesystem::path link_target(const std::filesystem::path& path);

// Whether `path` is the file behind this process's standard output, as /dev/stdout is.
bool is_standard_output(const std::filesystem::path& path);

// Whether it is a pipe, a device or standard output. These cannot be replaced by a rename, and are written in place.
bool is_stream(const std::filesystem::path& path);

// Both set errno and give -1 on failure. The first waits for a pipe's reader. If the reader has gone, the second fails
// with EPIPE instead of raising SIGPIPE.
int open_stream_for_writing(const std::filesystem::path& path);
std::int64_t write_to_stream(int descriptor, std::string_view bytes);

// As create_file, with the mode of `old` from the start, so that a private file's successor is never open to others.
int create_successor(const std::filesystem::path& path, const std::filesystem::path& old);

// Gives `to` the mode of `from` and, where that is allowed, its owner and group. It does nothing if `from` is absent.
void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to);

// For the start of main(), before any thread exists. On Ctrl-C, SIGTERM or SIGHUP, `clean_up` runs on a thread of its
// own, and then the signal ends the process. A closed pipe or a limit on file sizes makes the write fail instead.
void clean_up_on_signal(void (*clean_up)());

// Ends the process with SIGPIPE if it has written to a closed pipe since, as `ferrule ... | head` expects.
void end_if_pipe_closed();

}  // namespace ferrule::os
