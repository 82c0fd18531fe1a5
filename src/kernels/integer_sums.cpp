// Sums pass through memory on their way here, so that one copy of this code serves every tile of every kernel.
#include "kernels/integer_sums.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_sums.cpp"
#include <hwy/foreach_target.h>

#include "kernels/byte_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// The columns of a block that fit kVectors vectors.
template <int kVectors>
class Strip {
 public:
  HWY_INLINE Strip(const SumBlock& block, const SumTarget& target)
      : block_(block), target_(target), last_lanes_(block.columns - (kVectors - 1) * kLanes) {}

  HWY_INLINE void to_integers() const {
    auto* data = static_cast<std::int32_t*>(target_.data);
    for_each_row([&](const std::int32_t* sums, int64_t offset) FERRULE_INLINE {
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        store_first(hn::Load(Integers(), sums + v * kLanes), Integers(), data + offset + v * kLanes, lanes(v));
      }
    });
  }

  HWY_INLINE void to_floats() const {
    auto* data = static_cast<float*>(target_.data);
    const auto* residual = static_cast<const float*>(target_.residual);
    const Terms terms(block_, target_);
    const Vec low = splat(target_.low);
    const Vec high = splat(target_.high);
    for_each_row([&](const std::int32_t* sums, int64_t offset) FERRULE_INLINE {
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        // Rounded twice, as a model's own Mul and Add are.
        Vec real = hn::Add(hn::Mul(load(sums, v), terms.factors[v]), terms.biases[v]);
        if (residual != nullptr) real = hn::Add(real, load_first(Floats(), residual + offset + v * kLanes, lanes(v)));
        store_first(at_most(at_least(real, low), high), Floats(), data + offset + v * kLanes, lanes(v));
      }
    });
  }

  HWY_INLINE void to_bytes() const {
    narrow([](Vec steps, int64_t /*offset*/, int64_t /*count*/) FERRULE_INLINE { return steps; });
  }

  HWY_INLINE void add_to_bytes() const {
    const auto* residual = static_cast<const std::uint8_t*>(target_.residual);
    const Vec fewest = splat(static_cast<float>(-target_.own.zero_point));
    const Vec most = splat(static_cast<float>(255 - target_.own.zero_point));
    const Vec own_scale = splat(target_.own.scale);
    const IntegerVec zero_point = hn::Set(Integers(), target_.residual_scale.zero_point);
    const Vec residual_scale = splat(target_.residual_scale.scale);
    const Vec scale = splat(target_.rounding.scale);
    narrow([&](Vec steps, int64_t offset, int64_t count) FERRULE_INLINE {
      const Vec own = hn::Round(at_most(at_least(fewest, steps), most));
      const Vec other = hn::ConvertTo(Floats(), hn::Sub(load_widened(residual + offset, count), zero_point));
      return hn::Div(hn::Add(hn::Mul(own, own_scale), hn::Mul(other, residual_scale)), scale);
    });
  }

 private:
  struct Terms {
    Vec factors[kVectors];
    Vec biases[kVectors];

    HWY_INLINE Terms(const SumBlock& block, const SumTarget& target) {
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        factors[v] = Whole().load(target.factors + block.first_column + v * kLanes);
        biases[v] = Whole().load(target.biases + block.first_column + v * kLanes);
      }
    }
  };

  HWY_INLINE int64_t lanes(int v) const { return v + 1 < kVectors ? kLanes : last_lanes_; }

  static HWY_INLINE Vec load(const std::int32_t* sums, int v) {
    return hn::ConvertTo(Floats(), hn::Load(Integers(), sums + v * kLanes));
  }

  template <class Body>
  HWY_INLINE void for_each_row(const Body& body) const {
    const int64_t stride = target_.stride;
    const int64_t sums_stride = block_.stride;
    const std::int32_t* sums = block_.sums;
    int64_t offset = block_.first_row * stride + block_.first_column;
    for (int64_t left = block_.rows; left > 0; --left, sums += sums_stride, offset += stride) body(sums, offset);
  }

  template <class Adjust>
  HWY_INLINE void narrow(const Adjust& adjust) const {
    auto* data = static_cast<std::uint8_t*>(target_.data);
    const Terms terms(block_, target_);
    const Narrower narrower(target_.rounding);
    const int64_t columns = block_.columns;
    for_each_row([&](const std::int32_t* sums, int64_t offset) FERRULE_INLINE {
      Vec steps[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        steps[v] = adjust(hn::MulAdd(load(sums, v), terms.factors[v], terms.biases[v]), offset + v * kLanes, lanes(v));
      }
      narrower.store(steps, data + offset, columns);
    });
  }

  const SumBlock& block_;
  const SumTarget& target_;
  int64_t last_lanes_;
};

template <int kVectors>
HWY_NOINLINE void finish_strip(const SumBlock& block, const SumTarget& target) {
  const Strip<kVectors> strip(block, target);
  switch (target.kind) {
    case SumKind::Integer: return strip.to_integers();
    case SumKind::Float: return strip.to_floats();
    case SumKind::Byte: return target.residual != nullptr ? strip.add_to_bytes() : strip.to_bytes();
  }
}

void subtract_zero_points(const SumBlock& block, const SumTarget& target) {
  const std::int32_t* row_sums = target.row_sums + block.first_row;
  const SumBlock local = block;
  for (int64_t column = 0; column < local.columns; column += kLanes) {
    const IntegerVec zero_points = hn::LoadU(Integers(), target.zero_points + local.first_column + column);
    for (int64_t row = 0; row < local.rows; ++row) {
      std::int32_t* sums = local.sums + row * local.stride + column;
      const IntegerVec excess = hn::Mul(zero_points, hn::Set(Integers(), row_sums[row]));
      hn::Store(hn::Sub(hn::Load(Integers(), sums), excess), Integers(), sums);
    }
  }
}

}  // namespace

void finish_sums(const SumBlock& block, const SumTarget& target) {
  if (target.zero_points != nullptr) subtract_zero_points(block, target);
  constexpr int64_t kWidth = kNarrowedVectors * kLanes;
  for (int64_t column = 0; column < block.columns; column += kWidth) {
    const SumBlock part{block.sums + column,
                        block.stride,
                        block.first_row,
                        block.rows,
                        block.first_column + column,
                        HWY_MIN(kWidth, block.columns - column)};
    with_vectors<kNarrowedVectors>(part.columns, [&]<int kVectors>() { finish_strip<kVectors>(part, target); });
  }
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
