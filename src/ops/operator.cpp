#include "ops/operator.h"

#include "base/convert.h"

namespace ferrule {

const Fact& Inference::input(size_t index) const {
  require(has_input(index), "input {} is missing", index);
  return *inputs_[index];
}

DType Inference::check_dtype(size_t index, DTypeSet allowed) const {
  if (!has_input(index)) return DType::Undefined;
  require(allowed.contains(dtype(index)), "input {} must be {}, found {}", index, allowed, dtype(index));
  return dtype(index);
}

DType Inference::check_same_dtype(DTypeSet allowed, std::initializer_list<size_t> indices) const {
  DType shared = DType::Undefined;
  const auto check = [&](size_t index) {
    if (has_input(index)) shared = check_dtype(index, shared == DType::Undefined ? allowed : shared);
  };
  for (const size_t index : indices) check(index);
  for (size_t index = 0; indices.size() == 0 && index < input_count(); ++index) check(index);
  return shared;
}

const Dims& Inference::dims(size_t index) const {
  const Fact& fact = input(index);
  if (!fact.dims) fail(ErrorCode::InvalidModel, "input {} must be a tensor of known rank, found {}", index, fact);
  return *fact.dims;
}

const Dims& Inference::dims(size_t index, size_t rank) const {
  const Dims& found = dims(index);
  require(found.size() == rank, "input {} must have rank {}, found the shape {}", index, rank, found);
  return found;
}

bool Inference::has_ranks() const {
  return std::ranges::all_of(inputs_, [](const Fact* fact) { return fact == nullptr || fact->dims.has_value(); });
}

void Inference::check_dims(size_t index, const Dims& expected) const {
  if (!has_input(index)) return;
  require(maybe_equal(dims(index), expected), "input {} must have the shape {}, found {}", index, expected,
          dims(index));
}

void Inference::check_scalar(size_t index) const {
  if (!has_input(index)) return;
  require(maybe_equal(product(dims(index)), 1), "input {} must hold one element, found the shape {}", index,
          dims(index));
}

const Tensor* Inference::constant(size_t index) const {
  if (!has_input(index)) return nullptr;
  const Fact& fact = *inputs_[index];
  return fact.constant ? &*fact.constant : nullptr;
}

std::optional<Ints> Inference::integers(size_t index) const {
  if (const Tensor* tensor = constant(index)) return to_integers(*tensor);
  if (!has_input(index)) return std::nullopt;
  const Fact& fact = *inputs_[index];
  return fact.elements ? to_numbers(*fact.elements) : std::nullopt;
}

std::optional<Dims> Inference::elements(size_t index) const {
  if (!has_input(index)) return std::nullopt;
  if (const Tensor* tensor = constant(index)) return to_dims(to_integers(*tensor));
  const Fact& fact = *inputs_[index];
  if (fact.elements) return fact.elements;
  const Dim count = fact.dims ? product(*fact.dims) : Dim();
  if (!count.is_number() || count.number() > static_cast<int64_t>(2 * Shape::kMaxRank)) return std::nullopt;
  return Dims(static_cast<size_t>(count.number()));
}

void Inference::set_dtype(size_t index, DType dtype) const {
  if (index < outputs_.size()) outputs_[index].dtype = dtype;
}

void Inference::set_dims(size_t index, Dims dims) const {
  if (index >= outputs_.size()) return;
  if (dims.size() > Shape::kMaxRank) {
    fail(ErrorCode::LimitExceeded, "a rank of {} is over the limit of {}", dims.size(), Shape::kMaxRank);
  }
  for (const Dim& dim : dims) {
    require(!dim.is_number() || dim.number() >= 0, "output {} would have a negative size: {}", index, dims);
  }
  outputs_[index].dims = std::move(dims);
}

void Inference::set_container(size_t index, const Type& type) const {
  if (index < outputs_.size()) outputs_[index].container = type;
}

void Operand::hold(const Value& held) {
  value = held;
  view = value.kind() == Kind::Tensor ? TensorView(TensorAccess::tensor(value)) : TensorView();
}

Value Call::value(size_t index) const {
  const Operand& found = operand(index);
  return found.view.dtype != DType::Undefined ? Value(copy_of(found.view)) : found.value;
}

void Call::set_output(size_t index, const Value& value) const {
  if (has_output(index)) outputs_[index]->hold(value);
}

const DeviceMemory* Operator::input_memory(size_t index) const {
  const Assignment* placed = assignment();
  return placed != nullptr && index < placed->inputs.size() ? placed->inputs[index] : nullptr;
}

const DeviceMemory* Operator::output_memory(size_t index) const {
  const Assignment* placed = assignment();
  return placed != nullptr && index < placed->outputs.size() ? placed->outputs[index] : nullptr;
}

void ViewOperator::run(const Call& call) const {
  const TensorView& input = call.input(0);
  if (input.dtype == DType::Undefined) return call.set_output(0, call.value(0));
  require(input.size() == call.output().size(), "cannot view {} as {}", input, call.output());
  copy_elements(input.dtype, input.memory, call.output().memory, input.size());
}

}  // namespace ferrule
