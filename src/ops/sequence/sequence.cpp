// Sequences of tensors. Their items are never written, so sequences share them.
#include "base/containers.h"
#include "base/convert.h"
#include "base/limits.h"
#include "ops/families.h"
#include "ops/sequence/items.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

// Kind::None for an empty sequence in a run, which does not know its element type.
Type element_of(const Inference& node) {
  const Type& type = node.input(0).container;
  require(type.kind() == Kind::Sequence, "input 0 must be a sequence, found {}", node.input(0));
  return type.element();
}

Type tensor_element_of(const Inference& node) {
  Type element = element_of(node);
  require(element.kind() == Kind::Tensor || element.kind() == Kind::None, "expected a sequence of tensors, found {}",
          node.input(0));
  return element;
}

// The sizes that all items are known to have.
std::optional<Dims> item_dims(const Inference& node) {
  return Fact::of_type(element_of(node)).dims;
}

void check_tensor(const Inference& node, size_t index) {
  require(node.input(index).is_tensor(), "input {} must be a tensor, found {}", index, node.input(index));
}

// A position in [-size, last], counted from the front. Without the input it is `last`.
size_t position_of(const Call& call, size_t input, size_t size, int64_t last) {
  const auto count = static_cast<int64_t>(size);
  int64_t position = last;
  if (call.has_input(input)) {
    require(call.input(input).size() == 1, "the position must be one number, found {}", call.input(input));
    position = to_integers(call.input(input)).front();
  }
  if (position < -count || position > last) {
    fail(ErrorCode::OutOfRange, "position {} is out of bounds for a sequence of {}", position, size);
  }
  return static_cast<size_t>(position < 0 ? position + count : position);
}

// Calls copy(in_whole, in_part, count) for each run of a part that covers [start, start + length) of the whole's axis.
void for_each_run(const TensorView& whole, size_t axis, const TensorView& part, int64_t start, int64_t length,
                  FunctionRef<void(std::byte*, std::byte*, int64_t)> copy) {
  const AroundAxis around(whole, axis);
  const auto width = static_cast<int64_t>(element_size(whole.dtype));
  const int64_t count = length * around.inner;
  for (int64_t index = 0; count > 0 && index < around.outer; ++index) {
    copy(whole.bytes() + (index * around.length + start) * around.inner * width, part.bytes() + index * count * width,
         count);
  }
}

// For operators whose output's type says all that is known of it.
class SequenceOperator : public Operator {
 public:
  void infer_shapes(const Inference& /*node*/) const override {}
};

class SequenceEmpty final : public SequenceOperator {
 public:
  // The internal form has no default type.
  explicit SequenceEmpty(const Node& node) : dtype_(node.attributes.dtype("dtype")) {}

  void infer_types(const Inference& node) const override {
    node.set_container(0, Type::sequence(dtype_ == DType::Undefined ? Type() : Type::tensor(dtype_)));
  }
  void run(const Call& call) const override { call.set_output(0, Value::sequence({})); }

 private:
  DType dtype_;
};

class SequenceConstruct final : public SequenceOperator {
 public:
  void infer_types(const Inference& node) const override {
    for (size_t index = 0; index < node.input_count(); ++index) node.check_dtype(index, node.dtype(0));
    node.set_container(0, Type::sequence(Type::tensor(node.dtype(0))));
  }

  void run(const Call& call) const override {
    Items items;
    items.reserve(call.input_count());
    for (size_t index = 0; index < call.input_count(); ++index) items.push_back(call.value(index));
    call.set_output(0, Value::sequence(to_list(std::move(items))));
  }
};

class SequenceInsert final : public SequenceOperator {
 public:
  void infer_types(const Inference& node) const override {
    const Type element = tensor_element_of(node);
    check_tensor(node, 1);
    if (element.kind() == Kind::Tensor) node.check_dtype(1, element.dtype());
    node.check_dtype(2, types::kIndices);
    node.set_container(0, Type::sequence(Type::tensor(node.dtype(1))));
  }

