// Reading quantisation parameters, and QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear by themselves.
#include "cpu/steps/quantized.h"

#include <atomic>

#include "cpu/steps/byte_layers.h"
#include "cpu/steps/steps.h"
#include "kernels/reductions.h"
#include "ops/quantize/arithmetic.h"
#include "passes/edit.h"

namespace ferrule::cpu {
namespace {

constexpr DTypeSet kNarrowIntegers = types::kBytes | DTypeSet{DType::Int16, DType::UInt16};

// The type of the integers, where a QuantizeLinear or a DequantizeLinear does all else in float32.
std::optional<DType> integer_type_of(const Node& node) {
  const bool quantizes = node.is("QuantizeLinear");
  if (!quantizes && !node.is("DequantizeLinear")) return std::nullopt;
  const bool is_plain = is_float(quantizes ? node.input(0) : node.output()) && is_float(node.input(1)) &&
                        node.attributes.dtype("precision", DType::Float32) == DType::Float32;
  return is_plain ? std::optional((quantizes ? node.output() : node.input(0))->fact.dtype) : std::nullopt;
}

// A tensor as [outer, length, inner], cut into stretches that have one scale, or a dense run of scales.
struct Stretches {
  int64_t length = 1;
  int64_t inner = 1;
  int64_t block = 0;

  struct Stretch {
    int64_t count;
    int64_t parameter;
    bool is_single;
  };

  // Calls body(first, stretch) on those that cover some of the elements.
  template <class Body>
  void for_each(int64_t first, int64_t last, const Body& body) const {
    int64_t within = first % inner;
    int64_t place = first / inner % length;
    int64_t outer = first / inner / length;
    while (first < last) {
      Stretch stretch = at(outer, place, within);
      const int64_t places = inner > 1 ? 1 : stretch.count;
      stretch.count = std::min(stretch.count, last - first);
      body(first, stretch);
      first += stretch.count;
      within = 0;
      place = place + places < length ? place + places : 0;
      outer += place == 0 ? 1 : 0;
    }
  }

  // The rest of the one that holds this element.
  Stretch at(int64_t outer, int64_t place, int64_t within) const {
    if (block == 0) return inner > 1 ? Stretch{inner - within, place, true} : Stretch{length - place, place, false};
    const int64_t parameter = (outer * ceil_divide(length, block) + place / block) * inner + within;
    if (inner > 1) return {inner - within, parameter, false};
    return {std::min(block - place % block, length - place), parameter, true};
  }
};

class Quantization final : public TunedOperator {
 public:
  Quantization(const Node& node, DType integers, const Machine& machine)
      : TunedOperator(node),
        size_(static_cast<int64_t>(element_size(integers))),
        kernels_(kernels::byte_kernels(machine.isa).linear(size_, types::kSigned.contains(integers))),
        axis_(node.attributes.get<int64_t>("axis")),
        block_(node.attributes.get<int64_t>("block_size")),
        gives_floats_(is_float(node.output())) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const TensorInfo& x = call.input(0);
    Stretches stretches{.inner = x.size()};
    if (call.input(1).size() != 1) {
      const size_t axis = checked_axis(axis_, x.rank());
      stretches = {x.shape[axis], x.extent(axis + 1, x.rank()), std::min(block_, x.shape[axis])};
    }
    return make_plan(gives_floats_ ? "dequantize" : "quantize", 0, [this, stretches](const Call& run) {
      run.workers().for_ranges(run.output().size(), 0.25, [&](int64_t first, int64_t last, int /*worker*/) {
        stretches.for_each(first, last,
                           [&](int64_t start, const Stretches::Stretch& stretch) { convert(run, stretch, start); });
      });
    });
  }

 private:
  void convert(const Call& call, const Stretches::Stretch& stretch, int64_t first) const {
    const int64_t count = stretch.count;
    const kernels::LinearTerms terms{floats(call.input(1)) + stretch.parameter,
                                     call.has_input(2) ? call.input(2).bytes() + stretch.parameter * size_ : nullptr,
                                     stretch.is_single};
    if (gives_floats_) {
      kernels_.dequantize(call.input(0).bytes() + first * size_, count, terms, floats(call.output()) + first);
    } else {
      kernels_.quantize(floats(call.input(0)) + first, count, terms, call.output().bytes() + first * size_);
    }
  }

