// The normalisations that subtract a mean and divide by a deviation. All compute in float64, whatever stash_type says.
#include <cmath>

#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

// A shape of `rank` axes that is all 1, apart from `sizes` from axis `first` on.
Shape placed_at(size_t first, const Ints& sizes, size_t rank) {
  Ints shape(rank, 1);
  std::ranges::copy(sizes, shape.begin() + static_cast<int64_t>(first));
  return shape;
}

// The same elements in float64, under another shape.
Tensor as_doubles(const TensorView& view, const Shape& shape) {
  return in_dtype({view.dtype, shape, view.memory}, DType::Float64);
}

// Adds up (x - center) or its square over the axes where the shape of `center` is 1, and divides by the count.
Tensor average(const TensorView& x, const Tensor& center, bool squares) {
  const Shape shape = center.shape();
  Tensor result(DType::Float64, shape);
  const auto walk = StridedWalk::broadcasting({&shape, 1}, x.shape);
  const int64_t length = walk.row_length();
  const int64_t step = walk.row_stride(0);
  dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < walk.row_count(); ++row) {
      const T* values = x.data<T>() + row * length;
      const double* centers = center.data<double>() + walk.row_offset(0, row);
      double* sums = result.data<double>() + walk.row_offset(0, row);
      for (int64_t i = 0; i < length; ++i) {
        const double difference = values[i] - centers[i * step];
        sums[i * step] += squares ? difference * difference : difference;
      }
    }
  });
  const double count = static_cast<double>(x.size()) / static_cast<double>(result.size());
  for (double& sum : TensorView(result).span<double>()) sum /= count;
  return result;
}

struct Moments {
  Tensor mean;
  Tensor variance;
};

// In two passes, so that a large mean does not swallow the variance. Without `centers` the mean counts as zero.
Moments moments_of(const TensorView& x, const Shape& shape, bool centers = true) {
  Tensor mean(DType::Float64, shape);
  if (centers) mean = average(x, mean, false);
  return {mean, average(x, mean, true)};
}

// 1 / (sqrt(variance + inside) + outside)
Tensor inverse_deviation(const Tensor& variance, double inside, double outside = 0) {
  Tensor result = variance.clone();
  for (double& value : TensorView(result).span<double>()) value = 1 / (std::sqrt(value + inside) + outside);
  return result;
}

// All are float64, and broadcast to the input's shape.
struct Normalization {
  Tensor mean;
  Tensor inverse_deviation;  // of the same shape
  Tensor scale = Tensor::scalar(1.0);
  Tensor bias = Tensor::scalar(0.0);

  void apply(const TensorView& x, const TensorView& y, Workers& workers) const {
    const Shape shapes[] = {mean.shape(), scale.shape(), bias.shape()};
    const auto walk = StridedWalk::broadcasting(shapes, x.shape);
    const int64_t length = walk.row_length();
    const int64_t steps[] = {walk.row_stride(0), walk.row_stride(1), walk.row_stride(2)};
    dispatch(FloatTypes{}, y.dtype, [&]<class T>(T) {
      const auto apply_to_rows = [&](int64_t first, int64_t last, int /*worker*/) {
        for (int64_t row = first; row < last; ++row) {
          const T* in = x.data<T>() + row * length;
          T* out = y.data<T>() + row * length;
          const double* means = mean.data<double>() + walk.row_offset(0, row);
          const double* factors = inverse_deviation.data<double>() + walk.row_offset(0, row);
          const double* scales = scale.data<double>() + walk.row_offset(1, row);
          const double* biases = bias.data<double>() + walk.row_offset(2, row);
          for (int64_t i = 0; i < length; ++i) {
            const double normalized = (in[i] - means[i * steps[0]]) * factors[i * steps[0]];
            out[i] = static_cast<T>(normalized * scales[i * steps[1]] + biases[i * steps[2]]);
          }
        }
      };
      workers.for_ranges(walk.row_count(), static_cast<double>(length), apply_to_rows);
    });
  }
};

