#include "session/runner.h"

#include <algorithm>
#include <string>

#include "base/device_memory.h"
#include "graph/weight_store.h"
#include "session/destinations.h"

namespace ferrule {
namespace {

std::optional<Value> fallback_of(const Model& model, const Edge& input, const Type& type, const DeviceMemory* memory) {
  if (input.uses().empty() || type.kind() == Kind::Optional) return Value();
  const auto found = model.defaults.find(input.name);
  return found != model.defaults.end() ? std::optional<Value>(moved_to(shared_tensor(found->second), memory))
                                       : std::nullopt;
}

class OptionsMonitor final : public RunMonitor {
 public:
  explicit OptionsMonitor(const RunOptions& options)
      : RunMonitor(options.stop.stop_possible() || options.should_stop, options.on_step != nullptr),
        options_(options) {}

  void check_stop() const override { ferrule::check_stop(options_); }
  void report(const Step& step, std::string_view kernel, Clock::time_point start,
              Clock::duration duration) const override {
    options_.on_step({step.name, step.op_type, std::string(kernel), start, duration});
  }

 private:
  const RunOptions& options_;
};

bool updates_an_input(const Step& step) {
  for (size_t output = 0; step.op && output < step.outputs.size(); ++output) {
    if (step.op->updated_input(output)) return true;
  }
  return false;
}

void add_devices(const Program& program, std::set<const DeviceMemory*>& devices) {
  for (const Step& step : program.steps) {
    if (step.loop) add_devices(step.loop->program, devices);
    if (const Assignment* placed = step.op ? step.op->assignment() : nullptr) {
      devices.insert(placed->outputs.begin(), placed->outputs.end());
    }
  }
  devices.erase(nullptr);
}

bool is_tensor(const NamedValue& entry) {
  return entry.value.kind() == Kind::Tensor;
}

void check_fits(const NamedValue& target, const Value& result) {
  const Tensor& tensor = TensorAccess::tensor(target.value);
  if (result.kind() == Kind::Tensor && result.tensor().dtype() == tensor.dtype() && result.shape() == tensor.shape()) {
    return;
  }
  throw_error(ErrorCode::RunFailed,
              format_text("the tensor given for the output {} does not fit: expected {}, found {}", quote(target.name),
                          result, tensor),
              ErrorDetail::OutputMismatch);
}

// A result that a step wrote into the caller's tensor is not copied.
Value take_result(Workspace& workspace, size_t position, const NamedValue& target, bool keeps_on_device) {
  const size_t first = workspace.first_request[position];
  if (first < position) {
    const Value copy = workspace.results[first].clone();
    return keeps_on_device || copy.kind() != Kind::Tensor ? copy : copy.tensor().to_host();
  }
  const TensorView& result = workspace.frame.output(workspace.requested[position]);
  const auto borrowed = [&] {
    return TensorAccess::adopt(result.dtype, result.shape, {std::shared_ptr<void>(), result.memory}, result.device);
  };
  if (is_tensor(target) && result.dtype != DType::Undefined && result.dtype != DType::String &&
      result.memory == TensorAccess::tensor(target.value).raw_data()) {
    return borrowed();
  }
  const bool stays = is_tensor(target) ? TensorAccess::tensor(target.value).is_on_device() : keeps_on_device;
  if (result.device != nullptr && !stays) return borrowed().to_host();
  return workspace.frame.take_output(workspace.requested[position]);
}

// All that can fail comes before the first change to `outputs`.
void fetch(Workspace& workspace, std::span<NamedValue> outputs, bool keeps_on_device) {
  for (size_t position = 0; position < outputs.size(); ++position) {
    workspace.results.push_back(take_result(workspace, position, outputs[position], keeps_on_device));
    if (is_tensor(outputs[position])) check_fits(outputs[position], workspace.results.back());
  }
  for (size_t position = 0; position < outputs.size(); ++position) {
    Value& target = outputs[position].value;
    if (target.kind() != Kind::Tensor) {
      target = workspace.results[position];
      continue;
    }
    const TensorView from = TensorAccess::tensor(workspace.results[position]);
    const TensorView to = TensorAccess::tensor(target);
    if (from.dtype == DType::String) {
      std::ranges::move(from.span<std::string>(), to.data<std::string>());
    } else if (from.memory != to.memory) {
      copy_tensor(from, to);
    }
  }
}

}  // namespace

void check_stop(const RunOptions& options) {
  if (options.stop.stop_requested()) fail(ErrorCode::Cancelled, "the run was stopped: its terminate flag is set");
  if (options.should_stop && options.should_stop()) fail(ErrorCode::Cancelled, "the run was stopped by its caller");
}

Runner::Runner(const Model& model, const Signature& inputs, const Signature& outputs, Workers& workers)
    : program_(*model.graph),
      inputs_(inputs),
      outputs_(outputs),
      workers_(workers),
      can_update_inputs_(std::ranges::any_of(program_.steps, updates_an_input)),
      output_memories_(model.output_memories) {
  add_devices(program_, devices_);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Edge& input = *model.graph->inputs()[index];
    const DeviceMemory* memory = model.input_memories.empty() ? nullptr : model.input_memories[index];
    input_details_.push_back({fallback_of(model, input, inputs[index].type, memory),
                              model.defaults.contains(input.name), input.fact.has_rank(0), memory});
  }
}

