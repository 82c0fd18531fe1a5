// Makes a graph of float16 or bfloat16 compute in float32. For example, with x and y in float16,
//
//   y = Sqrt(Mul(x, x))   becomes   y = Cast(Sqrt(Mul(Cast(x, float32), Cast(x, float32))), float16)
//
// with one Cast of x for both uses. An edge is "wide" if the model declares it as 16-bit and it now holds float32, and
// "narrow" if it is still 16-bit. Each node asks for its inputs in one form, and gets a Cast where they have the other.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/parts.h"
#include "ops/evaluate.h"
#include "passes/edit.h"
#include "passes/passes.h"

namespace ferrule::passes {
namespace {

// Moving a constant up to this size is done in float32, since widening it costs next to nothing.
constexpr int64_t kMostElementsOfASmallConstant = 1024;

bool is_narrow(const EdgePtr& edge) {
  return edge && types::kHalves.contains(edge->fact.dtype);
}

bool is_cast(const Node& node) {
  return is_one_of(node, {"Cast", "CastLike"});
}

// These give a part of their input. Taking it first leaves less to widen.
bool selects(const Node& node) {
  return is_one_of(node, {"Compress", "Gather", "GatherElements", "GatherND", "Slice", "Split"});
}

// Whether it gives elements of its inputs, which works as well in either form.
bool moves(const Node& node) {
  return is_view(node) || selects(node) ||
         is_one_of(node, {"CenterCropPad", "Concat", "DepthToSpace", "Dropout", "Expand", "OneHot", "Pad",
                          "ReverseSequence", "Scatter", "ScatterElements", "ScatterND", "SpaceToDepth", "TensorScatter",
                          "Tile", "Transpose", "Trilu", "Where"});
}

// Whether its result in float32 is just the more exact. That is not so for BitCast, for QuantizeLinear, which divides
// in its input's type, or for a random draw.
bool computes(const Node& node) {
  return node.op && ((node.spec->has(kWidenHalves) && !node.spec->has(kRandom)) || node.is("DequantizeLinear"));
}

bool reads_only_shape(const Node& node) {
  return node.op && node.spec->has(kShapeOnly) && std::ranges::none_of(node.outputs(), is_narrow);
}

// A backend packs the weights of a MatMul from either order, so they need no transposed copy.
bool transposes_weights(const Node& node) {
  const auto is_weights = [](const Use& use) { return use.node->is("MatMul") && use.input == 1; };
  return node.is("Transpose") && permutation_of(node) == Ints{1, 0} &&
         std::ranges::all_of(node.output()->uses(), is_weights);
}

// The positions of Attention's operands.
namespace attention {
enum : size_t { kQuery = 0, kKey = 1, kValue = 2, kMask = 3, kPastKey = 4, kPastValue = 5, kKeyCounts = 6 };
enum : size_t { kResult = 0, kPresentKey = 1, kScores = 3 };
}  // namespace attention

class Widener {
 public:
  explicit Widener(const ModelCasts& model_casts) : model_casts_(model_casts) {}

  void run(Graph& graph) {
    find_narrow_needs(graph);
    widen(graph);
  }

 private:
  // Where a narrow edge's elements come from, through nodes that only move them. The greatest of its sources counts.
  enum class Origin { SmallConstant, Constant, Node, Input };

  // Walks backwards, so that the need for a narrow result passes up through the nodes that only move it.
  void find_narrow_needs(const Graph& graph) {
    for (const EdgePtr& output : graph.outputs()) needed_narrow_.insert(output.get());
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (node->is_removed()) continue;
      for (const Subgraph& entry : node->subgraphs()) find_narrow_needs(*entry.graph);
      if (updates_cache(*node)) {
        needed_narrow_.insert({node->input(attention::kPastKey).get(), node->input(attention::kPastValue).get()});
      }
      for (size_t index = 0; node->op && index < node->inputs().size(); ++index) {
        if (is_cache(*node->spec, *node->op, index)) needed_narrow_.insert(node->input(index).get());
      }
      const bool passes_on =
          moves(*node) || (is_cast(*node) && node->input(0)->fact.dtype == node->output()->fact.dtype);
      const bool takes_either = computes(*node) || is_cast(*node) || reads_only_shape(*node);
      if (passes_on ? !has_output_needed_narrow(*node) : takes_either) continue;
      for (const EdgePtr& input : node->inputs()) needed_narrow_.insert(input.get());
    }
  }