float epsilon_of(const Node& node) {
  return node.attributes.get<float>("epsilon");
}

class BatchNormalization final : public Operator {
 public:
  explicit BatchNormalization(const Node& node)
      : epsilon_(epsilon_of(node)),
        momentum_(node.attributes.get<float>("momentum")),
        is_spatial_(node.attributes.flag("spatial")),
        is_training_(node.opset >= 14 ? node.attributes.flag("training_mode") : asks_for_statistics(node)) {
    require(is_training_ || !asks_for_statistics(node), "only training_mode gives more than one output");
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_dtype(0, types::kFloats));
    node.check_same_dtype(types::kFloats, {1, 2});
    const DType statistics = node.check_same_dtype(types::kFloats, {3, 4});
    for (size_t index = 1; index < node.output_count(); ++index) node.set_dtype(index, statistics);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = dims_of_rank_at_least(node, 0, 1);
    const Dims channels = x.size() == 1 ? Dims{1} : Dims(x.begin() + 1, is_spatial_ ? x.begin() + 2 : x.end());
    for (size_t index = 1; index < 5; ++index) {
      node.check_dims(index, channels);
      node.set_dims(index, channels);
    }
    node.set_dims(0, x);
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const Shape shape = x.rank() == 1 ? Shape{1} : placed_at(1, call.input(1).shape.to_vector(), x.rank());
    const auto input = [&](size_t index) { return as_doubles(call.input(index), shape); };
    const Moments given{input(3), input(4)};
    const Moments used = is_training_ ? moments_of(x, shape) : given;
    Normalization{used.mean, inverse_deviation(used.variance, epsilon_), input(1), input(2)}.apply(x, call.output(),
                                                                                                   call.workers());
    // The running mean and variance, and then, before opset 14, the batch's own.
    for (size_t index = 1; index < call.output_count(); ++index) {
      const auto member = index % 2 == 1 ? &Moments::mean : &Moments::variance;
      Tensor result = (used.*member).clone();
      auto* values = result.data<double>();
      for (size_t i = 0; index < 3 && i < result.size(); ++i) {
        values[i] = (given.*member).data<double>()[i] * momentum_ + values[i] * (1 - momentum_);
      }
      convert(result, call.output(index));
    }
  }

 private:
  static bool asks_for_statistics(const Node& node) {
    return std::any_of(node.outputs().begin() + 1, node.outputs().end(),
                       [](const EdgePtr& output) { return !output->name.empty() || !output->uses().empty(); });
  }

  double epsilon_;
  double momentum_;
  bool is_spatial_;
  bool is_training_;
};

// LayerNormalization, and without `centers` RMSNormalization.
class LayerNormalization final : public Operator {
 public:
  LayerNormalization(const Node& node, bool centers)
      : centers_(centers),
        mixes_types_(!centers || node.opset < 17),
        axis_(node.attributes.get<int64_t>("axis")),
        epsilon_(epsilon_of(node)),
        stash_type_(node.attributes.dtype("stash_type")) {
    require(types::kFloats.contains(stash_type_), "stash_type must be {}, found {}", types::kFloats, stash_type_);
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, types::kFloats);
    node.set_dtype(
        0, mixes_types_ ? node.check_same_dtype(types::kFloats, {1, 2}) : node.check_same_dtype(types::kFloats));
    node.set_dtype(1, stash_type_);
    node.set_dtype(2, stash_type_);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& x = node.dims(0);
    Dims statistics(x.size(), 1);
    std::copy_n(x.begin(), checked_axis(axis_, x.size()), statistics.begin());
    check_broadcasts_to(node.dims(1), x, "the scale");
    if (node.has_input(2)) check_broadcasts_to(node.dims(2), x, "the bias");
    node.set_dims(0, x);
    node.set_dims(1, statistics);
    node.set_dims(2, statistics);
  }

  void run(const Call& call) const override {
    const Tensor converted_x = in_dtype(call.input(0), call.output().dtype);
    const TensorView x = converted_x;
    const Ints outer(x.shape.begin(), x.shape.begin() + checked_axis(axis_, x.rank()));
    const Moments moments = moments_of(x, placed_at(0, outer, x.rank()), centers_);
    Normalization normalization{moments.mean, inverse_deviation(moments.variance, epsilon_),
                                in_dtype(call.input(1), DType::Float64)};
    if (call.has_input(2)) normalization.bias = in_dtype(call.input(2), DType::Float64);
    normalization.apply(x, call.output(), call.workers());
    if (call.has_output(1)) convert(normalization.mean, call.output(1));
    if (call.has_output(2)) convert(normalization.inverse_deviation, call.output(2));
  }

 private:
  bool centers_;
  bool mixes_types_;  // the output has the scale's type, as in ONNX Runtime's own form before opset 17
  int64_t axis_;
  double epsilon_;
  DType stash_type_;
};

