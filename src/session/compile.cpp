#include "session/compile.h"

#include "base/limits.h"
#include "base/parts.h"
#include "cpu/backend.h"
#include "onnx/reader.h"
#include "onnx/writer.h"
#include "ops/table.h"
#include "os/system.h"
#include "passes/passes.h"
#include "session/loading.h"
#include "session/precision.h"

namespace ferrule {
namespace {

Type described(const Type& declared, const Fact& fact) {
  if (declared.kind() != Kind::None && (declared.kind() != Kind::Tensor || !fact.is_tensor())) return declared;
  if (!declared.has_shape()) return fact.type();
  std::vector<Dimension> shape = declared.shape().to_vector();
  for (size_t axis = 0; fact.has_rank(shape.size()) && axis < shape.size(); ++axis) {
    if (shape[axis].size < 0 && (*fact.dims)[axis].is_number()) shape[axis] = {(*fact.dims)[axis].number(), ""};
  }
  return Type::tensor(declared.dtype(), std::move(shape));
}

bool has_unnamed_size(const ValueInfo& output) {
  const List<Dimension> shape = output.type.shape();
  const auto is_unnamed = [](const Dimension& dimension) { return dimension.size < 0 && dimension.name.empty(); };
  return output.type.kind() == Kind::None ||
         (output.type.kind() == Kind::Tensor && (!output.type.has_shape() || std::ranges::any_of(shape, is_unnamed)));
}

Type with_names(const Type& type, const Dims& dims, const std::map<std::string, Dim>& symbols) {
  std::vector<Dimension> shape = type.shape().to_vector();
  for (size_t axis = 0; axis < shape.size() && shape.size() == dims.size(); ++axis) {
    for (const auto& [name, symbol] : symbols) {
      if (shape[axis] == Dimension() && surely_equal(symbol, dims[axis])) shape[axis].name = name;
    }
  }
  return Type::tensor(type.dtype(), std::move(shape));
}

// What ONNX Runtime takes on this processor, and so what its files from this machine have.
int64_t usual_channel_block() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx512f")) return 8;
#endif
  return 16;
}

}  // namespace

int thread_count(int threads) {
  if (threads < 0 || threads > limits::kThreads) {
    fail(ErrorCode::InvalidArgument, "threads must lie in [0, {}], found {}", limits::kThreads, threads);
  }
  return threads > 0 ? threads : std::min(os::usable_cpus(), limits::kThreads);
}

std::vector<ValueInfo> all_inputs(const ModelInfo& info) {
  std::vector<ValueInfo> inputs = info.inputs.to_vector();
  inputs.insert(inputs.end(), info.optional_inputs.begin(), info.optional_inputs.end());
  return inputs;
}

void analyze(Graph& graph) {
  passes::unblock_channels(graph, usual_channel_block());
  const passes::ModelCasts casts = passes::find_casts(graph);
  passes::expand(graph);
  passes::infer(graph);
  passes::widen_halves(graph, casts);
}

void rewrite(Graph& graph, const SessionOptions& options) {
  graph.load_budget().stop = options.stop;
  if (options.rewrite) {
    passes::simplify(graph, kNewestOpset);
    passes::recognize(graph);
    passes::simplify(graph, kNewestOpset);
  } else {
    // Weights that are computed from constants could not be packed otherwise.
    passes::fold_only(graph, kNewestOpset);
  }
  check_load_stop(options.stop);
}

void lower_to_cpu(Graph& graph, const SessionOptions& options, Workers& workers) {
  cpu::CpuBackend(chosen_precision(options.precision), options.rewrite).lower(graph, workers);
}

void optimize(Graph& graph, const SessionOptions& options, Workers& workers) {
  rewrite(graph, options);
  lower_to_cpu(graph, options, workers);
}

Model optimized_model(const std::filesystem::path& path, const SessionOptions& options,
                      const OperatorRegistry& operators) {
  Model model = onnx::read_model(path, {operators});
  analyze(*model.graph);
  fix_defaults(model);
  Workers caller_alone;
  optimize(*model.graph, options, caller_alone);
  return model;
}

void fix_defaults(Model& model) {
  for (size_t index = model.info.inputs.size(); index < model.graph->inputs().size(); ++index) {
    const EdgePtr& input = model.graph->inputs()[index];
    replace_edge(input, Edge::constant(model.defaults.at(input->name), input->name));
  }
}

void save_simplified(const Model& model, const SessionOptions& options) {
  require_part(BuildPart::Saving);
  Model copy{.info = model.info, .defaults = model.defaults};
  copy_graph(*model.graph, *copy.graph);
  copy.graph->load_budget().stop = options.stop;
  passes::infer(*copy.graph);
  for (const Opset& opset : model.info.opsets) {
    if (options.optimize && options.rewrite && opset.domain == "ai.onnx") passes::simplify(*copy.graph, opset.version);
  }
  if (options.optimized_model_data_file.empty()) return onnx::write_model(copy, options.optimized_model_path);
  onnx::write_model_and_data(copy, options.optimized_model_path, options.optimized_model_data_file,
                             options.optimized_model_data_threshold);
}

void name_output_sizes(Model& model) {
  if (std::ranges::none_of(model.info.outputs, has_unnamed_size)) return;
  Graph copy;
  copy_graph(*model.graph, copy);
  std::map<std::string, Dim> symbols;
  for (size_t index = 0; index < model.info.inputs.size(); ++index) {
    const List<Dimension> shape = model.info.inputs[index].type.shape();
    std::optional<Dims>& dims = copy.inputs()[index]->fact.dims;
    for (size_t axis = 0; dims && axis < shape.size(); ++axis) {
      if (!shape[axis].name.empty()) (*dims)[axis] = symbols.try_emplace(shape[axis].name, (*dims)[axis]).first->second;
    }
  }
  if (symbols.empty()) return;
  try {
    analyze(copy);
  } catch (const Error&) {
    return;  // the real analysis reports it
  }
  std::vector<ValueInfo> outputs = model.info.outputs.to_vector();
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Fact& fact = copy.outputs()[index]->fact;
    // Numbers come from the real facts, which hold even where sizes of one name differ.
    const Fact open{.dtype = fact.dtype, .dims = Dims(fact.dims.value_or(Dims()).size())};
    const Type type = described(outputs[index].type, open);
    if (fact.dims && type.kind() == Kind::Tensor) outputs[index].type = with_names(type, *fact.dims, symbols);
  }
  model.info.outputs = std::move(outputs);
}

List<ValueInfo> described_outputs(const Model& model) {
  std::vector<ValueInfo> outputs = model.info.outputs.to_vector();
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].type = described(outputs[index].type, model.graph->outputs()[index]->fact);
  }
  return outputs;
}

}  // namespace ferrule
