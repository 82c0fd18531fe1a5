#include "onnx/survey.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/type_reader.h"
#include "ops/family_list.h"

namespace ferrule::onnx {
namespace {

// Nothing for a domain that ONNX does not govern.
std::optional<int64_t> newest_opset(std::string_view domain) {
  if (domain.empty()) return kNewestOpset;
  if (domain == kMlDomain) return 5;
  if (domain == "ai.onnx.preview" || domain == "ai.onnx.preview.training") return 1;
  return std::nullopt;
}

std::string public_name(const std::string& domain) {
  return domain.empty() ? "ai.onnx" : domain;
}

// Counts nodes as the file has them: the body of a function counts once, however often it is called.
class NodeCounter {
 public:
  NodeCounter(const OperatorRegistry& operators, const ModelOutline& model, std::vector<Error>& refusals)
      : operators_(operators), model_(model), refusals_(refusals) {
    if (const auto standard = model.opsets.find(""); standard != model.opsets.end()) check_opset("", standard->second);
    if (count(model.graph, nullptr, 0) > limits::kNodes) {
      refuse(ErrorCode::LimitExceeded,
             format_text("with its functions inlined, the model has more nodes than the limit of {}", limits::kNodes));
    }
    refuse_unknown_operators();
  }

  std::vector<OperatorCount> operators() const {
    std::vector<OperatorCount> counts;
    for (const auto& [key, tally] : tallies_) {
      counts.push_back({public_name(key.first), key.second, tally.count, !tally.missing_in_opset});
    }
    return counts;
  }

 private:
  struct Tally {
    int64_t count = 0;
    std::optional<int64_t> missing_in_opset;
  };

  // Gives the number of nodes after inlining, or some number over the limit.
  size_t count(const GraphOutline& graph, const FunctionOutline* caller, int depth) {
    size_t total = 0;
    for (const NodeOutline& node : graph.nodes) {
      const Callee callee = find_callee(operators_, model_, caller, node);
      Tally& tally = tallies_[{node.domain, node.op_type}];
      ++tally.count;
      ++total;
      if (callee.function != nullptr) {
        total += count_function(*callee.function, depth + 1);
      } else {
        check_opset(node.domain, callee.opset);
        if (callee.spec == nullptr && !callee.is_constant) tally.missing_in_opset = callee.opset;
      }
      for (const AttributeOutline& attribute : node.attributes) {
        if (attribute.graph) total += count(*attribute.graph, caller, depth + 1);
      }
    }
    return std::min(total, limits::kNodes + 1);
  }

  size_t count_function(const FunctionOutline& function, int depth) {
    const auto [entry, is_new] = function_sizes_.try_emplace(&function);
    if (!is_new) {
      if (!entry->second) {
        refuse(ErrorCode::InvalidModel, format_text("the function {} calls itself", quote(function.body.name)));
      }
    } else if (depth > limits::kGraphDepth) {
      refuse(ErrorCode::LimitExceeded,
             format_text("functions are nested deeper than the limit of {}", limits::kGraphDepth));
      entry->second = 0;
    } else {
      entry->second = count(function.body, &function, depth);
    }
    return entry->second.value_or(0);
  }

  void check_opset(const std::string& domain, int64_t opset) {
    const std::optional<int64_t> newest = newest_opset(domain);
    if (!newest || (opset >= 1 && opset <= *newest)) return;
    refuse(ErrorCode::UnsupportedVersion,
           format_text("the model needs opset {}, but ferrule's support for domain {} is till opset {}", opset,
                       public_name(domain), *newest));
  }

  // The wording is ONNX Runtime's, which converters such as skl2onnx look for.
  void refuse_unknown_operators() {
    std::string list;
    ErrorDetail detail = ErrorDetail::CustomOperators;
    for (const auto& [key, tally] : tallies_) {
      if (!tally.missing_in_opset) continue;
      const auto& [domain, name] = key;
      if (domain.empty()) detail = ErrorDetail::None;
      if (!list.empty()) list += "; ";
      list += domain.empty() ? format_text("No Op registered for {} with domain_version of {}", escape(name),
                                           *tally.missing_in_opset)
                             : format_text("{}:{} is not a registered function/op", escape(domain), escape(name));
      list += format_text(" ({} node{})", tally.count, tally.count == 1 ? "" : "s");
    }
    if (!list.empty())
      refuse(ErrorCode::UnknownOperator, "the model uses unsupported operators: " + list.append(small_build_advice()),
             detail);
  }

  void refuse(ErrorCode code, const std::string& reason, ErrorDetail detail = ErrorDetail::None) {
    if (reasons_.insert(reason).second) refusals_.emplace_back(code, reason, detail);
  }

