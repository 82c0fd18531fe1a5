// Loads any bytes as a model, and runs what loads. Any failure but a ferrule::Error is a finding.
#include <array>
#include <cstring>
#include <limits>
#include <mutex>
#include <thread>

#include "ferrule/ferrule.h"

namespace {

using namespace ferrule;

// Small, since the time that one step can take grows faster than its memory.
constexpr std::size_t kMemoryLimit = 512 << 10;
constexpr std::int64_t kMostInputElements = 4096;

// Asks for a stop after a while, since a model may rightly loop for ever.
class Watchdog {
 public:
  std::stop_token restart() {
    const std::scoped_lock lock(mutex_);
    ticks_ = 0;
    source_ = {};
    return source_.get_token();
  }

 private:
  void watch(const std::stop_token& finished) {
    while (!finished.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      const std::scoped_lock lock(mutex_);
      if (++ticks_ > 5) source_.request_stop();
    }
  }

  std::mutex mutex_;
  int ticks_ = 0;
  std::stop_source source_;
  std::jthread watcher_{[this](const std::stop_token& finished) { watch(finished); }};
};

// Inputs for one run. A tame run is likely to succeed; the other has values at the edges of their types.
struct Recipe {
  std::int64_t free_size;
  bool is_tame;
};

template <class T>
void fill(Tensor& tensor, const Recipe& recipe) {
  using Limits = std::numeric_limits<T>;
  const std::array<T, 7> values{1, 0, 1, -1, Limits::max(), Limits::lowest(), Limits::quiet_NaN()};
  for (std::size_t i = 0; i < tensor.size(); ++i) tensor.data<T>()[i] = values[recipe.is_tame ? i % 3 : (i + 4) % 7];
}

Tensor make_tensor(DType dtype, const Shape& shape, const Recipe& recipe) {
  if (shape.element_count() > kMostInputElements) throw LimitError(ErrorCode::LimitExceeded, "too large to try");
  Tensor tensor(dtype, shape);
  switch (dtype) {
    case DType::Float32: fill<float>(tensor, recipe); break;
    case DType::Float64: fill<double>(tensor, recipe); break;
    case DType::Int32: fill<std::int32_t>(tensor, recipe); break;
    case DType::Int64: fill<std::int64_t>(tensor, recipe); break;
    case DType::String: std::fill_n(tensor.data<std::string>(), tensor.size(), recipe.is_tame ? "1 a" : "\xff"); break;
    // A byte of 1 is valid in every other type.
    default: std::memset(tensor.raw_data(), recipe.is_tame ? 1 : 0, tensor.byte_size());
  }
  return tensor;
}

Value make_value(const Type& type, const Recipe& recipe) {
  switch (type.kind()) {
    case Kind::Optional: return recipe.is_tame ? make_value(type.element(), recipe) : Value();
    case Kind::Sequence: return Value::sequence(std::vector(recipe.free_size, make_value(type.element(), recipe)));
    case Kind::Map:
      return Value::map(make_tensor(type.dtype(), {1}, recipe), make_tensor(type.element().dtype(), {1}, recipe));
    default: break;
  }
  std::vector<std::int64_t> sizes;
  for (const Dimension& dimension : type.shape())
    sizes.push_back(dimension.size < 0 ? recipe.free_size : dimension.size);
  if (!type.has_shape()) sizes.assign(recipe.free_size, 2);
  return make_tensor(type.dtype(), sizes, recipe);
}

void try_run(const Session& session, const Recipe& recipe, const std::stop_token& stop) {
  try {
    std::vector<NamedValue> inputs;
    for (const ValueInfo& input : session.inputs()) inputs.push_back({input.name, make_value(input.type, recipe)});
    // Copying reads every element, so the sanitizer sees an output that is smaller than its shape.
    for (const NamedValue& output : session.run(inputs, {.stop = stop})) output.value.clone();
  } catch (const Error&) {
    // The next run shows that the session is still usable.
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static Watchdog watchdog;
  const std::stop_token stop = watchdog.restart();
  const SessionOptions options{.threads = 1, .optimize = size % 4 != 0, .memory_limit = kMemoryLimit, .stop = stop};
  try {
    const Session session = Session::from_bytes(std::as_bytes(std::span(data, size)), options);
    for (const Recipe& recipe : {Recipe{2, true}, Recipe{3, false}, Recipe{0, true}}) try_run(session, recipe, stop);
  } catch (const Error&) {
    // Refusing the bytes is the usual outcome.
  }
  return 0;
}
