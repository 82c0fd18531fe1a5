#include "exec/program.h"

#include <algorithm>
#include <unordered_map>

#include "graph/weight_store.h"

namespace ferrule {
namespace {

class Move final : public ViewOperator {
 public:
  void infer_shapes(const Inference& node) const override {
    if (node.input(0).is_tensor()) node.set_dims(0, node.dims(0));
  }
};

const OperatorSpec* move_spec() {
  // Never freed, since other threads may run a model while the process exits.
  static const auto* const spec = new OperatorSpec{.name = "Move", .domain = kInternalDomain, .traits = kAnyKind};
  return spec;
}

// A size that nothing tells counts as 0, since there are no elements either way.
EmptyScan::Size find_size(const Dim& dim, int64_t declared, const std::vector<EdgePtr>& inputs) {
  if (dim.is_number()) return {dim.number()};
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input] || !inputs[input]->fact.dims) continue;
    const Dims& dims = *inputs[input]->fact.dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (surely_equal(dims[axis], dim)) return {0, input, axis};
    }
  }
  return {std::max<int64_t>(declared, 0)};
}

EmptyScan empty_scan(const Fact& element, const Type& declared, const std::vector<EdgePtr>& inputs) {
  EmptyScan scan{element.is_tensor() ? element.dtype : without_shapes(declared).dtype(), {{}}};
  const List<Dimension> shape = declared.shape();
  const Dims dims = element.dims.value_or(Dims(shape.size()));
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    scan.sizes.push_back(find_size(dims[axis], shape.size() == dims.size() ? shape[axis].size : 0, inputs));
  }
  return scan;
}

class Compiler {
 public:
  explicit Compiler(Program& program) : program_(program) {}

  void compile(const Graph& graph, const std::vector<EdgePtr>& captures) {
    for (const EdgePtr& input : graph.inputs()) program_.inputs.push_back(slot_of(input));
    for (const EdgePtr& capture : captures) program_.inputs.push_back(slot_of(capture));
    add_nodes(graph);
    // Each output has a slot of its own, even where the graph gives one value twice.
    for (const EdgePtr& output : graph.outputs()) {
      program_.outputs.push_back(slot_count_++);
      add_move(output, program_.outputs.back());
    }
    mark_last_reads();
    mark_shape_sources();
    mark_output_sources();
  }

 private:
  SlotId slot_of(const EdgePtr& edge) {
    if (!edge) return kNoSlot;
    const auto [entry, is_new] = slots_.try_emplace(edge.get(), slot_count_);
    if (is_new) ++slot_count_;
    if (is_new && edge->is_constant()) program_.constants.emplace_back(entry->second, shared_tensor(edge->weight()));
    return entry->second;
  }

  Step& add_step(Step::Kind kind, const Node& node) {
    Step& step = program_.steps.emplace_back();
    step.kind = kind;
    step.spec = node.spec;
    step.name = node.name.empty() ? node.output()->name : node.name;
    step.op_type = node.shown_type();
    step.label = to_string(node);
    for (const EdgePtr& input : node.inputs()) step.inputs.push_back(slot_of(input));
    if (kind == Step::Kind::Branch) return step;
    for (const EdgePtr& output : node.outputs()) step.outputs.push_back(slot_of(output));
    return step;
  }

  void add_move(const EdgePtr& from, SlotId to) {
    require(from != nullptr, "a graph's output is missing");
    program_.steps.push_back({.kind = Step::Kind::Move,
                              .spec = move_spec(),
                              .op = move_,
                              .is_view = true,
                              .inputs = {slot_of(from)},
                              .outputs = {to},
                              .name = from->name,
                              .op_type = "Identity",
                              .label = "the value " + quote(from->name)});
  }

