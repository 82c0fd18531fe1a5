// Memory for the tensors that live and die within one segment.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>

namespace ferrule {

// Hands out offsets as blocks come and go in the order of the steps.
class OffsetPlanner {
 public:
  size_t allocate(size_t bytes);
  void release(size_t offset, size_t bytes);
  // The bytes that all the offsets so far need.
  size_t peak() const { return peak_; }

 private:
  void add_gap(size_t offset, size_t bytes);
  void remove_gap(size_t offset, size_t bytes);

  std::map<size_t, size_t> gaps_by_offset_;
  std::set<std::pair<size_t, size_t>> gaps_by_size_;
  size_t end_ = 0;
  size_t peak_ = 0;
};

class Arena {
 public:
  // Its contents do not last from one call to the next.
  std::byte* reserve(size_t bytes);
  // Gives the memory back if it is far more than `bytes`.
  void shrink_to(size_t bytes) noexcept;
  // Gives the memory back once several runs in a row have used little of it.
  void finish_run() noexcept;
  size_t capacity() const { return capacity_; }

 private:
  std::shared_ptr<void> memory_;
  size_t capacity_ = 0;
  size_t used_in_run_ = 0;
  int small_runs_ = 0;
};

}  // namespace ferrule
