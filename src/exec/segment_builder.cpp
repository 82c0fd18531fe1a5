#include "exec/segment_builder.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "exec/layout.h"
#include "exec/step_errors.h"

namespace ferrule {
namespace {

// A value that only leads to a shape joins the key up to this size. A larger one is data, and ends the segment.
constexpr int64_t kMostKeyedElements = 64;
// Results that depend on the key alone, such as position ids, are kept from run to run up to this size.
constexpr size_t kMostKeptBytes = size_t{1} << 20;
// Once a Frame keeps this much, later steps run each time, and share the arena.
constexpr size_t kMostKeptBytesInAll = size_t{64} << 20;

// Whether its elements can live in the arena and be compared as bytes.
bool is_plain_memory(DType dtype) {
  return dtype != DType::Undefined && dtype != DType::String;
}

size_t total_bytes(const std::vector<TensorView>& tensors) {
  size_t bytes = 0;
  for (const TensorView& tensor : tensors) bytes += std::min(tensor.byte_size(), kMostKeptBytes + 1);
  return bytes;
}

class SegmentBuilder {
 public:
  SegmentBuilder(FrameState& frame, const RunMonitor& monitor)
      : frame_(frame), monitor_(monitor), program_(frame.program), layout_(program_, frame.slots) {}

  Segment build();

 private:
  // Gives the step to go on with, or nothing where the segment ends.
  std::optional<size_t> prepare(size_t index);
  std::optional<size_t> prepare_operator(size_t index);
  std::nullopt_t end_with_dynamic_step(size_t index);

  bool can_compute_now(const Step& step) const;
  bool is_unchanged(const Step& step, const StepState& state) const;
  // The outputs' types and shapes, unless only the kernel can tell them or they need more than plain memory.
  std::optional<std::vector<TensorView>> infer(const Step& step) const;
  void compute(const Step& step, StepState& state);
  void plan(const Step& step, StepState& state, const std::vector<TensorView>& outputs);

  void add_shapes_to_key(const std::vector<SlotId>& ids);
  void add_contents_to_key(SlotId id);
  // Records what a slot now is, for the steps that read it.
  void record(SlotState& slot, bool is_known, bool has_new_contents = false);

  SlotState& slot(SlotId id) const { return frame_.slots[id]; }

