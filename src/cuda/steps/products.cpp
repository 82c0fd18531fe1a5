// Dense layers, convolutions and MatMul.
#include <bit>
#include <cstring>

#include "base/convert.h"
#include "cuda/steps/steps.h"
#include "ops/contrib/packed_bits.h"
#include "ops/internal/matrix_stack.h"
#include "ops/nn/transposed_window.h"

namespace ferrule::cuda {
namespace {

using Input = cpu::ProductInput;
using Product = ProductArguments;

// What follows a fused product's sums.
class Epilogue {
 public:
  explicit Epilogue(const Node& node) : function_(cpu::activation_of(node.attributes)) {}

  // Has `queue` launch the product, whose own result has that shape. A residual that broadcasts takes a second kernel.
  template <class Arguments, class Queue>
  void around(Launch& launch, const Shape& shape, Arguments p, const Queue& queue) const {
    p.bias = launch.in(Input::kBias);
    if (!launch.has_input(Input::kResidual) || launch.input(Input::kResidual).shape == shape) {
      p.residual = launch.in(Input::kResidual);
      p.y = launch.out();
      if (function_) p.activation = {true, function_->kind, function_->parameters};
      return queue(p);
    }
    const TensorView sums = launch.scratch(DType::Float32, shape);
    p.y = sums.data<float>();
    queue(p);
    cpu::Chain chain{{kernels::Binary::Add, {true, 0}, {true, 1}}};
    if (function_) chain.push_back({*function_, {false, 0}});
    run_chain(launch, chain, std::array{sums, launch.input(Input::kResidual)}, launch.output());
  }

 private:
  std::optional<cpu::UnaryFunction> function_;
};

Tensor stored_weights(const Node& node, bool keeps_halves = true) {
  const Tensor stored = node.input(Input::kWeights)->weight().load();
  const bool stays = stored.dtype() == DType::Float32 || (keeps_halves && stored.dtype() == DType::Float16);
  return stays ? stored : converted(stored, DType::Float32);
}

// `from`, seen as of the shape `sizes`, with its axes in the order `perm`.
Tensor transposed(const TensorView& from, const Shape& sizes, const Ints& perm) {
  const Ints new_sizes = permuted(sizes.to_vector(), perm);
  const StridedWalk walk(new_sizes, {permuted(strides_of(sizes), perm)});
  Tensor to = allocate_tensor(from.dtype, new_sizes);
  const auto move = [&]<class T>(T* target) {
    for (int64_t row = 0; row < walk.row_count(); ++row) {
      const T* source = static_cast<const T*>(from.memory) + walk.row_offset(0, row);
      for (int64_t i = 0; i < walk.row_length(); ++i) *target++ = source[i * walk.row_stride(0)];
    }
  };
  void* memory = TensorView(to).memory;
  from.dtype == DType::Float16 ? move(static_cast<std::uint16_t*>(memory)) : move(static_cast<float*>(memory));
  return to;
}

// With a row of `depth` weights for each column.
Product layer(int64_t depth, int64_t columns, DType weights) {
  Product p{};
  p.batches = 1;
  p.depth = p.a_stride = p.b_column_stride = narrow(depth);
  p.columns = p.y_stride = narrow(columns);
  p.b_depth_stride = 1;
  p.form = weights == DType::Float16 ? WeightForm::Float16 : WeightForm::Float32;
  p.scale = 1;
  return p;
}

std::function<void(Launch&)> dense_launch(const Node& node, const Product& fixed) {
  return [fixed, epilogue = Epilogue(node)](Launch& launch) {
    const TensorView& x = launch.input(Input::kInput);
    Product p = fixed;
    p.a = launch.in(Input::kInput);
    p.b = launch.in<void>(Input::kWeights);
    p.scales = launch.in(Input::kWeightScales);
    p.zero_points = launch.in(Input::kWeightZeroPoints);
    p.rows = narrow(x.extent(0, x.rank() - 1));
    Ints sizes = x.shape.to_vector();
    sizes.back() = p.columns;
    epilogue.around(launch, sizes, p, [&](const Product& whole) { multiply(launch, whole); });
  };
}

Step dense(const Node& node) {
  Tensor weights = stored_weights(node);
  if (!node.attributes.flag("transposed_weights")) weights = transposed(weights, weights.shape(), {1, 0});
  Product p = layer(weights.shape()[1], weights.shape()[0], weights.dtype());
  p.scale = node.attributes.get<float>("scale");
  return {"dense", dense_launch(node, p), {{Input::kWeights, weights}}};
}

// Bytes hold them as they do the weights, with each column starting on a byte.
Tensor unpacked_zero_points(const TensorView& stored, int64_t bits, int64_t columns, int64_t blocks) {
  if (stored.dtype != DType::UInt8) return converted(stored, DType::Float32);
  const contrib::PackedBits packing(bits);
  Tensor points = allocate_tensor(DType::Float32, {columns, blocks});
  float* to = points.data<float>();
  for (int64_t column = 0; column < columns; ++column) {
    const std::uint8_t* bytes = stored.data<std::uint8_t>() + column * ceil_divide(blocks, packing.per_byte());
    for (int64_t block = 0; block < blocks; ++block) *to++ = static_cast<float>(packing.at(bytes, block));
  }
  return points;
}

std::optional<Step> nbit_dense(const Node& node) {
  const auto number = [&](std::string_view name) { return node.attributes.get<int64_t>(name); };
  const int64_t padded_depth = round_up(number("depth"), number("block_size"));
  if (node.attributes.get<std::string>("layout") != "packed" || padded_depth > INT32_MAX / number("columns"))
    return std::nullopt;
  Product p = layer(number("depth"), number("columns"), DType::Float32);
  p.form = WeightForm::Codes;
  p.bits = narrow(number("bits"));
  p.block_shift = std::countr_zero(static_cast<std::uint64_t>(number("block_size")));
  p.b_column_stride = narrow(padded_depth);
  Step step{"n-bit dense", dense_launch(node, p)};
  step.prepared[Input::kWeightScales] = converted(node.input(Input::kWeightScales)->weight().load(), DType::Float32);
  if (const EdgePtr& points = node.input(Input::kWeightZeroPoints))
    step.prepared[Input::kWeightZeroPoints] =
        unpacked_zero_points(points->weight().load(), p.bits, p.columns, padded_depth >> p.block_shift);
  return step;
}

// The geometry of a convolution, or of a transposed one.
class Geometry {
 public:
  explicit Geometry(const Node& node)
      : kernel_(spatial_sizes(cpu::shape_of(node.input(Input::kWeights)))), filters_(cpu::columns_of(node)) {
    if (is_internal(node, cpu::kNhwcConvTranspose)) {
      transposed_.emplace(node.attributes);
    } else {
      window_.emplace(node.attributes);
    }
  }