  void run(const Call& call) const override {
    const List<Value> items = call.value(0).items();
    call.set_output(0, with_item(items, position_of(call, 2, items.size(), std::ssize(items)), call.value(1)));
  }
};

class SequenceErase final : public SequenceOperator {
 public:
  void infer_types(const Inference& node) const override {
    node.check_dtype(1, types::kIndices);
    node.set_container(0, Type::sequence(element_of(node)));
  }

  void run(const Call& call) const override {
    const List<Value> items = call.value(0).items();
    call.set_output(0, without_item(items, position_of(call, 1, items.size(), std::ssize(items) - 1)));
  }
};

class SequenceAt final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    node.check_dtype(1, types::kIndices);
    node.set_dtype(0, tensor_element_of(node).dtype());
  }

  void infer_shapes(const Inference& node) const override {
    if (std::optional<Dims> dims = item_dims(node)) node.set_dims(0, std::move(*dims));
  }

  void run(const Call& call) const override {
    const List<Value> items = call.value(0).items();
    call.set_output(0, items[position_of(call, 1, items.size(), std::ssize(items) - 1)]);
  }
};

class SequenceLength final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    element_of(node);
    node.set_dtype(0, DType::Int64);
  }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, {}); }
  void run(const Call& call) const override {
    *call.output().data<int64_t>() = static_cast<int64_t>(call.value(0).items().size());
  }
};

class SplitToSequence final : public Operator {
 public:
  explicit SplitToSequence(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")), drops_axis_(!node.input(1) && !node.attributes.flag("keepdims")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, types::kIndices);
    node.set_container(0, Type::sequence(Type::tensor(node.dtype(0))));
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    const size_t axis = checked_axis(axis_, dims.size());
    require(!node.has_input(1) || node.dims(1).size() <= 1, "split must be a scalar or a list");
    dims[axis] = node.has_input(1) ? Dim() : Dim(1);
    if (drops_axis_) dims.erase(dims.begin() + static_cast<int64_t>(axis));
    node.set_container(0, Type::sequence(Fact{.dtype = node.dtype(0), .dims = dims}.type()));
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const size_t axis = checked_axis(axis_, input.rank());
    const Lengths parts = lengths(call, input.shape[axis]);
    Items items;
    items.reserve(parts.size());
    int64_t start = 0;
    for (const int64_t length : parts) {
      Ints sizes = input.shape.to_vector();
      sizes[axis] = length;
      if (drops_axis_) sizes.erase(sizes.begin() + static_cast<int64_t>(axis));
      const Tensor item = allocate_tensor(input.dtype, sizes);
      for_each_run(input, axis, item, start, length, [&](std::byte* whole, std::byte* part, int64_t count) {
        copy_elements(input.dtype, whole, part, count);
      });
      items.emplace_back(item);
      start += length;
    }
    call.set_output(0, Value::sequence(to_list(std::move(items))));
  }

 private:
  using Lengths = std::vector<int64_t, BudgetAllocator<int64_t>>;

  static Lengths lengths(const Call& call, int64_t total) {
    const Ints given = call.has_input(1) ? to_integers(call.input(1)) : Ints{1};
    if (call.has_input(1) && call.input(1).rank() == 1) {
      int64_t sum = 0;
      for (const int64_t length : given) {
        require(length >= 0, "split must not be negative, found {}", length);
        sum = checked_add(sum, length);
      }
      require(sum == total, "split must add up to the axis's size of {}, found {}", total, sum);
      return {given.begin(), given.end()};
    }
    const int64_t chunk = given.front();
    require(chunk > 0, "split must be positive, found {}", chunk);
    // An empty tensor may have an axis of any size.
    const int64_t count = ceil_divide(total, chunk);
    if (count > limits::kSequenceItems) {
      fail(ErrorCode::LimitExceeded, "a sequence of {} is over the limit of {}", count, limits::kSequenceItems);
    }
    Lengths chunks(static_cast<size_t>(count), chunk);
    if (total % chunk != 0) chunks.back() = total % chunk;
    return chunks;
  }

