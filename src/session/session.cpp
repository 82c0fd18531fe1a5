#include "ferrule/session.h"

#include <chrono>
#include <optional>
#include <ostream>

#include "base/memory.h"
#include "onnx/reader.h"
#include "os/float_mode.h"
#include "session/compile.h"
#include "session/environment.h"
#include "session/heap_share.h"
#include "session/loading.h"
#include "session/variants.h"

namespace ferrule {
namespace {

size_t count_nodes(Graph& graph) {
  size_t count = 0;
  for_each_node(graph, [&](Node& /*node*/) { ++count; });
  return count;
}

// Null where the session adds none.
std::shared_ptr<const OperatorRegistry> own_operators(const SessionOptions& options, const SessionExtras& extras) {
  OperatorFamily added = extras.operators;
  for (const CustomOperator& custom : options.operators) added.push_back(SessionAccess::spec_of(custom));
  if (added.empty() && extras.devices.empty()) return nullptr;
  auto registry = std::make_shared<OperatorRegistry>(default_operators());
  registry->add(std::move(added));
  for (const std::shared_ptr<const Backend>& device : extras.devices) {
    OperatorFamily family = device->operators();
    std::erase_if(family, [&](const OperatorSpec& spec) {
      return registry->find(spec.domain, spec.name, spec.since) != nullptr;
    });
    registry->add(std::move(family));
  }
  return registry;
}

void add_outputs(Model& model, const std::vector<std::string>& names) {
  std::vector<ValueInfo> outputs = model.info.outputs.to_vector();
  for (const std::string& name : names) {
    if (std::ranges::count(outputs, name, &ValueInfo::name) > 0) continue;
    EdgePtr found;
    for (const Node& node : model.graph->nodes()) {
      for (const auto* edges : {&node.inputs(), &node.outputs()}) {
        const auto edge = std::ranges::find_if(*edges, [&](const EdgePtr& each) { return each && each->name == name; });
        if (edge != edges->end() && !name.empty()) found = *edge;
      }
    }
    if (!found) {
      std::string known;
      for (const ValueInfo& output : model.info.outputs) known += (known.empty() ? "" : ", ") + quote(output.name);
      fail(ErrorCode::InvalidArgument, "the model has no output or inner value named {}; its outputs are {}",
           quote(name), known);
    }
    model.graph->add_output(found);
    outputs.push_back({name, Type()});
  }
  model.info.outputs = outputs;
}

void on_devices(std::span<const std::shared_ptr<const Backend>> devices, FunctionRef<void()> run) {
  if (devices.empty()) return run();
  devices.front()->around_run([&] { on_devices(devices.subspan(1), run); });
}

}  // namespace

class Session::Impl {
 public:
  static std::shared_ptr<Impl> load(const ModelSource& source, const SessionOptions& options, SessionExtras extras) {
    const bool has_own_threads = options.threads != 0 || !extras.threads.is_usual();
    const int own_threads = has_own_threads ? thread_count(options.threads) : 0;
    const auto budget = options.memory_limit > 0 ? std::make_shared<MemoryBudget>(options.memory_limit) : nullptr;
    const BudgetScope scope(budget);
    const PoolScope loading(&BufferPool::none());
    if (options.device) SessionAccess::impl(*options.device).join(options, extras);
    std::shared_ptr<const OperatorRegistry> operators = own_operators(options, extras);
    onnx::ReadOptions reading = read_options(options, operators ? *operators : default_operators());
    reading.files_in_memory = extras.files_in_memory;
    Model model = std::visit([&](const auto& from) { return onnx::read_model(from, reading); }, source);
    add_outputs(model, options.extra_outputs);
    return std::make_shared<Impl>(std::move(model), options, extras, operators, own_threads, budget);
  }

