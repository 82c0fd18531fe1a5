// Prints the instruction set of ferrule's kernels, and one core's float32 multiply-add peak with it, in GFLOP/s.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <string>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Enough independent sums to hide the latency on every pipe (4 or 5 cycles, times 2 pipes on x86 and up to 4 on
// Arm), and few enough to stay in registers.
constexpr int kSums = HWY_ARCH_X86 ? 12 : 24;

// Gives the count of floating-point operations. `opaque` keeps the compiler from working any of them out.
double multiply_add(int turns, volatile float* opaque) {
  const Vec factor = splat(*opaque);
  const Vec offset = splat(1);
  Vec sums[kSums];
  FERRULE_UNROLL for (Vec& sum : sums) sum = splat(*opaque);
  for (int turn = 0; turn < turns; ++turn) {
    FERRULE_UNROLL for (Vec& sum : sums) sum = hn::MulAdd(sum, factor, offset);
  }
  FERRULE_UNROLL for (const Vec& sum : sums)* opaque = sum_of_lanes(sum);
  return 2.0 * turns * kSums * kLanes;
}

constexpr auto* kLoop = multiply_add;

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {
namespace {

// The best of many short bursts, since other work on the machine only ever slows one down.
double peak_of(Isa isa) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (const auto end = Clock::now() + std::chrono::milliseconds(300); Clock::now() < end;) {
    volatile float opaque = 0.5F;
    const auto start = Clock::now();
    const double operations = FERRULE_TABLE_FOR(isa, kLoop)(200'000, &opaque);
    best = std::max(best, operations / std::chrono::duration<double, std::nano>(Clock::now() - start).count());
  }
  return best;
}

}  // namespace
}  // namespace ferrule::kernels

int main() {
  using namespace ferrule::kernels;
  try {
    const Isa isa = chosen_isa();
    std::printf("%s %.1f\n", std::string(name_of(isa)).c_str(), peak_of(isa));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
#endif
