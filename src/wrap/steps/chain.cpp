#include "wrap/steps/chain.h"

#include <algorithm>

#include "base/convert.h"
#include "graph/query.h"

namespace ferrule::wrapping {

Layout likely_layout(const Sizes& sizes) {
  if (sizes.size() < 3) return Layout::Unknown;
  const auto likeness = [](const Dimension& axis) { return axis.size == 3 ? 2 : axis.size == 1 || axis.size == 4; };
  const int first = likeness(sizes.end()[-3]);
  const int last = likeness(sizes.back());
  return first > last || (first == last && sizes.size() > 3) ? Layout::ChannelsFirst : Layout::ChannelsLast;
}

Flow Flow::of(const std::string& name, const Type& type) {
  if (type.kind() != Kind::Tensor) refuse("steps work on tensors, but {} is {}", quote(name), type);
  const Sizes sizes = type.shape().to_vector();
  return {name, type.dtype(), sizes, type.has_shape(), likely_layout(sizes)};
}

Type Flow::type() const {
  return has_rank ? Type::tensor(dtype, sizes) : Type::tensor(dtype);
}

size_t Flow::axis(int64_t index) const {
  if (!has_rank) refuse("it needs to know the rank, which the model does not state: found {}", *this);
  if (index < -rank() || index >= rank()) refuse("{} has no axis {}", *this, index);
  return checked_axis(index, sizes.size());
}

size_t Flow::channel_axis() const {
  if (rank() >= 3 && layout == Layout::Unknown) refuse("{} no longer ends in a picture's three axes", *this);
  return axis(layout == Layout::ChannelsFirst ? -3 : -1);
}

size_t Flow::height_axis() const {
  if (layout == Layout::Unknown) refuse("expected [height, width, channels], found {}", *this);
  return axis(layout == Layout::ChannelsFirst ? -2 : -3);
}

void Flow::require_floats() const {
  if (types::kFloats.contains(dtype)) return;
  Flow wanted = *this;
  wanted.dtype = DType::Float32;
  refuse("expected {}, found {}{}", wanted, *this, dtype == DType::UInt8 ? "; put to-float first" : "");
}

std::string to_string(const Flow& flow) {
  return ferrule::to_string(flow.type());
}

// Runtimes take two sizes of one name to be equal.
Dimension Chain::open_size(const std::string& wanted) {
  std::string name = wanted;
  for (int copy = 2; !reserved_names_.insert(name).second; ++copy) name = format_text("{}_{}", wanted, copy);
  open_names_.insert(name);
  return {-1, name};
}

void Chain::settle(size_t axis, const Dimension& size) {
  const Dimension open = flow.sizes[axis];
  open_names_.erase(open.name);
  std::ranges::replace(source.sizes, open, size);
  std::ranges::replace(flow.sizes, open, size);
}

void Chain::apply(const std::string& op_type, Strings other_inputs, const Attributes& attributes) {
  other_inputs.insert(other_inputs.begin(), flow.name);
  flow.name = add(op_type, other_inputs, attributes);
}

void Chain::apply_on_axes(const std::string& op_type, const Ints& axes) {
  if (opset < 13) return apply(op_type, {}, {{"axes", axes}});
  apply(op_type, {add.integers(axes)});
}

void Chain::convert(DType dtype) {
  if (flow.dtype != dtype) flow.name = add.cast(flow.name, dtype);
  flow.dtype = dtype;
}

void Chain::move_axis(size_t from, size_t to) {
  const auto move = [&](auto& list) {
    const auto moved = list[from];
    list.erase(list.begin() + from);
    list.insert(list.begin() + to, moved);
  };
  Ints perm = identity_permutation(flow.sizes.size());
  move(perm);
  move(flow.sizes);
  apply("Transpose", {}, {{"perm", perm}});
}

void Chain::require_channels(int64_t count) {
  const size_t axis = flow.channel_axis();
  if (is_open(flow.sizes[axis])) settle(axis, {count, ""});
  if (flow.sizes[axis].size < 0 || flow.sizes[axis].size == count) return;
  Flow wanted = flow;
  wanted.sizes[axis].size = count;
  refuse("expected {} channels, as in {}, found {}", count, wanted, flow);
}

std::string Chain::numbers(const std::vector<double>& values) {
  Ints shape;
  if (values.size() > 1) {
    require_channels(std::ssize(values));
    shape.assign(flow.sizes.size() - flow.channel_axis(), 1);
    shape.front() = std::ssize(values);
  }
  return add.constant(converted(Tensor::from(shape, values), flow.dtype));
}

std::string Chain::size_of(const Flow& picture) {
  const auto height = static_cast<int64_t>(picture.height_axis());
  return add("Shape", {picture.name}, {{"start", height}, {"end", height + 2}});
}

}  // namespace ferrule::wrapping
