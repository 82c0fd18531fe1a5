// Operators that draw random numbers. A node's stream starts from its seed when the model loads, and goes on from run
// to run.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/generate/seed.h"
#include "ops/nn/scratch.h"
#include "ops/tensor/elements.h"
#include "os/system.h"

namespace ferrule {
namespace {

constexpr int64_t kNoSeed = -1;
constinit std::atomic<int64_t> default_seed = kNoSeed;

// A node is bound as it is read, when it is the last of its graph.
std::uint32_t seed_for(const Node& node) {
  if (default_seed == kNoSeed) return std::random_device()();
  size_t place = 0;
  for (const Node* outer = &node; outer != nullptr; outer = outer->graph().owner()) {
    place = place * 65599 + outer->graph().nodes().size() - 1 + (outer != &node ? outer->subgraphs().size() : 0);
  }
  return static_cast<std::uint32_t>(static_cast<size_t>(default_seed) + place);
}

// A mutex that the child of a fork() finds free, though a thread of its parent held it. A draw is too long for
// BriefLock.
class DrawLock {
 public:
  explicit DrawLock(std::atomic<unsigned>& holder) : holder_(holder) {
    const unsigned this_process = os::fork_generation() + 1;
    while (holder_.exchange(this_process) == this_process) holder_.wait(this_process);
  }
  DrawLock(const DrawLock&) = delete;
  DrawLock& operator=(const DrawLock&) = delete;
  ~DrawLock() {
    holder_ = 0;
    holder_.notify_one();
  }

 private:
  std::atomic<unsigned>& holder_;
};

template <class Engine>
class Stream {
 public:
  template <class Seed>
  Stream(const Node& node, const Seed* seed)
      : engine_(seed != nullptr ? static_cast<std::uint32_t>(whole(*seed)) : seed_for(node)) {}

  // Runs that overlap take turns.
  void draw(FunctionRef<void(Engine&)> body) const {
    const DrawLock lock(holder_);
    body(engine_);
  }

 private:
  static int64_t whole(int64_t seed) { return seed; }
  static int64_t whole(float seed) { return saturate_to<int64_t>(seed); }

  mutable std::atomic<unsigned> holder_ = 0;
  mutable Engine engine_;
};

// With this engine, a seed gives the numbers that it gives in ONNX Runtime on Linux.
using Engine = std::minstd_rand0;

// As std::uniform_real_distribution, which for a float rounds one draw and keeps it under 1.
template <class T>
T uniform(Engine& engine) {
  if constexpr (std::is_same_v<T, double>) return std::uniform_real_distribution<double>()(engine);
  return std::min(static_cast<float>(static_cast<std::int32_t>(engine() - 1)) * 0x1p-31F, 0x1.fffffep-1F);
}

// Without the attribute `dtype`, the output has the input's type.
class Drawing : public Operator {
 public:
  Drawing(const Node& node, DTypeSet outputs)
      : stream_(node, node.attributes.find<float>("seed")), outputs_(outputs), dtype_(node.attributes.dtype("dtype")) {}

  void infer_types(const Inference& node) const final {
    const DType dtype = dtype_ == DType::Undefined ? node.dtype(0) : dtype_;
    require(outputs_.contains(dtype), "the output must be {}, found {}", outputs_, dtype);
    node.set_dtype(0, dtype);
  }

 protected:
  Stream<Engine> stream_;

 private:
  DTypeSet outputs_;
  DType dtype_;
};

// RandomNormal and RandomUniform, and their forms that take the shape of an input.
class Noise final : public Drawing {
 public:
  Noise(const Node& node, bool is_normal, bool is_like)
      : Drawing(node, types::kFloats),
        is_normal_(is_normal),
        offset_(node.attributes.get<float>(is_normal ? "mean" : "low")),
        scale_or_high_(node.attributes.get<float>(is_normal ? "scale" : "high")) {
    if (!is_like) dims_ = to_dims(node.attributes.get<Ints>("shape"));
  }

  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, node.has_input(0) ? node.dims(0) : dims_);
  }

