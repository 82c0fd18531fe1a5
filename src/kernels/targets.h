// Comes before <hwy/foreach_target.h>, which compiles the including file once for each Isa.
#pragma once

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_BASELINE_TARGETS))
// Highway's debug checks call into its shared library.
#define HWY_IS_DEBUG_BUILD 0

#include <hwy/detect_targets.h>

#include "kernels/isa.h"

// The constant `name` from the namespace that was compiled for `isa`.
#if HWY_ARCH_X86_64 && (HWY_TARGETS & HWY_AVX2) && (HWY_TARGETS & HWY_AVX3)
#define FERRULE_TABLE_FOR(isa, name) \
  ((isa) == Isa::Avx512 ? N_AVX3::name : (isa) == Isa::Avx2 ? N_AVX2::name : HWY_STATIC_DISPATCH(name))
#else
#define FERRULE_TABLE_FOR(isa, name) (static_cast<void>(isa), HWY_STATIC_DISPATCH(name))
#endif
