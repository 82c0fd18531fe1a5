#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cstdint>

namespace ferrule::python {

// For a call to a C function that may wait for the GIL. Before 3.14, Python ends a daemon thread that does so at exit
// by unwinding it, and destructors would then release objects without the GIL. The thread waits for the end instead.
template <class Call>
auto without_unwinding(const Call& call) noexcept {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

// Other Python threads run while this lives.
class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  // Lets Python's signal handlers run, some ten times a second. True if one raised; its exception is then set.
  bool is_interrupted();

 private:
  PyThreadState* state_;
  std::int64_t next_check_ms_;
};

}  // namespace ferrule::python
