#include "cpu/steps/nbit_weights.h"

#include <bit>
#include <cstring>

#include "base/convert.h"
#include "cpu/steps/quantized.h"
#include "ops/contrib/bnb4.h"

namespace ferrule::cpu {
namespace {

using kernels::WeightType;

// A float32 tensor in the narrowest type that holds all its numbers. Scales often come from 16-bit weights.
Tensor narrowest(const Tensor& numbers) {
  std::uint32_t bits = 0;
  for (const float number : TensorView(numbers).span<float>()) bits |= std::bit_cast<std::uint32_t>(number);
  if ((bits & 0x1FFFU) != 0) return numbers;
  const Tensor narrow = converted(numbers, (bits & 0xFFFFU) == 0 ? DType::BFloat16 : DType::Float16);
  return narrow.dtype() == DType::BFloat16 || identical(converted(narrow, DType::Float32), numbers) ? narrow : numbers;
}

WeightType type_of(const TensorView& numbers) {
  return numbers.dtype == DType::Float32   ? WeightType::Float32
         : numbers.dtype == DType::Float16 ? WeightType::Float16
                                           : WeightType::BFloat16;
}

// Sees the weights as unsigned codes.
class Source {
 public:
  explicit Source(const LayerSpec& spec)
      : layout_(spec.attributes.choice<Layout>("layout", {"packed", "rows", "columns", "fp4", "nf4"})),
        depth_(spec.attributes.get<int64_t>("depth")),
        columns_(spec.attributes.get<int64_t>("columns")),
        bits_(spec.attributes.get<int64_t>("bits")),
        block_size_(spec.attributes.get<int64_t>("block_size")),
        blocks_(ceil_divide(depth_, block_size_)),
        middle_(1U << (bits_ - 1)),
        offset_(has_elements() && DTypeSet{DType::Int2, DType::Int4, DType::Int8}.contains(spec.weights->fact.dtype)
                    ? middle_
                    : 0),
        scales_(narrowest(float_weights(spec.scales))) {
    const Tensor zero_points = unpacked_zero_points(spec.zero_points);
    // Symmetric quantisers often store the middle of the range for every block.
    const auto is_middle = [&](float point) { return point == static_cast<float>(middle_); };
    if (!std::ranges::all_of(TensorView(zero_points).span<float>(), is_middle)) zero_points_ = narrowest(zero_points);
  }

  kernels::BlockMatrix layout(int64_t panel_width) const {
    return {.depth = depth_,
            .columns = columns_,
            .panel_width = panel_width,
            .bits = bits_,
            .block_depth = kernel_block_depth(depth_, block_size_, bits_),
            .has_zero_points = zero_points_.has_value(),
            .scale_type = type_of(scales_),
            .zero_point_type = zero_points_ ? type_of(*zero_points_) : WeightType::Float32,
            .codebook = layout_ >= Layout::Fp4 ? contrib::bnb4_codebook(layout_ == Layout::Nf4).data() : nullptr};
  }

  void pack_panel(const TensorView& codes, const kernels::BlockMatrix& matrix, int64_t first_column,
                  std::uint32_t* to) const {
    const int64_t width = matrix.panel_width;
    const int64_t count = std::min(width, columns_ - first_column);
    const int64_t stride = layout_ == Layout::Rows ? columns_ : 1;
    const int64_t column_stride = layout_ == Layout::Rows      ? 1
                                  : layout_ == Layout::Columns ? depth_
                                  : layout_ == Layout::Packed  ? blocks_ * block_size_ * bits_ / 8
                                                               : depth_ / 2;
    const int64_t word_stride = has_elements() ? 32 / bits_ * stride : 4;
    const std::uint8_t* from = static_cast<const std::uint8_t*>(codes.memory) + first_column * column_stride;
    const TensorView scales = scales_;
    const TensorView zero_points = zero_points_ ? TensorView(*zero_points_) : TensorView();
    for (int64_t first = 0; first < depth_; first += matrix.block_depth) {
      copy_row(scales, first_column, count, first, to);
      if (zero_points_) copy_row(zero_points, first_column, count, first, to + matrix.zero_point_offset());
      to += matrix.code_offset();
      for (int64_t row = 0; row < matrix.block_depth * bits_ / 32; ++row, from += word_stride, to += width) {
        for (int64_t column = 0; column < count; ++column) to[column] = word(from + column * column_stride, stride);
      }
    }
  }

