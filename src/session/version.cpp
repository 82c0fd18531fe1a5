#include "cpu/backend.h"
#include "ferrule/session.h"

namespace ferrule {

std::string version() {
  return FERRULE_VERSION;
}

std::string instruction_set() {
  return std::string(cpu::default_instruction_set());
}

}  // namespace ferrule
