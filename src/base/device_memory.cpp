#include "base/device_memory.h"

namespace ferrule {

void copy_tensor(const TensorView& from, const TensorView& to) {
  const DeviceMemory* device = from.device != nullptr ? from.device : to.device;
  if (device == nullptr) return copy_elements(from.dtype, from.memory, to.memory, from.size());
  if (from.size() == 0) return;
  if (to.device != nullptr && !is_same_memory(device, to.device)) {
    const Tensor on_host = allocate_tensor(from.dtype, from.shape);
    device->copy(from, on_host);
    return copy_tensor(on_host, to);
  }
  device->copy(from, to);
  if (to.device != nullptr) device->synchronize();
}

Tensor moved_to(const Tensor& tensor, const DeviceMemory* device) {
  if (is_same_memory(TensorAccess::device(tensor), device)) return tensor;
  Tensor moved = allocate_tensor(tensor.dtype(), tensor.shape(), device);
  copy_tensor(tensor, moved);
  return moved;
}

}  // namespace ferrule
