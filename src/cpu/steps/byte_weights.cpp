#include "cpu/steps/byte_weights.h"

#include <array>

#include "cpu/packing.h"
#include "kernels/rows.h"

namespace ferrule::cpu {
namespace {

using kernels::kByteGroup;

// Sums wrap around, as the plain kernels' do.
std::int32_t less_product(std::int32_t value, int64_t a, int64_t b) {
  return static_cast<std::int32_t>(static_cast<std::uint32_t>(value) -
                                   static_cast<std::uint32_t>(a) * static_cast<std::uint32_t>(b));
}

}  // namespace

FilterShape FilterShape::of_convolution(const Shape& weights, const Attributes& attributes) {
  const size_t last = weights.rank() - 1;
  int64_t lines = 1;
  for (size_t axis = 2; axis < last; ++axis) lines = checked_multiply(lines, weights[axis]);
  const Ints dilations = attributes.integers("dilations");
  return {.columns = weights[0],
          .channels = weights[1],
          .groups = attributes.get<int64_t>("group"),
          .lines = lines,
          .taps = weights[last],
          .is_dilated = !dilations.empty() && dilations.back() > 1};
}

ColumnTerms::ColumnTerms(std::byte* memory, int64_t count)
    : columns(count),
      zero_points(reinterpret_cast<std::int32_t*>(memory)),
      offsets(zero_points + padded(count)),
      factors(reinterpret_cast<float*>(offsets + padded(count))),
      biases(factors + padded(count)) {}

void ColumnTerms::set_zero_points(PerColumn<std::uint8_t> stored, bool is_signed) const {
  const int flip = is_signed ? 0 : 128;
  for (int64_t i = 0; i < columns; ++i) zero_points[i] = ((stored.at(i) ^ flip) ^ 128) - 128;
}

bool ColumnTerms::are_centred() const {
  return std::all_of(zero_points, zero_points + columns, [](std::int32_t point) { return point == 0; });
}

void ColumnTerms::set_offsets(const std::int32_t* sums, int zero_point, PerColumn<std::int32_t> bias) const {
  for (int64_t i = 0, count = columns; i < count; ++i) offsets[i] = less_product(bias.at(i), zero_point, sums[i]);
}

// Subnormal numbers left in the slack would be slow.
void ColumnTerms::set_factors(PerColumn<float> scales, float input_scale, float output_scale) const {
  for (int64_t i = 0, count = columns; i < count; ++i) factors[i] = input_scale * scales.at(i, 1) / output_scale;
  std::fill(factors + columns, factors + padded(columns), 0.0F);
}

void ColumnTerms::set_biases(PerColumn<float> bias) const {
  // Adding this zero changes nothing, not even the sign of another.
  for (int64_t i = 0, count = columns; i < count; ++i) biases[i] = bias.at(i, -0.0F);
  std::fill(biases + columns, biases + padded(columns), 0.0F);
}

void ColumnTerms::lend_to(kernels::SumTarget& target, bool with_zero_points) const {
  target.offsets = offsets;
  target.zero_points = with_zero_points ? zero_points : nullptr;
  target.factors = factors;
  target.biases = biases;
}

struct ByteWeights::Source {
  const std::uint8_t* data;
  std::uint8_t flip;  // makes them signed
  const std::int32_t* zero_points;
  std::byte* packed;

