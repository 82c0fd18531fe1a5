#include "session/runner.h"

#include "base/brief_lock.h"

namespace ferrule {
namespace {

std::optional<Value> fallback_of(const Model& model, const Edge& input, const Type& type) {
  if (input.uses().empty() || type.kind() == Kind::Optional) return Value();
  const auto found = model.defaults.find(input.name);
  return found != model.defaults.end() ? std::optional<Value>(found->second) : std::nullopt;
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

}  // namespace

Runner::Runner(const Model& model, const Signature& inputs, const Signature& outputs, Workers& workers)
    : program_(*model.graph), inputs_(inputs), outputs_(outputs), workers_(workers) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    fallbacks_.push_back(fallback_of(model, *model.graph->inputs()[index], inputs[index].type));
  }
}

std::unique_ptr<Runner::Workspace> Runner::take_workspace() {
  {
    const BriefLock lock;
    if (!idle_.empty()) {
      std::unique_ptr<Workspace> workspace = std::move(idle_.back());
      idle_.pop_back();
      return workspace;
    }
    // So that giving it back cannot fail.
    idle_.reserve(++workspace_count_);
  }
  return std::make_unique<Workspace>(Workspace{Frame(program_, workers_)});
}

void Runner::give_back(std::unique_ptr<Workspace> workspace) noexcept {
  workspace->frame.finish();
  workspace->results.clear();
  const BriefLock lock;
  idle_.push_back(std::move(workspace));
}

void Runner::feed(Workspace& workspace, std::span<const NamedValue> inputs) const {
  workspace.is_fed.assign(inputs_.size(), false);
  for (size_t position = 0; position < inputs.size(); ++position) {
    const auto& [name, value] = inputs[position];
    const size_t index = inputs_.find(name, position);
    if (workspace.is_fed[index]) fail(ErrorCode::InvalidArgument, "the input {} is given twice", quote(name));
    workspace.is_fed[index] = true;
    check_input(inputs_[index], value);
    if (value.kind() != Kind::Tensor) {
      workspace.frame.set_input(index, value);
      continue;
    }
    TensorView view = TensorAccess::tensor(value);
    const Type& type = inputs_[index].type;
    if (view.size() == 1 && type.has_shape() && type.shape().empty()) view.shape = {};
    workspace.frame.borrow_input(index, view);
  }
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (workspace.is_fed[index]) continue;
    if (!fallbacks_[index]) {
      fail(ErrorCode::MissingInput, "Missing Input: {}: expected {}", escape(inputs_[index].name), inputs_[index].type);
    }
    workspace.frame.set_input(index, *fallbacks_[index]);
  }
}

// All that can fail comes before the first change to `outputs`.
void Runner::fetch(Workspace& workspace, std::span<NamedValue> outputs) {
  for (size_t position = 0; position < outputs.size(); ++position) {
    size_t& first = workspace.first_request[workspace.requested[position]];
    first = std::min(first, position);
    workspace.results.push_back(first < position ? workspace.results[first].clone()
                                                 : workspace.frame.take_output(workspace.requested[position]));
    if (outputs[position].value.kind() == Kind::Tensor) check_fits(outputs[position], workspace.results.back());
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
    } else {
      copy_elements(from.dtype, from.memory, to.memory, from.size());
    }
  }
}

void Runner::run(std::span<const NamedValue> inputs, std::span<NamedValue> outputs, const RunOptions& options) {
  struct Lease {
    Runner& runner;
    std::unique_ptr<Workspace> workspace;
    ~Lease() { runner.give_back(std::move(workspace)); }
  } lease{*this, take_workspace()};
  Workspace& workspace = *lease.workspace;

  workspace.first_request.assign(outputs_.size(), SIZE_MAX);
  workspace.requested.clear();
  for (const NamedValue& output : outputs) {
    workspace.requested.push_back(outputs_.find(output.name, workspace.requested.size()));
  }
  feed(workspace, inputs);
  workspace.frame.run(options);
  fetch(workspace, outputs);
}

}  // namespace ferrule
