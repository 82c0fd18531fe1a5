#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstring>

#include "cli/command.h"
#include "cli/staging.h"
#include "cli/terminal.h"
#include "ferrule/session.h"
#include "os/console.h"
#include "os/output.h"

namespace ferrule::cli {
namespace {

enum ExitCode {
  kSuccess,
  kOtherFailure,
  kWrongInput,
  kFileFailure,
  kInvalidModel,
  kUnsupported,
  kRunFailed,
  kLimit,
  kPathsPart
};

constexpr const char* kFooter = R"(Examples:
  ferrule inspect model.onnx
  ferrule run model.onnx image=cat.npy --output results.npz
  ferrule wrap model.onnx -o wrapped.onnx --pre decode --pre resize=224,224 --pre to-float ...
  ferrule bench model.onnx --dim batch=8 --threads 4
  ferrule exec -- ./program_for_onnx_runtime

`ferrule SUBCOMMAND --help` tells more.

Exit codes:
  0  success                       4  the model is not valid ONNX
  1  an unexpected failure         5  ferrule does not support the model
  2  a wrong argument or input     6  the run failed
  3  cannot read or write a file   7  out of memory, or past a limit
                                   8  check found a difference)";

template <class T>
void add_option(CLI::App& parser, const Option& option, T& target) {
  if constexpr (std::is_same_v<T, bool>) {
    parser.add_flag(option.names, target, option.help);
  } else {
    CLI::Option* added = parser.add_option(option.names, target, option.help)->type_name(option.value_name);
    if constexpr (std::is_arithmetic_v<T>) {
      added->check([](const std::string& text) {
        const char* const allowed = std::is_integral_v<T> ? "0123456789" : "0123456789.eE-";
        const bool digits = text.find_first_not_of(allowed) == std::string::npos && !text.starts_with('-');
        return digits ? std::string() : "expected a number that is not negative, found " + quote(text);
      });
    } else if constexpr (std::is_same_v<T, std::string>) {
      added->required(added->get_positional());
    } else {
      // A repeated option takes one value each time, so that it cannot swallow the positional arguments.
      added->allow_extra_args(added->get_positional());
    }
  }
}

int fail(ExitCode code, std::string_view message) {
  os::end_if_pipe_closed();
  print_error(message);
  return code;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Inspects, runs, times, wraps and checks ONNX models, and switches programs to ferrule.", "ferrule");
  app.set_version_flag("--version", fmt::format("ferrule {} ({})", version(), instruction_set()));
  app.footer(kFooter);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(28);
  for (const Command& command :
       {inspect_command(), run_command(), bench_command(), wrap_command(), check_command(), exec_command()}) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary)->footer(command.details);
    parser->callback(command.run);
    for (const Option& option : command.options) {
      std::visit([&](auto* target) { add_option(*parser, option, *target); }, option.target);
    }
  }

  // CLI11 takes them from the back, and without the program's name.
  std::vector<std::string> arguments = os::start_console(argc, argv);
  std::ranges::reverse(arguments);
  if (!arguments.empty()) arguments.pop_back();
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(kWrongInput, fmt::format("{} (see --help)", error.what()));
  }
  if (!app.get_subcommands().empty()) return kSuccess;
  std::fputs(app.help().c_str(), stderr);
  return kWrongInput;
}

int run_and_report(int argc, char** argv) try {
  const int code = parse_and_run(argc, argv);
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "cannot write the output");
  return code;
} catch (const ProgramEnded& program) {
  return program.exit_code;
} catch (const ArgumentError& error) {
  return fail(kWrongInput, error.what());
} catch (const FileError& error) {
  return fail(kFileFailure, error.what());
} catch (const std::system_error& error) {
  return fail(kFileFailure, error.what());
} catch (const ModelError& error) {
  return fail(kInvalidModel, error.what());
} catch (const UnsupportedError& error) {
  return fail(kUnsupported, error.what());
} catch (const RunError& error) {
  return fail(kRunFailed, error.what());
} catch (const LimitError& error) {
  return fail(kLimit, error.what());
} catch (const PathsPart& error) {
  return fail(kPathsPart, error.what());
} catch (const std::bad_alloc&) {
  return fail(kLimit, "out of memory");
} catch (const std::exception& error) {
  return fail(kOtherFailure, error.what());
}

}  // namespace
}  // namespace ferrule::cli

int main(int argc, char** argv) {
  // That program must get the signals, and inherit no changes to them.
  if (argc < 2 || std::strcmp(argv[1], "exec") != 0)
    ferrule::os::clean_up_on_signal(ferrule::cli::remove_unfinished_files);
  return ferrule::cli::run_and_report(argc, argv);
}
