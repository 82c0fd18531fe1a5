// Operators that spread windows back over an image: ConvTranspose, Col2Im and MaxUnpool.
#include <cstring>

#include "ops/families.h"
#include "ops/linalg/matrix.h"
#include "ops/nn/convolution.h"
#include "ops/nn/patches.h"
#include "ops/nn/scratch.h"
#include "ops/nn/transposed_window.h"
#include "ops/shared_attributes.h"

namespace ferrule {
namespace {

// Adds rows of `count` windows, one row for each tap, to the places in a channel that locate_taps gave.
template <class T>
void add_windows(Matrix<const T> windows, const int64_t* offsets, int64_t taps, int64_t count, T* channel) {
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t i = 0; i < count; ++i, ++offsets) {
      if (*offsets >= 0) channel[*offsets] += windows.at(tap, i);
    }
  }
}

class ConvTranspose final : public FloatOperator {
 public:
  explicit ConvTranspose(const Node& node) : window_(node.attributes), groups_(count_attribute(node, "group")) {}

  void infer_shapes(const Inference& node) const override {
    const size_t rank = window_.window().tensor_rank({&node.input(1), &node.input(0)});
    if (rank == 0) return;
    const Dims x = node.dims_or_unknown(0, rank);
    const Dims w = node.dims_or_unknown(1, rank);
    require(maybe_equal(x[1], w[0]), "weights of the shape {} expect {} channels, found the shape {}", w, w[0], x);
    split_evenly(w[0], groups_, "the number of channels");
    Dims y = window_.output_dims(spatial_dims(x), spatial_dims(w));
    y.insert(y.begin(), {x[0], w[1] * groups_});
    if (node.has_ranks()) node.check_dims(2, {y[1]});
    node.set_dims(0, std::move(y));
  }

  void run(const Call& call) const override {
    fill_with_bias(call.find_input(2), call.output());
    if (call.input(0).size() == 0) return;
    dispatch(FloatTypes{}, call.output().dtype,
             [&]<class T>(T) { spread<T>(call.input(0), call.input(1), call.output(), call.workers()); });
  }

 private:
  // Workers take whole output channels, so that none adds to another's.
  template <class T>
  void spread(const TensorView& x, const TensorView& weights, const TensorView& y, Workers& workers) const {
    const std::vector<WindowAxis> axes = window_.resolve(spatial_sizes(x.shape), spatial_sizes(weights.shape));
    const int64_t channels = weights.shape[0] / groups_;
    const int64_t filters = weights.shape[1];
    const int64_t taps = volume(axes, &WindowAxis::kernel);
    const int64_t windows = volume(axes, &WindowAxis::output);
    const int64_t pixels = volume(axes, &WindowAxis::input);
    const int64_t tile = std::min(windows, windows_per_tile(filters * taps));
    const Scratch<int64_t> offsets(taps * tile);
    const Scratch<T> all_products(workers.count(), filters * taps * tile);
    for (int64_t start = 0; start < windows; start += tile) {
      const int64_t count = std::min(tile, windows - start);
      locate_taps(axes, start, count, offsets.data());
      const double cost = static_cast<double>(channels * taps) * static_cast<double>(count);
      workers.for_ranges(y.extent(0, 2), cost, [&](int64_t first, int64_t last, int worker) {
        T* products = all_products.row(worker);
        for (int64_t plane = first; plane < last;) {
          const int64_t group = plane / filters;  // counted through the batch
          const int64_t run = std::min(last, (group + 1) * filters) - plane;
          const T* kernels = weights.data<T>() + (group % groups_ * channels * filters + plane % filters) * taps;
          std::fill_n(products, run * taps * count, T{});
          multiply_add<T>({run * taps, count, channels}, {kernels, 1, filters * taps},
                          {x.data<T>() + group * channels * windows + start, windows}, {products, count});
          for (int64_t i = 0; i < run; ++i, ++plane) {
            add_windows<T>({products + i * taps * count, count}, offsets.data(), taps, count,
                           y.data<T>() + plane * pixels);
          }
        }
      });
    }
  }

  TransposedWindow window_;
  int64_t groups_;
};

