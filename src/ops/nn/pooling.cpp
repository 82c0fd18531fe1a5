// Pooling over windows and over whole channels.
#include <cmath>

#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/patches.h"
#include "ops/shared_attributes.h"

namespace ferrule {
namespace {

enum class Statistic { Average, Max, Norm };

double norm_order(const Node& node) {
  const auto order = static_cast<double>(node.attributes.get<int64_t>("p"));
  require(order > 0, "p must be positive, found {}", order);
  return order;
}

// The offset of the first largest element, or of the first NaN; -1 where there are no elements.
template <class T>
int64_t find_largest(const T* channel, std::span<const int64_t> offsets) {
  if (offsets.empty()) return -1;
  int64_t best = offsets[0];
  for (const int64_t offset : offsets) {
    if (std::isnan(channel[offset])) return offset;
    if (channel[offset] > channel[best]) best = offset;
  }
  return best;
}

class Pool final : public Operator {
 public:
  Pool(const Node& node, Statistic statistic, bool is_global)
      : window_(is_global ? Attributes() : node.attributes),
        statistic_(statistic),
        is_global_(is_global),
        order_(statistic == Statistic::Norm ? norm_order(node) : 1),
        counts_padding_(node.attributes.flag("count_include_pad")),
        is_column_major_(node.attributes.flag("storage_order")) {
    require(is_global || !window_.kernel_shape().empty(), "the attribute 'kernel_shape' is missing");
  }

  void infer_types(const Inference& node) const override {
    const bool takes_bytes = statistic_ == Statistic::Max && !is_global_;
    node.set_dtype(0, node.check_dtype(0, takes_bytes ? types::kFloats | types::kBytes : types::kFloats));
    node.set_dtype(1, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims x =
        is_global_ ? dims_of_rank_at_least(node, 0, 2) : node.dims_or_unknown(0, window_.kernel_shape().size() + 2);
    Dims y = is_global_ ? Dims(x.size() - 2, 1) : window_.output_dims(spatial_dims(x), to_dims(window_.kernel_shape()));
    y.insert(y.begin(), {x[0], x[1]});
    node.set_dims(1, y);
    node.set_dims(0, std::move(y));
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const int64_t pixels = x.extent(2, x.rank());
    const std::vector<WindowAxis> axes =
        is_global_ ? std::vector{WindowAxis{.input = pixels, .kernel = std::max<int64_t>(pixels, 1)}}
                   : window_.resolve(spatial_sizes(x.shape), window_.kernel_shape());
    if (statistic_ == Statistic::Max) {
      dispatch(TypeList<float, double, std::int8_t, std::uint8_t>{}, x.dtype,
               [&]<class T>(T) { take_largest<T>(call, axes); });
    } else {
      dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) { accumulate<T>(call, axes); });
    }
  }

 private:
  template <class T>
  void take_largest(const Call& call, std::span<const WindowAxis> axes) const {
    using Limits = std::numeric_limits<T>;
    // For a window of padding alone, as ReduceMax has it.
    constexpr T kOfNothing = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    int64_t* indices = call.has_output(1) ? call.output(1).data<int64_t>() : nullptr;
    const int64_t channels = call.input(0).extent(0, 2);
    const int64_t pixels = volume(axes, &WindowAxis::input);
    const int64_t windows = volume(axes, &WindowAxis::output);
    for_each_patch(axes, channels, call.workers(), [&](const Patch& patch) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t best = find_largest(x + channel * pixels, patch.offsets);
        const int64_t out = channel * windows + patch.window;
        y[out] = best < 0 ? kOfNothing : x[channel * pixels + best];
        if (indices == nullptr) continue;
        indices[out] = best < 0 ? -1 : channel * pixels + (is_column_major_ ? column_major(axes, best) : best);
      }
    });
  }

  template <class T>
  void accumulate(const Call& call, std::span<const WindowAxis> axes) const {
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    const int64_t channels = call.input(0).extent(0, 2);
    const int64_t pixels = volume(axes, &WindowAxis::input);
    const int64_t windows = volume(axes, &WindowAxis::output);
    for_each_patch(axes, channels, call.workers(), [&](const Patch& patch) {
      const double count = counts_padding_ ? patch.padded_size : static_cast<double>(patch.offsets.size());
      for (int64_t channel = 0; channel < channels; ++channel) {
        const T* values = x + channel * pixels;
        double sum = 0;
        if (statistic_ == Statistic::Average) {
          for (const int64_t offset : patch.offsets) sum += values[offset];
          // The mean of an empty image is NaN, as it is for ReduceMean.
          sum /= is_global_ ? count : std::max(count, 1.0);
        } else {
          for (const int64_t offset : patch.offsets) sum += std::pow(std::abs(values[offset]), order_);
          sum = std::pow(sum, 1 / order_);
        }
        y[channel * windows + patch.window] = static_cast<T>(sum);
      }
    });
  }

  Window window_;
  Statistic statistic_;
  bool is_global_;
  double order_;
  bool counts_padding_;
  bool is_column_major_;
};

constexpr Traits kWindowed = kWidenHalves | kAnyRank;
}  // namespace

OperatorFamily pooling_operators() {
  return {
      {.name = "AveragePool",
       .traits = kWindowed,
       .make = make<Pool, Statistic::Average, false>,
       .attributes = {kPoolAttributes, "ceil_mode:flag=0@10+ count_include_pad:flag=0@7+ dilations:ints@19+"}},
      {.name = "GlobalAveragePool", .traits = kWidenHalves, .make = make<Pool, Statistic::Average, true>},
      {.name = "GlobalLpPool",
       .traits = kWidenHalves,
       .make = make<Pool, Statistic::Norm, true>,
       .attributes = {"p:int=2"}},
      {.name = "GlobalMaxPool", .traits = kWidenHalves, .make = make<Pool, Statistic::Max, true>},
      {.name = "LpPool",
       .traits = kWindowed,
       .make = make<Pool, Statistic::Norm, false>,
       .attributes = {kPoolAttributes, "ceil_mode:flag=0@18+ dilations:ints@18+ p:int=2"}},
      {.name = "MaxPool",
       .outputs = {1, 2},
       .traits = kWindowed,
       .make = make<Pool, Statistic::Max, false>,
       .older = {.before = 8},
       .attributes = {kPoolAttributes, "ceil_mode:flag=0@10+ dilations:ints@10+ storage_order:flag=0@8+"}},
  };
}

}  // namespace ferrule
