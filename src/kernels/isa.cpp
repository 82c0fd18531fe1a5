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
  if (word.empty() || word == "avx512" || word == "amx-model") return 0;
  if (word == "avx2") return kAvx512 | kAvx512Vnni | kSpareAdders | kAmx;
  if (word == "neon" || word == "portable") return kAvx2 | kAvx512 | kVnni | kSpareAdders | kAmx;
  // No processor has a matrix unit without the vector instructions that came before it.
  if (word == "no-vnni") return kVnni | kSpareAdders | kAmx;
  if (word == "no-adders") return kSpareAdders;
  if (word == "no-amx") return kAmx;
  if (word == "no-dot") return kDotProduct | kI8mm;
  if (word == "no-i8mm") return kI8mm;
  if (word == "no-bf16") return kArmBFloat16;
  fail(ErrorCode::InvalidArgument,
       "FERRULE_ISA must list avx512, avx2, neon, portable, no-vnni, no-adders, no-amx, no-dot, no-i8mm, no-bf16 or "
       "amx-model, found {}",
       quote(word));
}

#if defined(__x86_64__)
bool has_amx() {
  constexpr unsigned kBFloat16TilesAndBytes = 1U << 22U | 1U << 24U | 1U << 25U;
  unsigned leaf = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &leaf) != 0 &&
         (leaf & kBFloat16TilesAndBytes) == kBFloat16TilesAndBytes;
}
#endif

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
  if ((features & kAvx512Vnni) != 0 && __builtin_cpu_is("amd")) features |= kSpareAdders;
  return (features & kAvx512Vnni) != 0 && has_amx() ? features | kAmx : features;
#else
  const os::ArmFeatures arm = os::arm_features();
  return (arm.dot_product ? kDotProduct : 0) | (arm.dot_product && arm.i8mm ? kI8mm : 0) |
         (arm.bfloat16 ? kArmBFloat16 : 0);
#endif
}

// The system is asked for AMX only if it is wanted, since the answer enlarges every signal frame of the process.
Features usable_features(Features wanted) {
  // In a virtual machine each CPUID instruction is a trap to the host.
  static const Features detected = detect_features();
  const Features features = detected & wanted;
  if ((features & kAmx) == 0) return features;
  static const bool is_permitted = os::request_amx();
  return is_permitted ? features : features & ~kAmx;
}

}  // namespace

Features processor_features() {
  return usable_features(~Features{0});
}

Features allowed_features() {
  const char* setting = std::getenv("FERRULE_ISA");
  Features wanted = ~Features{0};
  Features modelled = 0;
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(','));
    wanted &= ~turned_off_by(word);
    if (word == "amx-model") modelled = kAmxModel;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return usable_features(wanted) | modelled;
}

std::string isa_setting(Features features) {
  std::string setting(name_of(widest_isa(features)));
  for (const auto& [feature, word] : {std::pair{kVnni, ",no-vnni"},
                                      {kSpareAdders, ",no-adders"},
                                      {kAmx, ",no-amx"},
                                      {kDotProduct, ",no-dot"},
                                      {kI8mm, ",no-i8mm"},
                                      {kArmBFloat16, ",no-bf16"}}) {
    if ((features & feature) == 0) setting += word;
  }
  return (features & kAmxModel) != 0 ? setting + ",amx-model" : setting;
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
