#include "cpu/steps/separable_pool.h"

#include <cmath>

#include "cpu/steps/axis_passes.h"
#include "ops/nn/patches.h"

namespace ferrule::cpu {
namespace {

using enum Pooling::Statistic;

class PoolPlan final : public Plan {
 public:
  PoolPlan(const CallShapes& call, const Pooling& pooling, std::vector<WindowAxis> axes, size_t first_axis,
           kernels::Isa isa)
      : Plan(pooling.statistic == Max    ? "max pool"
             : pooling.statistic == Norm ? "norm pool"
                                         : "average pool"),
        pooling_(pooling),
        kernels_(kernels::line_kernels(isa)),
        axes_(std::move(axes)),
        gives_indices_(call.output_count() > 1),
        dtype_(gives_indices_              ? DType::Int64
               : pooling.statistic == Norm ? DType::Float64
                                           : call.input(0).dtype),
        passes_(isa, call.input(0).shape, element_size(dtype_), passes(first_axis),
                gives_indices_ || pooling.statistic == Norm, call.worker_count(), ScratchLayout(*this)) {}

  void run(const Call& call, std::byte* scratch) const override {
    if (pooling_.statistic == Norm) {
      return dispatch(FloatTypes{}, call.input(0).dtype, [&]<class T>(T) { take_norms<T>(call, scratch); });
    }
    if (!gives_indices_) return passes_.run(call, scratch);
    dispatch(TypeList<float, std::int8_t, std::uint8_t>{}, call.input(0).dtype,
             [&]<class T>(T) { find_largest<T>(call, scratch); });
  }

 private:
  std::vector<AxisPass> passes(size_t first_axis) const {
    const kernels::SlideKernel slide = pooling_.statistic == Max ? kernels_.largest(dtype_) : kernels_.sum(dtype_);
    std::vector<AxisPass> result;
    for (size_t index = 0; index < axes_.size(); ++index) {
      const WindowAxis& axis = axes_[index];
      const bool is_needed = result.empty() && index + 1 == axes_.size();
      if (axis.kernel == 1 && axis.stride == 1 && axis.output == axis.input && !is_needed) continue;
      kernels::LineWindow window{axis.kernel, axis.stride, axis.dilation, axis.pad_begin};
      if (pooling_.statistic == Average) {
        window.counted_from = pooling_.counts_padding ? -axis.pad_begin : 0;
        window.counted_to = axis.input + (pooling_.counts_padding ? axis.pad_end : 0);
      }
      // Whole windows a step apart are taken side by side. Only the few at the ends of a long line go singly.
      const bool fills_vectors = axis.stride == 1 && axis.output >= 64 * (1 + (axis.pad_begin + axis.pad_end) / 2);
      result.push_back({first_axis + index, axis.output, std::min(axis.kernel, axis.input),
                        [slide, window](const kernels::Lines& lines) { slide(lines, window); }, fills_vectors});
    }
    return result;
  }

  // The powers are summed in doubles, since they soon overflow floats.
  template <class T>
  void take_norms(const Call& call, std::byte* scratch) const {
    const int64_t order = pooling_.order;
    const auto raise = [&](int64_t first, int64_t count, void* buffer) {
      const T* x = call.input(0).data<T>() + first;
      for (double& power : std::span(static_cast<double*>(buffer), static_cast<size_t>(count))) {
        const double size = std::abs(*x++);
        power = order == 2 ? size * size : order == 1 ? size : order == 3 ? size * size * size : std::pow(size, order);
      }
    };
    const auto take_roots = [&](int64_t first, int64_t count, void* buffer) {
      T* y = call.output().data<T>() + first;
      for (const double sum : std::span(static_cast<double*>(buffer), static_cast<size_t>(count))) {
        *y++ = static_cast<T>(order == 2   ? std::sqrt(sum)
                              : order == 1 ? sum
                                           : std::pow(sum, 1 / static_cast<double>(order)));
      }
    };
    passes_.run(call, raise, take_roots, scratch);
  }

