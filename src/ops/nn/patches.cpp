#include "ops/nn/patches.h"

#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

void advance(std::span<const WindowAxis> axes, int64_t WindowAxis::* size, Coordinates& at) {
  for (size_t axis = axes.size(); axis-- > 0; at[axis] = 0) {
    if (++at[axis] < axes[axis].*size) return;
  }
}

}  // namespace

int64_t volume(std::span<const WindowAxis> axes, int64_t WindowAxis::* member) {
  int64_t result = 1;
  for (const WindowAxis& axis : axes) result = checked_multiply(result, axis.*member);
  return result;
}

Coordinates coordinates_of(std::span<const WindowAxis> axes, int64_t WindowAxis::* size, int64_t index) {
  Coordinates at{};
  for (size_t axis = axes.size(); axis-- > 0; index /= axes[axis].*size) at[axis] = index % axes[axis].*size;
  return at;
}

int64_t column_major(std::span<const WindowAxis> axes, int64_t offset) {
  int64_t result = 0;
  for (size_t axis = axes.size(); axis-- > 0; offset /= axes[axis].input) {
    result = result * axes[axis].input + offset % axes[axis].input;
  }
  return result;
}

void locate_taps(std::span<const WindowAxis> axes, int64_t first, int64_t count, int64_t* offsets) {
  const Coordinates start = coordinates_of(axes, &WindowAxis::output, first);
  Coordinates tap{};
  for (int64_t left = volume(axes, &WindowAxis::kernel); left > 0; --left, advance(axes, &WindowAxis::kernel, tap)) {
    Coordinates window = start;
    for (int64_t index = 0; index < count; ++index, advance(axes, &WindowAxis::output, window)) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < axes.size() && offset >= 0; ++axis) {
        const int64_t position = axes[axis].position(window[axis], tap[axis]);
        offset = position >= 0 && position < axes[axis].input ? offset * axes[axis].input + position : -1;
      }
      *offsets++ = offset;
    }
  }
}

int64_t windows_per_tile(int64_t depth) {
  constexpr int64_t kTileElements = int64_t{1} << 19;
  return std::clamp<int64_t>(kTileElements / std::max<int64_t>(depth, 1), 1, 64);
}

void for_each_patch(std::span<const WindowAxis> axes, int64_t channels, Workers& workers,
                    FunctionRef<void(const Patch&)> visit) {
  int64_t most = 1;
  for (const WindowAxis& axis : axes) most *= std::clamp<int64_t>(axis.input, 1, axis.kernel);
  const Scratch<int64_t> lists(workers.count(), most);
  const double cost = static_cast<double>(most) * static_cast<double>(channels);
  workers.for_ranges(volume(axes, &WindowAxis::output), cost, [&](int64_t first, int64_t last, int worker) {
    int64_t* offsets = lists.row(worker);
    Coordinates at = coordinates_of(axes, &WindowAxis::output, first);
    for (int64_t window = first; window < last; ++window, advance(axes, &WindowAxis::output, at)) {
      offsets[0] = 0;
      int64_t count = 1;
      double padded_size = 1;
      for (size_t index = 0; index < axes.size(); ++index) {
        const WindowAxis& axis = axes[index];
        const int64_t first_tap = axis.first_tap(at[index]);
        const int64_t taps = axis.last_tap(at[index]) - first_tap;
        // Each offset so far becomes `taps` of them. Going backwards, none is overwritten before it is read.
        for (int64_t old = count; old-- > 0;) {
          const int64_t base = offsets[old] * axis.input;
          for (int64_t tap = 0; tap < taps; ++tap) {
            offsets[old * taps + tap] = base + axis.position(at[index], first_tap + tap);
          }
        }
        count *= taps;
        padded_size *= static_cast<double>(axis.padded_taps(at[index]));
      }
      visit({window, {offsets, static_cast<size_t>(count)}, padded_size});
    }
  });
}

}  // namespace ferrule
