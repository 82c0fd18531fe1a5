#pragma once

#include <array>

namespace ferrule::contrib {

// The numbers that MatMulBnb4's codes stand for, before their block's scale: NF4's, or else FP4's.
const std::array<float, 16>& bnb4_codebook(bool is_normal);

}  // namespace ferrule::contrib
