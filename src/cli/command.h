// A subcommand, as data. Only main.cpp includes the argument parser, which is slow to compile.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace ferrule::cli {

struct Option {
  std::string names;  // "-o,--output", or "MODEL" for a positional argument
  std::string value_name;
  // A single positional argument is required. Numbers may not be negative.
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*> target;
  std::string help;
};

struct Command {
  std::string name;
  std::string summary;
  std::string details;
  std::vector<Option> options;
  std::function<void()> run;  // owns what the options point to
};

// What `ferrule check` has found. It has an exit code of its own.
struct PathsPart : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Ends the command with the exit code of the program that it ran.
struct ProgramEnded {
  int exit_code;
};

Command exec_command();
Command inspect_command();
Command run_command();
Command bench_command();
Command wrap_command();
Command check_command();

}  // namespace ferrule::cli
