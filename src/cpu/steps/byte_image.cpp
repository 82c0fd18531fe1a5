#include "cpu/steps/byte_image.h"

#include "kernels/integer.h"

namespace ferrule::cpu {
namespace {

int64_t reach_of(const WindowAxis& axis) {
  return axis.position(axis.output - 1, axis.kernel - 1) + axis.pad_begin + 1;
}

bool has_padding(const WindowAxis& axis) {
  return axis.pad_begin > 0 || reach_of(axis) > axis.input;
}

// With a huge padding and a huge stride or dilation, most of a padded image would never be read. The copy then holds
// just the taps of each window, one window after another.
bool is_sparse(const WindowAxis& axis) {
  return reach_of(axis) - 2 * axis.input > checked_multiply(axis.output, axis.kernel);
}

WindowAxis padded(const WindowAxis& axis) {
  if (is_sparse(axis)) return {axis.output * axis.kernel, axis.output, axis.kernel, axis.kernel};
  return {reach_of(axis), axis.output, axis.kernel, axis.stride, axis.dilation};
}

// Where an element of the padded axis comes from, or -1.
int64_t origin_of(const WindowAxis& axis, int64_t index) {
  const int64_t at = is_sparse(axis) ? axis.position(index / axis.kernel, index % axis.kernel) : index - axis.pad_begin;
  return at >= 0 && at < axis.input ? at : -1;
}

int64_t pixels_of(const Geometry& geometry) {
  return checked_multiply(checked_multiply(geometry.depth.input, geometry.height.input), geometry.width.input);
}

}  // namespace

Geometry geometry_of(const Window& window, const Shape& input, bool has_channels_first, const Ints& kernel) {
  Ints sizes = input.to_vector();
  if (has_channels_first) std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
  return {window, sizes, kernel};
}

Geometry geometry_of_rows(int64_t rows, int64_t depth) {
  return {Shape{1, rows, depth}, std::array{WindowAxis{.input = rows, .output = rows}}};
}

ByteImage::ByteImage(const Machine& machine, const Geometry& geometry, InputForm form, Needs needs,
                     ScratchLayout scratch)
    : kernels_(kernels::byte_kernels(machine.isa)),
      source_(geometry),
      geometry_(geometry),
      is_float_(form.dtype == DType::Float32),
      pixels_(pixels_of(geometry)),
      size_(checked_multiply(checked_multiply(geometry.channels, pixels_), geometry.images)) {
  const auto add = [&](int64_t size) { return scratch.add<std::uint8_t>(checked_add(size, kernels::kByteGroup)); };
  if (std::ranges::any_of(std::array{geometry.depth, geometry.height, geometry.width},
                          needs.padding ? has_padding : is_sparse)) {
    for (WindowAxis* axis : {&geometry_.depth, &geometry_.height, &geometry_.width}) *axis = padded(*axis);
    padded_ = add(checked_multiply(checked_multiply(geometry.channels, pixels_of(geometry_)), geometry.images));
  }
  if (form.has_channels_first && pixels_ > 1 && geometry.channels > 1) transposed_ = add(size_);
  const bool lacks_slack = (needs.slack || size_ == 0) && !padded_ && !transposed_;
  if (form.dtype != DType::UInt8 || lacks_slack) converted_ = add(size_);
}

const std::uint8_t* ByteImage::read(const void* input, kernels::ByteScale scale, Workers& workers,
                                    std::byte* scratch) const {
  const auto* image = static_cast<const std::uint8_t*>(input);
  if (converted_) {
    std::uint8_t* to = converted_->in(scratch);
    workers.for_ranges(size_, is_float_ ? 0.25 : 0.05, [&](int64_t first, int64_t last, int /*worker*/) {
      if (!is_float_) return kernels_.copy(image + first, last - first, scale.flip(), to + first);
      kernels_.quantize(static_cast<const float*>(input) + first, last - first, {scale.scale, scale.zero_point},
                        to + first);
    });
    image = to;
  }
  if (transposed_) {
    transpose_images(kernels_, image, source_.images, source_.channels, pixels_, transposed_->in(scratch), workers);
    image = transposed_->in(scratch);
  }
  if (!padded_) return image;
  pad(image, static_cast<std::uint8_t>(scale.zero_point), padded_->in(scratch), workers);
  return padded_->in(scratch);
}

void transpose_images(const kernels::ByteKernels& kernels, const std::uint8_t* from, int64_t images, int64_t rows,
                      int64_t columns, std::uint8_t* to, Workers& workers) {
  // The longer side is cut into blocks that stay in the first-level cache. The last takes what is left over.
  const int64_t longer = std::max(rows, columns);
  const int64_t shorter = std::min(rows, columns);
  const int64_t length = std::max<int64_t>(64, 16384 / shorter / 64 * 64);
  const int64_t blocks = std::max<int64_t>(longer / length, 1);
  const auto run = [&](int64_t first, int64_t last, int /*worker*/) {
    for (int64_t index = first; index < last; ++index) {
      const int64_t start = index / blocks * rows * columns;
      const int64_t at = index % blocks * length;
      const int64_t count = index % blocks + 1 < blocks ? length : longer - at;
      if (rows < columns) {
        kernels.transpose(from + start + at, columns, rows, count, to + start + at * rows, rows);
      } else {
        kernels.transpose(from + start + at * columns, columns, count, columns, to + start + at, rows);
      }
    }
  };
  workers.for_ranges(images * blocks, static_cast<double>(length * shorter) / 8, run);
}

void ByteImage::pad(const std::uint8_t* from, std::uint8_t padding, std::uint8_t* to, Workers& workers) const {
  const int64_t channels = source_.channels;
  const WindowAxis& width = source_.width;
  const int64_t columns = geometry_.width.input;
  const int64_t rows = geometry_.height.input;
  const int64_t planes = geometry_.depth.input;
  const int64_t left = std::min(width.pad_begin, columns);
  const int64_t middle = std::min(width.input, columns - left);
  const auto run = [&](int64_t first, int64_t last, int /*worker*/) {
    for (int64_t index = first; index < last; ++index) {
      std::uint8_t* line = to + index * columns * channels;
      const int64_t y = origin_of(source_.height, index % rows);
      const int64_t z = origin_of(source_.depth, index / rows % planes);
      if (y < 0 || z < 0 || size_ == 0) {
        std::fill_n(line, columns * channels, padding);
        continue;
      }
      const int64_t row = (index / rows / planes * source_.depth.input + z) * source_.height.input + y;
      const std::uint8_t* source = from + row * width.input * channels;
      if (!is_sparse(width)) {
        line = std::copy_n(source, middle * channels, std::fill_n(line, left * channels, padding));
        std::fill_n(line, (columns - left - middle) * channels, padding);
        continue;
      }
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t x = origin_of(width, column);
        line = x < 0 ? std::fill_n(line, channels, padding) : std::copy_n(source + x * channels, channels, line);
      }
    }
  };
  workers.for_ranges(source_.images * planes * rows, static_cast<double>(columns * channels) / 32, run);
}

}  // namespace ferrule::cpu
