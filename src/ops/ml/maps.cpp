// Operators between maps and tensors.
#include <array>

#include "base/limits.h"
#include "base/map_table.h"
#include "ops/builder.h"
#include "ops/evaluate.h"
#include "ops/families.h"
#include "ops/ml/lists.h"
#include "ops/ml/predictor.h"

namespace ferrule {
namespace {

// Gives the type of the map's values.
DType check_map(const Inference& node, DType key) {
  const Type& type = node.input(0).container;
  require(type.kind() == Kind::Map && type.dtype() == key && type.element().kind() == Kind::Tensor,
          "input 0 must be a map with {} keys, found {}", key, node.input(0));
  return type.element().dtype();
}

Tensor picked(const Tensor& from, const Tensor& positions) {
  Tensor result = allocate_tensor(from.dtype(), positions.shape());
  pick(from, positions, result);
  return result;
}

// to[places[i]] = from[i], unless that is kAbsent. The rest is zeros, or empty strings.
void spread(const TensorView& from, const TensorView& places, const TensorView& to) {
  const Tensor zeros(to.dtype, to.shape);
  copy_elements(to.dtype, zeros.raw_data(), to.memory, to.size());
  const auto width = static_cast<int64_t>(element_size(to.dtype));
  for (int64_t index = 0; index < from.size(); ++index) {
    const int64_t place = places.data<int64_t>()[index];
    if (place != KeyIndex::kAbsent)
      copy_elements(to.dtype, from.bytes() + index * width, to.bytes() + place * width, 1);
  }
}

// Its maps have their keys in ascending order, which callers of ONNX Runtime's C API rely on.
class ZipMap final : public Operator {
 public:
  explicit ZipMap(const Node& node)
      : labels_(get_list(node.attributes, {"classlabels_strings", "classlabels_int64s"})),
        order_(ascending_order(labels_)) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, DType::Float32);
    node.set_container(0, Type::sequence(Type::map(labels_.dtype(), Type::tensor(DType::Float32, {}))));
  }

  void infer_shapes(const Inference& node) const override {
    const auto [rows, scores] = feature_dims(node);
    require(maybe_equal(scores, static_cast<int64_t>(labels_.size())), "there are {} labels but {} scores",
            labels_.size(), scores);
    if (rows.is_number() && rows.number() > limits::kSequenceItems) {
      fail(ErrorCode::LimitExceeded, "a sequence of {} is over the limit of {}", rows, limits::kSequenceItems);
    }
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const int64_t rows = input.rank() == 2 ? input.shape[0] : 1;
    const std::span<const int64_t> order = TensorView(order_).span<int64_t>();
    Tensor values = allocate_tensor(DType::Float32, {rows, std::ssize(order)});
    auto* next = values.data<float>();
    const auto* scores = input.data<float>();
    for (int64_t row = 0; row < rows; ++row, scores += labels_.size()) {
      for (const int64_t position : order) *next++ = scores[position];
    }
    call.set_output(0, sequence_of_maps(picked(labels_, order_), values));
  }

 private:
  Tensor labels_;
  Tensor order_;
};

// Keys that are not in the vocabulary are left out, as scikit-learn does.
class DictVectorizer final : public Operator {
 public:
  explicit DictVectorizer(const Node& node)
      : vocabulary_(get_list(node.attributes, {"string_vocabulary", "int64_vocabulary"})) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, check_map(node, vocabulary_.keys().dtype()));
  }
  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, {1, static_cast<int64_t>(vocabulary_.keys().size())});
  }
  void run(const Call& call) const override {
    const Value map = call.value(0);
    spread(map.map_values(), vocabulary_.positions(map.map_keys(), call.workers()), call.output());
  }

 private:
  KeyIndex vocabulary_;
};

class CastMap final : public Operator {
 public:
  explicit CastMap(const Node& node)
      : operators_(&node.graph().operators()),
        dtype_(kTargets[node.attributes.choice<size_t>("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})]),
        is_sparse_(node.attributes.choice<bool>("map_form", {"DENSE", "SPARSE"})),
        length_(node.attributes.get<int64_t>("max_map")) {}

  void infer_types(const Inference& node) const override {
    const DType values = check_map(node, DType::Int64);
    require(values == DType::Float32 || values == DType::String, "the map's values must be float32 or string, found {}",
            values);
    node.set_dtype(0, dtype_);
  }

  void infer_shapes(const Inference& node) const override { node.set_dims(0, {1, is_sparse_ ? Dim(length_) : Dim()}); }

  void run(const Call& call) const override {
    const Value map = call.value(0);
    const Tensor values = cast(map.map_values());
    if (!is_sparse_) {
      const Tensor sorted = picked(values, ascending_order(map.map_keys()));
      return call.set_output(0, sorted.reshaped({1, static_cast<int64_t>(sorted.size())}));
    }
    for (const int64_t key : map.map_keys().values<int64_t>()) {
      if (key < 0 || key >= length_)
        fail(ErrorCode::OutOfRange, "the key {} is outside the range [0, {}]", key, length_ - 1);
    }
    spread(values, map.map_keys(), call.output());
  }

 private:
  static constexpr DType kTargets[] = {DType::Float32, DType::String, DType::Int64};

  Tensor cast(const Tensor& values) const {
    if (values.dtype() == dtype_) return values;
    Graph graph;
    graph.use_operators(*operators_);
    const Node& node =
        Builder(graph.result()).node("Cast", {Edge::constant(values)}, {{"to", static_cast<int64_t>(dtype_)}});
    return evaluate(node, std::array{Value(values)}).front().tensor();
  }

  const OperatorRegistry* operators_;
  DType dtype_;
  bool is_sparse_;
  int64_t length_;
};

}  // namespace

OperatorFamily map_operators() {
  return {
      {.name = "CastMap",
       .domain = kMlDomain,
       .traits = kAnyKind,
       .make = make<CastMap>,
       .attributes = {"cast_to:TO_FLOAT|TO_STRING|TO_INT64 map_form:DENSE|SPARSE max_map:int=1"}},
      {.name = "DictVectorizer",
       .domain = kMlDomain,
       .traits = kAnyKind,
       .make = make<DictVectorizer>,
       .attributes = {"int64_vocabulary:ints string_vocabulary:strings"}},
      {.name = "ZipMap",
       .domain = kMlDomain,
       .make = make<ZipMap>,
       .attributes = {"classlabels_int64s:ints classlabels_strings:strings"}},
  };
}

}  // namespace ferrule
