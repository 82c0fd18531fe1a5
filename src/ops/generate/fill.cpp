// Tensors made from a formula.
#include <algorithm>
#include <cstring>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/listed.h"
#include "ops/math/scalar.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/elements.h"

namespace ferrule {
namespace {

class ConstantOfShape final : public Operator {
 public:
  explicit ConstantOfShape(const Node& node) {
    if (const auto* value = node.attributes.find<Tensor>("value")) value_ = *value;
    require(value_.size() == 1, "the attribute 'value' must hold one element, found {}", value_);
  }

  void infer_types(const Inference& node) const override {
    ListArgument(0).check(node);
    node.set_dtype(0, value_.dtype());
  }

  void infer_shapes(const Inference& node) const override {
    if (std::optional<Dims> dims = node.elements(0)) node.set_dims(0, std::move(*dims));
  }

  void run(const Call& call) const override {
    const TensorView& output = call.output();
    const std::span<const std::byte> bytes(TensorView(value_).bytes(), value_.byte_size());
    // Zeros, which are the commonest, and booleans are one byte repeated.
    if (output.dtype != DType::String && std::ranges::count(bytes, bytes[0]) == std::ssize(bytes)) {
      std::memset(output.memory, static_cast<int>(bytes[0]), output.byte_size());
    } else {
      fill(output, value_.raw_data());
    }
  }

 private:
  Tensor value_ = Tensor::scalar(0.0F);
};

class Range final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(dtypes_of(Types{})));
  }

  void infer_shapes(const Inference& node) const override {
    for (size_t index = 0; index < 3; ++index) {
      if (!node.input(index).dims) return set_rank(node, 0, 1);
      node.check_scalar(index);
    }
    node.set_dims(0, {types::kFloats.contains(node.dtype(0)) ? count_floats(node) : count_integers(node)});
  }

  void run(const Call& call) const override {
    dispatch(Types{}, call.output().dtype, [&]<class T>(T) {
      using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
      const Wide start = *call.input(0).data<T>();
      const Wide delta = *call.input(2).data<T>();
      T* values = call.output().data<T>();
      const int64_t count = call.output().size();
      // Pieces of a fixed length become vector code.
      constexpr int kPiece = 8;
      const auto value = [&](Wide index) {
        return static_cast<T>(scalar::kAdd(start, scalar::kMultiply(index, delta)));
      };
      int64_t first = 0;
      for (; first + kPiece <= count; first += kPiece) {
#pragma GCC unroll 8
        for (int i = 0; i < kPiece; ++i) values[first + i] = value(static_cast<Wide>(first) + i);
      }
      for (; first < count; ++first) values[first] = value(static_cast<Wide>(first));
    });
  }

 private:
  using Types = TypeList<float, double, std::int16_t, std::int32_t, std::int64_t>;

  static Dim count_floats(const Inference& node) {
    if (!node.constant(0) || !node.constant(1) || !node.constant(2)) return {};
    const auto value = [&](size_t index) { return to_doubles(*node.constant(index))[0]; };
    const double count = std::ceil((value(1) - value(0)) / value(2));
    require(value(2) != 0 && !std::isnan(count), "cannot count from {} to {} in steps of {}", value(0), value(1),
            value(2));
    return std::max<int64_t>(saturate_to<int64_t>(count), 0);
  }

  static Dim count_integers(const Inference& node) {
    const auto value = [&](size_t index) { return node.elements(index).value_or(Dims(1))[0]; };
    const Dim start = value(0);
    const Dim limit = value(1);
    const Dim delta = value(2);
    require(!delta.is(0), "delta must not be 0");
    if (!delta.is_number()) return {};
    const bool rises = delta.number() > 0;
    if (start.is_number() && limit.is_number()) {
      // The distance between two 64-bit integers may need 65 bits.
      const __int128 distance = static_cast<__int128>(limit.number()) - start.number();
      const __int128 count = (distance + delta.number() + (rises ? -1 : 1)) / delta.number();
      return static_cast<int64_t>(std::clamp<__int128>(count, 0, INT64_MAX));
    }
    const Dim count = exact_divide(limit - start, delta);
    return count.lower_bound() >= 0 ? count : Dim();
  }
};

class EyeLike final : public Operator {
 public:
  explicit EyeLike(const Node& node)
      : dtype_(node.attributes.dtype("dtype")), diagonal_(node.attributes.get<int64_t>("k")) {}

  void infer_types(const Inference& node) const override {
    const DType dtype = dtype_ == DType::Undefined ? node.dtype(0) : dtype_;
    require((types::kNumbers | DType::Bool).contains(dtype), "the output must hold numbers or booleans, found {}",
            dtype);
    node.set_dtype(0, dtype);
  }

  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0, 2)); }

  void run(const Call& call) const override {
    const TensorView& output = call.output();
    const Tensor zero(output.dtype, {});
    fill(output, zero.raw_data());
    const Tensor one = converted(Tensor::scalar(1), output.dtype);
    const int64_t rows = output.shape[0];
    const int64_t columns = output.shape[1];
    const int64_t diagonal = std::clamp(diagonal_, -rows, columns);
    for (int64_t row = std::max<int64_t>(-diagonal, 0); row < std::min(rows, columns - diagonal); ++row) {
      copy_range(one, 0, output, row * columns + row + diagonal, 1);
    }
  }

 private:
  DType dtype_;
  int64_t diagonal_;
};

}  // namespace

OperatorFamily fill_operators() {
  return {
      {.name = "ConstantOfShape",
       .since = 9,
       .shape_inputs = inputs_at(0),
       .make = if_listed("ConstantOfShape", make<ConstantOfShape>),
       .attributes = {"value:tensor"}},
      {.name = "Range",
       .since = 11,
       .inputs = {3},
       .shape_inputs = inputs_at(0, 1, 2),
       .traits = kWidenHalves | kAnyRank,
       .make = if_listed("Range", make<Range>),
       .attributes = {"stash_type:dtype=1@27+"}},
      {.name = "EyeLike",
       .since = 9,
       .traits = kShapeOnly,
       .make = if_listed("EyeLike", make<EyeLike>),
       .attributes = {"dtype:dtype k:int=0"}},
  };
}

}  // namespace ferrule
