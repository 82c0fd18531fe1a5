// Keys or values in the form that a cache holds them.
#pragma once

#include "ops/nn/heads.h"

namespace ferrule {

// Floats of any width, int8 codes, or uint8 that holds two 4-bit codes, each plus 8, from the low bits up.
struct CachedHeads : Heads {
  CachedHeads(const Heads& heads) : Heads(heads) {}  // NOLINT(google-explicit-constructor)

  // The numbers of one token, where `size` counts its stored elements.
  int64_t width() const { return dtype == DType::UInt8 ? 2 * size : size; }
  // Whether the memory is the numbers themselves, in that type.
  bool holds(DType wanted) const { return dtype == wanted && beams.origins == nullptr; }

  // The first `tokens` alone.
  CachedHeads first(int64_t tokens) const;
  // The batch entry in whose rows a token of `item` lies.
  int64_t holder(int64_t item, int64_t token) const;

  // Gives dense rows of width() floats.
  void read(int64_t item, int64_t head, int64_t first_token, int64_t tokens, float* to) const;
  void write(int64_t item, int64_t head, int64_t token, const float* from) const;

  // For codes: one scale, or one for each number of each head.
  const float* scales = nullptr;
  bool has_channel_scales = false;

  // A beam search can leave its cache unsorted. Then token t < `tokens` of a sequence lies with the beam
  // origins[item * stride + t] of its group of `width` beams.
  struct Beams {
    const std::int32_t* origins = nullptr;
    int64_t stride = 0;
    int64_t width = 1;
    int64_t tokens = 0;
  } beams;

 private:
  float scale(int64_t head, int64_t channel) const { return scales[has_channel_scales ? head * width() + channel : 0]; }
};

// All of them as a tensor of float32.
Tensor widened(const CachedHeads& heads);

}  // namespace ferrule