// GroupNormalization, and with a group for each channel InstanceNormalization.
class GroupNormalization final : public FloatOperator {
 public:
  GroupNormalization(const Node& node, bool is_per_channel)
      : groups_(is_per_channel ? 0 : count_attribute(node, "num_groups")),
        scales_groups_(!is_per_channel && node.opset < 21),
        epsilon_(epsilon_of(node)) {}

  void infer_shapes(const Inference& node) const override {
    const Dims& x = dims_of_rank_at_least(node, 0, 2);
    if (groups_ != 0) split_evenly(x[1], groups_, "the number of channels");
    const Dim scales = scales_groups_ ? groups_ : x[1];
    node.check_dims(1, {scales});
    node.check_dims(2, {scales});
    node.set_dims(0, x);
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const int64_t groups = groups_ != 0 ? groups_ : input.shape[1];
    const int64_t members = input.shape[1] / groups;
    const TensorView x(input.dtype, {input.shape[0], groups, members, input.extent(2, input.rank())}, input.memory);
    const Moments moments = moments_of(x, {input.shape[0], groups, 1, 1});
    const Shape scales{groups, scales_groups_ ? 1 : members, 1};
    Normalization{moments.mean, inverse_deviation(moments.variance, epsilon_), as_doubles(call.input(1), scales),
                  as_doubles(call.input(2), scales)}
        .apply(x, call.output(), call.workers());
  }

 private:
  int64_t groups_;
  bool scales_groups_;  // before opset 21, a scale and a bias served a whole group
  double epsilon_;
};

// Before opset 9 it was experimental, and for images: the axes were fixed, and those that an input lacks did not count.
class MeanVarianceNormalization final : public FloatOperator {
 public:
  explicit MeanVarianceNormalization(const Node& node)
      : axes_(node.attributes.integers("axes")),
        epsilon_(node.attributes.get<float>("epsilon")),
        is_experimental_(node.opset < 9),
        divides_(node.attributes.flag("normalize_variance")) {
    if (node.attributes.flag("across_channels")) axes_.push_back(1);
  }

  void infer_shapes(const Inference& node) const override {
    axes_for(node.dims(0).size());
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    Ints shape = axes_.empty() ? Ints() : x.shape.to_vector();
    for (const size_t axis : axes_for(x.rank())) shape[axis] = 1;
    const Moments moments = moments_of(x, shape);
    const Tensor factor = inverse_deviation(moments.variance, 0, epsilon_);
    if (!divides_) std::ranges::fill(TensorView(factor).span<double>(), 1);
    Normalization{moments.mean, factor}.apply(x, call.output(), call.workers());
  }

 private:
  std::vector<size_t> axes_for(size_t rank) const {
    std::vector<size_t> axes;
    for (const int64_t axis : axes_) {
      if (!is_experimental_ || axis < static_cast<int64_t>(rank)) axes.push_back(checked_axis(axis, rank));
    }
    return axes;
  }

