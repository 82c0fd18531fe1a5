// The file is edited as it stands, rather than loaded and saved, so that all that the engine ignores survives.
#include "ferrule/wrap.h"

#include <algorithm>

#include "base/file.h"
#include "onnx/reader.h"
#include "wrap/before.h"
#include "wrap/file/model_file.h"
#include "wrap/upgrade/upgrade.h"

namespace ferrule {
namespace wrapping {
namespace {

namespace fs = std::filesystem;

std::vector<Step> parse_steps(const Strings& texts, Side side) {
  std::vector<Step> steps;
  for (const std::string& text : texts) steps.emplace_back(text, side);
  return steps;
}

// `role` is "input" or "output". An empty name asks for the only one.
size_t position_of(const List<ValueInfo>& values, const std::string& name, std::string_view role) {
  if (name.empty() && values.size() == 1) return 0;
  const auto* found = std::ranges::find(values, name, &ValueInfo::name);
  if (!name.empty() && found != values.end()) return static_cast<size_t>(found - values.begin());
  constexpr size_t kMostListed = 20;
  std::string list = values.empty() ? "none" : "";
  for (size_t index = 0; index < std::min(values.size(), kMostListed); ++index) {
    list += format_text("{}{} {}", index > 0 ? ", " : "", quote(values[index].name), values[index].type);
  }
  if (!name.empty()) refuse("the model has no {0} named {1}; its {0}s are {2}", role, quote(name), list);
  refuse("say which {0} gets the steps (--{0} NAME); the model's {0}s are {1}", role, list);
}

Proto& main_graph(Proto& model) {
  const std::vector<Proto*> graphs = model.children(model_field::kGraph);
  if (graphs.size() != 1) unsupported("the file holds its graph in {} parts", graphs.size());
  return *graphs.front();
}

class Wrapper {
 public:
  Wrapper(Proto& model, const ModelInfo& info, const fs::path& path, const OperatorRegistry& operators,
          const WrapOptions& options)
      : info_(info),
        options_(options),
        before_(parse_steps(options.pre, Side::Before)),
        after_(parse_steps(options.post, Side::After)),
        graph_(main_graph(model)),
        names_(model),
        facts_(path, operators),
        chain_(names_, reach_opset(model)) {
    for (const List<ValueInfo>* values : {&info.inputs, &info.outputs}) {
      for (const ValueInfo& value : *values) {
        for (const Dimension& size : value.type.shape()) chain_.reserve_size_name(size.name);
      }
    }
  }

  void add_steps() {
    if (!before_.empty() || !options_.input.empty()) add_before(position_of(info_.inputs, options_.input, "input"));
    if (!after_.empty() || !options_.output.empty()) add_after(position_of(info_.outputs, options_.output, "output"));
  }

 private:
  int64_t reach_opset(Proto& model) {
    const int64_t present = standard_opset(model);
    const Step* newest = nullptr;
    for (const std::vector<Step>* steps : {&before_, &after_}) {
      for (const Step& step : *steps) {
        if (step.kind->opset > (newest != nullptr ? newest->kind->opset : present)) newest = &step;
      }
    }
    if (newest == nullptr) return present;
    const int64_t opset = std::max(newest->kind->opset, kFirstUpgrade);
    with_context(
        [&] {
          return format_text("{} needs a newer opset, and the model cannot be upgraded from {} to {}", newest->name(),
                             present, opset);
        },
        [&] { upgrade(model, opset, names_, facts_); });
    return opset;
  }

  Proto* find_declared(Proto::Number list, const std::string& name) {
    for (Proto* value : graph_.children(list)) {
      if (value->text(value_info_field::kName) == name) return value;
    }
    return nullptr;
  }

