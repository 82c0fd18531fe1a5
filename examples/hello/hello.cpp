// Loads a model, prints its inputs and runs it. Usage: hello MODEL, where the model takes three floats named "x".
#include <ferrule/ferrule.h>

#include <iostream>

int main(int argc, char** argv) try {
  const ferrule::Session session(argc > 1 ? argv[1] : "model.onnx");
  for (const auto& input : session.inputs()) std::cout << input << '\n';
  const auto outputs = session.run({{"x", ferrule::Tensor::from<float>({1, 3}, {1, 2, 3})}});
  for (const float value : outputs[0].values<float>()) std::cout << value << '\n';
} catch (const ferrule::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
