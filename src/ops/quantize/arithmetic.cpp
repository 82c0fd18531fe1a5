#include "ops/quantize/arithmetic.h"

#include <cmath>

#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

constexpr int64_t kChunk = 1024;

// Some consecutive elements, each with its parameters. Doubles hold every quantised type exactly, and a quotient or
// product of floats is the same whether or not it was rounded to a double first.
struct Chunk {
  int64_t count;
  double values[kChunk];
  double scales[kChunk];
  double zero_points[kChunk];

  TensorView view(double* elements) const { return {DType::Float64, {count}, elements}; }

  void round_to(DType precision, double* elements) const {
    if (precision == DType::Float32) {
      for (int64_t i = 0; i < count; ++i) elements[i] = static_cast<float>(elements[i]);
    } else if (precision != DType::Float64) {
      std::uint16_t bits[kChunk];
      convert(view(elements), {precision, {count}, bits});
      convert({precision, {count}, bits}, view(elements));
    }
  }
};

TensorView part_of(const TensorView& view, int64_t first, int64_t count) {
  return {view.dtype, {count}, view.bytes() + first * static_cast<int64_t>(element_size(view.dtype))};
}

// Which parameter serves each element of a tensor that is seen as [outer, length, inner].
class Granularity {
 public:
  Granularity(const TensorView& x, const Quantization& quantization) : inner_(x.size()) {
    if (quantization.scale.size() == 1) return;
    const size_t axis = checked_axis(quantization.axis, x.rank());
    length_ = x.shape[axis];
    inner_ = x.extent(axis + 1, x.rank());
    block_ = quantization.block_size;
  }

  void spread(const double* parameters, int64_t first, int64_t count, double* spread) const {
    for (int64_t at = first; at < first + count;) {
      const int64_t line = at / inner_;
      const int64_t within = at - line * inner_;
      const int64_t run = std::min(inner_ - within, first + count - at);
      if (block_ == 0) {
        spread = std::fill_n(spread, run, parameters[line % length_]);
      } else {
        const int64_t block = line / length_ * ceil_divide(length_, block_) + line % length_ / block_;
        spread = std::copy_n(parameters + block * inner_ + within, run, spread);
      }
      at += run;
    }
  }

 private:
  int64_t length_ = 1;
  int64_t inner_;
  int64_t block_ = 0;
};

void transform(const TensorView& x, const Quantization& quantization, const TensorView& y, Workers& workers,
               bool saturate, FunctionRef<void(Chunk&)> body) {
  if (x.size() == 0) return;
  const Granularity granularity(x, quantization);
  const Tensor scales = in_dtype(quantization.scale, DType::Float64);
  const Tensor zero_points = quantization.zero_point != nullptr ? in_dtype(*quantization.zero_point, DType::Float64)
                                                                : Tensor(DType::Float64, scales.shape());
  require(zero_points.size() == scales.size(), "there are {} scales and {} zero points", scales.size(),
          zero_points.size());
  workers.for_ranges(ceil_divide(x.size(), kChunk), 10 * kChunk, [&](int64_t first, int64_t last, int /*worker*/) {
    Chunk chunk;
    for (int64_t start = first * kChunk; start < last * kChunk; start += kChunk) {
      chunk.count = std::min(kChunk, x.size() - start);
      convert(part_of(x, start, chunk.count), chunk.view(chunk.values));
      granularity.spread(scales.data<double>(), start, chunk.count, chunk.scales);
      granularity.spread(zero_points.data<double>(), start, chunk.count, chunk.zero_points);
      body(chunk);
      convert(chunk.view(chunk.values), part_of(y, start, chunk.count), {.saturate = saturate});
    }
  });
}

}  // namespace

void quantize(const TensorView& x, const Quantization& quantization, const TensorView& y, Workers& workers,
              DType precision, bool saturate) {
  const bool is_integer = (types::kIntegers | types::kTinyIntegers).contains(y.dtype);
  const bool is_signed = (types::kSigned | DTypeSet{DType::Int4, DType::Int2}).contains(y.dtype);
  const double levels = std::ldexp(1.0, stored_bits(y.dtype));
  const double lowest = is_signed ? -levels / 2 : 0;
  const double highest = lowest + levels - 1;
  transform(x, quantization, y, workers, saturate, [&](Chunk& chunk) {
    chunk.round_to(precision, chunk.values);
    chunk.round_to(precision, chunk.scales);
    for (int64_t i = 0; i < chunk.count; ++i) chunk.values[i] /= chunk.scales[i];
    chunk.round_to(precision, chunk.values);
    for (int64_t i = 0; i < chunk.count; ++i) {
      double& value = chunk.values[i];
      if (is_integer) {
        // In this order, NaN becomes the lowest value.
        value = std::min(highest, std::max(lowest, std::rint(value) + chunk.zero_points[i]));
      } else if (chunk.zero_points[i] != 0) {
        value += chunk.zero_points[i];
      }
    }
  });
}

void dequantize(const TensorView& x, const Quantization& quantization, const TensorView& y, Workers& workers) {
  transform(x, quantization, y, workers, true, [](Chunk& chunk) {
    for (int64_t i = 0; i < chunk.count; ++i) {
      chunk.values[i] = static_cast<float>(chunk.values[i] - chunk.zero_points[i]) * chunk.scales[i];
    }
  });
}

DynamicRange dynamic_range(const TensorView& x) {
  float lowest = 0;
  float highest = 0;
  for (const float value : x.span<float>()) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return dynamic_range(lowest, highest);
}

DynamicRange dynamic_range(float lowest, float highest) {
  const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
  return {scale, saturate_to<std::uint8_t>(std::rint(-lowest / scale))};
}

}  // namespace ferrule
