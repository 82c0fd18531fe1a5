// ONNX Runtime saves convolutional networks with images as [batch, channels / block, height, width, block], although it
// declares them as NCHW, and with channels padded to whole blocks. Nodes that treat all channels alike give the same
// result on true NCHW, so only the weights need a new order.
#include <unordered_set>

#include "base/parts.h"
#include "ops/contrib/blocked.h"
#include "ops/contrib/expansion.h"
#include "passes/edit.h"
#include "passes/passes.h"

namespace ferrule::passes {
namespace {

using contrib::Expansion;
using contrib::kBlockedDomain;

int64_t find_block(const std::vector<Node*>& nodes, int64_t usual_block) {
  for (const Node* node : nodes) {
    const bool has_weights = node->op_type == "Conv" && node->input(1)->is_constant() && rank_of(node->input(1)) == 4U;
    if (has_weights && node->input(1)->weight().shape()[0] % 16 != 0) return 8;
  }
  for (const Node* node : nodes) {
    if (node->op_type != "ReorderOutput") continue;
    // A convolution's channels were padded to 16, where 8 would have done.
    const int64_t rest = node->attributes.get<int64_t>("channels") % 16;
    const Node* source = node->input(0)->producer();
    if (rest > 0 && (rest < 8 || (rest == 8 && source != nullptr && source->op_type == "Conv"))) return 16;
  }
  return usual_block;
}

// From [O / block, I / block, H, W, block of I, block of O], or from [O / block, I, H, W, block of O] where I is less
// than a block.
EdgePtr unblocked_weights(const EdgePtr& weights, int64_t block) {
  require(weights->is_constant() && weights->fact.has_rank(4) && weights->fact.dtype == DType::Float32,
          "the weights must be a float32 constant of rank 4, found {}", weights->fact);
  const Tensor blocked = weights->weight().load();
  const Shape shape = blocked.shape();
  const int64_t inputs = shape[1];
  const int64_t taps = shape[2] * shape[3];
  const int64_t input_block = inputs < block ? 1 : block;
  require(shape[0] % block == 0 && inputs % input_block == 0, "the weights {} do not come in blocks of {}", shape,
          block);
  Tensor plain = allocate_tensor(DType::Float32, shape);
  const auto* from = blocked.data<float>();
  auto* to = plain.data<float>();
  for (int64_t outputs = 0; outputs < shape[0] && plain.size() > 0; outputs += block) {
    for (int64_t first = 0; first < inputs; first += input_block) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t input = first; input < first + input_block; ++input) {
          for (int64_t output = outputs; output < outputs + block; ++output)
            to[(output * inputs + input) * taps + tap] = *from++;
        }
      }
    }
  }
  return Edge::constant(plain, weights->name);
}

class Unblocker {
 public:
  explicit Unblocker(int64_t block) : block_(block) {}

  void visit(Node& node) {
    if (node.domain == kBlockedDomain) {
      const bool gives_blocks = node.op_type != "ReorderOutput";
      return replace(node, with_context([&] { return to_string(node); }, [&] { return translate(node); }),
                     gives_blocks);
    }
    const auto is_blocked = [&](const EdgePtr& input) { return blocked_.contains(input); };
    if (std::ranges::none_of(node.inputs(), is_blocked)) return;
    // These split the blocks off the channels and join them again, around a node that broadcasts.
    if (node.is("Reshape")) return replace(node, node.input(0), true);
    if (node.domain.starts_with(kForeignPrefix)) unsupported("{} cannot take channels in blocks", node);
    blocked_.insert(node.outputs().begin(), node.outputs().end());
  }

 private:
  void replace(const Node& node, const EdgePtr& result, bool is_blocked) {
    if (is_blocked) blocked_.insert(result);
    replace_edge(node.output(), result);
  }

  EdgePtr translate(Node& node) const {
    const Expansion add(node);
    const EdgePtr x = node.input(0);
    if (node.op_type == "ReorderInput") {
      return padded(add,
                    node.attributes.flag("channels_last") ? add("Transpose", {x}, {{"perm", Ints{0, 3, 1, 2}}}) : x);
    }
    if (node.op_type == "ReorderOutput") {
      const EdgePtr end = integers_edge({node.attributes.get<int64_t>("channels")});
      const EdgePtr y = add("Slice", {x, integers_edge({0}), end, integers_edge({1})});
      return node.attributes.flag("channels_last") ? add("Transpose", {y}, {{"perm", Ints{0, 2, 3, 1}}}) : y;
    }
    if (node.op_type == "Upsample") {
      const Ints scales = node.attributes.integers("scales");
      Attributes attributes{{"nearest_mode", std::string("floor")}};
      for (const char* name : {"mode", "coordinate_transformation_mode"})
        attributes.set(name, node.attributes.get<std::string>(name));
      return add("Resize", {x, nullptr, Edge::constant(list_tensor(Floats(scales.begin(), scales.end())))}, attributes);
    }
    Attributes attributes;
    for (const auto& [name, value] : node.attributes.entries()) attributes.set(name, value);
    if (node.op_type != "Conv") return add(node.op_type, {x}, attributes);
    const EdgePtr weights = unblocked_weights(node.input(1), block_);
    return add.node("FusedConv", {x, weights, node.input(2), node.input(3)}, attributes, 1, kMicrosoftDomain).output();
  }

  EdgePtr padded(const Expansion& add, const EdgePtr& x) const {
    const EdgePtr missing = add("Mod", {add("Neg", {add.size_of(x, 1)}), integers_edge({block_})});
    const EdgePtr pads =
        add("Concat", {integers_edge({0, 0, 0, 0, 0}), missing, integers_edge({0, 0})}, {{"axis", int64_t{0}}});
    // A new edge in any case, since `x` itself is not blocked.
    return add("Pad", {x, pads});
  }

  int64_t block_;
  std::unordered_set<EdgePtr> blocked_;
};

}  // namespace

void unblock_channels(Graph& graph, int64_t usual_block) {
  std::vector<Node*> nodes;
  for_each_node(graph, [&](Node& node) {
    if (node.domain == kBlockedDomain) nodes.push_back(&node);
  });
  if (nodes.empty()) return;
  require_part(BuildPart::OrtLayout);
  Unblocker unblocker(find_block(nodes, usual_block));
  for_each_node(graph, [&](Node& node) { unblocker.visit(node); });
  graph.sweep();
}

}  // namespace ferrule::passes
