// The instruction sets that the kernels are compiled for. Each family of kernels has a table for each.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ferrule::kernels {

using std::int64_t;

// Baseline is what the compiler targets anyway: NEON on 64-bit Arm, and Highway's portable code elsewhere.
enum class Isa { Baseline, Avx2, Avx512 };

std::string_view name_of(Isa isa);

// Those that this processor runs, from the slowest to the fastest.
std::vector<Isa> supported_isas();

// Whether the processor has the instruction that sums products of bytes (VNNI), for vectors of that width.
bool has_byte_products(Isa isa);

// The fastest one, capped by the environment variable FERRULE_ISA.
Isa chosen_isa();

}  // namespace ferrule::kernels
