#include "cpu/steps/planar_window.h"

#include <array>

namespace ferrule::cpu {
namespace {

bool is_identity(const WindowAxis& axis) {
  return axis.kernel == 1 && (axis.stride == 1 || axis.input == 1) && axis.pad_begin == 0 && axis.output == axis.input;
}

// Those of the windows [first, last) whose tap reads the input.
std::pair<int64_t, int64_t> inside(const WindowAxis& axis, int64_t tap, int64_t first, int64_t last) {
  const int64_t start = axis.position(0, tap);
  return {std::max(first, ceil_divide(-start, axis.stride)),
          std::min(last, ceil_divide(axis.input - start, axis.stride))};
}

}  // namespace

std::optional<PlanarWindow> PlanarWindow::of(std::vector<WindowAxis> axes) {
  std::erase_if(axes, [](const WindowAxis& axis) { return is_identity(axis) && axis.input == 1; });
  if (axes.size() > 3) return std::nullopt;
  if (axes.size() < 2) axes.resize(2);
  return PlanarWindow{axes.size() == 3 ? axes[0] : WindowAxis(), axes.end()[-2], axes.back()};
}

bool PlanarWindow::is_pointwise() const {
  return std::ranges::all_of(std::array{depth, height, width}, is_identity);
}

PlanarWindow::Piece PlanarWindow::piece(int64_t z, int64_t top, int64_t rows, int64_t tap_z, int64_t tap_y,
                                        int64_t tap_x) const {
  const int64_t layer = depth.position(z, tap_z);
  const auto [first_row, last_row] = inside(height, tap_y, top, top + rows);
  const auto [left, right] = inside(width, tap_x, 0, width.output);
  if (layer < 0 || layer >= depth.input || first_row >= last_row || left >= right) return {};
  const int64_t count = last_row - first_row;
  return {(layer * height.input + height.position(first_row, tap_y)) * width.input + width.position(left, tap_x),
          (first_row - top) * width.output + left,
          {count, right - left, count > 1 ? height.stride * width.input : 1, width.stride, width.output, 1}};
}

}  // namespace ferrule::cpu