  void add_nodes(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (node.is_removed()) continue;
      if (node.is("If")) {
        add_if(node);
      } else if (node.is("Loop")) {
        add_loop(node);
      } else {
        if (!node.op) unsupported("{}: it has no kernel for these inputs", node);
        Step& step = add_step(Step::Kind::Operate, node);
        step.op = node.op;
        step.tuned = dynamic_cast<const TunedOperator*>(node.op.get());
        step.is_view = dynamic_cast<const ViewOperator*>(node.op.get()) != nullptr && step.outputs.size() == 1;
      }
    }
  }

  void add_branch(const Node& node, const Graph& branch) {
    require(branch.inputs().empty() && branch.outputs().size() == node.outputs().size(),
            "{}: a branch must have no inputs and {} outputs", node, node.outputs().size());
    add_nodes(branch);
    for (size_t i = 0; i < node.outputs().size(); ++i) add_move(branch.outputs()[i], slot_of(node.output(i)));
  }

  void add_if(const Node& node) {
    std::vector<Step>& steps = program_.steps;
    const size_t branch = steps.size();
    add_step(Step::Kind::Branch, node);
    add_branch(node, node.subgraph("then_branch"));
    const size_t jump = steps.size();
    steps.push_back({.kind = Step::Kind::Jump});
    steps[branch].target = steps.size();
    add_branch(node, node.subgraph("else_branch"));
    steps[jump].target = steps.size();
  }

  void add_loop(const Node& node) {
    const Graph& body = node.subgraph("body");
    const size_t input_count = std::max<size_t>(node.inputs().size(), 2);
    const size_t carried_count = input_count - 2;
    require(body.inputs().size() == input_count && body.outputs().size() > carried_count &&
                body.outputs().size() > node.outputs().size(),
            "{}: its body has {} inputs and {} outputs, which does not fit {} carried values and {} outputs", node,
            body.inputs().size(), body.outputs().size(), carried_count, node.outputs().size());
    const std::vector<EdgePtr> captures = captures_of(body);
    std::vector<EdgePtr> inputs = node.inputs();
    inputs.resize(input_count);
    inputs.insert(inputs.end(), captures.begin(), captures.end());
    std::vector<EmptyScan> empty_scans;
    for (size_t i = carried_count; i < node.outputs().size(); ++i) {
      empty_scans.push_back(empty_scan(body.outputs()[i + 1]->fact, body.declared_output(i + 1), inputs));
    }

    Step& step = add_step(Step::Kind::Loop, node);
    step.inputs.clear();
    for (const EdgePtr& input : inputs) step.inputs.push_back(slot_of(input));
    const auto control_shape = [&](size_t i) { return body.inputs()[i]->fact.has_rank(1) ? Shape{1} : Shape(); };
    step.loop = std::make_shared<LoopBody>(
        LoopBody{Program(body, captures), carried_count, {control_shape(0), control_shape(1)}, std::move(empty_scans)});
  }

  static bool reads_elements(const Step& step) { return step.spec != nullptr && !step.spec->has(kShapeOnly); }

  // Jumps only go forwards, so the last read in the array is the last one whichever branches are taken.
  void mark_last_reads() {
    std::vector<size_t>& last_read = program_.last_read;
    last_read.assign(slot_count_, 0);
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      for (const SlotId slot : step.outputs) last_read[slot] = index;
      for (const SlotId slot : step.inputs) {
        if (slot != kNoSlot && reads_elements(step)) last_read[slot] = index;
      }
    }
    for (const SlotId slot : program_.outputs) last_read[slot] = Program::kNever;
    for (SlotId slot = 0; slot < slot_count_; ++slot) {
      if (last_read[slot] < program_.steps.size()) program_.steps[last_read[slot]].last_reads.push_back(slot);
    }
  }

  void mark_shape_sources() {
    std::vector<bool> feeds_shape(slot_count_);
    for (size_t index = program_.steps.size(); index-- > 0;) {
      Step& step = program_.steps[index];
      step.feeds_shape = std::ranges::any_of(step.outputs, [&](SlotId slot) { return feeds_shape[slot]; });
      if (!reads_elements(step)) continue;
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        if (step.inputs[i] == kNoSlot) continue;
        if (step.feeds_shape || step.spec->reads_for_shape(i)) feeds_shape[step.inputs[i]] = true;
      }
    }
  }

  void mark_output_sources() {
    std::vector<size_t>& output_of = program_.output_of;
    output_of.assign(slot_count_, Program::kNoOutput);
    for (size_t index = 0; index < program_.outputs.size(); ++index) output_of[program_.outputs[index]] = index;
    for (size_t index = program_.steps.size(); index-- > 0;) {
      const Step& step = program_.steps[index];
      if (step.is_view) output_of[step.inputs[0]] = std::min(output_of[step.inputs[0]], output_of[step.outputs[0]]);
    }
  }

  Program& program_;
  std::unordered_map<const Edge*, SlotId> slots_;
  size_t slot_count_ = 0;
  std::shared_ptr<const Operator> move_ = std::make_shared<Move>();
};

}  // namespace

Program::Program(const Graph& graph, const std::vector<EdgePtr>& captures) {
  Compiler(*this).compile(graph, captures);
}

std::vector<bool> Program::steps_needed_for(std::span<const size_t> wanted) const {
  std::vector<bool> is_read(last_read.size());
  for (const size_t output : wanted) is_read[outputs[output]] = true;
  // With every output wanted, the graph runs as it is written.
  std::vector<bool> is_needed(steps.size(), true);
  if (std::ranges::all_of(outputs, [&](SlotId slot) { return bool(is_read[slot]); })) return is_needed;

  size_t next_needed = steps.size();
  for (size_t index = steps.size(); index-- > 0;) {
    const Step& step = steps[index];
    if (step.kind == Step::Kind::Jump) continue;
    // An If is decided only for the sake of a step in its branches. The Jump between them tells where they end.
    is_needed[index] = step.kind == Step::Kind::Branch
                           ? next_needed < steps[step.target - 1].target
                           : std::ranges::any_of(step.outputs, [&](SlotId slot) { return bool(is_read[slot]); });
    if (!is_needed[index]) continue;
    next_needed = index;
    for (const SlotId slot : step.inputs) {
      if (slot != kNoSlot) is_read[slot] = true;
    }
  }
  return is_needed;
}

}  // namespace ferrule
