#include "kernels/integer_sums.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_sums.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

template <class Outlet, int kVectors>
HWY_NOINLINE void finish_rows(const SumBlock& given, const SumTarget& target) {
  const SumBlock block = given;
  const Outlet outlet(target, block.first_column, block.columns);
  for (int64_t row = 0; row < block.rows; ++row) {
    IntegerVec sums[1][kVectors];
    for_each_sum(sums, [&](IntegerVec& sum, int /*r*/, int v) FERRULE_INLINE {
      sum = hn::Load(Integers(), block.sums + row * block.stride + v * kLanes);
    });
    outlet.store(sums, block.first_row + row);
  }
}

template <int kVectors>
void finish_strip(const SumBlock& block, const SumTarget& target) {
  if (target.kind == SumKind::Integer) return finish_rows<ToIntegers<kVectors>, kVectors>(block, target);
  if (target.kind == SumKind::Float) return finish_rows<ToFloats<kVectors>, kVectors>(block, target);
  with_byte_outlet<kVectors>(target, [&]<class Outlet>() { finish_rows<Outlet, kVectors>(block, target); });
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
