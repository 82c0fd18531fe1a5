// CreateOp and InvokeOp: a custom kernel's way to the standard operators. Each is a model of one node.
#include "exec/frame.h"
#include "ort/custom/attributes.h"
#include "ort/custom/kernel.h"
#include "session/compile.h"
#include "session/loading.h"

namespace ferrule::ort {
namespace {

struct OpObject : Object<OrtOp, HandleKind::Op> {
  NodeHeader header;
  size_t input_count = 0;
  size_t output_count = 0;

  Mutex mutex;
  // By the types of the inputs, with Undefined for one that is omitted.
  std::map<std::vector<DType>, std::shared_ptr<const Program>> programs;
};

class Unwatched final : public RunMonitor {
 public:
  Unwatched() : RunMonitor(false, false) {}
  void check_stop() const override {}
  void report(const Step& /*step*/, std::string_view /*kernel*/, Clock::time_point /*start*/,
              Clock::duration /*duration*/) const override {}
};

void fill_graph(Graph& graph, const OpObject& op, const std::vector<DType>& dtypes) {
  graph.use_operators(default_operators());
  std::vector<EdgePtr> inputs;
  for (const DType dtype : dtypes)
    inputs.push_back(dtype != DType::Undefined ? graph.add_input("", {.dtype = dtype}) : nullptr);
  Node& node = graph.insert(graph.result(), op.header, inputs, op.output_count);
  bind(node);
  for (const EdgePtr& output : node.outputs()) graph.add_output(output);
}

std::shared_ptr<const Program> program_for(OpObject& op, const std::vector<DType>& dtypes, Workers& workers) {
  if (const std::scoped_lock lock(op.mutex); op.programs.contains(dtypes)) return op.programs[dtypes];
  Graph graph;
  fill_graph(graph, op, dtypes);
  analyze(graph);
  optimize(graph, {}, workers);
  auto program = std::make_shared<const Program>(graph);
  const std::scoped_lock lock(op.mutex);
  return op.programs.try_emplace(dtypes, program).first->second;
}

size_t checked_count(int count) {
  constexpr int kMostOperands = 1 << 16;
  if (count < 0 || count > kMostOperands)
    refuse(format_text("expected a count from 0 to {}, found {}", kMostOperands, count));
  return static_cast<size_t>(count);
}

}  // namespace

// The inputs of each call decide the types, so the constraints are not needed.
void CreateOp(const OrtKernelInfo* info, const char* name, const char* domain, int opset, const char** /*constraints*/,
              const ONNXTensorElementDataType* /*types*/, int /*constraint_count*/, const OrtOpAttr* const* attributes,
              int attribute_count, int input_count, int output_count, OrtOp** out) {
  check_handle<KernelInfoObject>(info);
  auto op = std::make_shared<OpObject>();
  const std::string in_domain = written_domain(foreign_domain(required(domain, "the domain")));
  op->header = {required(name, "the name"), attributes_from(attributes, checked_count(attribute_count)), in_domain,
                in_domain.empty() ? std::max<int64_t>(opset, kOldestOpset) : opset};
  op->input_count = checked_count(input_count);
  op->output_count = checked_count(output_count);
  if (in_domain == kInternalDomain) refuse("the domain " + in_domain + " has no operators");
  Graph trial;
  fill_graph(trial, *op, std::vector(op->input_count, DType::Float32));
  publish(out, std::move(op));
}

void ReleaseOp(OrtOp* op) {
  release<OpObject>(op);
}

void InvokeOp(const OrtKernelContext* context, const OrtOp* handle, const OrtValue* const* inputs, int input_count,
              OrtValue* const* outputs, int output_count) {
  Workers& workers = *OpenContext(context)->workers;
  const Pin<OpObject> op(handle);
  if (checked_count(input_count) != op->input_count || checked_count(output_count) != op->output_count) {
    refuse(format_text("invalid node input or output count: expected {} and {}, found {} and {}", op->input_count,
                       op->output_count, input_count, output_count));
  }
  std::vector<DType> dtypes;
  std::vector<Tensor> given;
  for (const OrtValue* input : array(inputs, op->input_count, "the array of inputs")) {
    if (input != nullptr) given.push_back(dense_of(*Pin<ValueObject>(input)).tensor().to_host());
    dtypes.push_back(input != nullptr ? given.back().dtype() : DType::Undefined);
  }

  const std::shared_ptr<const Program> program = program_for(*op, dtypes, workers);
  Frame frame(*program, workers);
  const Frame::FinishOnExit finish{frame};
  for (size_t index = 0; index < given.size(); ++index) frame.set_input(index, given[index]);
  frame.run(Unwatched());

  for (size_t index = 0; index < op->output_count; ++index) {
    if (required(outputs, "the array of outputs")[index] == nullptr) continue;
    const Pin<ValueObject> output(outputs[index]);
    const Dense& target = dense_of(*output);
    const Tensor found = frame.shared_output(index).tensor();
    if (found.dtype() != target.dtype() || found.shape() != target.shape()) {
      refuse(format_text("output {} is {}, but the value for it is {}{}", index, found, target.dtype(), target.shape()),
             OrtErrorCode::Fail);
    }
    target.assign(Dense(found));
  }
}

}  // namespace ferrule::ort