  int64_t axis_;
  bool drops_axis_;
};

class ConcatFromSequence final : public Operator {
 public:
  explicit ConcatFromSequence(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")), adds_axis_(node.attributes.flag("new_axis")) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, tensor_element_of(node).dtype()); }

  void infer_shapes(const Inference& node) const override {
    std::optional<Dims> dims = item_dims(node);
    if (!dims) return;
    const size_t axis = axis_for(dims->size());
    if (adds_axis_) dims->emplace(dims->begin() + static_cast<int64_t>(axis));
    (*dims)[axis] = Dim();
    node.set_dims(0, std::move(*dims));
  }

  void run(const Call& call) const override {
    const List<Value> items = call.value(0).items();
    require(!items.empty(), "the sequence is empty");
    const Tensor first = items[0].tensor();
    const size_t axis = axis_for(first.shape().rank());
    Ints sizes = first.shape().to_vector();
    if (adds_axis_) sizes.insert(sizes.begin() + static_cast<int64_t>(axis), 0);
    sizes[axis] = 0;
    for (const Value& item : items) {
      const Shape shape = item.shape();
      bool fits = shape.rank() == first.shape().rank();
      for (size_t index = 0; fits && index < shape.rank(); ++index) {
        fits = shape[index] == first.shape()[index] || (index == axis && !adds_axis_);
      }
      require(fits, "cannot join {} and {} on axis {}", first, item, axis_);
      sizes[axis] = checked_add(sizes[axis], adds_axis_ ? 1 : shape[axis]);
    }
    const Tensor output = allocate_tensor(first.dtype(), sizes);
    int64_t start = 0;
    for (const Value& item : items) {
      const int64_t length = adds_axis_ ? 1 : item.shape()[axis];
      for_each_run(output, axis, item.tensor(), start, length, [&](std::byte* whole, std::byte* part, int64_t count) {
        copy_elements(first.dtype(), part, whole, count);
      });
      start += length;
    }
    call.set_output(0, output);
  }

 private:
  size_t axis_for(size_t item_rank) const { return checked_axis(axis_, item_rank + (adds_axis_ ? 1 : 0)); }

  int64_t axis_;
  bool adds_axis_;
};

}  // namespace

OperatorFamily sequence_operators() {
  return {
      {.name = "ConcatFromSequence",
       .since = 11,
       .traits = kAnyKind,
       .make = make<ConcatFromSequence>,
       .attributes = {"axis:int! new_axis:flag=0"}},
      {.name = "SequenceAt", .since = 11, .inputs = {2}, .traits = kAnyKind, .make = make<SequenceAt>},
      {.name = "SequenceConstruct", .since = 11, .inputs = {1, kVariadic}, .make = make<SequenceConstruct>},
      {.name = "SequenceEmpty",
       .since = 11,
       .inputs = {0},
       .make = make<SequenceEmpty>,
       .attributes = {"dtype:dtype=1"}},
      {.name = "SequenceEmpty",
       .domain = kInternalDomain,
       .inputs = {0},
       .make = make<SequenceEmpty>,
       .attributes = {"dtype:dtype"}},
      {.name = "SequenceErase", .since = 11, .inputs = {1, 2}, .traits = kAnyKind, .make = make<SequenceErase>},
      {.name = "SequenceInsert", .since = 11, .inputs = {2, 3}, .traits = kAnyKind, .make = make<SequenceInsert>},
      {.name = "SequenceLength", .since = 11, .traits = kAnyKind, .make = make<SequenceLength>},
      {.name = "SplitToSequence",
       .since = 11,
       .inputs = {1, 2},
       .make = make<SplitToSequence>,
       .attributes = {"axis:int=0 keepdims:flag=1"}},
  };
}

}  // namespace ferrule