 private:
  // The last two are MatMulBnb4's, whose blocks run on from one column to the next.
  enum class Layout { Packed, Rows, Columns, Fp4, Nf4 };

  // Whether each code is an element of its own.
  bool has_elements() const { return layout_ == Layout::Rows || layout_ == Layout::Columns; }

  // The codes that fill 32 bits.
  std::uint32_t word(const std::uint8_t* codes, int64_t stride) const {
    std::uint32_t result = 0;
    if (!has_elements()) {
      std::memcpy(&result, codes, sizeof(result));
      return layout_ == Layout::Packed ? result : (result & 0x0F0F0F0FU) << 4U | (result >> 4U & 0x0F0F0F0FU);
    }
    for (int64_t bit = 0; bit < 32; bit += bits_, codes += stride) {
      result |= ((*codes + offset_) & (2 * middle_ - 1)) << bit;
    }
    return result;
  }

  // The scales or the zero points that some columns have at a depth.
  void copy_row(const TensorView& values, int64_t first_column, int64_t count, int64_t depth, void* to) const {
    const int64_t block = depth / block_size_;
    const bool is_single = values.size() == 1;
    for (int64_t column = first_column; column < first_column + count; ++column) {
      const int64_t index = is_single                 ? 0
                            : layout_ == Layout::Rows ? block * columns_ + column
                            : layout_ >= Layout::Fp4  ? (column * depth_ + depth) / block_size_
                                                      : column * blocks_ + block;
      const auto copy = [&](int64_t size) {
        std::memcpy(static_cast<std::byte*>(to) + (column - first_column) * size, values.bytes() + index * size,
                    static_cast<size_t>(size));
      };
      values.dtype == DType::Float32 ? copy(4) : copy(2);
    }
  }

  Tensor unpacked_zero_points(const EdgePtr& edge) const {
    if (!edge) return Tensor::scalar(static_cast<float>(has_elements() ? offset_ : middle_));
    const Tensor stored = edge->weight().load();
    if (layout_ != Layout::Packed || stored.dtype() != DType::UInt8) {
      Tensor points = converted(stored, DType::Float32);
      for (float& point : TensorView(points).span<float>()) point += static_cast<float>(offset_);
      return points;
    }
    // They are packed as the weights are, with each column starting on a byte.
    Tensor points = allocate_tensor(DType::Float32, {columns_, blocks_});
    float* to = points.data<float>();
    for (int64_t column = 0; column < columns_; ++column) {
      const std::uint8_t* bytes = stored.data<std::uint8_t>() + column * ceil_divide(blocks_ * bits_, 8);
      for (int64_t bit = 0; bit < blocks_ * bits_; bit += bits_)
        *to++ = static_cast<float>((bytes[bit / 8] >> (bit % 8)) & (2 * middle_ - 1));
    }
    return points;
  }

  Layout layout_;
  int64_t depth_;
  int64_t columns_;
  int64_t bits_;
  int64_t block_size_;
  int64_t blocks_;  // in a column
  unsigned middle_;
  unsigned offset_;  // makes a signed code unsigned
  Tensor scales_;
  std::optional<Tensor> zero_points_;
};

}  // namespace

BlockWeights::BlockWeights(const LayerSpec& spec, const Lowering& lowering) {
  const Source source(spec);
  BlockMatrix& matrix = *this;
  matrix = source.layout(lowering.machine.gemm.panel_width);
  const int64_t panels = ceil_divide(columns, panel_width);
  const std::string form =
      format_text("{} bits, {} x {} in {}, blocks of {}", bits, depth, columns,
                  spec.attributes.get<std::string>("layout"), spec.attributes.get<int64_t>("block_size"));
  const auto pack = [&](std::uint32_t* packed) {
    const TensorView codes = lowering.reader.whole(spec.weights->weight());
    lowering.workers.for_ranges(panels, static_cast<double>(panel_size()), [&](int64_t first, int64_t last, int) {
      for (int64_t panel = first; panel < last; ++panel)
        source.pack_panel(codes, matrix, panel * panel_width, packed + panel * panel_size());
    });
  };
  memory = find_or_pack<std::uint32_t>(lowering, {spec.weights, spec.scales, spec.zero_points}, form,
                                       panels * panel_size(), pack);
  data = memory.get();
}

}  // namespace ferrule::cpu
