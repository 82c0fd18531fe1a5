#include "support/comparison.h"

#include <cmath>
#include <cstring>
#include <map>

#include "base/convert.h"
#include "ferrule/session.h"
#include "onnx/reader.h"
#include "passes/passes.h"
#include "session/loading.h"

namespace ferrule::testing {
namespace {

// Relative to a tensor's largest element, or to 1. A float32 sum of a thousand terms is good to about 2e-6 of that,
// Winograd's transforms to 3e-6, and a model has a dozen such steps, some of which amplify.
constexpr double kTolerance = 1e-4;
// Free sizes can multiply into tensors that fill the machine. Such a run counts as refused.
constexpr size_t kMostBytes = size_t{1} << 30;

Tensor random_input(Random& random, const Type& type, std::map<std::string, int64_t>& free_sizes) {
  Ints sizes;
  for (const Dimension& dimension : type.shape()) {
    if (dimension.size < 0 && !free_sizes.contains(dimension.name)) {
      const int64_t most = std::strtoll(dimension.name.c_str(), nullptr, 10);
      free_sizes[dimension.name] = most > 0 && random.chance(0.01) ? 0 : random.between(1, most > 0 ? most : 5);
    }
    sizes.push_back(dimension.size >= 0 ? dimension.size : free_sizes[dimension.name]);
  }
  if (type.dtype() == DType::Float32) return random.floats(sizes, kInputSpread);
  if (types::kFloats.contains(type.dtype())) return converted(random.floats(sizes, kInputSpread), type.dtype());
  const Tensor counts = converted(
      random.floats(sizes, type.dtype() == DType::Bool ? 1 : 2, type.dtype() == DType::Bool ? 1 : 2), DType::Int64);
  return converted(counts, type.dtype());
}

// The largest difference between the two, relative to `expected`. NaN must meet NaN, and an infinity its like.
double distance(const Tensor& expected, const Tensor& found) {
  require(expected.dtype() == found.dtype() && expected.shape() == found.shape(), "expected {}, found {}", expected,
          found);
  if (identical(expected, found)) return 0;
  if (!types::kFloats.contains(expected.dtype())) return INFINITY;
  const std::vector<double> wanted = to_doubles(expected);
  const std::vector<double> given = to_doubles(found);
  double largest = 1;
  double difference = 0;
  const double* b = given.data();
  for (const double *a = wanted.data(), *end = a + wanted.size(); a != end; ++a, ++b) {
    if (__builtin_isfinite(*a) && __builtin_isfinite(*b)) {
      if (__builtin_fabs(*a) > largest) largest = __builtin_fabs(*a);
      if (__builtin_fabs(*a - *b) > difference) difference = __builtin_fabs(*a - *b);
    } else if (*a != *b && !(__builtin_isnan(*a) && __builtin_isnan(*b))) {
      return INFINITY;
    }
  }
  return difference / largest;
}

// How far an output moves when each float input changes by a few of its last bits.
double sensitivity(const Session& plain, const NamedValues& inputs, size_t output, Random& random) {
  const Tensor expected = plain.run(inputs)[output].tensor();
  double largest = 0;
  for (int trial = 0; trial < 4; ++trial) {
    std::vector<NamedValue> shaken = inputs.to_vector();
    for (NamedValue& input : shaken) {
      const Tensor copy = input.value.tensor().clone();
      if (copy.dtype() != DType::Float32) continue;
      for (float& value : TensorView(copy).span<float>())
        value *= 1 + 0x1p-23F * static_cast<float>(random.between(-4, 4));
      input.value = copy;
    }
    largest = std::max(largest, distance(expected, plain.run(shaken)[output].tensor()));
  }
  return largest;
}

// Checks the facts of a graph's inputs and outputs against one run, in which a symbol has one value.
class FactChecker {
 public:
  void check(const Fact& fact, const Tensor& tensor) {
    const Shape shape = tensor.shape();
    bool holds = !fact.is_typed() || fact.dtype == tensor.dtype();
    if (fact.dims) holds &= agree(*fact.dims, shape.to_vector());
    if (fact.elements) holds &= agree(*fact.elements, to_integers(tensor));
    require(holds, "the fact {} does not hold of {}", fact, tensor);
  }

