#include "exec/segment.h"

#include <cstring>

namespace ferrule {

bool Slot::has_prepared_contents() const {
  const size_t bytes = operand.view.byte_size();
  return prepared_contents.size() == bytes &&
         (bytes == 0 || std::memcmp(prepared_contents.data(), operand.view.memory, bytes) == 0);
}

void Slot::keep_value() {
  keeper.reset();
  if (operand.value.kind() != Kind::Tensor) return;
  keeper = TensorAccess::memory(TensorAccess::tensor(operand.value));
  operand.value = {};
}

void Slot::release() noexcept {
  keeper.reset();
  if (operand.value.kind() != Kind::None) operand.value = {};
}

bool Segment::key_matches() const {
  return std::ranges::all_of(arrivals, &Slot::has_prepared_shape) &&
         std::ranges::all_of(keyed, &Slot::has_prepared_contents);
}

}  // namespace ferrule