  // Each element becomes a key that holds its position too, so the largest key tells where the largest element is.
  template <class T>
  void find_largest(const Call& call, std::byte* scratch) const {
    using Limits = std::numeric_limits<T>;
    constexpr T kOfNothing = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    auto* indices = call.output(1).data<int64_t>();
    const int64_t pixels = call.input(0).extent(2, call.input(0).rank());
    const int64_t windows = call.output().extent(2, call.output().rank());
    const auto encode = [&](int64_t first, int64_t count, void* buffer) {
      auto* keys = static_cast<int64_t*>(buffer);
      for (int64_t done = 0, length = 0; done < count; done += length) {
        const auto pixel = static_cast<std::uint32_t>((first + done) % pixels);
        length = std::min(count - done, pixels - pixel);
        if constexpr (std::is_same_v<T, float>) {
          kernels_.rank(x + first + done, length, pixel, keys + done);
        } else {
          for (int64_t i = 0; i < length; ++i)
            keys[done + i] = (int64_t{x[first + done + i]} << 32) + UINT32_MAX - pixel - i;
        }
      }
    };
    const auto decode = [&](int64_t first, int64_t count, void* buffer) {
      const auto* key = static_cast<const int64_t*>(buffer);
      const bool is_column_major = pooling_.is_column_major;
      for (int64_t out = first; out < first + count;) {
        const int64_t start = out / windows * pixels;
        for (const int64_t end = std::min(first + count, (out / windows + 1) * windows); out < end; ++out, ++key) {
          const int64_t pixel = ~static_cast<std::uint32_t>(*key);
          const bool is_padding = pixel == UINT32_MAX;
          y[out] = is_padding ? kOfNothing : x[start + pixel];
          indices[out] = is_padding ? -1 : start + (is_column_major ? column_major(axes_, pixel) : pixel);
        }
      }
    };
    passes_.run(call, encode, decode, scratch);
  }

  const Pooling& pooling_;
  const kernels::LineKernels& kernels_;
  std::vector<WindowAxis> axes_;
  bool gives_indices_;
  DType dtype_;  // of the passes
  AxisPasses passes_;
};

}  // namespace

Pooling::Pooling(const Node& node)
    : window(node.op_type.starts_with("Global") ? Attributes() : node.attributes),
      statistic(node.op_type.ends_with("MaxPool")  ? Max
                : node.op_type.ends_with("LpPool") ? Norm
                                                   : Average),
      order(statistic == Norm ? node.attributes.get<int64_t>("p") : 1),
      counts_padding(node.attributes.flag("count_include_pad")),
      is_column_major(node.attributes.flag("storage_order")) {}

std::unique_ptr<Plan> plan_separable_pool(const CallShapes& call, const Pooling& pooling, size_t first_axis,
                                          kernels::Isa isa) {
  // Past this, even runs of a float32 sum could drift.
  constexpr int64_t kMostTerms = int64_t{1} << 15;
  const TensorInfo& x = call.input(0);
  if (x.size() == 0 || x.rank() < 3 || types::kHalves.contains(x.dtype)) return nullptr;
  if (call.output_count() > 1 && (x.dtype == DType::Float64 || x.extent(2, x.rank()) > INT32_MAX / 2)) return nullptr;
  const auto* sizes = x.shape.begin() + first_axis;
  const Ints image(sizes, sizes + x.rank() - 2);
  // A global pool has no kernel_shape.
  const Ints& kernel = pooling.window.kernel_shape();
  std::vector<WindowAxis> axes = pooling.window.resolve(image, kernel.empty() ? image : kernel);
  for (const WindowAxis& axis : axes) {
    if (pooling.statistic != Max && std::min(axis.kernel, axis.input) > kMostTerms) return nullptr;
  }
  return std::make_unique<PoolPlan>(call, pooling, std::move(axes), first_axis, isa);
}

}  // namespace ferrule::cpu
