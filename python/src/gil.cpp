#include "gil.h"

#include <atomic>
#include <chrono>
#include <ctime>

namespace ferrule::python {
namespace {

// Taking the GIL can mean waiting 5 ms for a busy thread, so this costs a run a twentieth at worst.
constexpr std::int64_t kSignalCheckMs = 100;

// The coarse clock is a plain read of memory.
std::int64_t now_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// A thread that waits for the GIL sleeps, and waking it takes as long as a small model's run. So a thread that comes
// back from a run spins while another is between two runs. This is only a hint: that one may never run again.
std::atomic<bool> is_between_runs = false;
constexpr std::chrono::microseconds kLongestSpin{10};

void wait_for_turn() {
  if (!is_between_runs.exchange(true)) return;
  const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
  while ((is_between_runs || is_between_runs.exchange(true)) && std::chrono::steady_clock::now() < deadline) {
  }
}

PyThreadState* release_gil() {
  PyThreadState* state = PyEval_SaveThread();
  is_between_runs.store(false, std::memory_order_release);
  return state;
}

void take_gil(PyThreadState* state) noexcept {
  wait_for_turn();
  without_unwinding([state] { PyEval_RestoreThread(state); });
}

}  // namespace

ReleasedGil::ReleasedGil() : state_(release_gil()), next_check_ms_(now_ms() + kSignalCheckMs) {}

ReleasedGil::~ReleasedGil() {
  take_gil(state_);
}

bool ReleasedGil::is_interrupted() {
  if (now_ms() < next_check_ms_) return false;
  take_gil(state_);
  const bool has_raised = PyErr_CheckSignals() != 0;
  state_ = release_gil();
  next_check_ms_ = now_ms() + kSignalCheckMs;
  return has_raised;
}

}  // namespace ferrule::python
