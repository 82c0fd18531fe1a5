#include "ops/evaluate.h"

#include "base/convert.h"

namespace ferrule {
namespace {

bool is_half(const TensorView& view) {
  return types::kHalves.contains(view.dtype);
}

bool has_halves(const Call& call) {
  for (size_t index = 0; index < call.input_count(); ++index) {
    if (call.has_input(index) && is_half(call.input(index))) return true;
  }
  for (size_t index = 0; index < call.output_count(); ++index) {
    if (is_half(call.output(index))) return true;
  }
  return false;
}

// An output that the rule left open has its type already, and no memory.
bool is_open(const TensorView& output) {
  return output.memory == nullptr;
}

void run_widened(const OperatorSpec& spec, const Operator& op, const Call& call) {
  std::vector<Operand> operands(call.input_count() + call.output_count());
  std::vector<const Operand*> inputs(call.input_count());
  std::vector<Operand*> outputs;
  for (size_t index = 0; index < call.input_count(); ++index) {
    if (!call.has_input(index)) continue;
    const bool widens = is_half(call.input(index)) && !is_cache(spec, op, index);
    if (widens) operands[index].hold(converted(call.input(index), DType::Float32));
    inputs[index] = widens ? &operands[index] : &call.operand(index);
  }
  for (size_t index = 0; index < call.output_count(); ++index) {
    Operand& wide = operands[call.input_count() + index];
    wide.view = call.output(index);
    const size_t source = op.updated_input(index).value_or(SIZE_MAX);
    const bool stays = call.has_input(source) && is_cache(spec, op, source);
    if (is_half(wide.view) && !is_open(wide.view) && !stays)
      wide.hold(allocate_tensor(DType::Float32, wide.view.shape));
    outputs.push_back(&wide);
  }
  op.run(Call(inputs, outputs, call.workers()));
  for (size_t index = 0; index < call.output_count(); ++index) {
    const TensorView& output = call.output(index);
    const Operand& wide = *outputs[index];
    if (is_open(output)) {
      call.set_output(index, is_half(output) ? Value(converted(wide.view, output.dtype)) : wide.value);
    } else if (wide.view.dtype != output.dtype) {
      convert(wide.view, output);
    }
  }
}

void check_output(size_t index, const Fact& expected, const TensorView& found) {
  const bool fits =
      found.dtype == expected.dtype && (!expected.dims || maybe_equal(*expected.dims, to_dims(found.shape)));
  // An output that nothing reads may be left out.
  require(fits || !expected.is_tensor() || found.dtype == DType::Undefined,
          "output {} must be {}, but the kernel gave {}", index, expected, found);
}

}  // namespace

bool is_cache(const OperatorSpec& spec, const Operator& op, size_t input) {
  for (size_t output = 0; spec.has(kKeepsCaches) && output < spec.outputs.most; ++output) {
    if (op.updated_input(output) == input) return true;
  }
  return false;
}

void apply_rule(const OperatorSpec& spec, const Operator& op, std::span<const Fact* const> inputs,
                std::span<Fact> outputs) {
  bool has_ranks = true;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Fact* input = inputs[index];
    if (input == nullptr) continue;
    if (!input->is_typed()) return;
    require(input->is_tensor() || spec.has(kAnyKind), "input {} must be a tensor, found {}", index, *input);
    has_ranks &= !input->is_tensor() || input->dims.has_value();
  }
  const Inference inference(inputs, outputs);
  op.infer_types(inference);
  if (has_ranks || spec.has(kAnyRank)) op.infer_shapes(inference);
}

void run_plain(const OperatorSpec& spec, const Operator& op, const Call& call) {
  bool has_work = false;
  for (size_t index = 0; index < call.output_count(); ++index) {
    has_work |= is_open(call.output(index)) || call.output(index).size() > 0;
  }
  if (!has_work) return;
  if (spec.has(kWidenHalves) && has_halves(call)) return run_widened(spec, op, call);
  op.run(call);
}

Fact fact_of(const Operand& operand, bool contents) {
  const TensorView& view = operand.view;
  if (view.dtype == DType::Undefined) return Fact::of_value(operand.value);
  Fact fact = Fact::of_tensor(view.dtype, view.shape);
  if (contents && view.device == nullptr)
    fact.constant = TensorAccess::adopt(view.dtype, view.shape, {std::shared_ptr<void>(), view.memory});
  return fact;
}

void evaluate(const OperatorSpec& spec, const Operator& op, std::span<const Operand* const> inputs,
              std::span<Operand* const> outputs, Workers& workers) {
  std::vector<Fact> facts(inputs.size() + outputs.size());
  std::vector<const Fact*> input_facts(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index] == nullptr) continue;
    facts[index] = fact_of(*inputs[index], !spec.has(kShapeOnly));
    input_facts[index] = &facts[index];
  }
  const std::span<Fact> output_facts = std::span(facts).subspan(inputs.size());
  apply_rule(spec, op, input_facts, output_facts);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Fact& fact = output_facts[index];
    const std::optional<Shape> shape = fact.is_tensor() && !spec.has(kMakesOutputs) ? fact.shape() : std::nullopt;
    outputs[index]->hold(shape ? Value(allocate_tensor(fact.dtype, *shape, op.output_memory(index))) : Value());
    outputs[index]->view.dtype = fact.dtype;
  }
  run_plain(spec, op, Call(inputs, outputs, workers));
  for (size_t index = 0; index < outputs.size(); ++index) {
    const bool is_given =
        outputs[index]->value.kind() == Kind::Tensor || outputs[index]->view.dtype == DType::Undefined;
    require(is_given, "the kernel gave no output {}", index);
    if (spec.has(kMakesOutputs)) check_output(index, output_facts[index], outputs[index]->view);
  }
}

std::vector<Value> evaluate(const Node& node, std::span<const Value> inputs) {
  std::vector<Operand> operands(inputs.size() + node.outputs().size());
  std::vector<const Operand*> input_operands;
  std::vector<Operand*> output_operands;
  for (size_t index = 0; index < inputs.size(); ++index) {
    operands[index].hold(inputs[index]);
    input_operands.push_back(node.input(index) ? &operands[index] : nullptr);
  }
  for (size_t index = inputs.size(); index < operands.size(); ++index) output_operands.push_back(&operands[index]);
  Workers caller_alone;
  evaluate(*node.spec, *node.op, input_operands, output_operands, caller_alone);
  std::vector<Value> outputs;
  outputs.reserve(output_operands.size());
  for (const Operand* output : output_operands) outputs.push_back(output->value);
  return outputs;
}

}  // namespace ferrule
