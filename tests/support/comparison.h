// Checks that optimising a model changes none of its results.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "support/test_model.h"

namespace ferrule::testing {

// The same numbers for a seed under every standard library, which <random>'s distributions do not promise.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // Both ends are included. An empty range is an Error.
  int64_t between(int64_t least, int64_t most);
  bool chance(double probability) { return static_cast<double>(between(0, 9999)) < 1e4 * probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T pick_from(const std::vector<T>& choices) {
    return choices[static_cast<size_t>(between(0, std::ssize(choices) - 1))];
  }
  // Uniform in center ± spread.
  Tensor floats(const Shape& shape, float spread = 1, float center = 0);

 private:
  std::uint64_t next();

  std::uint64_t state_;
};

// Random float inputs lie within this of 0, and integer ones in [0, 3].
constexpr float kInputSpread = 2;

struct Tally {
  int64_t runs = 0;
  // The plain path failed, so there was nothing to compare.
  int64_t refused = 0;
  // The results differ, but by little more than the plain ones do when the inputs' last bits change.
  int64_t ill_conditioned = 0;
  // How many optimised steps ran on each kernel.
  std::map<std::string, int64_t> kernels;
};

// Runs the model with and without optimisation, on one thread and on two, with inputs whose free sizes change from run
// to run, and checks the graph and its facts after each pass. A free size whose name starts with a number is at most
// that, and sizes of one name are equal. Throws on a difference, and gives the model as the neutral passes leave it.
Model compare_with_plain(const TestModel& model, std::uint64_t seed, Tally& tally);

// Throws unless each input is defined before its use and in scope, and the lists of uses agree with the inputs.
void verify(const Graph& graph);

// A line for each node.
std::string listing(const Graph& graph);

}  // namespace ferrule::testing
