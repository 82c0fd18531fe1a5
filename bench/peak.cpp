// Prints the instruction set in use and one core's float32 multiply-add peak with it, in GFLOP/s.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>

// ferrule has no SVE kernels, and those vectors cannot form an array.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Enough independent sums to hide the latency on every pipe (4 or 5 cycles, times 2 pipes on x86 and up to 4 on
// Arm), and few enough to stay in registers.
constexpr int kSums = HWY_ARCH_X86 ? 12 : 24;

// Gives the count of floating-point operations.
double multiply_add(int turns, volatile float* opaque) {
  const hn::ScalableTag<float> tag;
  const auto factor = hn::Set(tag, *opaque / 4);
  const auto offset = hn::Set(tag, 1.0F);
  hn::Vec<decltype(tag)> sums[kSums];
  for (auto& sum : sums) sum = hn::Set(tag, *opaque);
  for (int turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 24
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, offset);
  }
  for (const auto& sum : sums) *opaque = hn::GetLane(sum);
  return 2.0 * turns * kSums * static_cast<double>(hn::Lanes(tag));
}

const char* target_name() {
  return hwy::TargetName(HWY_TARGET);
}

}  // namespace bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench {

HWY_EXPORT(multiply_add);
HWY_EXPORT(target_name);

// Highway gives better targets lower bits.
void cap_instruction_set(std::string_view cap) {
  if (cap == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
  if (cap == "portable") hwy::DisableTargets(HWY_STATIC_TARGET - 1);
}

// The best of many short bursts, since other work on the machine only ever slows one down.
void print_peak() {
  using Clock = std::chrono::steady_clock;
  volatile float opaque = 1;
  double best = 0;
  for (const auto end = Clock::now() + std::chrono::milliseconds(300); Clock::now() < end;) {
    const auto start = Clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(multiply_add)(200'000, &opaque);
    best = std::max(best, operations / std::chrono::duration<double, std::nano>(Clock::now() - start).count());
  }
  std::printf("%s %.1f\n", HWY_DYNAMIC_DISPATCH(target_name)(), best);
}

}  // namespace bench

int main() {
  if (const char* cap = std::getenv("FERRULE_ISA")) bench::cap_instruction_set(cap);
  bench::print_peak();
}
#endif
