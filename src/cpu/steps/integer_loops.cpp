#include "cpu/steps/integer_loops.h"

#include "kernels/products.h"
#include "kernels/rows.h"

namespace ferrule::cpu {
namespace {

// So many columns are activated or transposed at a time, while they are in the cache.
constexpr int64_t kChunkColumns = 128;

int64_t span_of(const WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

}  // namespace

IntegerLoops::IntegerLoops(const Machine& machine, const Geometry& geometry, const ByteWeights& weights,
                           InputForm input, bool gives_channels_first, int workers, ScratchLayout scratch)
    : machine_(machine),
      weights_(weights),
      image_(machine, geometry, input,
             {.padding = weights.depthwise() == nullptr,
              .slack = weights.depthwise() == nullptr && weights.run() % kernels::kByteGroup != 0},
             scratch),
      image_pixels_(geometry.output_pixels() / geometry.images),
      transposes_(gives_channels_first && image_pixels_ > 1 && weights.columns() > 1) {
  weights.depthwise() != nullptr ? plan_depthwise(workers, scratch) : plan_product(workers, scratch);
  const int64_t columns = weights.depthwise() != nullptr ? weights.columns() : kChunkColumns;
  untransposed_ = scratch.add(transposes_ ? block_rows_ * columns : 0, workers);
}

void IntegerLoops::plan_product(int workers, ScratchLayout scratch) {
  const auto& [images, channels, depth, height, width] = image_.geometry();
  for (int64_t z = 0; z < depth.kernel; ++z) {
    for (int64_t y = 0; y < height.kernel; ++y) {
      const int64_t line = (z * depth.dilation * height.input + y * height.dilation) * width.input;
      for (int64_t x = 0; x < width.kernel; x += weights_.taps_in_run()) {
        runs_.push_back((line + x * width.dilation) * channels);
      }
    }
  }
  const kernels::ByteLayout& layout = machine_.integer->layout;
  const int64_t rows = image_.geometry().output_pixels();
  // The depth is not cut into blocks, so it decides how many rows fit the second-level cache.
  const int64_t fitting = block_cache_bytes() / 2 / std::max<int64_t>(weights_.depth(), 1);
  row_blocks_ = ceil_divide(rows, std::clamp<int64_t>(fitting, 24, 256));
  // About 10 microseconds of work. Few rows take as long as a full tile does, since they wait for the weights.
  constexpr double kLeastShared = 3e6;
  const double cost =
      static_cast<double>(std::max(rows, layout.tile_rows)) * static_cast<double>(weights_.packed_bytes());
  is_parallel_ = workers > 1 && (cost >= kLeastShared || Workers::always_split);
  if (is_parallel_) {
    // Cutting rows makes each thread read all the weights, and cutting columns all the rows: the smaller is repeated.
    const int64_t wanted = 2 * int64_t{workers};
    const int64_t unit = std::max(layout.panel_width, layout.column_multiple);
    const int64_t parts = weights_.groups() > 1 ? weights_.groups() : ceil_divide(weights_.columns(), unit);
    if (rows < weights_.columns()) column_blocks_ = std::min(ceil_divide(wanted, row_blocks_), parts);
    if (column_blocks_ == 1) row_blocks_ = round_up(std::max(row_blocks_, wanted), workers);
  }
  block_rows_ = round_up(ceil_divide(rows, row_blocks_), layout.tile_rows);
  row_blocks_ = ceil_divide(rows, block_rows_);
  starts_ = scratch.add<int64_t>(block_rows_, workers);
  row_sums_ = scratch.add<std::int32_t>(block_rows_, workers);
  workspace_ = scratch.add<std::byte>(machine_.integer->scratch_bytes(block_rows_, weights_.depth()), workers);
}

void IntegerLoops::plan_depthwise(int workers, ScratchLayout scratch) {
  const Geometry& geometry = image_.geometry();
  const int64_t pixel_bytes = checked_multiply(4 * weights_.bands(), geometry.channels);
  // The interleaved pixels of a block stay in the first-level cache, unless that leaves too few.
  const int64_t fitting = (int64_t{24} << 10) / pixel_bytes / geometry.width.stride;
  block_rows_ = std::min(std::max<int64_t>(fitting / 16 * 16, 16), geometry.width.output);
  column_blocks_ = ceil_divide(geometry.width.output, block_rows_);
  const int64_t span = span_of(geometry.width, block_rows_);
  workspace_ =
      scratch.add<std::byte>(checked_add(checked_multiply(span, pixel_bytes), 4 * kernels::kColumnSlack), workers);
  padding_ = scratch.add<std::uint8_t>(span * geometry.channels, workers);
}

void IntegerLoops::run(const IntegerOperands& operands, Workers& workers, std::byte* scratch) const {
  const std::uint8_t* image = image_.read(operands.input, operands.scale, workers, scratch);
  if (weights_.depthwise() != nullptr) {
    const Geometry& geometry = image_.geometry();
    const double cost = static_cast<double>(block_rows_) * static_cast<double>(weights_.packed_bytes()) / 32;
    return workers.for_ranges(
        geometry.output_pixels() / geometry.width.output * column_blocks_, cost,
        [&](int64_t first, int64_t last, int worker) { convolve({operands, image, scratch, worker}, first, last); });
  }
  const auto run_task = [&](int64_t index, int worker) {
    multiply({operands, image, scratch, worker}, index % row_blocks_, index / row_blocks_);
  };
  if (is_parallel_) return workers.run(row_blocks_ * column_blocks_, run_task);
  for (int64_t index = 0; index < row_blocks_; ++index) run_task(index, 0);
}

void IntegerLoops::find_starts(int64_t first_row, std::span<int64_t> starts) const {
  const Geometry& geometry = image_.geometry();
  const int64_t step = geometry.width.stride * geometry.channels;
  for (auto next = starts.begin(); next != starts.end();) {
    const Geometry::Place place = geometry.place_of(first_row + (next - starts.begin()));
    const int64_t line = geometry.line_under(place, 0, 0) * geometry.channels;
    const int64_t end = std::min(geometry.width.output, place.x + (starts.end() - next));
    for (int64_t x = place.x; x < end; ++x) *next++ = line + x * step;
  }
}

void IntegerLoops::multiply(const Task& task, int64_t row_block, int64_t column_block) const {
  const kernels::IntegerKernels& kernels = *machine_.integer;
  const int64_t first_row = row_block * block_rows_;
  const int64_t rows = std::min(block_rows_, image_.geometry().output_pixels() - first_row);
  const std::span starts(starts_.in(task.scratch, task.worker), static_cast<size_t>(rows));
  find_starts(first_row, starts);

  // A task has some of the groups, or some of the only group's columns.
  const int64_t groups = weights_.groups();
  const int64_t columns = weights_.group_columns();
  const int64_t unit = std::max(kernels.layout.panel_width, kernels.layout.column_multiple);
  const auto group_at = [&](int64_t edge) {
    return groups > 1 ? groups * (column_block + edge) / column_blocks_ : edge;
  };
  const auto column_at = [&](int64_t edge) {
    if (groups > 1) return edge * columns;
    return std::min(columns, ceil_divide(columns, unit) * (column_block + edge) / column_blocks_ * unit);
  };
  const int64_t last = column_at(1);
  const int64_t chunk = transposes_ || task.operands.activation != nullptr ? kChunkColumns : columns;
  std::byte* workspace = workspace_.in(task.scratch, task.worker);
  std::int32_t* row_sums = row_sums_.in(task.scratch, task.worker);
  for (int64_t group = group_at(0); group < group_at(1); ++group) {
    const kernels::ByteRows a{task.image + group * weights_.group_channels(), starts, runs_, weights_.run()};
    if (task.operands.target.zero_points != nullptr) kernels.sum_rows(a, weights_.input_shift(), row_sums);
    kernels.prepare(a, weights_.depth(), workspace);
    for (int64_t column = column_at(0); column < last; column += chunk) {
      const Block block{first_row, rows, group * columns + column, std::min(chunk, last - column)};
      const std::byte* panels = task.operands.packed + weights_.offset_of(group, column);
      deliver(task, block, [&](const kernels::SumTarget& target) {
        kernels::IntegerProduct product{
            a, reinterpret_cast<const std::int8_t*>(panels), weights_.depth(), block.columns, target, workspace};
        product.target.row_sums = row_sums;
        kernels.multiply(product);
      });
    }
  }
}

void IntegerLoops::convolve(const Task& task, int64_t first, int64_t last) const {
  const kernels::IntegerDepthwiseKernels& kernels = *weights_.depthwise();
  const Geometry& geometry = image_.geometry();
  const auto& [images, channels, depth, height, width] = geometry;
  auto* lanes = reinterpret_cast<std::uint32_t*>(workspace_.in(task.scratch, task.worker));
  std::uint8_t* padding = padding_.in(task.scratch, task.worker);
  std::fill_n(padding, span_of(width, block_rows_) * channels,
              static_cast<std::uint8_t>(task.operands.scale.zero_point));
  const std::array<const std::uint8_t*, 4> outside{padding, padding, padding, padding};
  const auto* weights = reinterpret_cast<const std::uint32_t*>(task.operands.packed + weights_.offset_of(0));
  const int64_t bands = weights_.bands();
  for (int64_t index = first; index < last; ++index) {
    const int64_t pixel = index / column_blocks_ * width.output + index % column_blocks_ * block_rows_;
    const Geometry::Place place = geometry.place_of(pixel);
    const int64_t pixels = std::min(block_rows_, width.output - place.x);
    const int64_t span = span_of(width, pixels);
    const int64_t start = width.position(place.x, 0);
    const int64_t left = std::clamp<int64_t>(-start, 0, span);
    const int64_t right = std::clamp(width.input - start, left, span);
    int64_t tap_z = 0;
    int64_t tap_y = 0;
    for (int64_t band = 0; band < bands; ++band) {
      std::array<const std::uint8_t*, 4> lines = outside;
      for (size_t i = 0; std::cmp_less(i, kernels.band_lines) && tap_z < depth.kernel; ++i) {
        const int64_t line = geometry.line_under(place, tap_z, tap_y);
        if (line >= 0 && left < right) lines[i] = task.image + (line + start + left) * channels;
        if (++tap_y < height.kernel) continue;
        tap_y = 0;
        ++tap_z;
      }
      std::uint32_t* to = lanes + band * span * channels;
      if (left > 0) kernels.interleave(outside.data(), left * channels, to);
      kernels.interleave(lines.data(), (right - left) * channels, to + left * channels);
      if (right < span) kernels.interleave(outside.data(), (span - right) * channels, to + right * channels);
    }
    deliver(task, {pixel, pixels, 0, channels}, [&](kernels::SumTarget target) {
      // These weights are packed less their zero points.
      target.zero_points = nullptr;
      kernels.convolve({lanes, bands, span * channels, width.kernel, width.dilation * channels, pixels,
                        width.stride * channels, channels, weights},
                       target);
    });
  }
}

void IntegerLoops::deliver(const Task& task, const Block& block,
                           FunctionRef<void(const kernels::SumTarget&)> compute) const {
  const IntegerOperands& operands = task.operands;
  kernels::SumTarget target = operands.target;
  target.stride = weights_.columns();
  target = target.at(block.first_row, block.first_column);
  if (transposes_) {
    target.data = untransposed_.in(task.scratch, task.worker);
    target.stride = block.columns;
  }
  compute(target);
  const kernels::Epilogue epilogue{.activation = operands.activation, .parameters = operands.parameters};
  epilogue.activate({static_cast<float*>(target.data), target.stride, block.rows, block.columns});
  for (int64_t row = 0, rows = 0; transposes_ && row < block.rows; row += rows) {
    const int64_t image = (block.first_row + row) / image_pixels_;
    const int64_t pixel = (block.first_row + row) % image_pixels_;
    rows = std::min(block.rows - row, image_pixels_ - pixel);
    const int64_t offset = (image * weights_.columns() + block.first_column) * image_pixels_ + pixel;
    if (target.kind == kernels::SumKind::Byte) {
      kernels::byte_kernels(machine_.isa)
          .transpose(static_cast<const std::uint8_t*>(target.data) + row * target.stride, target.stride, rows,
                     block.columns, static_cast<std::uint8_t*>(operands.target.data) + offset, image_pixels_);
    } else {
      machine_.rows.transpose(static_cast<const float*>(target.data) + row * target.stride, target.stride, rows,
                              block.columns, static_cast<float*>(operands.target.data) + offset, image_pixels_);
    }
  }
}

std::string integer_step_name(const Machine& machine, const ByteWeights* weights, bool convolves,
                              std::string_view rest) {
  if (weights != nullptr && weights->depthwise() != nullptr) return format_text("int8 depthwise{}", rest);
  return format_text("int8 {}{} ({})", convolves ? "conv" : "matmul", rest,
                     kernels::fastest_product_kernel(machine.features, kernels::Operands::Bytes).name());
}

}  // namespace ferrule::cpu
