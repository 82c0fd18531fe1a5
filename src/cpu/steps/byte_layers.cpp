// Arithmetic, tables and pools on bytes.
#include "cpu/steps/byte_layers.h"

#include "cpu/operators/quantized.h"
#include "cpu/steps/geometry.h"

namespace ferrule::cpu {
namespace {

kernels::ByteOperand operand_of(const TensorView& x, kernels::ByteScale scale) {
  return x.dtype == DType::Float32 ? kernels::ByteOperand{nullptr, {}, false, floats(x)}
                                   : kernels::ByteOperand{bytes_of(x), scale};
}

kernels::ByteOperand part_of(kernels::ByteOperand operand, int64_t offset, bool is_broadcast) {
  operand.is_broadcast = is_broadcast;
  if (operand.reals != nullptr) {
    operand.reals += offset;
  } else {
    operand.data += offset;
  }
  return operand;
}

class ByteBinary final : public TunedOperator {
 public:
  ByteBinary(const Node& node, const kernels::ByteKernels& kernels)
      : TunedOperator(node),
        multiplies_(node.attributes.get<std::string>("function") == "Mul"),
        kernel_(multiplies_ ? kernels.multiply : kernels.add),
        a_(scale_of(node.attributes, "a").value_or(kernels::ByteScale())),
        b_(scale_of(node.attributes, "b").value_or(kernels::ByteScale())),
        rounding_(rounding_of(node.attributes)) {
    if (node.attributes.get<std::string>("function") == "Sub") b_.scale = -b_.scale;
  }

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    BroadcastPair pair(call.input(0).shape, call.input(1).shape, call.output().shape);
    return make_plan(multiplies_ ? "int8 mul" : "int8 add", 0, [this, pair = std::move(pair)](const Call& run) {
      pair.combine(kernel_, operand_of(run.input(0), a_), operand_of(run.input(1), b_), rounding_,
                   bytes_of(run.output()), run.workers());
    });
  }

 private:
  bool multiplies_;
  decltype(kernels::ByteKernels::add) kernel_;
  kernels::ByteScale a_;
  kernels::ByteScale b_;
  kernels::ByteRounding rounding_;
};

class ByteTable final : public TunedOperator {
 public:
  ByteTable(const Node& node, const kernels::ByteKernels& kernels) : TunedOperator(node), kernels_(kernels) {}

  std::unique_ptr<Plan> plan(const CallShapes& /*call*/) const override {
    return make_plan("int8 table", inputs_at(0), [this](const Call& run) {
      run.workers().for_ranges(run.output().size(), 0.25, [&](int64_t first, int64_t last, int /*worker*/) {
        kernels_.look_up(bytes_of(run.input(0)) + first, last - first, bytes_of(run.input(1)),
                         bytes_of(run.output()) + first);
      });
    });
  }

 private:
  const kernels::ByteKernels& kernels_;
};

class ByteMean final : public TunedOperator {
 public:
  ByteMean(const Node& node, const kernels::ByteKernels& kernels)
      : TunedOperator(node),
        kernels_(kernels),
        input_(scale_of(node.attributes, "input").value()),
        rounding_(rounding_of(node.attributes)) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const int64_t length = call.input(0).size() / call.output().size();
    return make_plan("int8 mean", 0, [this, length](const Call& run) {
      run.workers().for_ranges(run.output().size(), 4 + static_cast<double>(length) / 32,
                               [&](int64_t first, int64_t last, int /*worker*/) {
                                 kernels_.average_rows(bytes_of(run.input(0)) + first * length, last - first, length,
                                                       input_, rounding_, bytes_of(run.output()) + first);
                               });
    });
  }

 private:
  const kernels::ByteKernels& kernels_;
  kernels::ByteScale input_;
  kernels::ByteRounding rounding_;
};

