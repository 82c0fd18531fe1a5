#ifndef _WIN32

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>
#include <tuple>

#include "os/file.h"
#include "os/output.h"

namespace ferrule::os {
namespace {

namespace fs = std::filesystem;

sigset_t set_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

void unblock(int signal) {
  const sigset_t set = set_of(signal);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

}  // namespace

fs::path link_target(const fs::path& path) {
  constexpr int kMostLinks = 40;  // as in Linux
  fs::path target = path;
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(target, not_a_link);
    if (not_a_link) return target;
    target = target.parent_path() / next;
  }
  return {};
}

bool is_standard_output(const fs::path& path) {
  struct stat named{};
  struct stat output{};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &output) == 0 && named.st_dev == output.st_dev &&
         named.st_ino == output.st_ino;
}

bool is_stream(const fs::path& path) {
  std::error_code absent;
  return fs::is_other(path, absent) || (fs::is_symlink(path, absent) && is_standard_output(path));
}

int open_stream_for_writing(const fs::path& path) {
  // Opening standard output again would start at offset 0, and so overwrite a file that the shell appends to.
  if (is_standard_output(path)) return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  return open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
}

std::int64_t write_to_stream(int descriptor, std::string_view bytes) {
#ifdef F_SETNOSIGPIPE
  // macOS sends the signal to any thread, so blocking it in this one would not do.
  fcntl(descriptor, F_SETNOSIGPIPE, 1);
#endif
  const sigset_t broken_pipe = set_of(SIGPIPE);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const std::int64_t count = write_some(descriptor, bytes);
  const int cause = errno;
  sigset_t pending;
  sigpending(&pending);
  if (int taken = 0; sigismember(&pending, SIGPIPE) == 1 && sigismember(&before, SIGPIPE) == 0) {
    sigwait(&broken_pipe, &taken);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = cause;
  return count;
}

int create_successor(const fs::path& path, const fs::path& old) {
  struct stat status{};
  if (stat(old.c_str(), &status) != 0) return create_file(path);
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor >= 0) copy_permissions(old, path);
  return descriptor;
}

void copy_permissions(const fs::path& from, const fs::path& to) {
  struct stat status{};
  if (stat(from.c_str(), &status) != 0) return;
  // Only root can give a file away, but anyone can choose among their own groups.
  if (chown(to.c_str(), status.st_uid, status.st_gid) != 0) {
    std::ignore = chown(to.c_str(), static_cast<uid_t>(-1), status.st_gid);
  }
  chmod(to.c_str(), status.st_mode & 0777U);
}

void clean_up_on_signal(void (*clean_up)()) {
  std::signal(SIGXFSZ, SIG_IGN);
  const sigset_t broken_pipe = set_of(SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);

  sigset_t ending;
  sigemptyset(&ending);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // One that is ignored, as under nohup, stays so.
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&ending, signal);
  }
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &ending, &before);
  try {
    std::thread([ending, clean_up] {
      int signal = 0;
      if (sigwait(&ending, &signal) != 0) return;
      clean_up();
      unblock(signal);
      raise(signal);
    }).detach();
  } catch (const std::system_error&) {
    // With no thread to spare, the signals must still end the process.
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
}

void end_if_pipe_closed() {
  unblock(SIGPIPE);
}

}  // namespace ferrule::os

#endif
