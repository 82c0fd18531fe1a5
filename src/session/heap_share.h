#pragma once

#include <cstddef>

namespace ferrule {

// Stands for a session's many small objects. The C library keeps their pages after they are freed, unless it is asked
// to trim its heap. That takes milliseconds, so it is asked once as much has been released as still lives.
class HeapShare {
 public:
  // The size is in nodes of the model's graph.
  explicit HeapShare(std::size_t nodes);
  ~HeapShare();
  HeapShare(const HeapShare&) = delete;
  HeapShare& operator=(const HeapShare&) = delete;

  // Gives back what loading has freed, if this session is as large as all others together.
  void trim_after_loading() const;

 private:
  std::size_t nodes_;
};

}  // namespace ferrule
