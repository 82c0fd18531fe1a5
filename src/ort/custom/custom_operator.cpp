// A custom operator in a graph. Several may share a name, for different opsets, types or providers, so a node keeps all
// that it could be until the types of its inputs are known.
#include "ort/custom/domains.h"
#include "ort/foreign.h"

namespace ferrule::ort {
namespace {

using Role = OrtCustomOpInputOutputCharacteristic;

struct Candidate {
  std::shared_ptr<const CustomOp> op;
  std::shared_ptr<const KernelHost> host;
};

// Why a node's inputs or outputs are too few or too many, or nothing. The words are ONNX's.
std::string count_mismatch(const CustomOp::Side& side, const std::vector<bool>& is_present, const char* what) {
  size_t least = 0;
  for (size_t index = 0; index < side.operands.size(); ++index) {
    if (side.operands[index].role != Role::Optional)
      least = index + (side.operands[index].role == Role::Required ? 1 : side.least_repeats);
  }
  const size_t most = side.is_variadic() ? INT32_MAX : side.operands.size();
  if (is_present.size() < least || is_present.size() > most) {
    return format_text("it has {} size {} not in range [min={}, max={}]", what, is_present.size(), least, most);
  }
  for (size_t index = 0; index < is_present.size(); ++index) {
    if (!is_present[index] && side.at(index)->role == Role::Required)
      return format_text("{} {} is missing", what, index);
  }
  return "";
}

std::string count_mismatch(const CustomOp& op, const Node& node) {
  if (node.opset < op.first_opset || node.opset > op.last_opset) {
    return format_text("it is registered for opsets {} to {}, and the model has {}", op.first_opset, op.last_opset,
                       node.opset);
  }
  std::vector<bool> inputs;
  for (const EdgePtr& input : node.inputs()) inputs.push_back(input != nullptr);
  const std::string reason = count_mismatch(op.inputs, inputs, "input");
  return !reason.empty() ? reason : count_mismatch(op.outputs, std::vector(node.outputs().size(), true), "output");
}

std::string type_mismatch(const CustomOp& op, const Inference& node) {
  for (size_t index = 0; index < node.input_count(); ++index) {
    if (!node.has_input(index)) continue;
    const size_t first = std::min(index, op.inputs.operands.size() - 1);
    DType expected = op.inputs.at(index)->dtype;
    if (expected == DType::Undefined && op.inputs.is_homogeneous && node.has_input(first)) expected = node.dtype(first);
    if (expected == DType::Undefined || expected == node.dtype(index)) continue;
    return format_text("Type Error: input {} must be {}, found {}", index, expected, node.input(index));
  }
  return "";
}

class CustomRule final : public Operator {
 public:
  CustomRule(const Node& node, const std::vector<Candidate>& all)
      : label_(to_string(node)), attributes_(node.attributes), declared_(node.declared_outputs) {
    std::string reason;
    for (const Candidate& candidate : all) {
      reason = count_mismatch(*candidate.op, node);
      if (reason.empty()) candidates_.push_back(candidate);
    }
    require(!candidates_.empty(), "{}", reason);
    declared_.resize(node.outputs().size());
  }

  const Candidate& choose(const Inference& node) const {
    std::string reason;
    for (const Candidate& candidate : candidates_) {
      reason = type_mismatch(*candidate.op, node);
      if (reason.empty()) return candidate;
    }
    fail(ErrorCode::InvalidModel, "{}", reason);
  }
  // For a node whose inputs have no known type, since it is in a branch whose rules fail.
  const Candidate& first() const { return candidates_.front(); }

  // The operator's own function gives types and shapes together.
  void infer_types(const Inference& node) const override {
    const CustomOp& op = *choose(node).op;
    const std::vector<Fact> inferred = infer_with(op, label_, attributes_, node);
    for (size_t index = 0; index < node.output_count(); ++index) {
      const DType dtype = first_defined({op.outputs.at(index)->dtype, without_shapes(declared_[index]).dtype(),
                                         open_input_type(op, node), inferred[index].dtype});
      node.set_dtype(index, dtype);
      if (inferred[index].dims && dtype != DType::Undefined) node.set_dims(index, *inferred[index].dims);
    }
  }
  void infer_shapes(const Inference& /*node*/) const override {}
  void run(const Call& /*call*/) const override { unsupported("its kernel has not been made"); }

