// GridSample and AffineGrid.
#include "ops/image/grid.h"

#include <cmath>

#include "ops/families.h"
#include "ops/image/resizing.h"
#include "ops/nn/checks.h"

namespace ferrule {
namespace {

using Mode = GridSampling::Mode;

// Opset 20 renamed the modes.
Mode mode_of(const Attributes& attributes) {
  if (attributes.get<std::string>("mode").starts_with("bi"))
    return attributes.choice<Mode>("mode", {"bilinear", "nearest", "bicubic"});
  return attributes.choice<Mode>("mode", {"linear", "nearest", "cubic"});
}

class GridSample final : public Operator {
 public:
  explicit GridSample(const Node& node) : sampling_(node.attributes), mode_(sampling_.mode()) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, mode_ == Mode::Nearest ? node.dtype(0) : node.check_dtype(0, types::kNumbers | DType::Bool));
    node.check_dtype(1, types::kFloats);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = dims_of_rank_at_least(node, 0, 3);
    Dims y = node.dims(1, x.size());
    require(maybe_equal(y.back(), std::ssize(x) - 2), "the grid must end in a size of {}, found the shape {}",
            x.size() - 2, y);
    y.pop_back();
    y[0] = unify(x[0], y[0], "the batch sizes of the input and the grid");
    y.insert(y.begin() + 1, x[1]);
    node.set_dims(0, std::move(y));
  }

  void run(const Call& call) const override {
    const TensorView& y = call.output();
    const DType dtype = mode_ == Mode::Nearest || y.dtype == DType::Float32 ? y.dtype : DType::Float64;
    const Tensor input = in_dtype(call.input(0), dtype);
    const Tensor result(dtype, y.shape);
    const TensorView x = input;
    const int64_t points = y.extent(2, y.rank());
    const auto axes = static_cast<int64_t>(x.rank()) - 2;
    const auto cost = static_cast<double>(50 + 4 * y.shape[1]);
    call.workers().for_ranges(
        x.size() == 0 ? 0 : y.shape[0] * points, cost, [&](int64_t first, int64_t last, int /*worker*/) {
          Stencil stencil;
          for (int64_t index = first; index < last; ++index) {
            stencil.reset();
            // A point's coordinates run from the innermost axis out.
            for (int64_t axis = 0; axis < axes; ++axis) {
              stencil.extend(
                  taps_at(call.input(1), (index + 1) * axes - 1 - axis, x.shape[static_cast<size_t>(axis) + 2]));
            }
            sample_channels(stencil, x, result, index / points, index % points);
          }
        });
    convert(result, y);
  }

 private:
  AxisTaps taps_at(const TensorView& grid, int64_t index, int64_t size) const {
    double at = 0;
    dispatch(FloatTypes{}, grid.dtype, [&]<class T>(T) { at = sampling_.position(grid.data<T>()[index], size); });
    return sampling_.taps_at(at, size);
  }

  void sample_channels(const Stencil& stencil, const TensorView& x, const TensorView& y, int64_t item,
                       int64_t point) const {
    if (stencil.taps().empty()) return;
    const int64_t pixels = x.extent(2, x.rank());
    const int64_t points = y.extent(2, y.rank());
    const int64_t first = item * x.shape[1];
    const int64_t last = first + x.shape[1];
    if (mode_ == Mode::Nearest) {
      const auto width = static_cast<int64_t>(element_size(x.dtype));
      for (int64_t plane = first; plane < last; ++plane) {
        copy_elements(x.dtype, x.bytes() + (plane * pixels + stencil.taps()[0].offset) * width,
                      y.bytes() + (plane * points + point) * width, 1);
      }
      return;
    }
    dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
      for (int64_t plane = first; plane < last; ++plane)
        y.data<T>()[plane * points + point] = stencil.sample(x.data<T>() + plane * pixels);
    });
  }

  GridSampling sampling_;
  Mode mode_;
};