 private:
  bool agree(const Dims& dims, const Ints& numbers) {
    return std::ranges::equal(dims, numbers, [&](const Dim& dim, int64_t number) {
      if (dim.is_number()) return dim.is(number);
      return dim.is_unknown() || values_.emplace(to_string(dim), number).first->second == number;
    });
  }

  std::map<std::string, int64_t> values_;
};

// Gives the facts of the outputs after each pass, one list after the other.
std::vector<Fact> run_passes(Graph& graph) {
  std::vector<Fact> facts;
  const auto simplify = [](Graph& whole) { passes::simplify(whole, kNewestOpset); };
  for (const auto pass : {passes::expand, passes::infer, +simplify, passes::recognize, +simplify}) {
    pass(graph);
    verify(graph);
    for (const EdgePtr& output : graph.outputs()) facts.push_back(output->fact);
  }
  return facts;
}

}  // namespace

// SplitMix64.
std::uint64_t Random::next() {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

int64_t Random::between(int64_t least, int64_t most) {
  require(least <= most, "there is nothing to choose from");
  return least + static_cast<int64_t>(next() % static_cast<std::uint64_t>(most - least + 1));
}

Tensor Random::floats(const Shape& shape, float spread, float center) {
  Tensor tensor = allocate_tensor(DType::Float32, shape);
  for (float *value = tensor.data<float>(), *end = value + tensor.size(); value != end; ++value) {
    *value = center + spread * (static_cast<float>(next() >> 40U) * 0x1p-23F - 1);
  }
  return tensor;
}

Model compare_with_plain(const TestModel& model, std::uint64_t seed, Tally& tally) {
  const std::vector<std::byte> bytes = model.bytes();
  Model simplified = onnx::read_model(bytes, read_options());
  const std::vector<Fact> facts = run_passes(*simplified.graph);
  const Session plain = Session::from_bytes(bytes, {.threads = 1, .optimize = false, .memory_limit = kMostBytes});
  const Session alone = Session::from_bytes(bytes, {.threads = 1});
  const Session threaded = Session::from_bytes(bytes, {.threads = 2});

  Random random(~seed);
  std::map<std::string, int64_t> free_sizes;
  // The second run has the shapes of the first, and so prepares nothing.
  for (int run = 0; run < 2 || (run < 4 && !free_sizes.empty()); ++run) {
    if (run != 1) free_sizes.clear();
    std::vector<NamedValue> inputs;
    FactChecker checker;
    for (const ValueInfo& input : model.model.info.inputs)
      inputs.push_back({input.name, random_input(random, input.type, free_sizes)});
    ++tally.runs;
    NamedValues expected;
    try {
      expected = plain.run(inputs);
    } catch (const Error&) {
      ++tally.refused;
      continue;
    }
    for (size_t index = 0; index < inputs.size(); ++index)
      checker.check(simplified.graph->inputs()[index]->fact, inputs[index].value.tensor());
    for (size_t index = 0; index < facts.size(); ++index)
      checker.check(facts[index], expected[index % expected.size()].tensor());

    const NamedValues found =
        alone.run(inputs, {.on_step = [&](const StepTiming& step) {
                    ++tally.kernels[step.op + " " + step_name(step.kernel).substr(0, step.kernel.find('+'))];
                  }});
    const NamedValues found_by_two = threaded.run(inputs);
    for (size_t index = 0; index < expected.size(); ++index) {
      require(identical(found[index].tensor(), found_by_two[index].tensor()),
              "output {} of run {} depends on the number of threads", index, run);
      const double error = distance(expected[index].tensor(), found[index].tensor());
      if (error <= kTolerance) continue;
      require(error <= 8 * sensitivity(plain, inputs, index, random), "output {} of run {} on {} is off by {}", index,
              run, inputs.empty() ? Value() : inputs.front().value, error);
      ++tally.ill_conditioned;
    }
  }
  return simplified;
}

}  // namespace ferrule::testing
