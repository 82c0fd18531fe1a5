#include "ops/nn/rotary.h"

#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/nn/heads.h"

namespace ferrule {
namespace {

class RotaryEmbedding final : public Operator {
 public:
  explicit RotaryEmbedding(const Node& node)
      : heads_(node.attributes.get<int64_t>("num_heads")),
        turned_size_(node.attributes.get<int64_t>("rotary_embedding_dim")),
        is_interleaved_(node.attributes.flag("interleaved")) {
    require(turned_size_ >= 0, "rotary_embedding_dim must not be negative, found {}", turned_size_);
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(types::kHalves | DType::Float32, {0, 1, 2}));
    node.check_dtype(3, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims x = head_dims(node.dims(0), node.dims(0).size() == 3 ? heads_ : 0, "num_heads");
    require(!x[3].is_number() || turned_size_ <= x[3].number(),
            "rotary_embedding_dim is {}, but a head has {} elements", turned_size_, x[3]);
    const Dim pairs = split_evenly(turned_size_ == 0 ? x[3] : turned_size_, 2, "the rotated size");
    // One sequence of positions may serve the whole batch.
    const size_t positions = node.has_input(3) ? 3 : 1;
    const Dim batch = node.dims(positions, positions == 3 ? 2 : 3)[0].is(1) ? 1 : x[0];
    node.check_dims(3, {batch, x[2]});
    const Dims table = node.has_input(3) ? Dims{node.dims(1, 2)[0], pairs} : Dims{batch, x[2], pairs};
    node.check_dims(1, table);
    node.check_dims(2, table);
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const Heads x(call.input(0), heads_);
    const int64_t* positions = call.has_input(3) ? call.input(3).data<int64_t>() : nullptr;
    const int64_t item_stride = call.input(positions != nullptr ? 3 : 1).shape[0] == 1 ? 0 : x.length;
    const Heads y(call.output(), heads_);
    const TensorView& table = call.input(1);
    const int64_t pairs = table.shape[table.rank() - 1];
    const auto turn_token = [&](int64_t item, int64_t token) {
      const int64_t place = item * item_stride + token;
      const int64_t start = pairs * (positions != nullptr ? checked_index(positions[place], table.shape[0]) : place);
      const Rotation rotation{table.data<float>() + start, call.input(2).data<float>() + start, pairs, is_interleaved_};
      for (int64_t head = 0; head < x.count; ++head)
        rotation.apply(x.matrix<const float>(item, head, token).data, x.size, y.matrix<float>(item, head, token).data);
    };
    call.workers().for_ranges(x.batch * x.length, static_cast<double>(x.count * x.size),
                              [&](int64_t first, int64_t last, int) {
                                for (int64_t index = first; index < last; ++index)
                                  turn_token(index / x.length, index % x.length);
                              });
  }

 private:
  int64_t heads_;
  int64_t turned_size_;
  bool is_interleaved_;
};

// x * cosines + Concat(-upper half of x, lower half) * sines, along the last axis. The other axes broadcast.
class TurnHalves final : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(DType::Float32)); }

  void infer_shapes(const Inference& node) const override {
    const Dim& size = node.dims(0, 4)[3];
    split_evenly(size, 2, "the size of a head");
    for (const size_t table : {1, 2}) node.check_dims(table, {Dim(), Dim(), Dim(), size});
    node.set_dims(0, broadcast(broadcast(node.dims(0), node.dims(1)), node.dims(2)));
  }

  void run(const Call& call) const override {
    const Shape& shape = call.output().shape;
    const auto turn_heads = [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t head = first; head < last; ++head) {
        for (int64_t token = 0; token < shape[2]; ++token) {
          const auto row = [&](const TensorView& tensor) {
            const Shape& own = tensor.shape;
            const int64_t own_head = (own[0] > 1 ? head / shape[1] : 0) * own[1] + (own[1] > 1 ? head % shape[1] : 0);
            return tensor.data<float>() + (own_head * own[2] + (own[2] > 1 ? token : 0)) * own[3];
          };
          turn(row(call.input(0)), row(call.input(1)), row(call.input(2)), shape[3] / 2, row(call.output()));
        }
      }
    };
    call.workers().for_ranges(shape[0] * shape[1], static_cast<double>(shape[2] * shape[3]), turn_heads);
  }

 private:
  static void turn(const float* x, const float* cosines, const float* sines, int64_t half, float* __restrict y) {
    for (int64_t i = 0; i < half; ++i) y[i] = x[i] * cosines[i] - x[half + i] * sines[i];
    for (int64_t i = half; i < 2 * half; ++i) y[i] = x[i] * cosines[i] + x[i - half] * sines[i];
  }
};

template <bool kIsInterleaved>
void turn(const float* x, const float* cosines, const float* sines, int64_t pairs, float* __restrict y) {
  constexpr int64_t kStep = kIsInterleaved ? 2 : 1;
  const int64_t partner = kIsInterleaved ? 1 : pairs;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const float real = x[pair * kStep];
    const float imaginary = x[pair * kStep + partner];
    const float cosine = cosines[pair];
    const float sine = sines[pair];
    y[pair * kStep] = real * cosine - imaginary * sine;
    y[pair * kStep + partner] = real * sine + imaginary * cosine;
  }
}

}  // namespace

void Rotation::apply(const float* x, int64_t size, float* y) const {
  (is_interleaved ? turn<true> : turn<false>)(x, cosines, sines, pairs, y);
  std::copy(x + 2 * pairs, x + size, y + 2 * pairs);
}

OperatorFamily rotary_operators() {
  return {
      {.name = "RotaryEmbedding",
       .since = 23,
       .inputs = {3, 4},
       .traits = kWidenHalves,
       .make = make<RotaryEmbedding>,
       .attributes = {"interleaved:flag=0 num_heads:int=0 rotary_embedding_dim:int=0"}},
      {.name = "TurnHalves",
       .domain = kInternalDomain,
       .inputs = {3},
       .make = make<TurnHalves>,
       .input_names = {"x", "cosines", "sines"}},
  };
}

}  // namespace ferrule
