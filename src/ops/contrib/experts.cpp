// Mixtures of experts. Only the weights of the experts that a token chooses are read.
#include "ops/contrib/experts.h"

#include "ops/contrib/expansion.h"
#include "ops/contrib/packed_bits.h"
#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule::contrib {
namespace {

using namespace expert_product;

class ExpertProduct final : public Operator {
 public:
  explicit ExpertProduct(const Node& node) : bits_(node.attributes.get<int64_t>("bits")) {
    if (bits_ != 0) packing_.emplace(bits_);
    require(packing_.has_value() == (node.input(kScales) != nullptr), "quantised experts must have scales");
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(
        0, node.check_same_dtype(types::kHalves | DType::Float32, {kX, kBias, kScales, packing_ ? kX : kWeights}));
    node.check_dtype(kExperts, DType::Int64);
    if (packing_) node.check_same_dtype(DType::UInt8, {kWeights, kZeroPoints});
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& chosen = node.dims(kExperts, 2);
    const Dims& weights = node.dims(kWeights, 3);
    const Dims& x = node.dims(kX, 3);
    const Dim depth = weights[2] * (packing_ ? packing_->per_byte() : 1);
    require(maybe_equal(x[0], chosen[0]), "router_probs must have a row for each of {} tokens, found {}", x[0],
            chosen[0]);
    require(maybe_equal(x[2], depth), "experts of shape {} take {} features, found {}", weights, depth, x[2]);
    node.check_dims(kX, {x[0], x[1].is(1) ? 1 : chosen[1], depth});
    node.check_dims(kBias, {weights[0], weights[1]});
    if (packing_) {
      Dims scales{weights[0], weights[1]};
      if (node.dims(kScales).size() == 3) scales.push_back(node.dims(kScales)[2]);
      node.check_dims(kScales, scales);
      if (scales.size() == 3) split_evenly(depth, scales[2], "the experts' depth");
      scales.back() = ceil_divide(scales.back(), packing_->per_byte());
      node.check_dims(kZeroPoints, scales);
    }
    node.set_dims(0, {chosen[0], chosen[1], weights[1]});
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(kX);
    const TensorView& weights = call.input(kWeights);
    const TensorView& chosen = call.input(kExperts);
    const int64_t columns = weights.shape[1];
    const int64_t depth = x.shape[2];
    const Scratch<float> lines(call.workers().count(), depth);
    const auto multiply = [&](int64_t first, int64_t last, int worker) {
      for (int64_t row = first; row < last; ++row) {
        const int64_t expert = checked_offset(chosen.data<int64_t>()[row], weights.shape[0]);
        const float* a = x.data<float>() + (x.shape[1] == 1 ? row / chosen.shape[1] : row) * depth;
        const Tensor points = call.has_input(kZeroPoints)
                                  ? zero_points_of(call.input(kZeroPoints), call.input(kScales).shape, bits_, expert)
                                  : Tensor();
        for (int64_t column = 0; column < columns; ++column) {
          const int64_t line = expert * columns + column;
          const float* b =
              packing_ ? dequantize(call, line, points, lines.row(worker)) : weights.data<float>() + line * depth;
          double sum = call.has_input(kBias) ? call.input(kBias).data<float>()[line] : 0;
          for (int64_t k = 0; k < depth; ++k) sum += double{a[k]} * b[k];
          call.output().data<float>()[row * columns + column] = static_cast<float>(sum);
        }
      }
    };
    call.workers().for_ranges(chosen.size(), static_cast<double>(columns * depth), multiply);
  }

 private:
  const float* dequantize(const Call& call, int64_t line, const Tensor& points, float* to) const {
    const TensorView& weights = call.input(kWeights);
    const TensorView& scales = call.input(kScales);
    const int64_t depth = call.input(kX).shape[2];
    const int64_t blocks = scales.extent(2, scales.rank());
    const std::uint8_t* codes = weights.data<std::uint8_t>() + line * weights.shape[2];
    for (int64_t block = 0; block < blocks; ++block) {
      const float zero = call.has_input(kZeroPoints) ? points.data<float>()[line % weights.shape[1] * blocks + block]
                                                     : static_cast<float>(packing_->middle());
      const float scale = scales.data<float>()[line * blocks + block];
      for (int64_t k = depth / blocks * block; k < depth / blocks * (block + 1); ++k)
        to[k] = (static_cast<float>(packing_->at(codes, k)) - zero) * scale;
    }
    return to;
  }