WorkspaceCache::Taken Runner::take_workspace(std::span<const NamedValue> outputs) {
  const auto name_of = [&](size_t index) -> const std::string& { return outputs_[index].name; };
  WorkspaceCache::Taken taken = idle_->take([&](const Workspace& workspace) {
    return std::ranges::equal(workspace.requested, outputs, {}, name_of, &NamedValue::name);
  });
  if (!taken.empty()) return taken;
  std::vector<size_t> requested;
  for (const NamedValue& output : outputs) requested.push_back(outputs_.find(output.name, requested.size()));
  taken.emplace_back(program_, workers_, std::move(requested));
  return taken;
}

void Runner::feed(Workspace& workspace, std::span<const NamedValue> inputs, bool notes_extents) const {
  workspace.is_fed.assign(inputs_.size(), false);
  workspace.extents.clear();
  for (size_t position = 0; position < inputs.size(); ++position) {
    const auto& [name, value] = inputs[position];
    const size_t index = inputs_.find(name, position);
    if (value.kind() == Kind::None && input_details_[index].has_default) continue;
    if (workspace.is_fed[index]) fail(ErrorCode::InvalidArgument, "the input {} is given twice", quote(name));
    workspace.is_fed[index] = true;
    inputs_.check_input(index, value, input_details_[index].is_scalar);
    if (notes_extents) add_extents(workspace, index, value);
    if (value.kind() != Kind::Tensor) {
      workspace.frame.set_input(index, value);
      continue;
    }
    TensorView view = TensorAccess::tensor(value);
    if (input_details_[index].is_scalar) view.shape = {};
    const DeviceMemory* memory = input_details_[index].memory;
    if (is_same_memory(view.device, memory)) {
      view.device = memory;
      workspace.frame.borrow_input(index, view);
    } else {
      workspace.frame.set_input(index, moved_to(TensorAccess::tensor(value).reshaped(view.shape), memory));
    }
  }
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (workspace.is_fed[index]) continue;
    if (!input_details_[index].fallback) {
      fail(ErrorCode::MissingInput, "Missing Input: {}: expected {}", escape(inputs_[index].name), inputs_[index].type);
    }
    workspace.frame.set_input(index, *input_details_[index].fallback);
  }
}

void Runner::run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options) {
  struct Lease {
    WorkspaceCache& cache;
    WorkspaceCache::Taken taken;
    ~Lease() {
      taken.front().frame.finish();
      taken.front().results.clear();
      cache.give_back(taken);
    }
  } lease{*idle_, take_workspace(outputs)};
  Workspace& workspace = lease.taken.front();
  const PoolScope scope(&workspace.buffers);

  const bool has_destinations =
      (options.write_in_place || can_update_inputs_) && std::ranges::any_of(outputs, is_tensor);
  feed(workspace, inputs, has_destinations);
  if (has_destinations) bind_destinations(workspace, outputs, options.write_in_place);
  try {
    workspace.frame.run(OptionsMonitor(options));
  } catch (...) {
    // Queued work still uses the caller's tensors. If it failed, that is the first cause.
    for (const DeviceMemory* device : devices_) device->synchronize();
    throw;
  }
  for (const DeviceMemory* device : devices_) device->synchronize();
  fetch(workspace, outputs, options.keep_on_device);
}

}  // namespace ferrule