  const OperatorRegistry& operators_;
  const ModelOutline& model_;
  std::vector<Error>& refusals_;
  std::set<std::string> reasons_;
  std::map<std::pair<std::string, std::string>, Tally> tallies_;
  std::map<const FunctionOutline*, std::optional<size_t>> function_sizes_;  // nothing while it is being counted
};

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

void fix_size(Dimension& dimension, std::string_view denotation, const ReadOptions& options) {
  const auto fix = [&](const std::string& name, int64_t size) {
    if (size < 0 || (dimension.size >= 0 && dimension.size != size)) {
      fail(ErrorCode::InvalidArgument, "the dimension {} cannot be given the size {}: {}", quote(name), size,
           size < 0 ? "that is negative" : format_text("it is fixed at {}", dimension.size));
    }
    dimension = {size, ""};
  };
  const auto named = options.dimension_sizes.find(dimension.name);
  if (!dimension.name.empty() && named != options.dimension_sizes.end()) fix(named->first, named->second);
  for (const auto& [name, size] : options.denotation_sizes) {
    if (!denotation.empty() && equal_ignoring_case(name, denotation)) fix(name, size);
  }
}

void describe_values(Source& source, const GraphOutline& graph, const ReadOptions& options, ModelInfo& info) {
  const auto describe = [&](const ValueOutline& value) {
    Message type(source, value.type);
    return ValueInfo{
        value.name,
        read_type({source, value.type},
                  [&](Dimension& dimension, std::string_view denotation) { fix_size(dimension, denotation, options); }),
        type.next(type_field::kTypeDenotation) ? type.text() : ""};
  };
  std::unordered_set<std::string_view> initialized;
  for (const InitializerOutline& initializer : graph.initializers) initialized.insert(initializer.name);
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> optional_inputs;
  std::vector<ValueInfo> outputs;
  for (const ValueOutline& input : graph.inputs) {
    if (!initialized.contains(input.name)) {
      inputs.push_back(describe(input));
    } else if (info.ir_version >= 4) {  // before that, every initializer had to be listed as an input
      optional_inputs.push_back(describe(input));
    }
  }
  for (const ValueOutline& output : graph.outputs) outputs.push_back(describe(output));
  info.inputs = std::move(inputs);
  info.optional_inputs = std::move(optional_inputs);
  info.outputs = std::move(outputs);
}

int64_t opset_of(const std::string& domain, const ModelOutline& model, const FunctionOutline* caller) {
  if (caller != nullptr) {
    if (const auto found = caller->opsets.find(domain); found != caller->opsets.end()) return found->second;
  }
  if (const auto found = model.opsets.find(domain); found != model.opsets.end()) return found->second;
  // Opsets came with IR version 3. Since then, ONNX Runtime gives a domain that is not imported its newest one.
  return model.info.ir_version < 3 ? 1 : newest_opset(domain).value_or(1);
}

}  // namespace

Callee find_callee(const OperatorRegistry& operators, const ModelOutline& model, const FunctionOutline* caller,
                   const NodeOutline& node) {
  Callee callee{.opset = opset_of(node.domain, model, caller)};
  callee.is_constant = node.domain.empty() && node.op_type == "Constant";
  if (callee.is_constant) return callee;
  callee.spec = operators.find(foreign_domain(node.domain), node.op_type, callee.opset);
  if (callee.spec == nullptr && node.domain != kInternalDomain && !node.domain.starts_with(kForeignPrefix)) {
    const int64_t upgraded = node.domain.empty() ? std::max(callee.opset, kOldestOpset) : callee.opset;
    callee.spec = operators.find(node.domain, node.op_type, upgraded);
  }
  if (callee.spec != nullptr) return callee;
  const auto found = model.functions.find(std::tie(node.domain, node.op_type, node.overload));
  if (found != model.functions.end()) callee.function = &found->second;
  return callee;
}

Survey survey(Source& source, const ModelOutline& model, const ReadOptions& options) {
  Survey result{model.info, {}};
  ModelInfo& info = result.info;
  if (info.ir_version > kNewestIrVersion) {
    result.refusals.emplace_back(ErrorCode::UnsupportedVersion,
                                 format_text("Unsupported model IR version: {}, max supported IR version: {}",
                                             info.ir_version, kNewestIrVersion));
  } else if (info.ir_version < 1) {
    result.refusals.emplace_back(ErrorCode::InvalidModel, "the model does not state its IR version");
  } else if (info.ir_version >= 3 && model.opsets.empty()) {
    result.refusals.emplace_back(ErrorCode::InvalidModel, "the model imports no opset; the file may be truncated");
  }
  info.operators = NodeCounter(options.operators, model, result.refusals).operators();
  describe_values(source, model.graph, options, info);

  std::vector<Opset> opsets;
  for (const auto& [domain, version] : model.opsets) opsets.push_back({public_name(domain), version});
  info.opsets = std::move(opsets);
  std::vector<std::string> reasons;
  for (const Error& refusal : result.refusals) reasons.emplace_back(refusal.what());
  info.unsupported = std::move(reasons);
  return result;
}

}  // namespace ferrule::onnx