  void run(const Call& call) const override {
    const TensorView& output = call.output();
    // Not kWidenHalves, which would read the input.
    if (!types::kHalves.contains(output.dtype)) return generate(output);
    const Tensor floats = allocate_tensor(DType::Float32, output.shape);
    generate(floats);
    convert(floats, output);
  }

 private:
  void generate(const TensorView& output) const {
    stream_.draw([&](Engine& engine) {
      dispatch(FloatTypes{}, output.dtype, [&]<class T>(T) {
        const T offset = offset_;
        const T scale = is_normal_ ? scale_or_high_ : static_cast<T>(scale_or_high_) - offset;
        // A copy stays in a register.
        Engine own = engine;
        const auto fill = [&](auto distribution) {
          for (T& value : output.span<T>()) value = distribution(own) * scale + offset;
        };
        is_normal_ ? fill(std::normal_distribution<T>()) : fill([](Engine& source) { return uniform<T>(source); });
        engine = own;
      });
    });
  }

  bool is_normal_;
  float offset_;
  float scale_or_high_;
  Dims dims_;
};

class Bernoulli final : public Drawing {
 public:
  explicit Bernoulli(const Node& node) : Drawing(node, types::kNumbers | DType::Bool) {}

  void infer_shapes(const Inference& node) const override {
    node.check_dtype(0, types::kFloats);
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const Tensor values = converted(call.input(0), DType::Float64);
    stream_.draw([&](Engine& engine) {
      std::uniform_real_distribution<double> uniform;
      for (double& value : TensorView(values).span<double>()) value = uniform(engine) < value ? 1 : 0;
    });
    convert(values, call.output());
  }
};

// Each row of the input holds the logarithms of its classes' weights.
class Multinomial final : public Drawing {
 public:
  explicit Multinomial(const Node& node)
      : Drawing(node, types::kIndices), samples_(node.attributes.get<int64_t>("sample_size")) {}

  void infer_shapes(const Inference& node) const override {
    node.check_dtype(0, types::kFloats);
    node.set_dims(0, {node.dims(0, 2)[0], samples_});
  }

  void run(const Call& call) const override {
    const Shape& shape = call.input(0).shape;
    require(shape[1] > 0, "there is no class to choose, in the shape {}", shape);
    const bool is_half = types::kHalves.contains(call.input(0).dtype);
    Tensor logits = converted(in_dtype(call.input(0), is_half ? DType::Float32 : call.input(0).dtype), DType::Float64);
    Tensor classes = allocate_tensor(DType::Int64, call.output().shape);
    stream_.draw([&](Engine& engine) {
      auto* next = classes.data<int64_t>();
      for (int64_t row = 0; row < shape[0]; ++row) {
        const std::span<double> totals(logits.data<double>() + row * shape[1], shape[1]);
        accumulate_weights(totals);
        for (int64_t sample = 0; sample < samples_; ++sample) {
          const double point = std::uniform_real_distribution<double>()(engine) * totals.back();
          *next++ = std::upper_bound(totals.begin(), totals.end() - 1, point) - totals.begin();
        }
      }
    });
    convert(classes, call.output());
  }

 private:
  // Turns logits into running totals of their weights. NaN has none.
  static void accumulate_weights(std::span<double> logits) {
    double largest = -HUGE_VAL;
    for (const double logit : logits) largest = std::max(largest, logit);
    double total = 0;
    for (double& logit : logits) {
      if (!std::isnan(logit)) total += logit == largest ? 1 : std::exp(logit - largest);
      logit = total;
    }
  }

  int64_t samples_;
};

// A copy, unless the third input asks for training.
class Dropout final : public Operator {
 public:
  explicit Dropout(const Node& node)
      : stream_(node, node.attributes.find<int64_t>("seed")), has_bool_mask_(node.opset >= 10) {}