  bool has_output_needed_narrow(const Node& node) const {
    return std::ranges::any_of(node.outputs(),
                               [&](const EdgePtr& output) { return needed_narrow_.contains(output.get()); });
  }

  bool updates_cache(const Node& node) const {
    return node.is("Attention") && is_narrow(node.input(attention::kPastKey)) &&
           is_narrow(node.input(attention::kPastValue)) && node.outputs().size() > attention::kPresentKey &&
           needed_narrow_.contains(node.output(attention::kPresentKey).get());
  }

  // Widening all of a cache that is only partly filled would cost its capacity.
  static bool reads_cache(const Node& node) {
    return node.is("Attention") && node.input(attention::kKeyCounts) && is_narrow(node.input(attention::kKey)) &&
           is_narrow(node.input(attention::kValue));
  }

  void widen(Graph& graph) {
    for (Node& node : graph.nodes()) {
      if (node.is_removed()) continue;
      widen(node);
      for (const Subgraph& entry : node.subgraphs()) widen(*entry.graph);
    }
    narrow_inputs(graph.result());
  }

  void widen(Node& node) {
    const auto is_half = [&](const EdgePtr& edge) { return is_narrow(edge) || is_wide(edge); };
    const auto is_typed = [](const EdgePtr& edge) { return !edge || edge->fact.is_tensor(); };
    const bool takes_halves = std::ranges::any_of(node.inputs(), is_half);
    if (!takes_halves && !(is_cast(node) && is_narrow(node.output()))) return;
    // A node whose rule has failed is left for the run to report.
    if (!node.op || !std::ranges::all_of(node.inputs(), is_typed) || !std::ranges::all_of(node.outputs(), is_typed)) {
      return narrow_inputs(node);
    }
    if (is_cast(node)) return widen_cast(node);
    if (reads_only_shape(node)) return;
    if (updates_cache(node) || reads_cache(node)) return keep_cache_narrow(node);
    if (moves(node) ? moves_wide(node) : computes(node)) return widen_operands(node);
    narrow_inputs(node);
  }

  bool is_wide(const EdgePtr& edge) const { return declared_.contains(edge.get()); }
  DType declared_type(const EdgePtr& edge) const { return is_wide(edge) ? declared_.at(edge.get()) : edge->fact.dtype; }

  Origin origin_of(const EdgePtr& edge) const {
    if (edge->is_constant()) {
      return edge->weight().size() <= kMostElementsOfASmallConstant ? Origin::SmallConstant : Origin::Constant;
    }
    if (edge->producer() == nullptr || is_control_flow(*edge->producer())) return Origin::Input;
    const auto found = origins_.find(edge.get());
    return found != origins_.end() ? found->second : Origin::Node;
  }

  // Chooses the form in which a node moves its elements, and notes where they come from.
  bool moves_wide(const Node& node) {
    Origin origin = Origin::SmallConstant;
    for (const EdgePtr& input : node.inputs()) {
      if (is_narrow(input)) origin = std::max(origin, origin_of(input));
    }
    for (const EdgePtr& output : node.outputs()) origins_[output.get()] = origin;
    // A cache comes in narrow, gains some wide elements and goes out narrow. Only those are converted.
    if (std::ranges::any_of(node.inputs(), [&](const EdgePtr& input) { return is_wide(input); })) {
      return origin != Origin::Input || !has_output_needed_narrow(node);
    }
    if (has_output_needed_narrow(node)) return false;
    // What is done to large constants is folded, and should give narrow ones.
    if (origin == Origin::Constant) return transposes_weights(node);
    // Widening early keeps Casts out of the patterns that rewrites look for.
    return origin == Origin::SmallConstant || !selects(node);
  }

