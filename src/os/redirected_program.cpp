#include "os/redirected_program.h"

#include <system_error>

#ifdef __linux__

#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace ferrule::os {
namespace {

// A terminal signals the program itself too.
int wait_and_forward(pid_t program, const sigset_t& signals) {
  int status = 0;
  while (waitpid(program, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (sigwaitinfo(&signals, &signal) > 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
      kill(program, signal.si_signo);
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

RedirectedRun run_redirected(const std::vector<std::string>& command, const std::filesystem::path& auditor,
                             const std::filesystem::path& library) {
  // Any descendant reaches it by its path, and it leaves no file behind.
  const int mark = memfd_create("ferrule", MFD_CLOEXEC);
  if (mark < 0) throw std::system_error(errno, std::generic_category(), "cannot make a file in memory");
  const char* others = std::getenv("LD_AUDIT");
  setenv("LD_AUDIT", (auditor.string() + (others != nullptr ? ":" + std::string(others) : "")).c_str(), 1);
  setenv("FERRULE_EXEC_LIBRARY", library.c_str(), 1);
  setenv("FERRULE_EXEC_MARK", ("/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(mark)).c_str(), 1);

  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, number);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &signals, &before);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &before);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  pid_t program = 0;
  const int error = posix_spawnp(&program, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + command.front());

  const int exit_code = wait_and_forward(program, signals);
  struct stat marked{};
  return {exit_code, fstat(mark, &marked) == 0 && marked.st_size > 0};
}

}  // namespace ferrule::os

#else

namespace ferrule::os {

RedirectedRun run_redirected(const std::vector<std::string>& /*command*/, const std::filesystem::path& /*auditor*/,
                             const std::filesystem::path& /*library*/) {
  throw std::system_error(std::make_error_code(std::errc::not_supported), "this system's loader cannot be redirected");
}

}  // namespace ferrule::os

#endif
