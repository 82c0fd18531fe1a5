// Finding the largest or smallest elements along an axis.
#include <algorithm>
#include <bit>

#include "base/memory.h"
#include "ops/families.h"
#include "ops/math/scalar.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

// As in NumPy, NaN counts as both the largest and the smallest.
class ArgExtreme final : public Operator {
 public:
  ArgExtreme(const Node& node, bool finds_largest)
      : axis_(node.attributes.get<int64_t>("axis")),
        keeps_rank_(node.attributes.flag("keepdims")),
        prefers_last_(node.attributes.flag("select_last_index")),
        finds_largest_(finds_largest) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, types::kNumbers);
    node.set_dtype(0, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    // A scalar counts as a list of one, and gives a scalar.
    const bool is_scalar = node.dims(0).empty();
    Dims dims = is_scalar ? Dims{1} : node.dims(0);
    const auto position = dims.begin() + static_cast<int64_t>(checked_axis(axis_, dims.size()));
    *position = 1;
    if (!keeps_rank_ || is_scalar) dims.erase(position);
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    TensorView input = call.input(0);
    if (input.rank() == 0) input.shape = {1};
    const AroundAxis around(input, checked_axis(axis_, input.rank()));
    require(around.length > 0, "axis {} has no element to choose, in the shape {}", axis_, input.shape);
    // Searching backwards finds the last.
    const int64_t first = prefers_last_ ? around.length - 1 : 0;
    const int64_t direction = prefers_last_ ? -1 : 1;
    auto* indices = call.output().data<int64_t>();
    for_each_line(around, call.workers(), [&](int64_t line) {
      dispatch(NumberTypes{}, input.dtype, [&]<class T>(T) {
        const T* x = input.data<T>() + around.line_start(line) + first * around.inner;
        indices[line] = first + direction * search(x, direction * around.inner, around.length);
      });
    });
  }

 private:
  template <class T>
  int64_t search(const T* x, int64_t stride, int64_t length) const {
    int64_t found = 0;
    T best = *x;
    for (int64_t i = 0; i < length; ++i) {
      const T value = x[i * stride];
      if (scalar::is_nan(value)) return i;
      if (finds_largest_ ? value > best : value < best) {
        best = value;
        found = i;
      }
    }
    return found;
  }

  int64_t axis_;
  bool keeps_rank_;
  bool prefers_last_;
  bool finds_largest_;
};

// An integer that sorts as `x` does, with NaN above everything, so that one sort serves all types.
template <class T>
int64_t sort_key(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto magnitude = std::bit_cast<int64_t>(std::fabs(static_cast<double>(x)));
    return std::isnan(x) ? INT64_MAX : x < 0 ? -magnitude : magnitude;
  } else {
    return static_cast<int64_t>(x) ^ (std::is_signed_v<T> ? 0 : INT64_MIN);
  }
}

// The result is always sorted, which `sorted = 0` allows too.
class TopK final : public Operator {
 public:
  explicit TopK(const Node& node)
      : axis_(node.attributes.get<int64_t>("axis")),
        early_count_(node.opset < 10 ? node.attributes.get<int64_t>("k") : 0),
        finds_largest_(node.attributes.flag("largest")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(1, DType::Int64);
    node.set_dtype(0, node.check_dtype(0, types::kNumbers));
    node.set_dtype(1, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    node.check_scalar(1);
    const Dim count = node.has_input(1) ? node.elements(1).value_or(Dims(1))[0] : early_count_;
    Dims dims = node.dims(0);
    Dim& size = dims[checked_axis(axis_, dims.size())];
    require(!count.is_number() || (count.number() >= 0 && (!size.is_number() || count.number() <= size.number())),
            "k must be from 0 to the size of the axis, {}, found {}", size, count);
    size = count;
    node.set_dims(0, dims);
    node.set_dims(1, dims);
  }

  void run(const Call& call) const override {
    const size_t axis = checked_axis(axis_, call.input(0).rank());
    const AroundAxis from(call.input(0), axis);
    const AroundAxis to(call.output(), axis);
    constexpr double kCostOfRankingOne = 8;
    const auto rank_lines = [&](int64_t first, int64_t last, int /*worker*/) {
      const std::shared_ptr<void> entries = allocate_buffer(from.length * sizeof(Entry));
      for (int64_t line = first; line < last; ++line)
        rank_line(call, from, to, line, static_cast<Entry*>(entries.get()));
    };
    call.workers().for_ranges(from.line_count(), kCostOfRankingOne * from.length, rank_lines);
  }

 private:
  struct Entry {
    int64_t key;
    int64_t index;
    bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
  };

  void rank_line(const Call& call, const AroundAxis& from, const AroundAxis& to, int64_t line, Entry* entries) const {
    const TensorView& input = call.input(0);
    const int64_t flip = finds_largest_ ? -1 : 0;
    dispatch(NumberTypes{}, input.dtype, [&]<class T>(T) {
      const T* x = input.data<T>() + from.line_start(line);
      for (int64_t i = 0; i < from.length; ++i) entries[i] = {sort_key(x[i * from.inner]) ^ flip, i};
      order_first(entries, to.length, from.length);
      T* values = call.output(0).data<T>() + to.line_start(line);
      for (int64_t i = 0; i < to.length; ++i) values[i * to.inner] = x[entries[i].index * from.inner];
    });
    if (!call.has_output(1)) return;
    int64_t* indices = call.output(1).data<int64_t>() + to.line_start(line);
    for (int64_t i = 0; i < to.length; ++i) indices[i * to.inner] = entries[i].index;
  }

  [[gnu::noinline]] static void order_first(Entry* entries, int64_t count, int64_t length) {
    // A small heap turns most entries away with one comparison.
    constexpr int64_t kFewOf = 32;
    if (count * kFewOf <= length) return std::partial_sort(entries, entries + count, entries + length);
    std::nth_element(entries, entries + count, entries + length);
    std::sort(entries, entries + count);
  }

  int64_t axis_;
  int64_t early_count_;  // an attribute before opset 10
  bool finds_largest_;
};

}  // namespace

OperatorFamily ranking_operators() {
  const AttributeSpecs top_k_attributes{"axis:int=-1 k:int!@1-9 largest:flag=1@11+ sorted:flag=1@11+"};
  return {
      {.name = "ArgMax",
       .traits = kWidenHalves,
       .make = make<ArgExtreme, true>,
       .attributes = {"axis:int=0 keepdims:flag=1 select_last_index:flag=0@12+"}},
      {.name = "ArgMin",
       .traits = kWidenHalves,
       .make = make<ArgExtreme, false>,
       .attributes = {"axis:int=0 keepdims:flag=1 select_last_index:flag=0@12+"}},
      {.name = "TopK", .outputs = {1, 2}, .traits = kWidenHalves, .make = make<TopK>, .attributes = top_k_attributes},
      {.name = "TopK",
       .since = 10,
       .inputs = {2},
       .outputs = {1, 2},
       .shape_inputs = inputs_at(1),
       .traits = kWidenHalves,
       .make = make<TopK>,
       .attributes = top_k_attributes},
  };
}

}  // namespace ferrule
