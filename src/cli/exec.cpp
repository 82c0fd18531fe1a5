// ferrule exec

#include "cli/command.h"
#include "cli/terminal.h"
#include "ferrule/session.h"
#include "os/library.h"
#include "os/redirected_program.h"

namespace ferrule::cli {
namespace {

constexpr const char* kDetails = R"(Whenever the program, or one that it starts, loads a libonnxruntime of any version
from any place, it gets ferrule's instead. The exit code is the program's own.

Examples:
  ferrule exec -- ./your_program --its --options
  ferrule exec -- node app.js)";

// Made by a library that the command links, whose address shows where the installation is.
std::filesystem::path library_folder() {
  return std::filesystem::absolute(os::path_of_library_at(reinterpret_cast<const void*>(&version))).parent_path() /
         "ferrule";
}

void exec(const std::vector<std::string>& command) {
  if (command.empty()) refuse("say which program to run, as in: ferrule exec -- ./program");
  const std::filesystem::path folder = library_folder();
  if (!std::filesystem::exists(folder / "libredirect.so")) {
    throw UnsupportedError(
        ErrorCode::Unsupported,
        fmt::format("{} is missing. `ferrule exec` needs Linux, and ferrule from its tarball or from `make install`; "
                    "Python programs have `python -m ferrule`",
                    quote((folder / "libredirect.so").string())));
  }
  const os::RedirectedRun run = os::run_redirected(command, folder / "libredirect.so", folder / "libonnxruntime.so.1");
  if (!run.has_loaded_library) {
    print_note(fmt::format(
        "{} never loaded ferrule. It did not use ONNX Runtime, or has that linked in statically, as Python's "
        "package does: for that, use `python -m ferrule`",
        quote(command.front())));
  }
  throw ProgramEnded{run.exit_code};
}

}  // namespace

Command exec_command() {
  const auto command = std::make_shared<std::vector<std::string>>();
  return {"exec",
          "Run a program that was built for ONNX Runtime on ferrule",
          kDetails,
          {{"PROGRAM", "", command.get(), "After --, the program and its arguments"}},
          [command] { exec(*command); }};
}

}  // namespace ferrule::cli
