// Asking for every node's result would keep the optimiser from fusing any, and so hide the fault. Instead the graph is
// cut after some node, the values that cross the cut are compared, and the cut is moved by bisection.
//
// A value on the edge of a quantisation step may round either way, and everything after it then differs by far more
// than a rounding error. So the graph is also cut at each node that quantises. If the paths agree there to within one
// step, the plain path goes on from the optimised path's values, and the next stretch is judged on its own.
#include <algorithm>
#include <set>
#include <unordered_map>

#include "exec/thread_pool.h"
#include "ferrule/diagnose.h"
#include "onnx/reader.h"
#include "session/compile.h"
#include "session/difference.h"
#include "session/loading.h"
#include "session/runner.h"

namespace ferrule {
namespace {

// A node's position in the main graph, and one of its outputs.
using Place = std::pair<size_t, size_t>;
using Values = std::map<Place, Value>;

std::vector<Node*> nodes_of(Graph& graph) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  return nodes;
}

// Each path gets operators of its own, which start from the same seed.
void seed_random_nodes(Graph& graph) {
  for_each_node(graph, [](Node& node) {
    if (!node.spec->has(kRandom)) return;
    if (!node.attributes.has("seed")) node.attributes.set("seed", node.is("Dropout") ? Attribute(int64_t{1}) : 1.0F);
    bind(node);
  });
}

// The rounding that accuracy_level allows happens inside a product, where no cut could tell it from a fault.
void keep_rows_exact(Graph& graph) {
  for_each_node(graph, [](Node& node) { node.attributes.erase("accuracy_level"); });
}

// Whether its first output is rounded to steps.
bool quantizes(const Node& node) {
  const std::string& type = node.op_type;
  if (type == "Cast") return !(types::kFloats | DType::Bool).contains(node.attributes.dtype("to", DType::Float32));
  return type.ends_with("QuantizeLinear") || type.starts_with("QLinear") || type == "Round" ||
         (type == "QGemm" && node.input(7));
}

// Whether the paths must get the same bits as its input: it quantises that inside, and gives floats.
bool quantizes_inside(const Node& node) {
  return node.op_type.starts_with("DynamicQuantize") && !quantizes(node);
}

class Checker {
 public:
  Checker(Model model, const NamedValues& inputs, const CheckOptions& options)
      : model_(std::move(model)), inputs_(inputs), options_(options), workers_(thread_count(options.threads)) {
    const auto is_override = [&](const NamedValue& input) { return model_.defaults.contains(input.name); };
    if (std::ranges::none_of(inputs, is_override)) fix_defaults(model_);
    model_.graph->sweep();
    keep_rows_exact(*model_.graph);
    nodes_ = nodes_of(*model_.graph);
    for (size_t position = 0; position < nodes_.size(); ++position) positions_[nodes_[position]] = position;
  }

  CheckReport report() {
    const double of_outputs = compare(nodes_.size(), plain_values(nodes_.size(), {})).size;
    if (of_outputs <= options_.tolerance) return {true, of_outputs};
    size_t agreeing = 0;
    Values agreed;
    for (const size_t cut : quantization_cuts()) {
      Values plain = plain_values(cut, agreed);
      Values optimized;
      if (Difference found = compare(cut, plain, optimized); found.size > options_.tolerance) {
        return bisect(agreeing, std::move(agreed), cut, std::move(found), of_outputs);
      }
      agreeing = cut;
      const bool needs_same_bits = cut < nodes_.size() && quantizes_inside(*nodes_[cut]);
      agreed = std::move(needs_same_bits || steps_differ(plain, optimized) ? optimized : plain);
    }
    return {true, of_outputs, "", "values on the edge of a quantisation step round either way; all else agrees"};
  }

 private:
  // The last is the end of the graph. A Resize may round to bytes.
  std::set<size_t> quantization_cuts() const {
    std::set<size_t> cuts{nodes_.size()};
    for (size_t position = 0; position < nodes_.size(); ++position) {
      const Node& node = *nodes_[position];
      if (!node.input(0) || node.input(0)->constant() != nullptr) continue;
      if (quantizes(node) || node.is("Resize")) cuts.insert(position + 1);
      if (quantizes_inside(node) && position > 0) cuts.insert(position);
    }
    return cuts;
  }

  bool is_quantized(const Place& place) const { return place.second == 0 && quantizes(*nodes_[place.first]); }

  bool steps_differ(const Values& plain, const Values& optimized) const {
    return std::ranges::any_of(plain, [&](const auto& entry) {
      const auto& [place, value] = entry;
      return value.kind() == Kind::Tensor && (is_quantized(place) || types::kBytes.contains(value.tensor().dtype())) &&
             !identical(value.tensor(), optimized.at(place).tensor());
    });
  }

