// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include "ops/families.h"
#include "ops/quantize/arithmetic.h"

namespace ferrule {
namespace {

using enum DType;
constexpr DTypeSet kReal = types::kHalves | Float32;
constexpr DTypeSet kQuantized = types::kBytes | types::kTinyIntegers |
                                DTypeSet{Int16,          UInt16,     Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2,
                                         Float8E5M2FNUZ, Float6E2M3, Float6E3M2,   Float4E2M1};

// A type attribute for which 0 means none.
DType optional_dtype(const Node& node, std::string_view name, DTypeSet allowed) {
  const DType dtype = node.attributes.dtype(name);
  require(dtype == Undefined || allowed.contains(dtype), "{} must be {}, found {}", name, allowed, dtype);
  return dtype;
}

// What the two directions share: a tensor, its scales and its zero points.
class LinearOperator : public Operator {
 public:
  explicit LinearOperator(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")), block_size_(node.attributes.get<int64_t>("block_size")) {
    require(block_size_ >= 0, "block_size must not be negative, found {}", block_size_);
  }

  void infer_shapes(const Inference& node) const final {
    if (const auto& dims = node.input(0).dims) node.set_dims(0, *dims);
    if (!node.has_ranks()) return;
    if (maybe_equal(product(node.dims(1)), 1)) {
      if (product(node.dims(1)).is(1)) node.check_scalar(2);
      return;
    }
    Dims expected = node.dims(0);
    const size_t axis = checked_axis(axis_, expected.size());
    if (block_size_ == 0) {
      expected = Dims{expected[axis]};
    } else {
      expected[axis] = ceil_divide(expected[axis], block_size_);
    }
    node.check_dims(1, expected);
    node.check_dims(2, expected);
  }

 protected:
  Quantization quantization(const Call& call) const { return {call.input(1), call.find_input(2), axis_, block_size_}; }

 private:
  int64_t axis_;
  int64_t block_size_;
};

class QuantizeLinear final : public LinearOperator {
 public:
  explicit QuantizeLinear(const Node& node)
      : LinearOperator(node),
        output_dtype_(optional_dtype(node, "output_dtype", kQuantized)),
        precision_(optional_dtype(node, "precision", types::kFloats)),
        saturates_(node.attributes.flag("saturate")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, kReal | Int32);
    node.check_dtype(1, kReal | Int32 | Float8E8M0);
    const DType asked = node.has_input(2) ? node.check_dtype(2, output_dtype_ == Undefined ? kQuantized : output_dtype_)
                                          : output_dtype_;
    node.set_dtype(0, asked == Undefined ? UInt8 : asked);
  }

  void run(const Call& call) const override {
    const DType scale = call.input(1).dtype;
    const DType usual = kReal.contains(scale) ? scale : Float64;
    quantize(call.input(0), quantization(call), call.output(), call.workers(),
             precision_ == Undefined ? usual : precision_, saturates_);
  }

 private:
  DType output_dtype_;
  DType precision_;
  bool saturates_;
};

class DequantizeLinear final : public LinearOperator {
 public:
  explicit DequantizeLinear(const Node& node)
      : LinearOperator(node), output_dtype_(optional_dtype(node, "output_dtype", kReal)) {}

  void infer_types(const Inference& node) const override {
    node.check_same_dtype(kQuantized | Int32, {0, 2});
    const DType scale = node.check_dtype(1, output_dtype_ == Undefined ? kReal : kReal | Float8E8M0);
    node.set_dtype(0, output_dtype_ == Undefined ? scale : output_dtype_);
  }

  void run(const Call& call) const override {
    dequantize(call.input(0), quantization(call), call.output(), call.workers());
  }

 private:
  DType output_dtype_;
};

class DynamicQuantizeLinear final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    node.set_dtype(0, UInt8);
    node.check_dtype(0, types::kHalves | Float32);
    node.set_dtype(1, Float32);
    node.set_dtype(2, UInt8);
  }

  void infer_shapes(const Inference& node) const override {
    if (node.has_ranks()) node.set_dims(0, node.dims(0));
    node.set_dims(1, {});
    node.set_dims(2, {});
  }

  void run(const Call& call) const override {
    const DynamicRange range = dynamic_range(call.input(0));
    *call.output(1).data<float>() = range.scale;
    *call.output(2).data<std::uint8_t>() = range.zero_point;
    quantize(call.input(0), {call.output(1), &call.output(2)}, call.output(), call.workers());
  }
};

}  // namespace

OperatorFamily quantization_operators() {
  return {
      {.name = "DequantizeLinear",
       .since = 10,
       .inputs = {2, 3},
       .traits = kAnyRank,
       .make = make<DequantizeLinear>,
       .attributes = {"axis:int=1@13+ block_size:int=0@21+ output_dtype:dtype=0@23+"}},
      {.name = "DynamicQuantizeLinear",
       .since = 11,
       .outputs = {3},
       .traits = kWidenHalves | kAnyRank,
       .make = make<DynamicQuantizeLinear>},
      {.name = "QuantizeLinear",
       .since = 10,
       .inputs = {2, 3},
       .traits = kAnyRank,
       .make = make<QuantizeLinear>,
       .attributes = {"axis:int=1@13+ block_size:int=0@21+ output_dtype:dtype=0@21+ precision:dtype=0@23+",
                      "saturate:flag=1@19+"}},
  };
}

}  // namespace ferrule
