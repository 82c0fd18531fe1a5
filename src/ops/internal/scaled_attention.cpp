#include "ops/internal/scaled_attention.h"

#include <array>
#include <cmath>

#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/internal/matrix_stack.h"
#include "ops/linalg/matmul.h"

namespace ferrule {
namespace {

using enum scaled_attention::Role;
using scaled_attention::Role;

Dims matrix_product(const Dims& a, const Dims& b) {
  require(a.size() >= 2 && b.size() >= 2, "expected matrices, found the shapes {} and {}", a, b);
  return matmul_dims(a, b);
}

// The shape of the mask that two parts stand for.
Dims joined_mask(Dims outer, Dims inner) {
  require(!outer.empty() && !inner.empty(), "the parts of a mask cannot be scalars");
  const Dim keys = outer.back() * inner.back();
  outer.back() = inner.back() = keys;
  return broadcast(outer, inner);
}

using Stacks = std::array<MatrixStack, kRoles>;

class ScaledAttention final : public Operator {
 public:
  explicit ScaledAttention(const Node& node)
      : scale_(node.attributes.get<float>("scale")),
        group_(node.attributes.get<int64_t>("group")),
        zero_nan_rows_(node.attributes.flag("zero_nan_rows")) {
    for (const auto& [role, name] :
         {std::pair(kQuery, "q_perm"), {kKey, "k_perm"}, {kValue, "v_perm"}, {kResult, "out_perm"}}) {
      check_permutation(perms_[role] = node.attributes.integers(name), name);
    }
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(types::kFloats, {kQuery, kKey, kValue, kMask, kInnerMask}));
    node.check_dtype(kKeep, DType::Bool);
  }

  void infer_shapes(const Inference& node) const override {
    const auto dims = [&](Role role) {
      Dims sizes = permuted(node.dims(role), perms_[role]);
      if (group_ == 1 || (role != kKey && role != kValue)) return sizes;
      require(sizes.size() >= 3, "expected heads, found the shape {}", sizes);
      sizes.end()[-3] = sizes.end()[-3] * group_;
      return sizes;
    };
    Dims scores = matrix_product(dims(kQuery), dims(kKey));
    if (node.has_input(kKeep)) scores = broadcast(scores, dims(kKeep));
    if (node.has_input(kInnerMask)) {
      scores = broadcast(scores, joined_mask(dims(kMask), dims(kInnerMask)));
    } else if (node.has_input(kMask)) {
      scores = broadcast(scores, dims(kMask));
    }
    node.set_dims(0, permuted(matrix_product(scores, dims(kValue)), perms_[kResult]));
  }

  void run(const Call& call) const override {
    const TensorView& result = call.output();
    const Ints result_perm = inverse(perms_[kResult]);
    Stacks stacks;
    std::vector<Ints> strides;
    for (size_t role = 0; role < kRoles; ++role) {
      stacks[role] = role == kResult ? MatrixStack(result.shape, result_perm, result.rank())
                                     : MatrixStack(call.has_input(role) ? call.input(role).shape : Shape(),
                                                   perms_[role], result.rank());
      strides.push_back(stacks[role].batch_strides);
    }
    Ints batch = permuted(result.shape.to_vector(), result_perm);
    batch.resize(batch.size() - 2);
    scaled_attention::split_groups(group_, batch, strides);
    const StridedWalk walk(batch, strides);
    dispatch(FloatTypes{}, result.dtype, [&]<class T>(T) { attend<T>(call, stacks, walk); });
  }

