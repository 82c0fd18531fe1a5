#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "ferrule/session.h"
#include "ort/mutex.h"

namespace ferrule::ort {

// Collects timings from any thread, and writes them as a Chrome trace with ONNX Runtime's names for events.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;
  // Later events are dropped, so that a forgotten profile cannot fill memory.
  static constexpr std::size_t kMaxEvents = 1'000'000;

  explicit Profile(std::string prefix) : prefix_(std::move(prefix)) {}

  bool is_recording() const noexcept { return is_recording_; }
  std::chrono::system_clock::time_point start_time() const noexcept { return start_time_; }

  void add_step(const StepTiming& step);
  // Something that the session did, from `start` until now.
  void add_phase(const char* name, Clock::time_point start);

  // Writes the file and gives its name; after that, an empty name.
  std::string finish();

 private:
  struct Event {
    StepTiming step;  // a phase has no `op`
    int thread = 0;
  };
  std::string to_json(const Event& event) const;

  const std::string prefix_;
  const std::chrono::system_clock::time_point start_time_ = std::chrono::system_clock::now();
  const Clock::time_point origin_ = Clock::now();
  std::atomic<bool> is_recording_ = true;
  Mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace ferrule::ort
