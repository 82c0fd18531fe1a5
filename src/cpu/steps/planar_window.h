// Sliding windows over images that have their channels first. Under one tap, a band of windows is a strided plane.
#pragma once

#include <optional>

#include "kernels/moves.h"
#include "ops/window.h"

namespace ferrule::cpu {

// One, two and three spatial axes alike. The windows are taken in bands along `height`, which a lone axis therefore is.
struct PlanarWindow {
  // Nothing for more axes.
  static std::optional<PlanarWindow> of(std::vector<WindowAxis> axes);

  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;

  int64_t taps() const { return depth.kernel * height.kernel * width.kernel; }
  int64_t pixels() const { return depth.input * height.input * width.input; }
  int64_t windows() const { return depth.output * height.output * width.output; }
  bool is_pointwise() const;

  // The part of a band that one tap finds inside the image.
  struct Piece {
    int64_t in_image = 0;  // where it starts in a channel
    int64_t in_band = 0;
    kernels::Plane plane{};  // from the image to the band; it may have no rows

    kernels::Plane back() const {
      return {plane.rows, plane.columns, plane.to_row, 1, plane.from_row, plane.from_column};
    }
  };

  // For `rows` rows of windows from `top` on, at one depth `z`. The band may reach past the last window.
  Piece piece(int64_t z, int64_t top, int64_t rows, int64_t tap_z, int64_t tap_y, int64_t tap_x) const;
};

}  // namespace ferrule::cpu