class AffineGrid final : public Operator {
 public:
  explicit AffineGrid(const Node& node) : aligns_corners_(node.attributes.flag("align_corners")) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_dtype(0, types::kFloats));
    node.check_dtype(1, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    const Dim batch = node.dims(0, 3)[0];
    std::optional<Dims> grid = node.elements(1);
    if (!grid) return;
    const int64_t axes = std::ssize(*grid) - 2;
    require(axes == 2 || axes == 3, "size must hold 4 or 5 numbers, found {}", *grid);
    node.check_dims(0, {grid->front(), axes, axes + 1});
    grid->front() = unify(grid->front(), batch, "batch sizes");
    grid->erase(grid->begin() + 1);
    grid->emplace_back(axes);
    node.set_dims(0, std::move(*grid));
  }

  void run(const Call& call) const override {
    const TensorView& y = call.output();
    const size_t axes = y.rank() - 2;
    dispatch(FloatTypes{}, y.dtype, [&]<class T>(T) {
      const int64_t width = y.shape[axes];
      const Scratch<double> across(width);
      for (int64_t x = 0; x < width; ++x) across.data()[x] = coordinate(x, width);
      call.workers().for_ranges(
          y.extent(0, axes), 4 * static_cast<double>(width), [&](int64_t first, int64_t last, int) {
            for (int64_t line = first; line < last; ++line) {
              const double down = coordinate(line % y.shape[axes - 1], y.shape[axes - 1]);
              const double deep = axes == 3 ? coordinate(line / y.shape[2] % y.shape[1], y.shape[1]) : 0;
              const T* theta = call.input(0).data<T>() + line / y.extent(1, axes) * call.input(0).extent(1, 3);
              for (size_t row = 0; row < axes; ++row, theta += axes + 1) {
                const double slope = theta[0];
                const double rest = theta[1] * down + (axes == 3 ? theta[2] * deep : 0) + theta[axes];
                T* out = y.data<T>() + line * width * axes + row;
                for (int64_t x = 0; x < width; ++x) out[x * axes] = static_cast<T>(slope * across.data()[x] + rest);
              }
            }
          });
    });
  }

 private:
  double coordinate(int64_t index, int64_t size) const {
    return size == 1
               ? 0
               : static_cast<double>(2 * index + 1 - size) / static_cast<double>(aligns_corners_ ? size - 1 : size);
  }

  bool aligns_corners_;
};

}  // namespace

GridSampling::GridSampling(const Attributes& attributes)
    : mode_(mode_of(attributes)),
      padding_(attributes.choice<Padding>("padding_mode", {"zeros", "border", "reflection"})),
      aligns_corners_(attributes.flag("align_corners")) {}

AxisTaps GridSampling::taps_at(double at, int64_t size) const {
  if (mode_ == Mode::Nearest) at = std::rint(at);
  if (padding_ == Padding::Reflection) at = reflect(at, size);
  // Reflecting a very large number can leave a half.
  if (mode_ == Mode::Nearest) at = std::floor(at);
  AxisTaps taps(size);
  if (std::isnan(at)) return taps;
  // From here on out, every tap is padding.
  at = std::clamp(at, -3.0, static_cast<double>(size) + 2);
  const int64_t reach = mode_ == Mode::Cubic ? 2 : 1;
  const auto below = static_cast<int64_t>(std::floor(at));
  for (int64_t tap = below - reach + 1; tap <= below + reach; ++tap) {
    const double distance = std::abs(static_cast<double>(tap) - at);
    taps.add(pixel_for(tap, size), mode_ == Mode::Cubic ? cubic_weight(distance, kCubicCoefficient) : 1 - distance);
  }
  return taps;
}

double GridSampling::reflect(double at, int64_t size) const {
  const double edge = aligns_corners_ ? 0 : -0.5;
  const double span = static_cast<double>(size - 1) - 2 * edge;
  if (at >= edge && at <= edge + span) return at;
  return span == 0 ? 0 : edge + std::abs(std::remainder(at - edge, 2 * span));
}

int64_t GridSampling::pixel_for(int64_t index, int64_t size) const {
  if (padding_ == Padding::Border) return std::clamp<int64_t>(index, 0, size - 1);
  return padding_ == Padding::Zeros ? index : static_cast<int64_t>(reflect(static_cast<double>(index), size));
}

OperatorFamily grid_operators() {
  return {
      {.name = "AffineGrid",
       .since = 20,
       .inputs = {2},
       .shape_inputs = inputs_at(1),
       .traits = kWidenHalves,
       .make = make<AffineGrid>,
       .attributes = {"align_corners:flag=0"}},
      {.name = "GridSample",
       .since = 16,
       .inputs = {2},
       .traits = kWidenHalves,
       .make = make<GridSample>,
       .attributes = {"align_corners:flag=0 mode:bilinear|nearest|bicubic@16-19 mode:linear|nearest|cubic@20+",
                      "padding_mode:zeros|border|reflection"}},
  };
}

}  // namespace ferrule