  int64_t bits_;
  std::optional<PackedBits> packing_;
};

class Mixture {
 public:
  Mixture(Node& node, bool is_quantized) : add_(node), node_(node), is_quantized_(is_quantized) {}

  void build() const {
    add_.refuse_flag("use_sparse_mixer");
    if (const std::string type = node_.attributes.text("quant_type", "int"); type != "int") {
      unsupported("quant_type must be 'int', found {}", quote(type));
    }
    if (node_.attributes.integer("weights_prepacked", 0) > 0)
      unsupported("weights that are packed for a GPU are not supported");
    const EdgePtr input = add_.input(0);
    const EdgePtr x = add_.unsqueeze(add_("Flatten", {input}, {{"axis", int64_t{-1}}}), {1});
    const Node& best = add_.node("TopK", {add_.input(1), integers_edge({count_attribute(node_, "k")})}, {}, 2);
    const EdgePtr experts = best.output(1);
    const EdgePtr results = product(2, activated(x, experts), experts);
    const EdgePtr mixed = add_("MatMul", {add_.unsqueeze(shares(best), {1}), results});
    add_.finish({add_("Reshape", {mixed, add_("Shape", {input})}, {{"allowzero", int64_t{1}}})});
  }

 private:
  static constexpr size_t kFirstZeroPoints = 11;
  static constexpr size_t kRouterWeights = 14;

  // The inputs of the layers fc1, fc2 and fc3 follow one another.
  size_t first_input(size_t layer) const { return 2 + (layer - 1) * (is_quantized_ ? 3 : 2); }

  EdgePtr product(size_t layer, const EdgePtr& x, const EdgePtr& experts) const {
    const size_t first = first_input(layer);
    std::vector inputs{x, experts, add_.required(first), add_.input(first + (is_quantized_ ? 2 : 1))};
    Attributes attributes = add_.attributes({"accuracy_level"});
    if (is_quantized_) {
      inputs.insert(inputs.end(), {add_.required(first + 1), add_.input(kFirstZeroPoints + layer - 1)});
      const int64_t bits = node_.attributes.integer(format_text("fc{}_expert_weight_bits", layer),
                                                    node_.attributes.get<int64_t>("expert_weight_bits"));
      attributes.set("bits", 8 / PackedBits(bits).per_byte());
    }
    return add_.node(kName, inputs, attributes, 1, kInternalDomain).output();
  }

  // How much each chosen expert counts. ONNX Runtime's QMoE always normalises the router's own scores.
  EdgePtr shares(const Node& best) const {
    const bool normalizes = node_.attributes.flag("normalize_routing_weights");
    const EdgePtr given = add_.input(kRouterWeights);
    if (!given && (normalizes || is_quantized_)) return add_("Softmax", {best.output(0)});
    const EdgePtr chosen = add_("GatherElements", {given ? given : add_("Softmax", {add_.input(1)}), best.output(1)},
                                {{"axis", int64_t{1}}});
    return normalizes ? add_("Div", {chosen, add_("ReduceSum", {chosen, integers_edge({1})})}) : chosen;
  }

  EdgePtr activated(const EdgePtr& x, const EdgePtr& experts) const {
    const std::string& type = node_.attributes.get<std::string>("activation_type");
    const EdgePtr first = product(1, x, experts);
    const EdgePtr third = add_.input(first_input(3)) ? product(3, x, experts) : nullptr;
    if (type == "swiglu" || type == "geglu") return gated(first, third, type == "swiglu");
    const EdgePtr y = type == "identity" ? first
                      : type == "silu"   ? add_("Swish", {first})
                      : type == "gelu"   ? gelu(first)
                                         : add_("Relu", {first});
    const EdgePtr factor = type == "relu2" ? add_("Mul", {y, y}) : y;
    return third ? add_("Mul", {factor, third}) : factor;
  }