  // The paths agree after `agreeing` nodes, where the values are `agreed`, and differ after `differing` by `first`.
  CheckReport bisect(size_t agreeing, Values agreed, size_t differing, Difference first, double of_outputs) {
    while (differing - agreeing > 1) {
      const size_t cut = (agreeing + differing) / 2;
      Values plain = plain_values(cut, agreed);
      if (Difference found = compare(cut, plain); found.size > options_.tolerance) {
        differing = cut;
        first = std::move(found);
      } else {
        agreeing = cut;
        agreed = std::move(plain);
      }
    }
    return {false, of_outputs, to_string(*nodes_[differing - 1]), first.description};
  }

  bool is_used_from(const Edge& edge, size_t cut) const {
    return std::ranges::any_of(edge.uses(), [&](const Use& use) {
      const Node* user = use.node;
      while (user->graph().owner() != nullptr) user = user->graph().owner();
      return user == &model_.graph->result() || positions_.at(user) >= cut;
    });
  }

  // What the first `cut` nodes give to the others, and to the model's outputs.
  std::vector<Place> crossing(size_t cut) const {
    std::vector<Place> places;
    for (size_t position = 0; position < cut; ++position) {
      for (size_t output = 0; output < nodes_[position]->outputs().size(); ++output) {
        if (is_used_from(*nodes_[position]->output(output), cut)) places.emplace_back(position, output);
      }
    }
    return places;
  }

  Values plain_values(size_t cut, const Values& known) { return run(cut, known, false); }

  // What is `known` is not computed again, so all the plain runs together take about twice as long as one.
  Values run(size_t cut, const Values& known, bool optimizes) {
    Model part{.info = model_.info, .defaults = model_.defaults};
    Graph& graph = *part.graph;
    copy_graph(*model_.graph, graph);
    const std::vector<Node*> nodes = nodes_of(graph);
    const std::vector<Place> places = crossing(cut);
    std::vector<ValueInfo> wanted;
    std::vector<NamedValue> results;
    for (const auto& [position, output] : places) {
      graph.result().set_input(results.size(), nodes[position]->output(output));
      wanted.push_back({std::to_string(results.size()), {}});
      results.push_back({wanted.back().name, {}});
    }
    // A graph cannot lose outputs, so those that are left over give a constant.
    for (size_t index = places.size(); index < graph.outputs().size(); ++index) {
      graph.result().set_input(index, Edge::constant(Tensor()));
      wanted.push_back({std::to_string(index), {}});
    }
    for (const auto& [place, value] : known) {
      if (value.kind() == Kind::Tensor)
        replace_edge(nodes[place.first]->output(place.second), Edge::constant(value.tensor()));
    }
    graph.sweep();
    seed_random_nodes(graph);
    analyze(graph);
    if (optimizes) optimize(graph, {.precision = options_.precision}, workers_);

    const Signature inputs(all_inputs(model_.info), "input");
    const Signature outputs(wanted, "output");
    Runner(part, inputs, outputs, workers_).run(std::span(inputs_.data(), inputs_.size()), results, {});
    Values values;
    for (size_t index = 0; index < places.size(); ++index) values[places[index]] = results[index].value;
    return values;
  }

  Difference compare(size_t cut, const Values& plain) {
    Values optimized;
    return compare(cut, plain, optimized);
  }

  Difference compare(size_t cut, const Values& plain, Values& optimized) {
    try {
      optimized = run(cut, {}, true);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::LimitExceeded) throw;
      return {std::numeric_limits<double>::infinity(), format_text("only the optimised path fails: {}", error.what())};
    }
    Difference worst;
    for (const auto& [place, value] : plain) {
      const Difference found = difference_between(value, optimized.at(place), is_quantized(place));
      if (found.size <= worst.size) continue;
      worst = {found.size,
               format_text("in {}, {}", quote(nodes_[place.first]->output(place.second)->name), found.description)};
    }
    return worst;
  }

  Model model_;
  const NamedValues& inputs_;
  const CheckOptions& options_;
  ThreadPool workers_;
  std::vector<Node*> nodes_;
  std::unordered_map<const Node*, size_t> positions_;
};

}  // namespace

CheckReport check(const std::filesystem::path& model, const NamedValues& inputs, const CheckOptions& options) {
  if (!(options.tolerance >= 0)) {
    fail(ErrorCode::InvalidArgument, "the tolerance must not be negative, found {}", options.tolerance);
  }
  return Checker(onnx::read_model(model, read_options()), inputs, options).report();
}

}  // namespace ferrule