  FrameState& frame_;
  const RunMonitor& monitor_;
  const Program& program_;
  Segment segment_;
  SegmentLayout layout_;
};

Segment SegmentBuilder::build() {
  const Segment* previous = frame_.segments.empty() ? nullptr : &frame_.segments.back();
  if (previous == nullptr) {
    add_shapes_to_key(program_.inputs);
    for (const SlotId id : program_.inputs) segment_.input_last_reads.push_back(program_.last_read[id]);
  } else {
    if (previous->dynamic_step != Segment::kNoStep) add_shapes_to_key(program_.steps[previous->dynamic_step].outputs);
    segment_.input_last_reads = previous->input_last_reads;
    segment_.kept_bytes = previous->kept_bytes;
  }

  const size_t begin = previous != nullptr ? previous->end : 0;
  size_t index = begin;
  while (index < program_.steps.size()) {
    try {
      const std::optional<size_t> next = prepare(index);
      if (!next) break;
      index = *next;
    } catch (const Error& error) {
      fail_in_step(program_.steps[index], error);
    }
  }
  segment_.end = segment_.dynamic_step != Segment::kNoStep ? index + 1 : index;
  layout_.finish(begin, segment_);
  return std::move(segment_);
}

std::optional<size_t> SegmentBuilder::prepare(size_t index) {
  const Step& step = program_.steps[index];
  if (step.kind == Step::Kind::Jump) return step.target;
  if (!frame_.steps[index].is_needed) return index + 1;
  if (step.kind == Step::Kind::Loop || step.spec->has(kMakesOutputs)) return end_with_dynamic_step(index);

  for (size_t i = 0; i < step.inputs.size() && !step.spec->has(kShapeOnly); ++i) {
    const SlotId id = step.inputs[i];
    if (id == kNoSlot || slot(id).is_known) continue;
    if (!is_plain_memory(slot(id).operand.view.dtype) && step.kind != Step::Kind::Branch) {
      return end_with_dynamic_step(index);
    }
    if (!step.spec->reads_for_shape(i)) continue;
    if (layout_.is_pending(id)) return std::nullopt;
    add_contents_to_key(id);
  }
  if (step.kind != Step::Kind::Branch) return prepare_operator(index);
  return read_condition(slot(step.inputs[0]).operand.view) ? index + 1 : step.target;
}

std::optional<size_t> SegmentBuilder::prepare_operator(size_t index) {
  const Step& step = program_.steps[index];
  StepState& state = frame_.steps[index];
  const bool can_compute = can_compute_now(step);
  if (can_compute && !step.spec->has(kShapeOnly)) {
    for (const SlotId id : step.inputs) {
      if (id != kNoSlot && !slot(id).is_known) add_contents_to_key(id);
    }
  }
  if (!is_unchanged(step, state) || (state.was_computed && !can_compute)) {
    state.prepared_at = 0;
    const bool must_compute = can_compute && (step.feeds_shape || step.spec->has(kShapeOnly));
    const auto outputs = must_compute ? std::nullopt : infer(step);
    if (can_compute && (!outputs || total_bytes(*outputs) <= kMostKeptBytes)) {
      compute(step, state);
    } else if (outputs) {
      plan(step, state, *outputs);
    } else {
      return end_with_dynamic_step(index);
    }
    state.prepared_at = frame_.clock;
  }
  if (state.was_computed) {
    for (const SlotId id : step.outputs) segment_.kept_bytes += slot(id).operand.view.byte_size();
  } else {
    layout_.add_step(index, state.plan.get());
  }
  return index + 1;
}

std::nullopt_t SegmentBuilder::end_with_dynamic_step(size_t index) {
  segment_.dynamic_step = index;
  frame_.steps[index].prepared_at = 0;
  for (const SlotId id : program_.steps[index].outputs) {
    slot(id).in_input.reset();
    record(slot(id), false);
  }
  return std::nullopt;
}

bool SegmentBuilder::can_compute_now(const Step& step) const {
  if (step.spec->has(kRandom) || step.op->assignment() != nullptr) return false;
  if (step.spec->has(kShapeOnly)) return true;
  if (segment_.kept_bytes > kMostKeptBytesInAll) return false;
  return std::ranges::all_of(step.inputs, [&](SlotId id) {
    if (id == kNoSlot || slot(id).is_known) return true;
    const TensorView& view = slot(id).operand.view;
    return step.feeds_shape && !layout_.is_pending(id) && view.size() <= kMostKeyedElements && view.device == nullptr;
  });
}

bool SegmentBuilder::is_unchanged(const Step& step, const StepState& state) const {
  // The other branch's Move may have written the same output since.
  if (state.prepared_at == 0 || step.kind == Step::Kind::Move) return false;
  return std::ranges::all_of(step.inputs,
                             [&](SlotId id) { return id == kNoSlot || slot(id).changed_at <= state.prepared_at; });
}

std::optional<std::vector<TensorView>> SegmentBuilder::infer(const Step& step) const {
  std::vector<Fact> facts(step.inputs.size() + step.outputs.size());
  std::vector<const Fact*> inputs(step.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (step.inputs[i] == kNoSlot) continue;
    const SlotState& input = slot(step.inputs[i]);
    facts[i] = fact_of(input.operand, input.is_known || step.spec->reads_for_shape(i));
    inputs[i] = &facts[i];
  }
  const std::span<Fact> output_facts = std::span(facts).subspan(inputs.size());
  apply_rule(*step.spec, *step.op, inputs, output_facts);
  std::vector<TensorView> outputs;
  for (const Fact& fact : output_facts) {
    const std::optional<Shape> shape = fact.shape();
    if (!shape || !is_plain_memory(fact.dtype)) return std::nullopt;
    check_fits_memory(fact.dtype, *shape);
    outputs.emplace_back(
        fact.dtype, *shape, nullptr,
        step.is_view ? slot(step.inputs[0]).operand.view.device : step.op->output_memory(outputs.size()));
  }
  return outputs;
}

void SegmentBuilder::compute(const Step& step, StepState& state) {
  if (monitor_.may_stop()) monitor_.check_stop();
  std::vector<Operand> results(step.outputs.size());
  std::vector<Operand*> pointers;
  for (Operand& result : results) pointers.push_back(&result);
  evaluate(*step.spec, *step.op, state.inputs, pointers, frame_.workers);
  for (size_t i = 0; i < results.size(); ++i) {
    SlotState& output = slot(step.outputs[i]);
    if (output.is_known && output.is_tensor() && identical(output.operand.view, results[i].view)) continue;
    output.operand = results[i];
    output.in_input.reset();
    output.keep_value();
    record(output, true, true);
  }
  state.was_computed = true;
  state.plan.reset();
}

void SegmentBuilder::plan(const Step& step, StepState& state, const std::vector<TensorView>& outputs) {
  bool has_elements = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    SlotState& output = slot(step.outputs[i]);
    output.release();
    output.operand.view = outputs[i];
    record(output, false);
    has_elements |= outputs[i].size() > 0;
  }
  if (step.is_view) {
    const TensorView& input = slot(step.inputs[0]).operand.view;
    require(input.dtype == outputs[0].dtype && input.size() == outputs[0].size(), "cannot view {} as {}", input,
            outputs[0]);
  }
  state.was_computed = false;
  state.plan.reset();
  if (step.tuned != nullptr && has_elements) {
    state.plan = step.tuned->plan_for(Call(state.inputs, state.outputs, frame_.workers));
  }
}

void SegmentBuilder::add_shapes_to_key(const std::vector<SlotId>& ids) {
  for (const SlotId id : ids) {
    segment_.shape_key.push_back(&slot(id));
    record(slot(id), false);
  }
}

void SegmentBuilder::add_contents_to_key(SlotId id) {
  SlotState& keyed = slot(id);
  if (!keyed.has_prepared_contents()) {
    const TensorView& view = keyed.operand.view;
    keyed.prepared_contents.assign(view.bytes(), view.bytes() + view.byte_size());
    keyed.changed_at = ++frame_.clock;
  }
  if (segment_.content_key.empty() || segment_.content_key.back() != &keyed) segment_.content_key.push_back(&keyed);
}

void SegmentBuilder::record(SlotState& slot, bool is_known, bool has_new_contents) {
  if (slot.has_prepared_shape() && slot.is_known == is_known && !has_new_contents) return;
  slot.prepared_dtype = slot.operand.view.dtype;
  slot.prepared_shape = slot.operand.view.shape;
  slot.is_known = is_known;
  slot.changed_at = ++frame_.clock;
}

}  // namespace

Segment prepare_segment(FrameState& frame, const RunMonitor& monitor) {
  return SegmentBuilder(frame, monitor).build();
}

}  // namespace ferrule