class BytePool final : public TunedOperator {
 public:
  BytePool(const Node& node, const kernels::ByteKernels& kernels)
      : TunedOperator(node),
        kernels_(kernels),
        window_(node.attributes),
        counts_padding_(node.attributes.flag("count_include_pad")),
        input_(scale_of(node.attributes, "input")),
        rounding_(input_ ? rounding_of(node.attributes) : kernels::ByteRounding()) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    const Geometry geometry(window_, call.input(0).shape, window_.kernel_shape());
    const auto& [images, channels, depth, height, width] = geometry;
    const double cost = static_cast<double>(depth.kernel) * static_cast<double>(height.kernel) *
                        static_cast<double>(width.kernel) * static_cast<double>(channels + 64) / 32;
    return make_plan(input_ ? "int8 average pool" : "int8 max pool", 0, [this, geometry, cost](const Call& run) {
      run.workers().for_ranges(geometry.output_pixels(), cost, [&](int64_t first, int64_t last, int /*worker*/) {
        while (first < last) first += run_row(run, geometry, first, last);
      });
    });
  }

 private:
  // The taps of one window along one axis, without the padding.
  struct Taps {
    int64_t first;
    int64_t count;
    double divisor;
  };

  Taps taps_of(const WindowAxis& axis, int64_t out) const {
    // Most windows lie inside, and need no division.
    if (axis.position(out, 0) >= 0 && axis.position(out, axis.kernel - 1) < axis.input) {
      return {axis.position(out, 0), axis.kernel, static_cast<double>(axis.kernel)};
    }
    const int64_t count = axis.last_tap(out) - axis.first_tap(out);
    return {count > 0 ? axis.position(out, axis.first_tap(out)) : 0, count,
            static_cast<double>(counts_padding_ ? axis.padded_taps(out) : count)};
  }

  // Goes to the end of the row, or to the last pixel, and gives the number of pixels done.
  int64_t run_row(const Call& call, const Geometry& geometry, int64_t first, int64_t last) const {
    const auto& [images, channels, depth, height, width] = geometry;
    const Geometry::Place place = geometry.place_of(first);
    const Taps z = taps_of(depth, place.z);
    const Taps y = taps_of(height, place.y);
    const int64_t line = ((place.image * depth.input + z.first) * height.input + y.first) * width.input;
    const auto stride = [](const Taps& taps, const WindowAxis& axis, int64_t size) {
      return taps.count > 1 ? axis.dilation * size : 0;
    };
    kernels::ByteWindow window{nullptr,
                               channels,
                               {z.count, stride(z, depth, height.input * width.input * channels)},
                               {y.count, stride(y, height, width.input * channels)},
                               {}};
    const bool is_empty = call.input(0).size() == 0;
    const bool is_signed = call.input(0).dtype == DType::Int8;
    const std::uint8_t* input = bytes_of(call.input(0));
    std::uint8_t* output = bytes_of(call.output()) + first * channels;
    const int64_t pixels = std::min(width.output - place.x, last - first);
    for (int64_t i = 0; i < pixels; ++i, output += channels) {
      const Taps x = taps_of(width, place.x + i);
      window.first = is_empty ? input : input + (line + x.first) * channels;
      window.width = {x.count, stride(x, width, channels)};
      if (!input_) {
        kernels_.largest(window, is_signed, output);
      } else {
        const auto divisor = static_cast<float>(std::max(z.divisor * y.divisor * x.divisor, 1.0));
        kernels_.average(window, *input_, divisor, rounding_, output);
      }
    }
    return pixels;
  }

  const kernels::ByteKernels& kernels_;
  Window window_;
  bool counts_padding_;
  std::optional<kernels::ByteScale> input_;  // an average's
  kernels::ByteRounding rounding_;
};

}  // namespace

void BroadcastPair::for_each(Workers& workers, FunctionRef<void(const Stretch&)> body) const {
  const int64_t length = walk_.row_length();
  workers.for_ranges(walk_.row_count() * length, 0.3, [&](int64_t first, int64_t last, int /*worker*/) {
    for (int64_t row = first / length, column = first % length; first < last; ++row, column = 0) {
      const int64_t count = std::min(length - column, last - first);
      body({walk_.row_offset(0, row) + column * walk_.row_stride(0),
            walk_.row_offset(1, row) + column * walk_.row_stride(1), first, count});
      first += count;
    }
  });
}

void BroadcastPair::combine(decltype(kernels::ByteKernels::add) kernel, kernels::ByteOperand a, kernels::ByteOperand b,
                            const kernels::ByteRounding& rounding, std::uint8_t* output, Workers& workers) const {
  for_each(workers, [&](const Stretch& stretch) {
    kernel(part_of(a, stretch.a, repeats(0)), part_of(b, stretch.b, repeats(1)), stretch.count, rounding,
           output + stretch.output);
  });
}

Tuned tune_byte_layer(const Node& node, const Lowering& lowering) {
  const kernels::ByteKernels& kernels = kernels::byte_kernels(lowering.machine.isa);
  if (is_internal(node, kInt8Binary)) return std::make_shared<ByteBinary>(node, kernels);
  if (is_internal(node, kInt8Mean)) return std::make_shared<ByteMean>(node, kernels);
  if (is_internal(node, kInt8Table)) return std::make_shared<ByteTable>(node, kernels);
  if (!is_internal(node, kNhwcInt8MaxPool) && !is_internal(node, kNhwcInt8AveragePool)) return nullptr;
  return std::make_shared<BytePool>(node, kernels);
}

}  // namespace ferrule::cpu
