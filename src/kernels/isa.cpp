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

constexpr Features kVnni = kAvxVnni | kAvx512Vnni;

Features turned_off_by(std::string_view word) {
  if (word.empty() || word == "avx512") return 0;
  if (word == "avx2") return kAvx512 | kAvx512Vnni;
  if (word == "neon" || word == "portable") return kAvx2 | kAvx512 | kVnni;
  if (word == "no-vnni") return kVnni;
  if (word == "no-dot") return kDotProduct;
  fail(ErrorCode::InvalidArgument, "FERRULE_ISA must list avx512, avx2, neon, portable, no-vnni or no-dot, found {}",
       quote(word));
}

// Highway's own detection is in a shared library, which the shipped files must not need. The compiler's also checks
// that the system saves the wide registers.
Features detect_features() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) return 0;
  Features features = kAvx2;
  unsigned leaf = 0;
  unsigned unused = 0;
  if (__get_cpuid_count(7, 1, &leaf, &unused, &unused, &unused) != 0 && (leaf & bit_AVXVNNI) != 0) features |= kAvxVnni;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    features |= __builtin_cpu_supports("avx512vnni") ? kAvx512 | kAvx512Vnni : kAvx512;
  }
  return features;
#else
  return os::has_arm_dot_product() ? kDotProduct : 0;
#endif
}

}  // namespace

Features processor_features() {
  // In a virtual machine each CPUID instruction is a trap to the host.
  static const Features features = detect_features();
  return features;
}

Features allowed_features() {
  const char* setting = std::getenv("FERRULE_ISA");
  Features features = processor_features();
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(','));
    features &= ~turned_off_by(word);
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return features;
}

std::string isa_setting(Features features) {
  return std::string(name_of(widest_isa(features))) + ((features & kVnni) == 0 ? ",no-vnni" : "") +
         ((features & kDotProduct) == 0 ? ",no-dot" : "");
}

std::string_view name_of(Isa isa) {
  if (isa != Isa::Baseline) return isa == Isa::Avx2 ? "avx2" : "avx512";
#if defined(__aarch64__)
  return "neon";
#else
  return "portable";
#endif
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  for (const Isa isa : {Isa::Baseline, Isa::Avx2, Isa::Avx512}) {
    if (isa <= widest_isa(processor_features())) isas.push_back(isa);
  }
  return isas;
}

}  // namespace ferrule::kernels
