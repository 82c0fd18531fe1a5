// Running a program whose dynamic loader is given another libonnxruntime.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ferrule::os {

struct RedirectedRun {
  int exit_code = 0;  // as a shell gives it: 128 and the number, for a signal
  bool has_loaded_library = false;
};

// `auditor` is built from redirect/auditor.c. Signals that would end the caller go to the program. Only on Linux.
RedirectedRun run_redirected(const std::vector<std::string>& command, const std::filesystem::path& auditor,
                             const std::filesystem::path& library);

}  // namespace ferrule::os
