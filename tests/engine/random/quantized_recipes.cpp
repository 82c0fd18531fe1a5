// Quantised products in their three forms. Scales are powers of two, so that every path computes the same sums, and
// rounds them to the same integers.
#include "base/convert.h"
#include "engine/random/generator.h"

namespace ferrule::testing {
namespace {

EdgePtr integers(Generator& g, DType dtype, const Ints& sizes, float spread) {
  return Edge::constant(converted(g.floats(sizes, spread, dtype == DType::UInt8 ? 128 : 0), dtype));
}

// The scale and the zero point of an activation.
struct Range {
  EdgePtr scale;
  EdgePtr zero;

  Range(Generator& g, DType dtype)
      : scale(scalar_edge(g.pick({0x1p-4F, 0x1p-5F, 0x1p-7F}))), zero(integers(g, dtype, {}, g.pick({0.0F, 127.0F}))) {}

  EdgePtr quantize(Generator& g, const EdgePtr& x) const { return g("QuantizeLinear", {x, scale, zero}); }
  EdgePtr dequantize(Generator& g, const EdgePtr& x) const { return g("DequantizeLinear", {x, scale, zero}); }
  EdgePtr round(Generator& g, const EdgePtr& x) const { return dequantize(g, quantize(g, x)); }
};

// A convolution or a matrix product with weights of bytes.
class Layer {
 public:
  Layer(Generator& generator, const EdgePtr& x) : g_(generator), convolves_(g_.rank(x) >= 3 && g_.chance(0.7)) {
    Ints sizes{convolves_ ? 0 : g_.dim(x, -1).number(), columns_};
    if (convolves_) {
      attributes_ = window(g_, x, true);
      const int64_t inputs = g_.dim(x, 1).number();
      const int64_t groups = g_.chance(0.2) ? columns_ = inputs : 1;
      attributes_.set("group", groups);
      sizes = attributes_.integers("kernel_shape");
      sizes.insert(sizes.begin(), {columns_, checked_divide(inputs, groups)});
    }
    const DType dtype = g_.pick({DType::Int8, DType::Int8, DType::UInt8});
    weights_ = integers(g_, dtype, sizes, 127);
    const Ints per_column = g_.opset() >= 13 && g_.chance(0.5) ? Ints{columns_} : Ints();
    zeros_ = integers(g_, dtype, per_column, g_.pick({0.0F, 0.0F, 20.0F}));
    Floats scales(static_cast<size_t>(Shape(per_column).element_count()));
    for (float& scale : scales) scale = g_.pick({0x1p-8F, 0x1p-9F});
    scales_ = Edge::constant(Tensor::from(per_column, scales));
  }

  EdgePtr between_pairs(const EdgePtr& x, const Range& in, const Range& out) const {
    const EdgePtr rounded = in.round(g_, x);
    Attributes axis;
    if (g_.opset() >= 13) axis.set("axis", int64_t{convolves_ ? 0 : 1});
    std::vector<EdgePtr> inputs{rounded, g_("DequantizeLinear", {weights_, scales_, zeros_}, axis)};
    const EdgePtr bias = g_("DequantizeLinear", {integers(g_, DType::Int32, {columns_}, 2000), scalar_edge(0x1p-12F)});
    if (convolves_ && g_.chance(0.7)) inputs.push_back(bias);
    EdgePtr y = g_(convolves_ ? "Conv" : "MatMul", inputs, attributes_);
    if (!convolves_ && g_.chance(0.5)) y = g_("Add", {y, bias});
    if (surely_equal(*y->fact.dims, *x->fact.dims) && g_.chance(0.7)) y = g_("Add", {y, rounded});
    return out.round(g_, g_.chance(0.5) ? g_("Relu", {y}) : y);
  }

  EdgePtr on_bytes(const EdgePtr& x, const Range& in, const Range& out) const {
    std::vector<EdgePtr> inputs{in.quantize(g_, x), in.scale, in.zero, weights_, scales_, zeros_, out.scale, out.zero};
    if (convolves_ && g_.chance(0.7)) inputs.push_back(integers(g_, DType::Int32, {columns_}, 2000));
    return out.dequantize(g_, g_(convolves_ ? "QLinearConv" : "QLinearMatMul", inputs, attributes_));
  }

  EdgePtr dynamic(const EdgePtr& x) const {
    const Node& input = g_.node("DynamicQuantizeLinear", {x}, {}, 3);
    const EdgePtr sums = g_(convolves_ ? "ConvInteger" : "MatMulInteger",
                            {input.output(0), weights_, input.output(2), zeros_}, attributes_);
    Ints sizes(static_cast<size_t>(convolves_ ? g_.rank(x) - 1 : 1), 1);
    sizes[0] = -1;
    const EdgePtr factor = g_("Mul", {input.output(1), g_("Reshape", {scales_, integers_edge(sizes)})});
    const EdgePtr y = g_("Mul", {g_("Cast", {sums}, {{"to", int64_t{1}}}), factor});
    return g_.chance(0.5) ? activation(g_, g_("Add", {y, g_.partner(y)})) : y;
  }

 private:
  Generator& g_;
  bool convolves_;
  int64_t columns_ = g_.channels();
  Attributes attributes_;
  EdgePtr weights_;
  EdgePtr scales_;
  EdgePtr zeros_;
};

}  // namespace

EdgePtr quantized_layers(Generator& g, const EdgePtr& x) {
  const DType dtype = g.pick({DType::UInt8, DType::Int8});
  const Range in(g, dtype);
  const Range out(g, dtype);
  const Layer layer(g, x);
  if (g.chance(0.3)) return layer.dynamic(x);
  const EdgePtr y = g.chance(0.5) ? layer.between_pairs(x, in, out) : layer.on_bytes(x, in, out);
  return g.chance(0.4) ? quantized_layers(g, y) : y;
}

}  // namespace ferrule::testing
