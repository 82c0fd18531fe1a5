#include "kernels/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "os/system.h"

namespace ferrule::kernels {
namespace {

Isa cap_named(std::string_view name) {
  if (name.empty() || name == "avx512") return Isa::Avx512;
  if (name == "avx2") return Isa::Avx2;
  if (name == "neon" || name == "portable") return Isa::Baseline;
  fail(ErrorCode::InvalidArgument, "FERRULE_ISA must be avx512, avx2, neon or portable, found {}", quote(name));
}

}  // namespace

std::string_view name_of(Isa isa) {
  if (isa != Isa::Baseline) return isa == Isa::Avx2 ? "avx2" : "avx512";
#if defined(__aarch64__)
  return "neon";
#else
  return "portable";
#endif
}

// Highway's own detection is in a shared library, which the shipped files must not need. The compiler's also checks
// that the system saves the wide registers.
std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::Baseline};
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) return isas;
  isas.push_back(Isa::Avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    isas.push_back(Isa::Avx512);
  }
#endif
  return isas;
}

bool has_byte_products([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::Avx512) return __builtin_cpu_supports("avx512vnni") != 0;
  unsigned features = 0;
  unsigned unused = 0;
  return isa == Isa::Avx2 && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & bit_AVXVNNI) != 0;
#else
  return os::has_arm_dot_product();
#endif
}

Isa chosen_isa() {
  const char* cap = std::getenv("FERRULE_ISA");
  return std::min(supported_isas().back(), cap_named(cap != nullptr ? cap : ""));
}

}  // namespace ferrule::kernels
