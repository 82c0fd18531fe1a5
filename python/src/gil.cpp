#include "gil.h"

#include <unistd.h>

namespace ferrule::python {

ReleasedGil::ReleasedGil() : state_(PyEval_SaveThread()) {}

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Before 3.14, Python ends a daemon thread at exit by unwinding it, which a destructor cannot pass on.
    for (;;) pause();
  }
}

}  // namespace ferrule::python