  Impl(Model model, const SessionOptions& options, const SessionExtras& extras,
       std::shared_ptr<const OperatorRegistry> operators, int own_threads, std::shared_ptr<MemoryBudget> budget)
      : heap_share_(count_nodes(*model.graph)),
        devices_(extras.devices),
        operators_(std::move(operators)),
        info_(model.info),
        external_data_files_(model.external_data_files),
        inputs_(all_inputs(info_), "input"),
        outputs_(info_.outputs.to_vector(), "output"),
        denormals_as_zero_(options.denormals_as_zero),
        budget_(std::move(budget)),
        environment_((options.environment ? *options.environment : Environment::process()).impl_) {
    if (own_threads > 0) own_pool_.emplace(own_threads, &environment_->gate, extras.threads);
    if (!options.optimized_model_path.empty()) save_simplified(model, options);
    variants_.emplace(std::move(model), options, extras, inputs_, outputs_,
                      own_pool_ ? *own_pool_ : environment_->pool);
    info_.outputs = variants_->described_outputs();
    // Only this session's runs charge the budget from here on.
    if (budget_) budget_->set_reclaimer([this] { variants_->free_idle_frames(); });
    heap_share_.trim_after_loading();
  }

  const Variants& variants() const { return *variants_; }
  const ModelInfo& info() const { return info_; }
  const List<std::string>& external_data_files() const { return external_data_files_; }

  void run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options) {
    const BudgetScope scope(budget_);
    Runner& runner = variants_->runner_for(inputs);

    const auto check = [&] { check_stop(options); };
    const FunctionRef<void()> check_while_waiting(check);
    const bool may_stop = options.stop.stop_possible() || options.should_stop;
    const RunGate::Pass pass(environment_->gate, run_time_.get(), may_stop ? &check_while_waiting : nullptr);

    std::optional<os::FloatModeScope> float_mode;
    if (denormals_as_zero_) float_mode.emplace(os::with_denormals_as_zero(os::float_mode()));
    const auto start = std::chrono::steady_clock::now();
    on_devices(devices_, [&] { runner.run(inputs, outputs, options); });
    run_time_.add(std::chrono::steady_clock::now() - start);
  }

 private:
  // First, so that it is destroyed last.
  const HeapShare heap_share_;
  const Backends devices_;
  const std::shared_ptr<const OperatorRegistry> operators_;  // null for the default ones
  ModelInfo info_;
  const List<std::string> external_data_files_;
  const Signature inputs_;
  const Signature outputs_;
  const bool denormals_as_zero_;
  const std::shared_ptr<MemoryBudget> budget_;
  const std::shared_ptr<Environment::Impl> environment_;
  std::optional<ThreadPool> own_pool_;
  std::optional<Variants> variants_;
  RunTimeEstimate run_time_;
};

Session::Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : impl_(Impl::load(path, options, {})) {}

Session Session::from_bytes(std::span<const std::byte> bytes, const SessionOptions& options) {
  return Session(Impl::load(bytes, options, {}));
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

List<PlacedNode> Session::placement() const {
  return impl_->variants().placement();
}

Session SessionAccess::load(const ModelSource& source, const SessionOptions& options, SessionExtras extras) {
  return Session(Session::Impl::load(source, options, std::move(extras)));
}

const DeviceMemory* SessionAccess::input_memory(const Session& session, size_t index) {
  return session.impl_->variants().usual().input_memory(index);
}

const DeviceMemory* SessionAccess::output_memory(const Session& session, size_t index) {
  return session.impl_->variants().usual().output_memory(index);
}

NamedValues Session::run(const NamedValues& inputs, const RunOptions& options) const {
  std::vector<NamedValue> results;
  results.reserve(impl_->info().outputs.size());
  for (const ValueInfo& output : impl_->info().outputs) results.push_back({output.name, {}});
  run(std::span(inputs.data(), inputs.size()), results, options);
  return results;
}

void Session::run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options) const {
  // A callback, or another thread, may drop the last other reference to the model while it runs.
  const std::shared_ptr<Impl> impl = impl_;
  impl->run(inputs, outputs, options);
}

std::ostream& operator<<(std::ostream& stream, const ValueInfo& info) {
  return stream << escape(info.name) << ": " << to_string(info.type);
}

}  // namespace ferrule
