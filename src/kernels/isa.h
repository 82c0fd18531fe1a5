// The processor features that kernels use, and the instruction sets that each family of kernels is compiled for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::kernels {

using std::int64_t;

// A set of these bits. NEON has none, since every 64-bit Arm processor has it.
using Features = unsigned;
constexpr Features kAvx2 = 1U << 0U;         // with FMA, F16C and BMI2
constexpr Features kAvx512 = 1U << 1U;       // F, VL, DQ and BW
constexpr Features kAvxVnni = 1U << 2U;      // sums of products of bytes and of 16-bit integers, on 256 bits
constexpr Features kAvx512Vnni = 1U << 3U;   // the same on 512
constexpr Features kDotProduct = 1U << 4U;   // sums of products of bytes on Arm
constexpr Features kI8mm = 1U << 5U;         // Arm's small matrix products of bytes
constexpr Features kArmBFloat16 = 1U << 6U;  // the same of bfloat16
constexpr Features kAmx = 1U << 7U;          // Intel's matrix unit, for bytes and bfloat16
// The AMX kernels on a software model of the unit. It is very slow, and is on only where FERRULE_ISA asks for it.
constexpr Features kAmxModel = 1U << 8U;
// Twice as many units add 512-bit integers as multiply them, as on AMD's processors.
constexpr Features kSpareAdders = 1U << 9U;

// Those that the processor has and the system lets this process use.
Features processor_features();

// Those of them that the environment variable FERRULE_ISA leaves on. It holds an instruction set as a cap, features to
// turn off, or both: "avx2", "no-vnni", "neon,no-dot".
Features allowed_features();

// The value of FERRULE_ISA that allows these features and nothing faster.
std::string isa_setting(Features features);

// Baseline is what the compiler targets anyway: NEON on 64-bit Arm, and Highway's portable code elsewhere.
enum class Isa { Baseline, Avx2, Avx512 };

std::string_view name_of(Isa isa);

constexpr Isa widest_isa(Features features) {
  return (features & kAvx512) != 0 ? Isa::Avx512 : (features & kAvx2) != 0 ? Isa::Avx2 : Isa::Baseline;
}

// Those that this processor runs, from the slowest to the fastest.
std::vector<Isa> supported_isas();

inline Isa chosen_isa() {
  return widest_isa(allowed_features());
}

}  // namespace ferrule::kernels
