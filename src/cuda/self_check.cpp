// Hardware that ferrule has not seen must not give wrong answers. So each kernel does a small graph, whose result must
// be that of the CPU's plain kernels.
#include <cmath>
#include <random>
#include <set>

#include "base/convert.h"
#include "cuda/backend.h"
#include "ops/builder.h"

namespace ferrule::cuda {
namespace {

// The operands have so few bits that TF32 and float16 hold them, so every arithmetic gets one tolerance.
constexpr double kTolerance = 1e-4;

class Trial {
 public:
  explicit Trial(const OperatorRegistry& operators) { graph_.use_operators(operators); }

  // Eighths in [-1, 1], or for integers 0 to 7.
  Tensor numbers(const Shape& shape, DType dtype = DType::Float32) {
    Tensor values(DType::Float32, shape);
    for (float& value : TensorView(values).span<float>()) {
      value = types::kIntegers.contains(dtype) ? static_cast<float>(random_() % 8)
                                               : static_cast<float>(random_() % 17) / 8 - 1;
    }
    return converted(values, dtype);
  }
  EdgePtr weights(const Shape& shape, DType dtype = DType::Float32) { return Edge::constant(numbers(shape, dtype)); }
  EdgePtr input(const Shape& shape, DType dtype = DType::Float32) {
    inputs_.push_back(numbers(shape, dtype));
    return graph_.add_input("x", Fact::of_tensor(dtype, shape));
  }
  EdgePtr add(std::string_view type, const std::vector<EdgePtr>& inputs, Attributes attributes = {},
              std::string_view domain = {}, size_t outputs = 1) {
    return Builder(graph_.result(), domain == kMicrosoftDomain ? 1 : kNewestOpset)
        .node(type, inputs, std::move(attributes), outputs, domain)
        .output();
  }

  Graph& graph() { return graph_; }

  // One node at a time, each in the memory that it wants.
  std::vector<double> run() const {
    std::map<EdgePtr, Tensor> values;
    for (size_t index = 0; index < inputs_.size(); ++index) values[graph_.inputs()[index]] = inputs_[index];
    for (const Node& node : graph_.nodes()) {
      if (node.is_removed()) continue;
      std::vector<Value> operands;
      for (const EdgePtr& edge : node.inputs()) {
        operands.push_back(edge ? Value(moved_to(edge->is_constant() ? *edge->constant() : values.at(edge),
                                                 node.op->input_memory(operands.size())))
                                : Value());
      }
      const std::vector<Value> results = evaluate(node, operands);
      for (size_t index = 0; index < results.size(); ++index)
        values[node.output(index)] = TensorAccess::tensor(results[index]);
    }
    return to_doubles(moved_to(values.at(graph_.outputs()[0]), nullptr));
  }

