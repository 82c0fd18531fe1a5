#include "ferrule/session.h"

namespace ferrule {

std::string version() {
  return FERRULE_VERSION;
}

}  // namespace ferrule