  void add_before(size_t position) {
    if (before_.empty()) return;
    const ValueInfo input = info_.inputs[position];
    const Flow wanted = Flow::of(input.name, input.type);
    append_before(chain_, before_, wanted);
    if (wanted.rank() > 0 && chain_.flow.sizes.front().size == 1) single_batch_ = wanted.sizes.front().name;

    open_negative_sizes(graph_);
    Proto* declared = find_declared(graph_field::kInput, input.name);
    require(declared != nullptr, "the file changed while it was being read");
    rename_value(graph_, input.name, chain_.flow.name);
    describe_value(*declared, input.name, chain_.source.type());
    std::vector<Proto> later = graph_.take(graph_field::kNode);
    chain_.add.append_to({&graph_});
    for (Proto& node : later) graph_.add(graph_field::kNode, std::move(node));
  }

  Flow flow_of_output(size_t position) {
    Type type = info_.outputs[position].type;
    if (type.kind() == Kind::None || (type.kind() == Kind::Tensor && !type.has_shape())) {
      if (const Fact fact = facts_.of_output(position); fact.is_typed()) type = fact.type();
    }
    Flow flow = Flow::of(info_.outputs[position].name, type);
    // An output that is the input itself has been renamed with it.
    flow.name = graph_.children(graph_field::kOutput).at(position)->text(value_info_field::kName);
    if (!single_batch_.empty() && flow.rank() > 0 && flow.sizes.front().name == single_batch_)
      flow.sizes.front() = {1, ""};
    return flow;
  }

  void add_after(size_t position) {
    if (after_.empty()) return;
    std::set<size_t> used_up;
    chain_.take_output = [&](const std::string& name) {
      return flow_of_output(*used_up.insert(position_of(info_.outputs, name, "output")).first);
    };
    chain_.flow = flow_of_output(position);
    for (const Step& step : after_) step.append_to(chain_);
    chain_.add.append_to({&graph_});

    std::vector<Flow> results = chain_.other_results;
    results.insert(results.begin(), chain_.flow);
    std::vector<Proto> outputs = graph_.take(graph_field::kOutput);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (index == position) {
        for (const Flow& result : results) {
          Proto& declared = graph_.add(graph_field::kOutput, result.role.empty() ? std::move(outputs[index]) : Proto());
          describe_value(declared, result.name, result.type());
        }
      } else if (!used_up.contains(index)) {
        graph_.add(graph_field::kOutput, std::move(outputs[index]));
      }
    }
    for (const Flow& result : results) {
      name_output(result.name, result.role.empty() ? info_.outputs[position].name : result.role);
    }
  }

  // An inner value gives the name up. An input or another output keeps it.
  void name_output(const std::string& value, const std::string& wanted) {
    const bool is_public =
        find_declared(graph_field::kInput, wanted) != nullptr || find_declared(graph_field::kOutput, wanted) != nullptr;
    if (is_public) return rename_value(graph_, value, names_.fresh(wanted));
    rename_value(graph_, wanted, names_.fresh(wanted + "/raw"));
    rename_value(graph_, value, wanted);
  }

  const ModelInfo& info_;
  const WrapOptions& options_;
  const std::vector<Step> before_;
  const std::vector<Step> after_;
  Proto& graph_;
  Names names_;
  Facts facts_;
  Chain chain_;
  std::string single_batch_;  // the name of the input's first size, where the steps make that 1
};

}  // namespace
}  // namespace wrapping

void wrap(const std::filesystem::path& model, const std::filesystem::path& destination, const WrapOptions& options) {
  if (options.pre.empty() && options.post.empty()) wrapping::refuse("there is no step to add, before or after");
  const OperatorRegistry operators = standard_operators();
  const ModelInfo info = onnx::read_model_info(model, operators);
  with_context([&] { return "cannot wrap " + quote_path(model); },
               [&] {
                 wrapping::Proto proto = wrapping::read_proto(model);
                 wrapping::Wrapper(proto, info, model, operators, options).add_steps();
                 wrapping::write_proto(proto, model, destination);
               });
}

}  // namespace ferrule
