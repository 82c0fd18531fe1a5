#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

namespace ferrule::python {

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
