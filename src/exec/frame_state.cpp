#include "exec/frame_state.h"

#include <cstring>

namespace ferrule {

bool SlotState::has_prepared_contents() const {
  const size_t bytes = operand.view.byte_size();
  return prepared_contents.size() == bytes &&
         (bytes == 0 || std::memcmp(prepared_contents.data(), operand.view.memory, bytes) == 0);
}

void SlotState::keep_value() {
  owner.reset();
  if (operand.value.kind() != Kind::Tensor) return;
  owner = TensorAccess::memory(TensorAccess::tensor(operand.value));
  // A provider's kernel may give its input's memory as its output, and needs the tensor for that.
  if (operand.view.device == nullptr) operand.value = {};
}

void SlotState::release() noexcept {
  owner.reset();
  if (operand.value.kind() != Kind::None) operand.value = {};
}

bool Segment::key_matches() const {
  return std::ranges::all_of(shape_key, &SlotState::has_prepared_shape) &&
         std::ranges::all_of(content_key, &SlotState::has_prepared_contents);
}

}  // namespace ferrule
