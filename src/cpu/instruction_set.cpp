#include "ferrule/session.h"

namespace ferrule {

std::string instruction_set() {
  return "portable";
}

}  // namespace ferrule
