#include "ops/contrib/cache_step.h"

#include <cstring>

namespace ferrule::contrib {
namespace {

size_t bytes_of_rows(const Heads& heads, int64_t rows) {
  return static_cast<size_t>(rows * heads.size) * element_size(heads.dtype);
}

// The two may be one memory.
void move_rows(const Heads& from, int64_t first, int64_t count, const Heads& to, int64_t item, int64_t head) {
  if (count == 0 || to.size == 0 || from.address(item, head, first) == to.address(item, head, 0)) return;
  std::memmove(to.address(item, head, 0), from.address(item, head, first), bytes_of_rows(to, count));
}

void clear_rows_from(int64_t first, const Heads& heads, int64_t item, int64_t head) {
  std::fill_n(heads.address(item, head, first), bytes_of_rows(heads, heads.length - first), std::byte{0});
}

}  // namespace

int64_t windowed_start(int64_t length, int64_t capacity, int64_t window) {
  return length <= capacity ? 0 : round_up(length - capacity, capacity - window + 1);
}

CacheStep::CacheStep(const CachedHeads& form, const TensorView* past, const TensorView* present,
                     std::span<const SequenceStep> steps, bool reads_dropped_rows)
    : past_(past), present_(present), steps_(steps), is_staged_(reads_dropped_rows || present == nullptr), rows_(form) {
  Heads& place = rows_;
  if (!is_staged_) {
    place = Heads(*present, 0);
    return;
  }
  // A layer that shares another's cache only reads it.
  if (past != nullptr && present == nullptr && std::ranges::none_of(steps, &SequenceStep::added)) {
    place = Heads(*past, 0);
    return;
  }
  int64_t longest = 0;
  for (const SequenceStep& each : steps) longest = std::max(longest, each.length() - each.start_before);
  staging_ = allocate_tensor(form.dtype, {form.batch, form.count, longest, form.size});
  place = Heads(staging_, 0);
}

double CacheStep::moved_bytes() const {
  const bool stays =
      past_ != nullptr && past_->memory == rows_.memory &&
      std::ranges::all_of(steps_, [](const auto& each) { return each.start_before == each.start_after; });
  return stays ? 0 : static_cast<double>(bytes_of_rows(rows_, rows_.length));
}

void CacheStep::keep_past(int64_t item, int64_t head) const {
  const SequenceStep& own = step(item);
  if (past_ != nullptr)
    move_rows({*past_, 0}, start(item) - own.start_before, own.held - start(item), rows_, item, head);
  if (past_ == nullptr || past_->memory != rows_.memory) clear_rows_from(own.length() - start(item), rows_, item, head);
}

void CacheStep::finish() const {
  if (!is_staged_ || present_ == nullptr) return;
  const Heads present(*present_, 0);
  for (int64_t item = 0; item < present.batch; ++item) {
    const SequenceStep& own = step(item);
    const int64_t kept = own.length() - own.start_after;
    for (int64_t head = 0; head < present.count; ++head) {
      move_rows(rows_, own.start_after - own.start_before, kept, present, item, head);
      clear_rows_from(kept, present, item, head);
    }
  }
}

}  // namespace ferrule::contrib
