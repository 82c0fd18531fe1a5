#pragma once

#include <string>
#include <vector>

namespace ferrule::os {

// For the start of main(). Gives the program's arguments as UTF-8, and has the console show UTF-8.
std::vector<std::string> start_console(int argc, char** argv);

// Whether stderr is a terminal that follows escape sequences.
bool errors_go_to_terminal();

}  // namespace ferrule::os
