// The weights of an integer product, and the numbers that go with each of their columns.
#pragma once

#include "cpu/steps/step.h"
#include "kernels/integer.h"
#include "kernels/integer_depthwise.h"
#include "ops/window.h"

namespace ferrule::cpu {

constexpr int64_t kWidestBytePanel = 64;

// Weights as a model has them. A matrix is a convolution with a window of one pixel.
struct FilterShape {
  int64_t columns = 0;
  int64_t channels = 0;  // of one group
  bool has_columns_first = true;
  int64_t groups = 1;
  int64_t lines = 1;  // of the window
  int64_t taps = 1;   // along a line
  bool is_dilated = false;

  static FilterShape of_convolution(const Shape& weights, const Attributes& attributes);
};

// A number for each column, or one for all, or none.
template <class T>
struct PerColumn {
  const T* values = nullptr;
  int64_t step = 0;

  PerColumn() = default;
  PerColumn(const T* first, int64_t stride) : values(first), step(stride) {}
  explicit PerColumn(const TensorView* list)
      : values(list != nullptr ? static_cast<const T*>(list->memory) : nullptr),
        step(list != nullptr && list->size() > 1 ? 1 : 0) {}

  T at(int64_t column, T fallback = 0) const { return values != nullptr ? values[column * step] : fallback; }
};

// The arrays of a kernels::SumTarget, in memory that someone else owns.
class ColumnTerms {
 public:
  static int64_t bytes_for(int64_t columns) { return 16 * padded(columns); }

  ColumnTerms(std::byte* memory, int64_t count);

  // Those of the weights, moved to where the packed, signed weights have them.
  void set_zero_points(PerColumn<std::uint8_t> stored, bool is_signed) const;
  bool are_centred() const;
  // `zero_point` is the input's, less the kernel's shift.
  void set_offsets(const std::int32_t* sums, int zero_point, PerColumn<std::int32_t> bias = {}) const;
  // As the plain kernels combine the scales.
  void set_factors(PerColumn<float> scales, float input_scale, float output_scale) const;
  void set_biases(PerColumn<float> bias) const;
  // Points the target at them.
  void lend_to(kernels::SumTarget& target, bool with_zero_points) const;

  int64_t columns;
  std::int32_t* zero_points;
  std::int32_t* offsets;
  float* factors;
  float* biases;

 private:
  static int64_t padded(int64_t columns) { return round_up(columns, 16) + kernels::kColumnSlack; }
};

// How such weights are packed for this machine. It holds none of them.
class ByteWeights {
 public:
  // `is_centred` promises that their zero points, as signed bytes, are all 0.
  ByteWeights(const Machine& machine, const FilterShape& shape, bool is_centred);

  // Null unless each channel has one filter of its own.
  const kernels::IntegerDepthwiseKernels* depthwise() const { return depthwise_; }
  int64_t bands() const { return ceil_divide(shape_.lines, depthwise_->band_lines); }
  int input_shift() const { return depthwise_ != nullptr ? depthwise_->input_shift : layout_.input_shift; }

  int64_t columns() const { return shape_.columns; }
  // Groups too narrow for a vector are joined, with zeros between them. These count the joined ones.
  int64_t groups() const { return shape_.groups / joined_; }
  int64_t group_columns() const { return shape_.columns / groups(); }
  int64_t group_channels() const { return shape_.channels * joined_; }
  // So many taps lie side by side in a channels-last image, and make one run.
  int64_t taps_in_run() const { return groups() == 1 && !shape_.is_dilated ? shape_.taps : 1; }
  int64_t run() const { return taps_in_run() * group_channels(); }
  int64_t depth() const { return depth_; }

  // Says all that the packed bytes depend on, but for the weights and their zero points.
  std::string form() const;
  int64_t packed_bytes() const;
  int64_t scratch_bytes() const;
  // `scratch` has scratch_bytes for each worker.
  void pack(const std::uint8_t* source, bool is_signed, const std::int32_t* zero_points, std::byte* packed,
            std::byte* scratch, Workers& workers) const;

  // Of each column's weights, less their zero point.
  static const std::int32_t* sums_in(const std::byte* packed) { return reinterpret_cast<const std::int32_t*>(packed); }
  // Where the weights of a group start. For a depthwise layer, those of group 0 are all.
  int64_t offset_of(int64_t group, int64_t column = 0) const;

 private:
  struct Source;

  int64_t padded_columns() const { return round_up(group_columns(), layout_.column_multiple); }
  void pack_depthwise(const Source& source) const;
  void pack_panels(const Source& source, int64_t first, int64_t last, std::uint8_t* scratch) const;
  void interleave_rows(const Source& source, int64_t first_column, int64_t last_column) const;
  void lay_out_filter(const Source& source, int64_t column, std::uint8_t* to) const;

  const Machine* machine_;
  const kernels::ByteKernels* bytes_;
  kernels::ByteLayout layout_;
  FilterShape shape_;
  const kernels::IntegerDepthwiseKernels* depthwise_ = nullptr;
  int64_t joined_ = 1;
  int64_t depth_ = 0;
};

// Constant weights, packed into the process's store.
std::shared_ptr<const std::byte> pack_constant(const Lowering& lowering, const ByteWeights& layout,
                                               const EdgePtr& weights, const EdgePtr& zero_points,
                                               const ColumnTerms& terms);

// The bytes of a constant, or of none.
PerColumn<std::uint8_t> constant_zero_points(const EdgePtr& edge);

}  // namespace ferrule::cpu
