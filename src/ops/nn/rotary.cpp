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
      const float* cosines = table.data<float>() + start;
      const float* sines = call.input(2).data<float>() + start;
      const float* from = x.matrix<const float>(item, 0, token).data;
      float* to = y.matrix<float>(item, 0, token).data;
      for (int64_t head = 0; head < x.count; ++head) {
        const int64_t offset = head * x.head_stride;
        (is_interleaved_ ? turn<true> : turn<false>)(from + offset, cosines, sines, pairs, to + offset);
        std::copy(from + offset + 2 * pairs, from + offset + x.size, to + offset + 2 * pairs);
      }
    };
    call.workers().for_ranges(x.batch * x.length, static_cast<double>(x.count * x.size),
                              [&](int64_t first, int64_t last, int) {
                                for (int64_t index = first; index < last; ++index)
                                  turn_token(index / x.length, index % x.length);
                              });
  }

 private:
  // A pair is two neighbours, or else an element from each half.
  template <bool kIsInterleaved>
  static void turn(const float* x, const float* cosines, const float* sines, int64_t pairs, float* __restrict y) {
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

  int64_t heads_;
  int64_t turned_size_;
  bool is_interleaved_;
};

}  // namespace

OperatorFamily rotary_operators() {
  return {
      {.name = "RotaryEmbedding",
       .since = 23,
       .inputs = {3, 4},
       .traits = kWidenHalves,
       .make = make<RotaryEmbedding>,
       .attributes = {"interleaved:flag=0 num_heads:int=0 rotary_embedding_dim:int=0"}},
  };
}

}  // namespace ferrule
