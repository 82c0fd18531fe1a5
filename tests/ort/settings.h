#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

inline std::string model_path(const std::string& name) {
  return MODELS "/" + name + ".onnx";
}

// A number that an environment variable can change, such as how long a test goes on.
inline std::int64_t setting(const char* variable, std::int64_t usual) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoll(text) : usual;
}