class Col2Im final : public Operator {
 public:
  explicit Col2Im(const Node& node) : window_(node.attributes) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_dtype(0, types::kNumbers | DType::Bool));
    node.check_same_dtype(DType::Int64, {1, 2});
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = node.dims(0, 3);
    node.check_dims(2, node.dims(1, 1));
    std::optional<Dims> image = node.elements(1);
    const std::optional<Dims> block = node.elements(2);
    if (!image || !block) return;
    for (const Dim& size : *image)
      require(!size.is_number() || size.number() >= 0, "image_shape must not be negative, found {}", *image);
    const Dim windows = product(window_.output_dims(*image, *block));
    require(maybe_equal(x[2], windows), "an image of {} holds {} blocks of {}, found {}", *image, windows, *block,
            x[2]);
    image->insert(image->begin(), {x[0], split_evenly(x[1], product(*block), "the input's second size")});
    node.set_dims(0, std::move(*image));
  }

  void run(const Call& call) const override {
    const TensorView& y = call.output();
    // Sums of unsigned 64-bit integers have the low bits of any other integers' sums.
    const DType dtype = types::kFloats.contains(y.dtype) ? y.dtype : DType::UInt64;
    const Tensor x = in_dtype(call.input(0), dtype);
    Tensor sums(dtype, y.shape);
    const std::vector<WindowAxis> axes = window_.resolve(to_integers(call.input(1)), to_integers(call.input(2)));
    const int64_t taps = volume(axes, &WindowAxis::kernel);
    const int64_t windows = volume(axes, &WindowAxis::output);
    const int64_t pixels = volume(axes, &WindowAxis::input);
    const int64_t tile = std::min(windows, windows_per_tile(taps));
    const Scratch<int64_t> offsets(taps * tile);
    for (int64_t start = 0; start < windows; start += tile) {
      const int64_t count = std::min(tile, windows - start);
      locate_taps(axes, start, count, offsets.data());
      dispatch(TypeList<float, double, std::uint64_t>{}, dtype, [&]<class T>(T) {
        for (int64_t plane = 0; plane < y.extent(0, 2); ++plane) {
          add_windows<T>({x.data<T>() + plane * taps * windows + start, windows}, offsets.data(), taps, count,
                         sums.data<T>() + plane * pixels);
        }
      });
    }
    convert(sums, y);
  }

 private:
  Window window_;
};

class MaxUnpool final : public Operator {
 public:
  explicit MaxUnpool(const Node& node)
      : window_(node.attributes), kernel_(to_dims(node.attributes.get<Ints>("kernel_shape"))) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_dtype(0, types::kFloats));
    node.check_same_dtype(DType::Int64, {1, 2});
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = node.dims(0, kernel_.size() + 2);
    node.check_dims(1, x);
    node.check_dims(2, {std::ssize(x)});
    if (node.has_input(2)) return node.set_dims(0, node.elements(2).value_or(Dims(x.size())));
    Dims y = window_.output_dims(spatial_dims(x), kernel_);
    y.insert(y.begin(), {x[0], x[1]});
    node.set_dims(0, std::move(y));
  }

  void run(const Call& call) const override {
    const TensorView& y = call.output();
    std::memset(y.memory, 0, y.byte_size());
    dispatch(FloatTypes{}, y.dtype, [&]<class T>(T) {
      const T* value = call.input(0).data<T>();
      const std::span<T> image = y.span<T>();
      for (const int64_t index : call.input(1).span<int64_t>())
        image[checked_offset(index, std::ssize(image))] = *value++;
    });
  }

 private:
  TransposedWindow window_;
  Dims kernel_;
};

}  // namespace

OperatorFamily transposed_convolution_operators() {
  return {
      {.name = "Col2Im",
       .since = 18,
       .inputs = {3},
       .shape_inputs = inputs_at(1, 2),
       .traits = kWidenHalves,
       .make = make<Col2Im>,
       .attributes = {"dilations:ints pads:ints strides:ints"}},
      {.name = "ConvTranspose",
       .inputs = {2, 3},
       .traits = kWidenHalves | kAnyRank,
       .make = make<ConvTranspose>,
       .attributes = {kConvolutionAttributes, "output_padding:ints output_shape:ints"}},
      {.name = "MaxUnpool",
       .since = 9,
       .inputs = {2, 3},
       .shape_inputs = inputs_at(2),
       .traits = kWidenHalves,
       .make = make<MaxUnpool>,
       .attributes = {"kernel_shape:ints! pads:ints strides:ints"}},
  };
}

}  // namespace ferrule
