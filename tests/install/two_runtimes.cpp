// Objects and exceptions pass between a program and a libferrule.so that has a C++ runtime of its own.
#include <ferrule/ferrule.h>

#include <exception>
#include <iostream>

int main() {
  try {
    const ferrule::Session absent("absent.onnx");
  } catch (const ferrule::FileError&) {
    std::cout << std::uncaught_exceptions() << '\n';
  }
  const ferrule::Session session("silero.onnx");
  std::cout << session.inputs().to_vector().size() << '\n';
}