  void infer_types(const Inference& node) const override {
    constexpr DTypeSet kAllFloats = types::kFloats | types::kTinyFloats;
    node.check_dtype(1, kAllFloats);
    node.check_dtype(2, DType::Bool);
    node.set_dtype(0, node.check_dtype(0, kAllFloats));
    node.set_dtype(1, has_bool_mask_ ? DType::Bool : node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    node.check_scalar(1);
    node.check_scalar(2);
    node.set_dims(0, node.dims(0));
    node.set_dims(1, node.dims(0));
  }

  void run(const Call& call) const override {
    const bool is_training = call.has_input(2) && *call.input(2).data<std::uint8_t>() != 0;
    if (is_training) return drop(call, call.has_input(1) ? to_doubles(call.input(1))[0] : 0.5);
    copy_all(call.input(0), call.output());
    if (!call.has_output(1)) return;
    const Tensor one = converted(Tensor::scalar(1), call.output(1).dtype);
    fill(call.output(1), one.raw_data());
  }

 private:
  // The engine and the 53-bit draws are NumPy's, as in ONNX's reference, so a seed gives its mask.
  static double uniform(std::mt19937& engine) {
    const auto high = static_cast<double>(engine() >> 5U);
    return (high * 0x1p26 + static_cast<double>(engine() >> 6U)) * 0x1p-53;
  }

  void drop(const Call& call, double ratio) const {
    require(ratio >= 0 && ratio < 1, "the ratio must be at least 0 and below 1, found {}", ratio);
    const Tensor values = converted(call.input(0), DType::Float64);
    Tensor mask = allocate_tensor(DType::Bool, values.shape());
    stream_.draw([&](std::mt19937& engine) {
      bool* is_kept = mask.data<bool>();
      for (double& value : TensorView(values).span<double>()) {
        *is_kept = uniform(engine) >= ratio;
        value *= *is_kept++ ? 1 / (1 - ratio) : 0;
      }
    });
    convert(values, call.output());
    if (call.has_output(1)) convert(mask, call.output(1));
  }

  Stream<std::mt19937> stream_;
  bool has_bool_mask_;
};

}  // namespace

OperatorFamily random_operators() {
  const AttributeSpecs dropout_attributes{"is_test:flag=0@1-6 ratio:float=0.5@1-11 seed:int@12+"};
  return {
      {.name = "RandomNormal",
       .inputs = {0},
       .traits = kRandom,
       .make = make<Noise, true, false>,
       .attributes = {"dtype:dtype=1 mean:float=0 scale:float=1 seed:float shape:ints!"}},
      {.name = "RandomUniform",
       .inputs = {0},
       .traits = kRandom,
       .make = make<Noise, false, false>,
       .attributes = {"dtype:dtype=1 high:float=1 low:float=0 seed:float shape:ints!"}},
      {.name = "RandomNormalLike",
       .traits = kRandom | kShapeOnly,
       .make = make<Noise, true, true>,
       .attributes = {"dtype:dtype mean:float=0 scale:float=1 seed:float"}},
      {.name = "RandomUniformLike",
       .traits = kRandom | kShapeOnly,
       .make = make<Noise, false, true>,
       .attributes = {"dtype:dtype high:float=1 low:float=0 seed:float"}},
      {.name = "Bernoulli",
       .since = 15,
       .traits = kRandom,
       .make = make<Bernoulli>,
       .attributes = {"dtype:dtype seed:float"}},
      {.name = "Multinomial",
       .since = 7,
       .traits = kRandom,
       .make = make<Multinomial>,
       .attributes = {"dtype:dtype=6 sample_size:int=1 seed:float"}},
      {.name = "Dropout", .outputs = {1, 2}, .make = make<Dropout>, .attributes = dropout_attributes},
      {.name = "Dropout",
       .since = 12,
       .inputs = {1, 3},
       .outputs = {1, 2},
       .traits = kRandom,
       .make = make<Dropout>,
       .attributes = dropout_attributes},
  };
}

void set_default_seed(int64_t seed) {
  default_seed = static_cast<std::uint32_t>(seed);
}

}  // namespace ferrule
