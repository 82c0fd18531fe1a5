// Runs models for a test in another process, since starting an emulator for each would take too long.
// It works in the current folder, and answers each line of its input with "ok" or an error:
//   load optimized, load plain   reads model.onnx
//   run                          reads input_<n>.pb, and writes output_<n>.pb
#include <ferrule/ferrule.h>

#include <algorithm>
#include <iostream>
#include <optional>

namespace {

std::string file_name(const std::string& role, std::size_t index) {
  return role + "_" + std::to_string(index) + ".pb";
}

void run(const ferrule::Session& session) {
  std::vector<ferrule::NamedValue> inputs;
  for (const ferrule::ValueInfo& input : session.inputs()) {
    inputs.push_back({input.name, ferrule::read_value(file_name("input", inputs.size()), input.type).value});
  }
  const ferrule::NamedValues outputs = session.run(std::move(inputs));
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    ferrule::write_value(file_name("output", index), {"", outputs[index]}, session.outputs()[index].type);
  }
}

}  // namespace

int main() {
  std::cout << ferrule::instruction_set() << '\n';
  std::optional<ferrule::Session> session;
  // Reading flushes the last answer.
  for (std::string request; std::getline(std::cin, request);) {
    try {
      if (request == "run") {
        run(session.value());
      } else {
        session.emplace("model.onnx", ferrule::SessionOptions{.threads = 2, .optimize = request != "load plain"});
      }
      std::cout << "ok\n";
    } catch (const ferrule::Error& error) {
      std::string message = error.what();
      std::ranges::replace(message, '\n', ' ');
      std::cout << message << '\n';
    }
  }
}
