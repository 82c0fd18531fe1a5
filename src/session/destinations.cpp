#include "session/destinations.h"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "base/device_memory.h"

namespace ferrule {
namespace {

using Extent = Workspace::Extent;
constexpr size_t kNoInput = SIZE_MAX;

Extent extent_of(const Tensor& tensor, size_t input = kNoInput) {
  const auto* begin = static_cast<const std::byte*>(tensor.raw_data());
  const DeviceMemory* device = TensorAccess::device(tensor);
  const bool is_opaque = device != nullptr && !device->has_addresses();
  return {begin, begin + (is_opaque ? 1 : tensor.byte_size()), input};
}

bool overlap(const Extent& a, const Extent& b) {
  return std::less<>()(a.begin, b.end) && std::less<>()(b.begin, a.end);
}

bool can_take_a_result(const Tensor& tensor) {
  const size_t alignment = std::min<size_t>(element_size(tensor.dtype()), alignof(std::uint64_t));
  return tensor.dtype() != DType::String && tensor.size() > 0 &&
         reinterpret_cast<std::uintptr_t>(tensor.raw_data()) % alignment == 0;
}

}  // namespace

void add_extents(Workspace& workspace, size_t index, const Value& value) {
  if (value.kind() == Kind::Tensor) {
    workspace.extents.push_back(extent_of(TensorAccess::tensor(value), index));
  } else if (value.kind() == Kind::Map) {
    for (const Tensor& part : {value.map_keys(), value.map_values()}) workspace.extents.push_back(extent_of(part));
  } else if (value.kind() == Kind::Sequence) {
    for (const Value& item : value.items()) add_extents(workspace, kNoInput, item);
  }
}

void bind_destinations(Workspace& workspace, std::span<const NamedValue> outputs, bool write_in_place) {
  for (const NamedValue& output : outputs) add_extents(workspace, kNoInput, output.value);
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (outputs[position].value.kind() != Kind::Tensor || workspace.first_request[position] != position) continue;
    const Tensor& tensor = TensorAccess::tensor(outputs[position].value);
    if (!can_take_a_result(tensor)) continue;
    const Extent own = extent_of(tensor);
    size_t others = 0;
    std::optional<size_t> input;
    for (const Extent& extent : workspace.extents) {
      if (!overlap(own, extent)) continue;
      if (!input && extent.input != kNoInput && extent.begin == own.begin && extent.end == own.end) {
        input = extent.input;
      } else {
        ++others;
      }
    }
    // The tensor itself is one of the others.
    if (others > 1) continue;
    workspace.frame.bind_output(workspace.requested[position], {tensor, input, !write_in_place});
  }
}

}  // namespace ferrule
