#include "ferrule/session.h"

#include <ostream>

#include "base/brief_lock.h"
#include "base/memory.h"
#include "exec/thread_pool.h"
#include "onnx/reader.h"
#include "session/compile.h"
#include "session/loading.h"
#include "session/runner.h"

namespace ferrule {

// Old exporters list every weight as an optional input, and hardly any caller feeds one. So the usual Runner treats
// the defaults as constants, and a second one is compiled for the first run that overrides any.
class Session::Impl {
 public:
  template <class Source>
  static std::shared_ptr<Impl> load(const Source& source, const SessionOptions& options) {
    const int threads = thread_count(options.threads);
    const auto budget = options.memory_limit > 0 ? std::make_shared<MemoryBudget>(options.memory_limit) : nullptr;
    const BudgetScope scope(budget);
    auto impl = std::make_shared<Impl>(onnx::read_model(source, read_options(options)), options, threads, budget);
    // What loading freed is of no use to runs.
    trim_buffer_pool();
    return impl;
  }

  Impl(Model model, const SessionOptions& options, int threads, std::shared_ptr<MemoryBudget> budget)
      : info_(model.info),
        external_data_files_(model.external_data_files),
        inputs_(all_inputs(info_), "input"),
        outputs_(info_.outputs.to_vector(), "output"),
        optimizes_(options.optimize),
        budget_(std::move(budget)),
        workers_(threads) {
    if (!options.optimized_model_path.empty()) save_simplified(model, options);
    analyze(*model.graph);
    info_.outputs = described_outputs(model);
    if (optimizes_ && !info_.optional_inputs.empty()) {
      original_ = Model{.info = model.info, .defaults = model.defaults};
      copy_graph(*model.graph, *original_->graph);
      fix_defaults(model);
    }
    if (optimizes_) optimize(*model.graph, options);
    runner_ = std::make_unique<Runner>(model, inputs_, outputs_, workers_);
  }

  const ModelInfo& info() const { return info_; }
  const List<std::string>& external_data_files() const { return external_data_files_; }

  void run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options) {
    const BudgetScope scope(budget_);
    (overrides_a_default(inputs) ? overriding_runner() : *runner_).run(inputs, outputs, options);
  }

 private:
  bool overrides_a_default(std::span<const NamedValue> inputs) const {
    return original_ && std::ranges::any_of(
                            inputs, [&](const NamedValue& input) { return original_->defaults.contains(input.name); });
  }

  // Compiling holds no lock, which a fork() could leave held. Of threads that race, the first to finish wins.
  Runner& overriding_runner() {
    if (const BriefLock lock; overriding_runner_) return *overriding_runner_;
    const Model model{.info = original_->info, .defaults = original_->defaults};
    copy_graph(*original_->graph, *model.graph);
    optimize(*model.graph, {});
    auto runner = std::make_unique<Runner>(model, inputs_, outputs_, workers_);
    const BriefLock lock;
    if (!overriding_runner_) overriding_runner_ = std::move(runner);
    return *overriding_runner_;
  }

  ModelInfo info_;
  const List<std::string> external_data_files_;
  const Signature inputs_;
  const Signature outputs_;
  const bool optimizes_;
  const std::shared_ptr<MemoryBudget> budget_;
  ThreadPool workers_;
  std::unique_ptr<Runner> runner_;

  std::optional<Model> original_;
  std::unique_ptr<Runner> overriding_runner_;
};

Session::Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Session::Session(const std::filesystem::path& path, const SessionOptions& options) : impl_(Impl::load(path, options)) {}

Session Session::from_bytes(std::span<const std::byte> bytes, const SessionOptions& options) {
  return Session(Impl::load(bytes, options));
}

ModelInfo Session::info() const {
  return impl_->info();
}

List<ValueInfo> Session::inputs() const {
  return impl_->info().inputs;
}

List<ValueInfo> Session::outputs() const {
  return impl_->info().outputs;
}

List<std::string> Session::external_data_files() const {
  return impl_->external_data_files();
}

NamedValues Session::run(const NamedValues& inputs, const RunOptions& options) const {
  std::vector<NamedValue> results;
  results.reserve(impl_->info().outputs.size());
  for (const ValueInfo& output : impl_->info().outputs) results.push_back({output.name, {}});
  run(std::span(inputs.data(), inputs.size()), results, options);
  return results;
}

void Session::run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options) const {
  // A profile callback may drop the last other reference to the model.
  const std::shared_ptr<Impl> impl = impl_;
  impl->run(inputs, outputs, options);
}

std::ostream& operator<<(std::ostream& stream, const ValueInfo& info) {
  return stream << escape(info.name) << ": " << to_string(info.type);
}

}  // namespace ferrule