 private:
  Graph graph_;
  std::vector<Tensor> inputs_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): the same numbers each time
};

using Case = EdgePtr (*)(Trial&);

// Ragged in every direction, and deep enough to be split.
EdgePtr dense(Trial& t) {
  return t.add("Relu", {t.add("MatMul", {t.input({37, 260}), t.weights({260, 41})})});
}

EdgePtr dense_of_halves(Trial& t) {
  return t.add("MatMul",
               {t.input({37, 44}), t.add("Cast", {t.weights({44, 41}, DType::Float16)}, {{"to", int64_t{1}}})});
}

EdgePtr decoder_step(Trial& t) {
  const std::vector<EdgePtr> inputs{t.input({1, 1, 32}),           t.input({1, 1, 16}),
                                    t.input({1, 1, 16}),           t.input({1, 1, 130, 16}),
                                    t.input({1, 1, 130, 16}),      Edge::constant(list_tensor<std::int32_t>({130})),
                                    scalar_edge(std::int32_t{131})};
  return t.add("GroupQueryAttention", inputs, {{"num_heads", int64_t{2}}, {"kv_num_heads", int64_t{1}}},
               kMicrosoftDomain, 3);
}

constexpr Case kCases[] = {
    decoder_step,
    [](Trial& t) {
      return t.add("MatMulNBits", {t.input({2, 64}), t.weights({9, 2, 16}, DType::UInt8), t.weights({18})},
                   {{"K", int64_t{64}}, {"N", int64_t{9}}, {"block_size", int64_t{32}}}, kMicrosoftDomain);
    },
    [](Trial& t) {
      return t.add("Conv", {t.input({1, 4, 5, 5}), t.weights({6, 4, 3, 3})}, {{"pads", Ints{1, 1, 1, 1}}});
    },
    [](Trial& t) { return t.add("Conv", {t.input({1, 4, 5, 5}), t.weights({4, 1, 3, 3})}, {{"group", int64_t{4}}}); },
    [](Trial& t) { return t.add("MaxPool", {t.input({1, 3, 5, 5})}, {{"kernel_shape", Ints{2, 2}}}); },
    [](Trial& t) {
      return t.add("Resize", {t.input({3, 5}), nullptr, nullptr, integers_edge({4, 9})},
                   {{"mode", std::string("linear")}});
    },
    [](Trial& t) { return t.add("Tanh", {t.add("Mul", {t.input({7, 9}), t.input({9})})}); },
    [](Trial& t) { return t.add("Range", {scalar_edge(1.0F), scalar_edge(99.0F), scalar_edge(0.5F)}); },
    [](Trial& t) { return t.add("Gather", {t.input({8, 5}), t.input({6}, DType::Int64)}); },
    [](Trial& t) {
      return t.add("GatherBlockQuantized",
                   {t.weights({8, 16}, DType::UInt8), t.input({3}, DType::Int64), t.weights({8, 2})},
                   {{"block_size", int64_t{16}}}, kMicrosoftDomain);
    },
    [](Trial& t) { return t.add("ReduceSum", {t.input({3, 300}), integers_edge({1})}); },
    [](Trial& t) { return t.add("ArgMax", {t.input({40, 3}, DType::Int64)}); },
    [](Trial& t) { return t.add("Softmax", {t.input({2, 300})}); },
    [](Trial& t) { return t.add("LayerNormalization", {t.input({2, 300}), t.weights({300})}); },
    [](Trial& t) { return t.add("RotaryEmbedding", {t.input({1, 2, 3, 8}), t.input({1, 3, 4}), t.input({1, 3, 4})}); },
    [](Trial& t) {
      return t.add("LSTM", {t.input({2, 1, 5}), t.weights({1, 12, 5}), t.weights({1, 12, 3})},
                   {{"hidden_size", int64_t{3}}});
    },
};

std::string names_of(const Queue::KernelSet& kernels) {
  std::string names;
  for (size_t index = 0; index < kKernels.size(); ++index) {
    if (kernels[index]) names += (names.empty() ? "" : " or ") + std::string(kKernels[index].name);
  }
  return names;
}

// The kernels that have passed in an earlier case are not suspects.
void check_case(Case build, const CudaBackend& backend, const OperatorRegistry& operators, Queue::KernelSet& passed) {
  Trial trial(operators);
  trial.graph().add_output(build(trial));
  const std::vector<double> expected = trial.run();
  Workers caller_alone;
  backend.lower(trial.graph(), caller_alone);
  Queue::KernelSet launched;
  const auto suspects = [&] {
    launched |= backend.queue()->take_launched();
    return format_text("the kernel {} fails its check on {}",
                       names_of((launched & ~passed).any() ? launched & ~passed : launched),
                       backend.queue()->gpu().info().name);
  };
  with_context(suspects, [&] {
    std::vector<double> found;
    backend.around_run([&] { found = trial.run(); });
    for (size_t index = 0; index < expected.size(); ++index) {
      if (std::abs(found.at(index) - expected[index]) <= kTolerance * (1 + std::abs(expected[index]))) continue;
      fail(ErrorCode::ProviderFailed, "element {} is {}, but {} on the CPU", index, found[index], expected[index]);
    }
  });
  passed |= backend.queue()->take_launched();
}

void check_all(int device_id, const OperatorRegistry& operators) {
  Queue::KernelSet passed;
  for (const int tile_size : {32, 64, 128}) {
    for (const Precision precision : {Precision::Exact, Precision::Fast}) {
      const CudaBackend backend({.device_id = device_id, .precision = precision, .tile_size = tile_size});
      check_case(dense_of_halves, backend, operators, passed);
      check_case(dense, backend, operators, passed);
    }
  }
  const CudaBackend backend({.device_id = device_id});
  check_case([](Trial& t) { return t.add("Transpose", {t.input({5, 7})}); }, backend, operators, passed);
  for (const Case build : kCases) check_case(build, backend, operators, passed);

  if (backend.queue()->gpu().info().capability < 80) {
    for (const KernelId id : {KernelId::product_tf32_32, KernelId::product_tf32_64, KernelId::product_tf32_128})
      passed.set(static_cast<size_t>(id));
  }
  if (!passed.all()) fail(ErrorCode::ProviderFailed, "no check reaches the kernel {}", names_of(~passed));
}

}  // namespace

void check_kernels(int device_id, const OperatorRegistry& operators) {
  struct Checked {
    std::mutex mutex;
    std::set<int> devices;
  };
  static auto* const checked = new Checked;
  const std::scoped_lock lock(checked->mutex);
  if (checked->devices.contains(device_id)) return;
  check_all(device_id, operators);
  checked->devices.insert(device_id);
}

}  // namespace ferrule::cuda
