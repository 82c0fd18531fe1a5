#include "cuda/gpu_operator.h"

namespace ferrule::cuda {
namespace {

constexpr size_t kMostPackedInputs = 32;

// A Call's inputs or outputs.
class Operands {
 public:
  explicit Operands(size_t count) : operands_(count), pointers_(count) {}

  void set(size_t index, const TensorView& view) {
    operands_[index].view = view;
    pointers_[index] = &operands_[index];
  }
  std::span<Operand* const> all() const { return pointers_; }

 private:
  std::vector<Operand> operands_;
  std::vector<Operand*> pointers_;
};

std::uint32_t bits_of(const std::map<size_t, Tensor>& constants) {
  std::uint32_t bits = 0;
  for (const auto& entry : constants) bits |= 1U << entry.first;
  return bits;
}

class GpuOperator final : public TunedOperator {
 public:
  // The step's constants are on the device.
  GpuOperator(const Node& node, Step step, Launch::Context context)
      : TunedOperator(node, bits_of(step.prepared)), step_(std::move(step)), context_(std::move(context)) {
    const DeviceMemory* device = context_.queue.get();
    const bool is_standard = node.domain == kInternalDomain;
    assignment_ = {kProvider, {{node.name, node.shown_type(), is_standard ? "" : node.domain}}};
    for (size_t index = 0; index < node.inputs().size(); ++index)
      assignment_.inputs.push_back(spec().reads_for_shape(index) ? nullptr : device);
    assignment_.outputs.assign(node.outputs().size(), device);
  }

  const Assignment* assignment() const override { return &assignment_; }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const auto made_up = [](const TensorInfo& info) {
      return TensorView(info.dtype, info.shape, Launch::made_up_address());
    };
    Operands inputs = constants(call.input_count());
    for (size_t index = 0; index < call.input_count(); ++index) {
      if (call.has_input(index))
        inputs.set(index, spec().reads_for_shape(index) ? call.contents(index) : made_up(call.input(index)));
    }
    Operands outputs(call.output_count());
    for (size_t index = 0; index < call.output_count(); ++index) outputs.set(index, made_up(call.output(index)));

    Workers none;
    const Call planned(inputs.all(), outputs.all(), none);
    Launch::Needs needs;
    Launch launch(context_, planned, needs);
    step_.launch(launch);
    return std::make_unique<GpuPlan>(*this, std::move(needs));
  }

 private:
  class GpuPlan final : public Plan {
   public:
    GpuPlan(const GpuOperator& op, Launch::Needs needs)
        : Plan(op.step_.kernel), op_(op), tables_(std::move(needs.tables)) {
      scratch_bytes = needs.scratch_bytes;
      device = op.context_.queue.get();
    }

    void run(const Call& call, std::byte* scratch) const override {
      Operands inputs = op_.constants(call.input_count());
      for (size_t index = 0; index < call.input_count(); ++index) {
        if (call.has_input(index)) inputs.set(index, call.input(index));
      }
      Operands outputs(call.output_count());
      for (size_t index = 0; index < call.output_count(); ++index) outputs.set(index, call.output(index));
      const Call whole(inputs.all(), outputs.all(), call.workers());
      Launch launch(op_.context_, whole, tables_, scratch);
      op_.step_.launch(launch);
    }

   private:
    const GpuOperator& op_;
    std::vector<Tensor> tables_;
  };

  Operands constants(size_t input_count) const {
    Operands inputs(input_count);
    for (const auto& [index, tensor] : step_.prepared) inputs.set(index, tensor);
    return inputs;
  }

  Step step_;
  Launch::Context context_;
  Assignment assignment_;
};

}  // namespace

void take_node(Node& node, Step step, const std::shared_ptr<const Queue>& queue, const Settings& settings,
               Uploads& uploads) {
  for (auto& entry : step.prepared) entry.second = moved_to(entry.second, queue.get());
  // A node with more inputs gets its constants by a copy in each run.
  for (size_t index = 0; node.inputs().size() <= kMostPackedInputs && index < node.inputs().size(); ++index) {
    const EdgePtr& input = node.input(index);
    if (!input || !input->is_constant() || node.spec->reads_for_shape(index) || step.prepared.contains(index)) continue;
    if (!uploads.contains(input)) uploads[input] = moved_to(input->weight().load(), queue.get());
    step.prepared[index] = uploads[input];
  }
  install(node, std::make_shared<GpuOperator>(node, std::move(step),
                                              Launch::Context{queue, settings, queue->add_site(to_string(node))}));
}

}  // namespace ferrule::cuda
