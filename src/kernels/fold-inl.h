// Reducing an array to one vector, or to its sum.
#if defined(FERRULE_KERNELS_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_FOLD_INL_H
#undef FERRULE_KERNELS_FOLD_INL_H
#else
#define FERRULE_KERNELS_FOLD_INL_H
#endif

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

// Folds term(offset, access) over an array in four chains, which hides the latency of `combine`.
template <class Term, class Combine>
HWY_INLINE Vec fold(int64_t count, Vec start, const Term& term, const Combine& combine) {
  Vec chains[4] = {start, start, start, start};
  int64_t first = 0;
  for (; first + 4 * kLanes <= count; first += 4 * kLanes) {
    FERRULE_UNROLL for (int i = 0; i < 4; ++i) chains[i] = combine(chains[i], term(first + i * kLanes, Whole()));
  }
  for_vectors(count - first, [&](int64_t i, auto access) FERRULE_INLINE {
    chains[0] = combine(chains[0], access.fill(term(first + i, access), start));
  });
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

// Long arrays are summed in pieces, so that the error does not grow with their length.
template <class Term>
HWY_INLINE float sum_of(int64_t count, const Term& term) {
  constexpr int64_t kPiece = 256 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    total += sum_of_lanes(fold(
        HWY_MIN(kPiece, count - first), zero(),
        [&](int64_t i, auto access) FERRULE_INLINE { return term(first + i, access); },
        [](Vec a, Vec b) FERRULE_INLINE { return hn::Add(a, b); }));
  }
  return static_cast<float>(total);
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