 private:
  static DType first_defined(std::initializer_list<DType> dtypes) {
    const auto* found = std::ranges::find_if(dtypes, [](DType dtype) { return dtype != DType::Undefined; });
    return found != dtypes.end() ? *found : DType::Undefined;
  }

  // An output of any type follows the first input of any type.
  static DType open_input_type(const CustomOp& op, const Inference& node) {
    for (size_t index = 0; index < node.input_count(); ++index) {
      if (node.has_input(index) && op.inputs.at(index)->dtype == DType::Undefined) return node.dtype(index);
    }
    return DType::Undefined;
  }

  std::string label_;
  Attributes attributes_;
  std::vector<Type> declared_;
  std::vector<Candidate> candidates_;
};

ForeignKernel::Compute make_kernel(const OrtCustomOp* op, const OrtKernelInfo* info, const std::string& label) {
  const OrtApi* api = api_base().GetApi(kApiVersion);
  const auto create_v2 = member_since(16, op, &OrtCustomOp::CreateKernelV2);
  const auto compute_v2 = member_since(16, op, &OrtCustomOp::KernelComputeV2);
  // Beside the second kind, ONNX Runtime's C++ header leaves the first one's members unset.
  const bool has_v1 = create_v2 == nullptr || compute_v2 == nullptr;
  if (has_v1 && (op->CreateKernel == nullptr || op->KernelCompute == nullptr))
    refuse(label + ": the operator has no kernel");
  void* made = nullptr;
  call_foreign(label, [&]() -> OrtStatus* {
    if (!has_v1) return create_v2(op, api, info, &made);
    made = op->CreateKernel(op, api, info);
    return nullptr;
  });
  // The functions are copied, since a program may free the struct before its last session.
  const std::shared_ptr<void> kernel(made, [destroy = op->KernelDestroy](void* given) {
    if (destroy != nullptr) call_quietly("KernelDestroy", [&] { destroy(given); });
  });
  return [=, compute = has_v1 ? op->KernelCompute : nullptr](OrtKernelContext* context) {
    call_foreign(label, [&]() -> OrtStatus* {
      if (compute == nullptr) return compute_v2(kernel.get(), context);
      compute(kernel.get(), context);
      return nullptr;
    });
  };
}

void finish(Node& node) {
  const auto& rule = static_cast<const CustomRule&>(*node.op);
  std::vector<const Fact*> facts;
  for (const EdgePtr& input : node.inputs()) facts.push_back(input ? &input->fact : nullptr);
  const bool is_typed =
      std::ranges::all_of(facts, [](const Fact* fact) { return fact == nullptr || fact->is_typed(); });
  const Candidate chosen = is_typed ? rule.choose(Inference(facts, {})) : rule.first();

  Assignment where;
  if (const DeviceMemory* memory = chosen.host->memory.get()) {
    where = {chosen.host->provider, {{node.name, node.op_type, written_domain(node.domain)}}};
    for (size_t index = 0; index < facts.size(); ++index)
      where.inputs.push_back(chosen.op->inputs.at(index)->is_on_host ? nullptr : memory);
    where.outputs.assign(node.outputs().size(), memory);
  }
  Uploads uploads;
  const auto kernel = std::make_shared<ForeignKernel>(node, chosen.host, where, chosen.op->first_opset, uploads);
  kernel->set_kernel(make_kernel(chosen.op->c, kernel->info_handle(), to_string(node)));
  node.op = kernel;
}

}  // namespace

OperatorFamily custom_operators(const std::vector<std::shared_ptr<DomainObject>>& domains, const KernelHosts& hosts) {
  std::map<std::pair<std::string, std::string>, std::vector<Candidate>> named;
  for (const std::shared_ptr<const KernelHost>& host : hosts) {
    for (const std::shared_ptr<DomainObject>& domain : domains) {
      const std::scoped_lock lock(domain->mutex);
      for (const std::shared_ptr<const CustomOp>& op : domain->operators) {
        if (op->provider == host->provider) named[{foreign_domain(domain->name), op->name}].push_back({op, host});
      }
    }
  }
  OperatorFamily family;
  for (const auto& [key, candidates] : named) {
    family.push_back({.name = key.second,
                      .domain = key.first,
                      .inputs = {0, kVariadic},
                      .outputs = {0, kVariadic},
                      .traits = kForeign,
                      .make = [all = candidates](const Node& node) { return std::make_shared<CustomRule>(node, all); },
                      .finish = finish});
  }
  return family;
}

}  // namespace ferrule::ort