 private:
  template <class T>
  void attend(const Call& call, const Stacks& stacks, const StridedWalk& walk) const {
    const T no_mask = 0;
    const std::uint8_t keep_all = 1;
    const auto input = [&](Role role) -> const T* {
      return call.has_input(role) ? call.input(role).data<T>() : &no_mask;
    };
    const std::uint8_t* keep = call.has_input(kKeep) ? call.input(kKeep).data<std::uint8_t>() : &keep_all;
    T* result = call.output().data<T>();
    const int64_t queries = stacks[kResult].rows;
    const int64_t keys = stacks[kValue].rows;
    const double cost = static_cast<double>(keys) * static_cast<double>(stacks[kKey].rows + stacks[kValue].columns);
    const auto attend_rows = [&](int64_t first, int64_t last, int /*worker*/) {
      const Tensor scratch = allocate_tensor(dtype_of<T>, {keys});
      const std::span<T> weights = TensorView(scratch).span<T>();
      for (int64_t item = first; item < last; ++item) {
        const int64_t matrix = item / queries;
        const int64_t query = item % queries;
        const auto start = [&](Role role) { return walk.offset(role, matrix); };
        const auto row_start = [&](Role role) { return start(role) + stacks[role].offset(query, 0); };
        score(stacks, input(kQuery) + row_start(kQuery), input(kKey) + start(kKey), keep + row_start(kKeep), weights);
        add_mask(stacks, input(kMask) + row_start(kMask), input(kInnerMask) + row_start(kInnerMask), weights);
        const bool is_zero = !softmax(weights) && zero_nan_rows_;
        mix<T>(stacks, weights.first(is_zero ? 0 : weights.size()), input(kValue) + start(kValue),
               result + row_start(kResult));
      }
    };
    call.workers().for_ranges(walk.row_count() * walk.row_length() * queries, cost, attend_rows);
  }

  template <class T>
  void score(const Stacks& stacks, const T* query, const T* keys, const std::uint8_t* keep, std::span<T> scores) const {
    for (int64_t key = 0; key < std::ssize(scores); ++key) {
      double sum = 0;
      for (int64_t depth = 0; depth < stacks[kKey].rows; ++depth) {
        sum += static_cast<double>(query[stacks[kQuery].offset(0, depth)]) * keys[stacks[kKey].offset(depth, key)];
      }
      scores[key] = keep[stacks[kKeep].offset(0, key)] != 0 ? static_cast<T>(sum * scale_) : 0;
    }
  }

  template <class T>
  static void add_mask(const Stacks& stacks, const T* mask, const T* inner_mask, std::span<T> scores) {
    const int64_t width = stacks[kInnerMask].columns;
    for (int64_t key = 0; key < std::ssize(scores); ++key) {
      scores[key] += mask[stacks[kMask].offset(0, key / width)] + inner_mask[stacks[kInnerMask].offset(0, key % width)];
    }
  }

  // False if the row has become NaN.
  template <class T>
  static bool softmax(std::span<T> row) {
    T largest = -std::numeric_limits<T>::infinity();
    for (const T value : row) largest = std::max(largest, value);
    double sum = 0;
    for (T& value : row) sum += value = std::exp(value - largest);
    for (T& value : row) value = static_cast<T>(value / sum);
    return !std::isnan(sum);
  }

  template <class T>
  static void mix(const Stacks& stacks, std::span<const T> weights, const T* values, T* result) {
    for (int64_t column = 0; column < stacks[kValue].columns; ++column) {
      double sum = 0;
      for (int64_t key = 0; key < std::ssize(weights); ++key) {
        sum += static_cast<double>(weights[key]) * values[stacks[kValue].offset(key, column)];
      }
      result[stacks[kResult].offset(0, column)] = static_cast<T>(sum);
    }
  }

  float scale_;
  int64_t group_;
  bool zero_nan_rows_;
  std::array<Ints, kRoles> perms_;
};

}  // namespace

void scaled_attention::split_groups(int64_t group, Ints& batch, std::vector<Ints>& strides) {
  if (group == 1) return;
  batch.back() /= group;
  batch.push_back(group);
  for (size_t role = 0; role < strides.size(); ++role) {
    const bool is_shared = role == kKey || role == kValue;
    const int64_t stride = strides[role].back();
    if (!is_shared) strides[role].back() *= group;
    strides[role].push_back(is_shared ? 0 : stride);
  }
}

OperatorFamily scaled_attention_operators() {
  return {
      {.name = "ScaledAttention",
       .domain = kInternalDomain,
       .inputs = {3, 6},
       .traits = kWidenHalves,
       .make = make<ScaledAttention>,
       .attributes =
           {"group:int=1 k_perm:ints out_perm:ints q_perm:ints scale:float=1 v_perm:ints zero_nan_rows:flag=0"}},
  };
}

}  // namespace ferrule