  std::int32_t* sums() const { return reinterpret_cast<std::int32_t*>(packed); }
};

ByteWeights::ByteWeights(const Machine& machine, const FilterShape& shape, bool is_centred)
    : machine_(&machine), bytes_(&kernels::byte_kernels(machine.isa)), layout_(machine.integer->layout), shape_(shape) {
  if (shape.groups > 1 && shape.channels == 1 && shape.columns == shape.groups) {
    depthwise_ = &kernels::integer_depthwise_kernels(machine.features, is_centred);
    return;
  }
  const int64_t most = layout_.column_multiple / (shape.columns / shape.groups);
  for (int64_t count = 2; count <= most; ++count) {
    if (shape.groups % count == 0) joined_ = count;
  }
  const int64_t runs = checked_multiply(shape.lines, shape.taps / taps_in_run());
  depth_ = round_up(checked_multiply(runs, round_up(run(), kByteGroup)), layout_.depth_multiple);
}

std::string ByteWeights::form() const {
  return format_text("int8 {} {} {} {} {} {} {}", shape_.has_columns_first, shape_.groups, shape_.is_dilated,
                     depthwise_ != nullptr ? depthwise_->band_lines : 0, layout_.panel_width, layout_.column_multiple,
                     layout_.depth_multiple);
}

int64_t ByteWeights::offset_of(int64_t group, int64_t column) const {
  return round_up(shape_.columns * 4, kAlignment) + checked_multiply(group * padded_columns() + column, depth_);
}

int64_t ByteWeights::packed_bytes() const {
  if (depthwise_ == nullptr) return offset_of(groups());
  return offset_of(0) + 4 * (bands() * shape_.taps * shape_.columns + kernels::kColumnSlack);
}

int64_t ByteWeights::scratch_bytes() const {
  return shape_.has_columns_first ? round_up(layout_.panel_width * depth_, kAlignment) : 0;
}

void ByteWeights::pack(const std::uint8_t* source, bool is_signed, const std::int32_t* zero_points, std::byte* packed,
                       std::byte* scratch, Workers& workers) const {
  const Source from{source, static_cast<std::uint8_t>(is_signed ? 0 : 128), zero_points, packed};
  if (depthwise_ != nullptr) return pack_depthwise(from);
  const int64_t panels = groups() * ceil_divide(padded_columns(), layout_.panel_width);
  workers.for_ranges(
      panels, static_cast<double>(depth_ * layout_.panel_width) / 4, [&](int64_t first, int64_t last, int worker) {
        pack_panels(from, first, last, reinterpret_cast<std::uint8_t*>(scratch + worker * scratch_bytes()));
      });
}

void ByteWeights::pack_depthwise(const Source& source) const {
  const int64_t channels = shape_.columns;
  const int64_t band_lines = depthwise_->band_lines;
  const int64_t bits = 32 / band_lines;
  auto* lanes = reinterpret_cast<std::uint32_t*>(source.packed + offset_of(0));
  std::fill_n(lanes, bands() * shape_.taps * channels, 0);
  std::fill_n(source.sums(), channels, 0);
  const int64_t size = shape_.lines * shape_.taps;
  for (int64_t place = 0; place < size; ++place) {
    const int64_t line = place / shape_.taps;
    std::uint32_t* to = lanes + (line / band_lines * shape_.taps + place % shape_.taps) * channels;
    const int64_t shift = line % band_lines * bits;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int weight = (source.data[channel * size + place] ^ source.flip ^ 128) - 128 - source.zero_points[channel];
      to[channel] |= (static_cast<std::uint32_t>(weight) & ((1U << bits) - 1)) << shift;
      source.sums()[channel] = less_product(source.sums()[channel], -1, weight);
    }
  }
}

void ByteWeights::pack_panels(const Source& source, int64_t first, int64_t last, std::uint8_t* scratch) const {
  const int64_t panel_width = layout_.panel_width;
  const int64_t panels = ceil_divide(padded_columns(), panel_width);
  // A few panels at a time stay in the cache, and still read long pieces of each row.
  constexpr int64_t kTogether = 4;
  for (int64_t index = first; index < last; ++index) {
    const int64_t group = index / panels;
    const int64_t column = index % panels * panel_width;
    const int64_t width = std::min(panel_width, padded_columns() - column);
    const int64_t count = std::min(width, group_columns() - column);
    const int64_t filter = group * group_columns() + column;
    std::byte* panel = source.packed + offset_of(group, column);
    if (shape_.has_columns_first) {
      std::fill_n(scratch, width * depth_, source.flip);
      for (int64_t i = 0; i < count; ++i) lay_out_filter(source, filter + i, scratch + i * depth_);
      bytes_->copy(scratch, width * depth_, source.flip, scratch);
      const int64_t steps = depth_ / kByteGroup;
      machine_->rows.transpose(reinterpret_cast<const float*>(scratch), steps, width, steps,
                               reinterpret_cast<float*>(panel), width);
    } else if ((index - first) % kTogether == 0) {
      interleave_rows(source, column, std::min(std::min(index + kTogether, last) * panel_width, padded_columns()));
    }
    std::array<std::int32_t, kWidestBytePanel> sums{};
    machine_->integer->finish_panel(reinterpret_cast<std::int8_t*>(panel), width, depth_, sums.data());
    const int64_t size = shape_.lines * shape_.taps * group_channels();
    for (int64_t i = 0; i < count; ++i) {
      source.sums()[filter + i] = less_product(sums[static_cast<size_t>(i)], size, source.zero_points[filter + i]);
    }
  }
}

