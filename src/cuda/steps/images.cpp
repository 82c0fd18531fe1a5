// Pools and Resize.
#include "base/convert.h"
#include "cuda/steps/steps.h"
#include "ops/image/resizing.h"
#include "ops/tensor/arguments.h"

namespace ferrule::cuda {
namespace {

ImageWindow::Axis narrowed(const WindowAxis& axis) {
  // The kernels compute the position of every tap, in the padding too.
  narrow(std::max(axis.input, axis.output) * axis.stride + axis.kernel * axis.dilation + std::abs(axis.pad_begin) +
         std::abs(axis.pad_end));
  return {narrow(axis.input),    narrow(axis.output),    narrow(axis.kernel), narrow(axis.stride),
          narrow(axis.dilation), narrow(axis.pad_begin), narrow(axis.pad_end)};
}

Step pool(const Node& node) {
  return {"pool", [window = Window(node.attributes), takes_largest = is_internal(node, cpu::kNhwcMaxPool),
                   counts_padding = node.attributes.flag("count_include_pad")](Launch& launch) {
            const Shape& image = launch.input(0).shape;
            const PoolArguments p{
                launch.in(0),
                launch.out(),
                image_window(window.resolve(pixel_sizes(image), window.kernel_shape()), image.end()[-1]),
                narrow(launch.output().size()),
                takes_largest,
                counts_padding};
            launch.threads(kernel::pool, p.count, p);
          }};
}

void launch_resize(Launch& launch, const Resizing& resizing) {
  std::vector<AxisSampling> axes = resizing.resolve(launch.shapes());
  TensorView from = launch.input(0);
  if (axes.empty())
    copy_strided(launch, StridedWalk({from.size()}, {{1}, {1}}), sizeof(float), from.memory, launch.out());
  // Those that shrink come first, so that no pass is larger than both the input and the output.
  std::ranges::stable_partition(axes, [](const AxisSampling& axis) { return axis.output < axis.input; });
  for (const AxisSampling& axis : axes) {
    Ints sizes = from.shape.to_vector();
    sizes[axis.axis] = axis.output;
    const TensorView to = &axis == &axes.back() ? launch.output() : launch.scratch(DType::Float32, sizes);
    const auto table = [&](DType stored, void* values, DType wanted) {
      return launch.table([&] { return converted({stored, {axis.output, axis.taps}, values}, wanted); });
    };
    const ResampleArguments p{.x = from.data<float>(),
                              .y = to.data<float>(),
                              .indices = table(DType::Int64, axis.indices.data(), DType::Int32).data<std::int32_t>(),
                              .weights = table(DType::Float64, axis.weights.data(), DType::Float32).data<float>(),
                              .input = narrow(axis.input),
                              .output = narrow(axis.output),
                              .inner = narrow(AroundAxis(from, axis.axis).inner),
                              .taps = narrow(axis.taps),
                              .count = narrow(to.size()),
                              .outside = resizing.extrapolation_value()};
    narrow(axis.output * axis.taps);
    launch.threads(kernel::resample, p.count, p);
    from = to;
  }
}

}  // namespace

ImageWindow image_window(const std::vector<WindowAxis>& axes, int64_t channels) {
  return {narrowed(axes.size() == 2 ? axes.front() : WindowAxis()), narrowed(axes.back()), narrow(channels)};
}

Ints pixel_sizes(const Shape& image) {
  return {image.begin() + 1, image.end() - 1};
}

std::optional<Step> image_step(const Node& node) {
  if (is_internal(node, cpu::kNhwcMaxPool) || is_internal(node, cpu::kNhwcAveragePool)) return pool(node);
  if (!is_one_of(node, {"Resize", "Upsample"}) || !is_float(node.output())) return std::nullopt;
  return Step{"resize", [resizing = Resizing(node)](Launch& launch) { launch_resize(launch, resizing); }};
}

}  // namespace ferrule::cuda