  std::pair<ImageWindow, Shape> window_and_result(const Shape& image) const {
    std::vector<WindowAxis> axes = window_ ? window_->resolve(pixel_sizes(image), kernel_)
                                           : transposed_.value().resolve(pixel_sizes(image), kernel_);
    Ints result{image[0]};
    for (WindowAxis& axis : axes) {
      if (transposed_) std::swap(axis.input, axis.output);
      result.push_back(axis.output);
    }
    result.push_back(filters_);
    return {image_window(axes, image.end()[-1]), result};
  }

 private:
  Ints kernel_;
  int64_t filters_;
  std::optional<Window> window_;
  std::optional<TransposedWindow> transposed_;
};

Step depthwise(const Node& node) {
  const Tensor weights = stored_weights(node, false);
  const int64_t filters = cpu::columns_of(node);
  const auto run = [filters, geometry = Geometry(node), epilogue = Epilogue(node)](Launch& launch) {
    const auto [window, result] = geometry.window_and_result(launch.input(0).shape);
    DepthwiseArguments p{};
    p.x = launch.in(Input::kInput);
    p.weights = launch.in(Input::kWeights);
    p.window = window;
    p.filters = narrow(filters);
    p.count = narrow(result.element_count());
    epilogue.around(launch, result, p,
                    [&](const auto& whole) { launch.threads(kernel::depthwise, whole.count, whole); });
  };
  return {"depthwise conv",
          run,
          {{Input::kWeights, transposed(weights, {filters, weights.shape().element_count() / filters}, {1, 0})}}};
}

bool is_pointwise(const ImageWindow::Axis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.input == axis.output;
}

// The groups are the product's batch.
Step convolution(const Node& node) {
  const bool is_transposed = is_internal(node, cpu::kNhwcConvTranspose);
  const Tensor stored = stored_weights(node);
  const Shape shape = stored.shape();
  const auto groups = node.attributes.get<int64_t>("group");
  const int64_t taps = shape.element_count() / (shape[0] * shape[1]);
  const int64_t channels = is_transposed ? shape[0] / groups : shape[1];
  const int64_t columns = cpu::columns_of(node) / groups;

  Product fixed = layer(taps * channels, columns, stored.dtype());
  fixed.batches = narrow(groups);
  fixed.batch = walk_of<4>(StridedWalk({groups}, {{channels}, {columns * fixed.depth}, {columns}, {columns}}));
  fixed.a_stride = narrow(groups * channels);
  fixed.y_stride = narrow(groups * columns);
  fixed.tap_channels = narrow(channels);
  fixed.is_transposed = is_transposed;
  const auto run = [fixed, geometry = Geometry(node), epilogue = Epilogue(node)](Launch& launch) {
    const auto [window, result] = geometry.window_and_result(launch.input(0).shape);
    Product p = fixed;
    p.a = launch.in(Input::kInput);
    p.b = launch.in<void>(Input::kWeights);
    p.window = window;
    p.is_convolution = !is_pointwise(window.x) || !is_pointwise(window.y);
    p.rows = narrow(result.element_count() / p.y_stride);
    epilogue.around(launch, result, p, [&](const Product& whole) { multiply(launch, whole); });
  };
  const Ints perm = is_transposed ? Ints{0, 2, 3, 1} : Ints{0, 1, 3, 2};
  return {"conv", run, {{Input::kWeights, transposed(stored, {groups, shape[0] / groups, shape[1], taps}, perm)}}};
}

void launch_matmul(Launch& launch, const Ints& b_perm) {
  Shape a_shape = launch.input(0).shape;
  Shape b_shape = launch.input(1).shape;
  if (a_shape.rank() == 1) a_shape = {1, a_shape[0]};
  if (b_shape.rank() == 1) b_shape = {b_shape[0], 1};
  const size_t rank = std::max(a_shape.rank(), b_shape.rank());
  const MatrixStack a(a_shape, {}, rank);
  const MatrixStack b(b_shape, b_perm, rank);
  const Ints batch(launch.output().shape.begin(), launch.output().shape.begin() + rank - 2);
  Ints y_strides = strides_of(batch);
  for (int64_t& stride : y_strides) stride *= a.rows * b.columns;

  Product p = layer(a.columns, b.columns, DType::Float32);
  p.a = launch.in(0);
  p.b = launch.in(1);
  p.y = launch.out();
  p.batch = walk_of<4>(StridedWalk(batch, {a.batch_strides, b.batch_strides, y_strides, Ints(batch.size())}));
  p.batches = narrow(launch.output().extent(0, rank - 2));
  p.rows = narrow(a.rows);
  p.b_column_stride = narrow(b.column_stride);
  p.b_depth_stride = narrow(b.row_stride);
  multiply(launch, p);
}

}  // namespace

std::optional<Step> product_step(const Node& node) {
  if (is_internal(node, cpu::kDense)) return dense(node);
  if (is_internal(node, cpu::kNBitDense)) return nbit_dense(node);
  if (is_internal(node, cpu::kNhwcConv) || is_internal(node, cpu::kNhwcConvTranspose)) {
    const Shape weights = cpu::shape_of(node.input(Input::kWeights));
    if (weights.rank() > 4) return std::nullopt;
    const bool is_depthwise =
        is_internal(node, cpu::kNhwcConv) && weights[1] == 1 && node.attributes.get<int64_t>("group") > 1;
    return is_depthwise ? depthwise(node) : convolution(node);
  }
  if (!(node.is("MatMul") || is_internal(node, cpu::kTransposedMatMul)) || !is_float(node.output()))
    return std::nullopt;
  return Step{"batched matmul", [perm = node.is("MatMul") ? Ints() : node.attributes.get<Ints>("b_perm")](
                                    Launch& launch) { launch_matmul(launch, perm); }};
}

}  // namespace ferrule::cuda