void ByteWeights::interleave_rows(const Source& source, int64_t first_column, int64_t last_column) const {
  // Rows of the padding.
  std::array<std::uint8_t, kWidestBytePanel> zeros{};
  zeros.fill(source.flip);
  auto* panels = reinterpret_cast<std::uint8_t*>(source.packed + offset_of(0));
  for (int64_t k = 0; k < depth_; k += kByteGroup) {
    for (int64_t column = first_column; column < last_column; column += layout_.panel_width) {
      const int64_t width = std::min(layout_.panel_width, last_column - column);
      const int64_t count = std::clamp<int64_t>(shape_.columns - column, 0, width);
      std::array<const std::uint8_t*, kByteGroup> lines{};
      for (int64_t i = 0; i < kByteGroup; ++i) {
        const bool is_real = k + i < shape_.channels && count > 0;
        lines[static_cast<size_t>(i)] = is_real ? source.data + (k + i) * shape_.columns + column : zeros.data();
      }
      std::uint8_t* to = panels + column * depth_ + k * width;
      bytes_->interleave(lines.data(), count, source.flip, to);
      if (count < width) std::fill(to + count * kByteGroup, to + width * kByteGroup, 0);
    }
  }
}

// ONNX has a filter's taps innermost, and the product wants its channels there.
void ByteWeights::lay_out_filter(const Source& source, int64_t column, std::uint8_t* to) const {
  const int64_t size = shape_.lines * shape_.taps;
  const int64_t padded_run = round_up(run(), kByteGroup);
  const std::uint8_t* from = source.data + column * shape_.channels * size;
  const int64_t member = column / (shape_.columns / shape_.groups) % joined_;
  const int64_t runs = size / taps_in_run();
  for (int64_t index = 0; joined_ > 1 && index < runs; ++index) {
    std::fill_n(to + index * padded_run, run(), static_cast<std::uint8_t>(source.zero_points[column] ^ source.flip));
  }
  to += member * shape_.channels;
  if (padded_run == run() || taps_in_run() == 1) {
    return bytes_->transpose(from, size, shape_.channels, size, to, padded_run / taps_in_run());
  }
  for (int64_t index = 0; index < runs; ++index) {
    bytes_->transpose(from + index * taps_in_run(), size, shape_.channels, taps_in_run(), to + index * padded_run,
                      group_channels());
  }
}

std::shared_ptr<const std::byte> pack_constant(const Lowering& lowering, const ByteWeights& layout,
                                               const EdgePtr& weights, const EdgePtr& zero_points,
                                               const ColumnTerms& terms) {
  return find_or_pack<std::byte>(
      lowering, {weights, zero_points}, layout.form(), layout.packed_bytes(), [&](std::byte* packed) {
        const std::shared_ptr<void> scratch =
            allocate_buffer(static_cast<size_t>(layout.scratch_bytes() * lowering.workers.count()));
        layout.pack(static_cast<const std::uint8_t*>(lowering.reader.whole(weights->weight()).memory),
                    weights->fact.dtype == DType::Int8, terms.zero_points, packed,
                    static_cast<std::byte*>(scratch.get()), lowering.workers);
      });
}

PerColumn<std::uint8_t> constant_zero_points(const EdgePtr& edge) {
  if (!edge) return {};
  const TensorView values = *edge->constant();
  return PerColumn<std::uint8_t>(&values);
}

}  // namespace ferrule::cpu
