// The N-dimensional walks over a sliding window that the plain kernels share.
#pragma once

#include <array>
#include <span>

#include "base/workers.h"
#include "ops/window.h"

namespace ferrule {

// The product of one member over the axes: volume(axes, &WindowAxis::kernel) counts a window's taps.
int64_t volume(std::span<const WindowAxis> axes, int64_t WindowAxis::* member);

// Where the pixel, window or tap at `index` lies along each axis, whose length is the member `size`.
using Coordinates = std::array<int64_t, Shape::kMaxRank>;
Coordinates coordinates_of(std::span<const WindowAxis> axes, int64_t WindowAxis::* size, int64_t index);

// An offset in a channel, counted with the first spatial axis fastest.
int64_t column_major(std::span<const WindowAxis> axes, int64_t offset);

// Where windows [first, first + count) read a channel: offsets[tap * count + window], or -1 for padding.
void locate_taps(std::span<const WindowAxis> axes, int64_t first, int64_t count, int64_t* offsets);

// How many windows to take at a time, so that their patches of `depth` elements stay in the cache.
int64_t windows_per_tile(int64_t depth);

struct Patch {
  int64_t window;                    // its offset in a channel of the output
  std::span<const int64_t> offsets;  // of the elements that it covers in a channel of the input, rising
  double padded_size;                // the same count with declared padding, which an overhang is not
};

// Visits every window, from several threads. The time does not grow with the padding. A visit reads `channels`.
void for_each_patch(std::span<const WindowAxis> axes, int64_t channels, Workers& workers,
                    FunctionRef<void(const Patch&)> visit);

}  // namespace ferrule