  // A Cast of the model's own to a 16-bit type rounds. One that an expansion made only served to make types agree.
  void widen_cast(Node& node) {
    const DType to = node.output()->fact.dtype;
    const bool rounds = model_casts_.contains(node.output()) && declared_type(node.input(0)) != to;
    const bool gives_wide = types::kHalves.contains(to) && !rounds && node.input(0)->fact.dtype != to;
    // The digits of a number depend on its type.
    if (to == DType::String) narrow_input(node, 0);
    if (node.input(0)->fact.dtype == to && is_narrow(node.input(0)))
      origins_[node.output().get()] = origin_of(node.input(0));
    if (node.is("CastLike")) node.set_input(1, nullptr);
    node.op_type = "Cast";
    node.attributes.set("to", static_cast<int64_t>(gives_wide ? DType::Float32 : to));
    bind(node);
    if (gives_wide) make_wide(node.output());
  }

  void keep_cache_narrow(Node& node) {
    for (const size_t input : {attention::kQuery, attention::kMask}) widen_input(node, input);
    for (const size_t input : {attention::kKey, attention::kValue}) narrow_input(node, input);
    node.op_type = "NarrowCacheAttention";
    node.domain = kInternalDomain;
    bind(node);
    for (const size_t output : {attention::kResult, attention::kScores}) {
      if (output < node.outputs().size()) make_wide(node.output(output));
    }
  }

  void widen_operands(Node& node) {
    if (node.is("DequantizeLinear") && is_narrow(node.output())) {
      node.attributes.erase("output_dtype");
      bind(node);
    }
    std::vector<const Fact*> inputs;
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      if (!is_cache(*node.spec, *node.op, index)) widen_input(node, index);
      inputs.push_back(node.input(index) ? &node.input(index)->fact : nullptr);
    }
    // An output whose type an attribute gives stays narrow.
    std::vector<Fact> outputs(node.outputs().size());
    node.op->infer_types(Inference(inputs, outputs));
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].dtype == DType::Float32 && is_narrow(node.output(index))) make_wide(node.output(index));
    }
  }

  void make_wide(const EdgePtr& edge) { declared_[edge.get()] = std::exchange(edge->fact.dtype, DType::Float32); }

  void widen_input(Node& node, size_t index) {
    if (is_narrow(node.input(index))) node.set_input(index, other_form(node.input(index), node));
  }
  void narrow_input(Node& node, size_t index) {
    if (is_wide(node.input(index))) node.set_input(index, other_form(node.input(index), node));
  }
  void narrow_inputs(Node& node) {
    for (size_t index = 0; index < node.inputs().size(); ++index) narrow_input(node, index);
  }

  // One Cast serves all uses. It stands outside the loops that it does not depend on, and inside an If that alone needs
  // it. A constant's is in the main graph, where a backend finds it once.
  EdgePtr other_form(const EdgePtr& edge, Node& user) {
    for (const Node* place = &user; place != nullptr; place = place->graph().owner()) {
      const auto found = other_forms_.find({edge.get(), &place->graph()});
      if (found != other_forms_.end()) return found->second;
    }
    Node* place = &user;
    for (Node* outer = &user; &outer->graph() != edge->graph() && outer->graph().owner() != nullptr;) {
      outer = outer->graph().owner();
      if (edge->is_constant() || outer->is("Loop")) place = outer;
    }
    const DType to = is_wide(edge) ? declared_type(edge) : DType::Float32;
    const EdgePtr cast = Builder(*place)("Cast", {edge}, {{"to", static_cast<int64_t>(to)}});
    cast->name = edge->name;
    return other_forms_[{edge.get(), &place->graph()}] = cast;
  }

  const ModelCasts& model_casts_;
  std::unordered_set<const Edge*> needed_narrow_;
  std::unordered_map<const Edge*, DType> declared_;  // the wide edges, and the types that the model gives them
  std::unordered_map<const Edge*, Origin> origins_;
  std::map<std::pair<const Edge*, const Graph*>, EdgePtr> other_forms_;
};

}  // namespace

ModelCasts find_casts(Graph& graph) {
  ModelCasts casts;
  for_each_node(graph, [&](const Node& node) {
    if (is_cast(node)) casts.insert(node.output());
  });
  return casts;
}

void widen_halves(Graph& graph, const ModelCasts& model_casts) {
  bool has_halves = false;
  for_each_node(graph, [&](const Node& node) { has_halves |= std::ranges::any_of(node.inputs(), is_narrow); });
  if (!has_halves) return;
  require_part(BuildPart::Float16);
  Widener(model_casts).run(graph);
}

}  // namespace ferrule::passes
