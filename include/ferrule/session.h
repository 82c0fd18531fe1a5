#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>

#include "ferrule/custom_operator.h"
#include "ferrule/device.h"
#include "ferrule/environment.h"
#include "ferrule/model_info.h"
#include "ferrule/precision.h"
#include "ferrule/value.h"

namespace ferrule {

struct SessionOptions {
  // Threads that one run may use, the caller's included, in a pool of the session's own. 0 shares the environment's.
  int threads = 0;
  // Off, the graph runs as written, on the plain kernels.
  bool optimize = true;
  // Bytes that weights, intermediate values and live outputs may take together. 0 sets no ceiling.
  std::size_t memory_limit = 0;
  // Fixes the size of input dimensions, by their name or by their denotation (such as "DATA_BATCH").
  std::map<std::string, std::int64_t> dimension_sizes{};
  std::map<std::string, std::int64_t> denotation_sizes{};
  // Replaces initializers of the same name, type and shape. The tensors are copied.
  std::map<std::string, Tensor> initializers{};
  // Where a model that is loaded from bytes keeps its external data.
  std::filesystem::path external_data_folder{};
  // Saves the simplified graph there, as standard ONNX.
  std::filesystem::path optimized_model_path{};
  // A stop request makes loading fail with ErrorCode::Cancelled.
  std::stop_token stop{};
  // Called while loading, for what is allowed but suspect, such as an unknown attribute. Unset, warnings go to stderr.
  std::function<void(const std::string&)> on_warning{};
  // Runs treat subnormal floats as zero, which some processors compute much faster. The caller's flags are restored.
  bool denormals_as_zero = false;
  // Loading fails unless the main graph has these initializers. Other names in `initializers` that it lacks are
  // skipped.
  std::set<std::string> required_initializers{};
  // Saves the optimized model's tensors of at least that many bytes in a second file, named relative to its folder.
  std::filesystem::path optimized_model_data_file{};
  std::size_t optimized_model_data_threshold = 1024;
  // Unset, it is Environment::process().
  std::optional<Environment> environment{};
  // Unset, it is what the environment variable FERRULE_PRECISION names, or else Precision::Default.
  std::optional<Precision> precision{};
  // Off, nodes are not simplified, recognised or chained, but keep their tuned kernels, as with ORT_DISABLE_ALL.
  bool rewrite = true;
  // They come before standard operators of the same domain and name.
  std::vector<CustomOperator> operators{};
  // Unset, the CPU runs everything.
  std::optional<Device> device{};
  // Off, loading fails if the device leaves the CPU more than the arithmetic on shapes.
  bool cpu_fallback = true;
  // Values of the main graph, by name, that become outputs too. No rewrite fuses them away, so runs may be slower.
  std::vector<std::string> extra_outputs{};
};

// One step of a run, as a profile sees it.
struct StepTiming {
  std::string node;    // the name of the node, or of the first of several fused ones
  std::string op;      // such as "Conv"
  std::string kernel;  // such as "conv+relu"; "plain" for the untuned kernel
  std::chrono::steady_clock::time_point start;
  std::chrono::nanoseconds duration{};
};

struct RunOptions {
  // A stop request makes the run fail with ErrorCode::Cancelled before its next step.
  std::stop_token stop{};
  // Called on the running thread after each step.
  std::function<void(const StepTiming&)> on_step{};
  // Asked on the running thread before each step. True has the effect of a stop request.
  std::function<bool()> should_stop{};
  // Steps write straight into the tensors that are given for outputs, which saves a copy. A failed run may then leave
  // them partly written.
  bool write_in_place = false;
  // Outputs that a device computes stay in its memory, ready to be the inputs of another run.
  bool keep_on_device = false;
};

// A model, ready to run. Copies share it, and any number of threads may run it at once.
class FERRULE_API Session {
 public:
  explicit Session(const std::filesystem::path& path, const SessionOptions& options = {});
  // The bytes are not needed afterwards.
  static Session from_bytes(std::span<const std::byte> bytes, const SessionOptions& options = {});

  // Moving copies, so that no Session is ever empty.
  Session(const Session&) = default;
  Session& operator=(const Session&) = default;
  ~Session() = default;

  ModelInfo info() const;
  List<ValueInfo> inputs() const;
  List<ValueInfo> outputs() const;
  // The files that external data was read from, as the model names them: relative to its folder.
  List<std::string> external_data_files() const;
  // Where the nodes run, in their order. It is empty for a session without a device.
  List<PlacedNode> placement() const;

  // Gives every output, in the model's order. Outputs share memory with nothing else.
  NamedValues run(const NamedValues& inputs, const RunOptions& options = {}) const;

  // Computes only the outputs that `outputs` names. An entry that already holds a tensor receives the result in it, and
  // must have its type and shape. After a failure `outputs` is unchanged, but for RunOptions::write_in_place and for a
  // tensor that is also an input which its operator updates in place, such as the cache of a TensorScatter.
  void run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options = {}) const;

 private:
  friend struct SessionAccess;
  class Impl;
  explicit Session(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

// ferrule's version, such as "0.1.0".
FERRULE_API std::string version();

// The instruction set of the tuned kernels: "avx512", "avx2", "neon" or "portable". The environment variable
// FERRULE_ISA caps it at one of these names.
FERRULE_API std::string instruction_set();

}  // namespace ferrule
