// The weights that prepare a signal for its transform, and that condense its spectrum.
#include <cmath>
#include <numbers>
#include <utility>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/nn/checks.h"

namespace ferrule {
namespace {

DType output_dtype_of(const Node& node) {
  const DType dtype = node.attributes.dtype("output_datatype");
  require(types::kNumbers.contains(dtype), "output_datatype must be {}, found {}", types::kNumbers, dtype);
  return dtype;
}

// constant - first * cos(x) + second * cos(2x)
struct Cosines {
  double constant;
  double first;
  double second = 0;
};

Cosines hann(const Node& /*node*/) {
  return {0.5, 0.5};
}

Cosines hamming(const Node& node) {
  if (node.opset < 29) return {25.0 / 46, 21.0 / 46};
  return {node.attributes.get<float>("alpha"), node.attributes.get<float>("beta")};
}

Cosines blackman(const Node& /*node*/) {
  return {0.42, 0.5, 0.08};
}

class CosineWindow final : public Operator {
 public:
  CosineWindow(const Node& node, Cosines (*cosines)(const Node&))
      : cosines_(cosines(node)), dtype_(output_dtype_of(node)), is_periodic_(node.attributes.flag("periodic")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, types::kIndices);
    node.set_dtype(0, dtype_);
  }

  void infer_shapes(const Inference& node) const override { node.set_dims(0, {size_input(node, 0, 0, "size")}); }

  void run(const Call& call) const override {
    const int64_t size = call.output().size();
    const auto period = static_cast<double>(is_periodic_ ? size : size - 1);
    Tensor window = allocate_tensor(DType::Float64, {size});
    for (int64_t i = 0; i < size; ++i) {
      // A symmetric window of one element is its peak.
      const double angle = std::numbers::pi * (period == 0 ? 1 : 2 * static_cast<double>(i) / period);
      const double second = cosines_.second != 0 ? cosines_.second * std::cos(2 * angle) : 0;
      window.data<double>()[i] = cosines_.constant + second - cosines_.first * std::cos(angle);
    }
    convert(window, call.output());
  }

 private:
  Cosines cosines_;
  DType dtype_;
  bool is_periodic_;
};

class MelWeightMatrix final : public Operator {
 public:
  explicit MelWeightMatrix(const Node& node) : dtype_(output_dtype_of(node)) {}

  void infer_types(const Inference& node) const override {
    node.check_same_dtype(types::kIndices, {kBands, kLength, kRate});
    node.check_same_dtype(types::kFloats, {kLowest, kHighest});
    node.set_dtype(0, dtype_);
  }

  void infer_shapes(const Inference& node) const override {
    for (const Input input : {kRate, kLowest, kHighest}) node.check_scalar(input);
    node.set_dims(0, {floor_divide(size_input(node, kLength, 1, "dft_length"), 2) + 1,
                      size_input(node, kBands, 0, "num_mel_bins")});
  }

  void run(const Call& call) const override {
    const auto number = [&](Input input) { return to_doubles(call.input(input))[0]; };
    const double rate = number(kRate);
    require(rate > 0 && number(kLowest) >= 0 && number(kLowest) <= number(kHighest),
            "expected a positive sample rate and rising edges from 0 up, found {}, {} and {}", rate, number(kLowest),
            number(kHighest));
    const int64_t bins = call.output().shape[0];
    const int64_t bands = call.output().shape[1];
    // The corners of the triangles are evenly spaced in mels, which are proportional to log(1 + hertz / 700).
    const double lowest = std::log1p(number(kLowest) / 700);
    const double step = (std::log1p(number(kHighest) / 700) - lowest) / static_cast<double>(bands + 2);
    const double length = number(kLength);
    const auto corner = [&](int64_t index) {
      const double hertz = 700 * std::expm1(lowest + static_cast<double>(index) * step);
      return saturate_to<int64_t>((length + 1) * hertz / rate);
    };
    require(corner(bands + 1) <= bins && corner(bands) < bins,
            "an upper edge of {} Hz is too high for the sample rate {}", number(kHighest), rate);
    Tensor matrix(DType::Float64, call.output().shape);
    int64_t peak = corner(0);
    int64_t right = corner(1);
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t left = std::exchange(peak, std::exchange(right, corner(band + 2)));
      for (int64_t bin = left; bin < std::min(bins, std::max(right, peak + 1)); ++bin) {
        const int64_t foot = bin < peak ? left : right;
        matrix.data<double>()[bin * bands + band] =
            bin == peak ? 1 : static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
      }
    }
    convert(matrix, call.output());
  }

 private:
  enum Input : size_t { kBands, kLength, kRate, kLowest, kHighest };

  DType dtype_;
};

}  // namespace

OperatorFamily signal_window_operators() {
  return {
      {.name = "BlackmanWindow",
       .since = 17,
       .shape_inputs = inputs_at(0),
       .make = make<CosineWindow, blackman>,
       .attributes = {"output_datatype:dtype=1 periodic:flag=1"}},
      {.name = "HammingWindow",
       .since = 17,
       .shape_inputs = inputs_at(0),
       .make = make<CosineWindow, hamming>,
       .attributes = {"alpha:float=0.54@29+ beta:float=0.46@29+ output_datatype:dtype=1 periodic:flag=1"}},
      {.name = "HannWindow",
       .since = 17,
       .shape_inputs = inputs_at(0),
       .make = make<CosineWindow, hann>,
       .attributes = {"output_datatype:dtype=1 periodic:flag=1"}},
      {.name = "MelWeightMatrix",
       .since = 17,
       .inputs = {5},
       .shape_inputs = inputs_at(0, 1),
       .make = make<MelWeightMatrix>,
       .attributes = {"output_datatype:dtype=1"}},
  };
}

}  // namespace ferrule
