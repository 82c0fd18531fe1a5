#include "gil.h"

#include <unistd.h>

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

void take_gil(PyThreadState* state) noexcept {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Before 3.14, Python ends a daemon thread at exit by unwinding it, which C++ frames cannot pass on.
    for (;;) pause();
  }
}

}  // namespace

ReleasedGil::ReleasedGil() : state_(PyEval_SaveThread()), next_check_ms_(now_ms() + kSignalCheckMs) {}

ReleasedGil::~ReleasedGil() {
  take_gil(state_);
}

bool ReleasedGil::is_interrupted() {
  if (now_ms() < next_check_ms_) return false;
  take_gil(state_);
  const bool has_raised = PyErr_CheckSignals() != 0;
  state_ = PyEval_SaveThread();
  next_check_ms_ = now_ms() + kSignalCheckMs;
  return has_raised;
}

}  // namespace ferrule::python