  EdgePtr gelu(const EdgePtr& x) const { return add_("Gelu", {x}, {{"approximate", std::string("tanh")}}); }

  EdgePtr gated(EdgePtr gate, EdgePtr linear, bool is_swish) const {
    const int64_t fusion = node_.attributes.get<int64_t>("swiglu_fusion");
    require(fusion >= 0 && fusion <= 2 && (fusion == 0) == (linear != nullptr),
            "swiglu_fusion must be 1 or 2, or 0 with fc3_experts_weights, found {}", fusion);
    const auto every_other = [&](int64_t start) {
      return add_("Slice",
                  {gate, integers_edge({start}), integers_edge({INT64_MAX}), integers_edge({2}), integers_edge({2})});
    };
    if (fusion == 1) std::tie(gate, linear) = std::pair(every_other(0), every_other(1));
    if (fusion == 2) {
      const Node& halves = add_.node("Split", {gate}, {{"axis", int64_t{2}}, {"num_outputs", int64_t{2}}}, 2);
      std::tie(gate, linear) = std::pair(halves.output(0), halves.output(1));
    }
    if (!is_swish) return add_("Mul", {gelu(gate), linear});
    const auto number = [&](float value) { return add_.cast_like(scalar_edge(value), gate); };
    const float* limit = node_.attributes.find<float>("swiglu_limit");
    const bool limits_after = node_.attributes.flag("swiglu_limit_after_activation");
    const auto limited = [&](const EdgePtr& x, bool does) {
      return limit != nullptr && does ? add_("Clip", {x, nullptr, number(*limit)}) : x;
    };
    if (limit != nullptr) linear = add_("Clip", {linear, number(-*limit), number(*limit)});
    if (const float beta = node_.attributes.get<float>("activation_beta"); beta != 0)
      linear = add_.sum(linear, number(beta));
    const Attributes alpha{{"alpha", node_.attributes.get<float>("activation_alpha")}};
    return add_("Mul", {limited(add_("Swish", {limited(gate, !limits_after)}, alpha), limits_after), linear});
  }

  Expansion add_;
  const Node& node_;
  bool is_quantized_;
};

}  // namespace

Tensor expert_product::zero_points_of(const TensorView& packed, const Shape& scales, int64_t bits, int64_t expert) {
  const PackedBits packing(bits);
  const int64_t lines = scales.rank() == 3 ? scales[1] : 1;
  const int64_t length = scales.end()[-1];
  Tensor points = allocate_tensor(DType::Float32, {lines, length});
  for (int64_t line = 0; line < lines; ++line) {
    const std::uint8_t* bytes = packed.data<std::uint8_t>() + (expert * lines + line) * packed.shape.end()[-1];
    for (int64_t i = 0; i < length; ++i)
      points.data<float>()[line * length + i] = static_cast<float>(packing.at(bytes, i));
  }
  return points;
}

OperatorFamily expert_operators() {
  constexpr std::string_view kShared =
      "activation_alpha:float=1 activation_beta:float=0 activation_type:relu|gelu|silu|swiglu|identity|relu2|geglu "
      "k:int=1 normalize_routing_weights:flag=0 swiglu_fusion:int=0 swiglu_limit:float "
      "swiglu_limit_after_activation:flag=0 use_sparse_mixer:flag=0";
  return {
      expanded("MoE", [](Node& node) { Mixture(node, false).build(); }, {3, 8}, {}, {kShared}),
      expanded(
          "QMoE", [](Node& node) { Mixture(node, true).build(); }, {3, 21}, {},
          {kShared, "accuracy_level:int=0 block_size:int expert_weight_bits:int=4 fc1_expert_weight_bits:int",
           "fc2_expert_weight_bits:int fc3_expert_weight_bits:int quant_type:string=int weights_prepacked:int=-1"}),
      {.name = kName,
       .domain = kInternalDomain,
       .inputs = {3, 6},
       .traits = kWidenHalves,
       .make = make<ExpertProduct>,
       .attributes = {"accuracy_level:int=0 bits:int=0"},
       .input_names = {"x", "experts", "weights", "bias", "scales", "zero_points"}},
  };
}

}  // namespace ferrule::contrib