  Ints axes_;
  double epsilon_;
  bool is_experimental_;
  bool divides_;
};

class LocalResponseNormalization final : public FloatOperator {
 public:
  explicit LocalResponseNormalization(const Node& node)
      : size_(count_attribute(node, "size")),
        factor_(node.attributes.get<float>("alpha") / static_cast<double>(size_)),
        beta_(node.attributes.get<float>("beta")),
        bias_(node.attributes.get<float>("bias")) {}

  void infer_shapes(const Inference& node) const override { node.set_dims(0, dims_of_rank_at_least(node, 0, 2)); }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const int64_t channels = x.shape[1];
    const int64_t pixels = x.extent(2, x.rank());
    dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
      const auto normalize_planes = [&](int64_t first, int64_t last, int /*worker*/) {
        for (int64_t plane = first; plane < last; ++plane) {
          const int64_t before = std::min((size_ - 1) / 2, plane % channels);
          const int64_t after = std::min(size_ / 2, channels - 1 - plane % channels);
          const T* in = x.data<T>() + plane * pixels;
          T* out = call.output().data<T>() + plane * pixels;
          for (int64_t i = 0; i < pixels; ++i) {
            double sum = 0;
            for (int64_t at = i - before * pixels; at <= i + after * pixels; at += pixels)
              sum += double{in[at]} * in[at];
            out[i] = static_cast<T>(in[i] * std::pow(bias_ + factor_ * sum, -beta_));
          }
        }
      };
      call.workers().for_ranges(x.extent(0, 2), 30 * static_cast<double>(pixels), normalize_planes);
    });
  }

 private:
  int64_t size_;
  double factor_;
  double beta_;
  double bias_;
};

}  // namespace

OperatorFamily normalization_operators() {
  return {
      {.name = "BatchNormalization",
       .inputs = {5},
       .outputs = {1, 3},
       .traits = kWidenHalves,
       .make = make<BatchNormalization>,
       .older = {.before = 14, .inputs = {5}, .outputs = {1, 5}},
       .attributes = {"epsilon:float=1e-05 is_test:flag=0@1-6 momentum:float=0.9 spatial:flag=1@1-8",
                      "training_mode:flag=0@14+"}},
      {.name = "GroupNormalization",
       .since = 18,
       .inputs = {3},
       .traits = kWidenHalves,
       .make = make<GroupNormalization, false>,
       .attributes = {"epsilon:float=1e-05 num_groups:int! stash_type:dtype=1@21+"}},
      {.name = "InstanceNormalization",
       .inputs = {3},
       .traits = kWidenHalves,
       .make = make<GroupNormalization, true>,
       .attributes = {"epsilon:float=1e-05"}},
      {.name = "LRN",
       .traits = kWidenHalves,
       .make = make<LocalResponseNormalization>,
       .attributes = {"alpha:float=1e-04 beta:float=0.75 bias:float=1 size:int!"}},
      // ONNX Runtime's optimiser writes it into models of opsets before 17, the first to define it.
      {.name = "LayerNormalization",
       .inputs = {2, 3},
       .outputs = {1, 3},
       .traits = kWidenHalves,
       .make = make<LayerNormalization, true>,
       .attributes = {"axis:int=-1 epsilon:float=1e-05 stash_type:dtype=1"}},
      {.name = "MeanVarianceNormalization",
       .traits = kWidenHalves,
       .make = make<MeanVarianceNormalization>,
       .attributes = {"across_channels:flag=0@1-8 axes:ints=0,2,3@9+ epsilon:float=1e-09@29+",
                      "normalize_variance:flag=1@1-8"}},
      {.name = "RMSNormalization",
       .since = 23,
       .inputs = {2},
       .traits = kWidenHalves,
       .make = make<LayerNormalization, false>,
       .attributes = {"axis:int=-1 epsilon:float=1e-05 stash_type:dtype=1"}},
  };
}

}  // namespace ferrule
