#pragma once

#include <nanobind/nanobind.h>

namespace ferrule::python {

// Other Python threads run while this lives.
class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_;
};

}  // namespace ferrule::python