  int64_t size_;
  const kernels::LinearKernels& kernels_;
  int64_t axis_;
  int64_t block_;
  bool gives_floats_;
};

class DynamicQuantization final : public TunedOperator {
 public:
  DynamicQuantization(const Node& node, const Machine& machine) : TunedOperator(node), machine_(machine) {}

  std::unique_ptr<Plan> plan(const CallShapes& /*call*/) const override {
    return make_plan("dynamic quantize", 0, [this](const Call& run) {
      const float* x = floats(run.input(0));
      const kernels::ByteScale scale = dynamic_scale(machine_, x, run.input(0).size(), run.workers());
      *floats(run.output(1)) = scale.scale;
      *bytes_of(run.output(2)) = static_cast<std::uint8_t>(scale.zero_point);
      run.workers().for_ranges(run.input(0).size(), 0.25, [&](int64_t first, int64_t last, int /*worker*/) {
        kernels::byte_kernels(machine_.isa).quantize(x + first, last - first, scale, bytes_of(run.output()) + first);
      });
    });
  }

 private:
  Machine machine_;
};

void raise(std::atomic<float>& most, float value) {
  for (float seen = most.load(); value > seen && !most.compare_exchange_weak(seen, value);) continue;
}

}  // namespace

kernels::ByteScale dynamic_scale(const Machine& machine, const float* x, int64_t count, Workers& workers) {
  std::atomic<float> below = 0;
  std::atomic<float> above = 0;
  workers.for_ranges(count, 0.1, [&](int64_t first, int64_t last, int /*worker*/) {
    const kernels::Range range = machine.reductions.range(x + first, last - first);
    raise(below, -range.low);
    raise(above, range.high);
  });
  const DynamicRange chosen = dynamic_range(-below, above);
  return {chosen.scale, chosen.zero_point};
}

std::optional<kernels::ByteScale> byte_scale_of(const Node& node) {
  const DType bytes = integer_type_of(node).value_or(DType::Undefined);
  if (!types::kBytes.contains(bytes) || node.attributes.get<int64_t>("block_size") != 0) return std::nullopt;
  const double scale = number_of(node.input(1)).value_or(0);
  const std::optional<double> zero_point = node.input(2) ? number_of(node.input(2)) : 0;
  // Far enough from the ends of float's range that dequantising and quantising again gives the same bytes.
  const bool is_moderate = scale > 1e-30 && scale < 1e30;
  if (!zero_point || !is_moderate) return std::nullopt;
  const bool is_signed = bytes == DType::Int8;
  return kernels::ByteScale{static_cast<float>(scale), static_cast<int>(*zero_point) + (is_signed ? 128 : 0),
                            is_signed};
}

std::pair<EdgePtr, EdgePtr> constants_for(kernels::ByteScale scale) {
  return {Edge::constant(Tensor::scalar(scale.scale)),
          Edge::constant(scale.is_signed ? Tensor::scalar(static_cast<std::int8_t>(scale.zero_point - 128))
                                         : Tensor::scalar(static_cast<std::uint8_t>(scale.zero_point)))};
}

Tuned tune_quantization(const Node& node, const Lowering& lowering) {
  for (const auto tune : {tune_int8_product, tune_integer_operator, tune_byte_layer}) {
    if (Tuned op = tune(node, lowering)) return op;
  }
  if (node.is("DynamicQuantizeLinear") && is_float(node.input(0))) {
    return std::make_shared<DynamicQuantization>(node, lowering.machine);
  }
  const DType integers = integer_type_of(node).value_or(DType::Undefined);
  // A difference of two int32 could overflow.
  const bool is_wide =
      integers == DType::Int32 && node.is("DequantizeLinear") && (!node.input(2) || passes::is_all(node.input(2), 0));
  return is_wide || kNarrowIntegers.contains(integers)
             ? std::make_shared<Quantization>(node, integers, lowering.machine)
             : nullptr;
}

}  // namespace ferrule::cpu
