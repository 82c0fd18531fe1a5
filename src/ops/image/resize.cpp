// Resize and Upsample, as one pass for each axis that changes.
#include <cmath>

#include "ops/families.h"
#include "ops/image/resizing.h"

namespace ferrule {
namespace {

// Calls visit(source block, output index, target line) with offsets in elements. A line is all the later axes.
void for_each_line(const AxisSampling& sampling, const TensorView& y, Workers& workers,
                   FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const int64_t inner = y.extent(sampling.axis + 1, y.rank());
  const double cost = static_cast<double>(inner) * static_cast<double>(sampling.taps);
  workers.for_ranges(y.size() / inner, cost, [&](int64_t first, int64_t last, int /*worker*/) {
    int64_t block = first / sampling.output;
    int64_t out = first % sampling.output;
    for (int64_t line = first; line < last; ++line) {
      visit(block * sampling.input * inner, out, line * inner);
      if (++out < sampling.output) continue;
      out = 0;
      ++block;
    }
  });
}

// Moves elements of any type.
void pick(const AxisSampling& sampling, float outside, const TensorView& x, const TensorView& y, Workers& workers) {
  const int64_t inner = y.extent(sampling.axis + 1, y.rank());
  const auto width = static_cast<int64_t>(element_size(y.dtype));
  const Tensor filler = outside == 0 ? Tensor(y.dtype, {}) : converted(Tensor::scalar(outside), y.dtype);
  for_each_line(sampling, y, workers, [&](int64_t block, int64_t out, int64_t line) {
    const int64_t index = *sampling.indices.row(out);
    if (index != AxisSampling::kOutside) {
      return copy_elements(y.dtype, x.bytes() + (block + index * inner) * width, y.bytes() + line * width, inner);
    }
    for (int64_t i = 0; i < inner; ++i) copy_elements(y.dtype, filler.raw_data(), y.bytes() + (line + i) * width, 1);
  });
}

void blend(const AxisSampling& sampling, float outside, const TensorView& x, const TensorView& y, Workers& workers) {
  const int64_t inner = y.extent(sampling.axis + 1, y.rank());
  dispatch(FloatTypes{}, y.dtype, [&]<class T>(T) {
    for_each_line(sampling, y, workers, [&](int64_t block, int64_t out, int64_t line) {
      const int64_t* indices = sampling.indices.row(out);
      const double* weights = sampling.weights.row(out);
      const T* source = x.data<T>() + block;
      T* target = y.data<T>() + line;
      if (indices[0] == AxisSampling::kOutside) return std::fill(target, target + inner, outside);
      for (int64_t i = 0; i < inner; ++i) {
        double sum = 0;
        for (int64_t tap = 0; tap < sampling.taps; ++tap) {
          // An infinity next door must not become a NaN here.
          if (weights[tap] != 0) sum += weights[tap] * source[indices[tap] * inner + i];
        }
        target[i] = static_cast<T>(sum);
      }
    });
  });
}

class Resize final : public Operator {
 public:
  explicit Resize(const Node& node) : resizing_(node) {}

  void infer_types(const Inference& node) const override { resizing_.infer_types(node); }
  void infer_shapes(const Inference& node) const override { resizing_.infer_shapes(node); }

  void run(const Call& call) const override {
    const TensorView& y = call.output();
    const std::vector<AxisSampling> samplings = resizing_.resolve(CallShapes::of_run(call));
    const bool picks = resizing_.mode() == Resizing::Mode::Nearest || samplings.empty();
    const DType dtype = picks || y.dtype == DType::Float32 ? y.dtype : DType::Float64;
    Tensor current = in_dtype(call.input(0), dtype);
    // Axes that shrink go first, so that nothing in between is larger than both the input and the output.
    for (const bool shrinks : {true, false}) {
      for (auto sampling = samplings.rbegin(); sampling != samplings.rend(); ++sampling) {
        if ((sampling->output < sampling->input) != shrinks) continue;
        Ints shape = current.shape().to_vector();
        shape[sampling->axis] = sampling->output;
        const Tensor next = allocate_tensor(dtype, shape);
        (picks ? pick : blend)(*sampling, resizing_.extrapolation_value(), current, next, call.workers());
        current = next;
      }
    }
    if (dtype == y.dtype) return convert(current, y);
    dispatch(IntegerTypes{}, y.dtype, [&]<class T>(T) {
      const double* values = current.data<double>();
      const bool halves_go_up = resizing_.rounds_halves_up(y.dtype);
      for (T& element : y.span<T>()) {
        const double value = *values++;
        element = saturate_to<T>(halves_go_up ? std::round(value) : std::rint(value));
      }
    });
  }

 private:
  Resizing resizing_;
};

}  // namespace

OperatorFamily resize_operators() {
  constexpr std::string_view kCoordinates =
      "coordinate_transformation_mode:half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
      "tf_crop_and_resize|tf_half_pixel_for_nn@11+";
  const AttributeSpecs resize_attributes{
      "antialias:flag=0@18+ axes:ints@18+", kCoordinates,
      "cubic_coeff_a:float=-0.75@11+ exclude_outside:flag=0@11+ extrapolation_value:float=0@11+",
      "keep_aspect_ratio_policy:stretch|not_larger|not_smaller@18+ mode:nearest|linear|cubic",
      "nearest_mode:round_prefer_floor|round_prefer_ceil|floor|ceil@11+"};
  const AttributeSpecs upsample_attributes{
      "height_scale:float!@1-6 mode:nearest|linear scales:floats!@7-8 width_scale:float!@1-6"};
  return {
      {.name = "Resize",
       .since = 10,
       .inputs = {2},
       .shape_inputs = inputs_at(1),
       .traits = kWidenHalves,
       .make = make<Resize>,
       .attributes = resize_attributes},
      {.name = "Resize",
       .since = 11,
       .inputs = {1, 4},
       .shape_inputs = inputs_at(1, 2, 3),
       .traits = kWidenHalves,
       .make = make<Resize>,
       .attributes = resize_attributes},
      {.name = "Upsample", .since = 7, .traits = kWidenHalves, .make = make<Resize>, .attributes = upsample_attributes},
      {.name = "Upsample",
       .since = 9,
       .inputs = {2},
       .shape_inputs = inputs_at(1),
       .traits = kWidenHalves,
       .make = make<Resize>,
       .attributes = upsample_attributes},
  };
}

}  // namespace ferrule
