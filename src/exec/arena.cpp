#include "exec/arena.h"

#include <algorithm>

#include "base/checked.h"
#include "base/memory.h"

namespace ferrule {
namespace {

constexpr size_t kAlwaysKept = size_t{4} << 20;

size_t aligned(size_t bytes) {
  return std::max(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
}

}  // namespace

void OffsetPlanner::add_gap(size_t offset, size_t bytes) {
  gaps_by_offset_.emplace(offset, bytes);
  gaps_by_size_.emplace(bytes, offset);
}

void OffsetPlanner::remove_gap(size_t offset, size_t bytes) {
  gaps_by_offset_.erase(offset);
  gaps_by_size_.erase({bytes, offset});
}

size_t OffsetPlanner::allocate(size_t bytes) {
  bytes = aligned(bytes);
  const auto tightest = gaps_by_size_.lower_bound({bytes, 0});
  if (tightest == gaps_by_size_.end()) {
    end_ = static_cast<size_t>(checked_add(static_cast<int64_t>(end_), static_cast<int64_t>(bytes)));
    peak_ = std::max(peak_, end_);
    return end_ - bytes;
  }
  const auto [size, offset] = *tightest;
  remove_gap(offset, size);
  if (size > bytes) add_gap(offset + bytes, size - bytes);
  return offset;
}

void OffsetPlanner::release(size_t offset, size_t bytes) {
  bytes = aligned(bytes);
  if (const auto after = gaps_by_offset_.find(offset + bytes); after != gaps_by_offset_.end()) {
    bytes += after->second;
    remove_gap(after->first, after->second);
  }
  if (auto before = gaps_by_offset_.lower_bound(offset); before != gaps_by_offset_.begin()) {
    const auto [start, size] = *--before;
    if (start + size == offset) {
      remove_gap(start, size);
      offset = start;
      bytes += size;
    }
  }
  if (offset + bytes == end_) {
    end_ = offset;
  } else {
    add_gap(offset, bytes);
  }
}

std::byte* Arena::reserve(size_t bytes) {
  used_in_run_ = std::max(used_in_run_, bytes);
  if (bytes > capacity_) {
    // Growing by half keeps a decoder, whose cache grows with each run, from allocating each time.
    const size_t roomy = std::max(bytes, capacity_ + capacity_ / 2);
    memory_.reset();
    capacity_ = 0;
    try {
      memory_ = allocate_unpooled(roomy);
      capacity_ = roomy;
    } catch (const LimitError&) {
      memory_ = allocate_unpooled(bytes);
      capacity_ = bytes;
    }
  }
  return static_cast<std::byte*>(memory_.get());
}

void Arena::shrink_to(size_t bytes) noexcept {
  if (capacity_ <= std::max(kAlwaysKept, 2 * bytes)) return;
  memory_.reset();
  capacity_ = 0;
}

void Arena::finish_run() noexcept {
  constexpr int kSmallRunsBeforeFreeing = 16;
  const bool is_small = capacity_ > kAlwaysKept && used_in_run_ < capacity_ / 4;
  small_runs_ = is_small ? small_runs_ + 1 : 0;
  used_in_run_ = 0;
  if (small_runs_ < kSmallRunsBeforeFreeing) return;
  memory_.reset();
  capacity_ = 0;
}

}  // namespace ferrule
