// Comes before each kernel of the modules with relaxed SIMD, whose multiply-add Highway does not use. These are
// more specialised than its own, and so are chosen.
#pragma once

#include <wasm_simd128.h>

#include <cstddef>

namespace hwy::N_WASM {

template <typename T, std::size_t N>
class Vec128;

template <std::size_t N>
[[gnu::always_inline]] inline Vec128<float, N> MulAdd(Vec128<float, N> a, Vec128<float, N> b, Vec128<float, N> sum) {
  return {wasm_f32x4_relaxed_madd(a.raw, b.raw, sum.raw)};
}

template <std::size_t N>
[[gnu::always_inline]] inline Vec128<float, N> NegMulAdd(Vec128<float, N> a, Vec128<float, N> b, Vec128<float, N> sum) {
  return {wasm_f32x4_relaxed_nmadd(a.raw, b.raw, sum.raw)};
}

}  // namespace hwy::N_WASM
