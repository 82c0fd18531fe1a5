// Objects and exceptions pass between a program and a libferrule.so that has a C++ runtime of its own. The argument
// says which side throws first.
#include <ferrule/session.h>

#include <exception>
#include <iostream>
#include <string_view>

int main(int argc, char** argv) try {
  const ferrule::Session session("silero.onnx");
  std::cout << session.inputs().to_vector().size() << '\n';
  const bool is_ours = argc > 1 && std::string_view(argv[1]) == "program";
  const ferrule::Tensor samples(ferrule::DType::Float32, {1, 576});
  const ferrule::Tensor state(ferrule::DType::Float32, {2, 1, 128});
  session.run(
      {{is_ours ? "input" : "absent", samples}, {"state", state}, {"sr", ferrule::Tensor::scalar<int64_t>(16000)}},
      {.should_stop = []() -> bool { throw std::logic_error("stop"); }});
  return 1;
} catch (const std::exception&) {
  std::cout << std::uncaught_exceptions() << '\n';
}
