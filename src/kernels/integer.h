// The product of unsigned by signed bytes. Its 32-bit sums are exact on every processor.
#pragma once

#include <span>

#include "base/checked.h"
#include "kernels/integer_sums.h"

namespace ferrule::kernels {

constexpr int64_t kByteGroup = 4;

// Weights lie in panels of columns, of which the last may be narrower. In a panel, each column has kByteGroup
// neighbours in depth side by side. The depth and the columns are padded with zeros.
struct ByteLayout {
  int64_t panel_width;
  int64_t column_multiple;
  int64_t depth_multiple;
  int64_t tile_rows;
  // Some processors multiply signed by signed bytes, and take this from each input first.
  int input_shift;
};

// Each row is some runs of bytes, such as the lines of a window in an image. Runs are read, and have weights, up to a
// multiple of kByteGroup.
struct ByteRows {
  const std::uint8_t* data = nullptr;
  std::span<const int64_t> starts;
  std::span<const int64_t> runs;  // where each begins, from a row's start
  int64_t run = 0;

  int64_t count() const { return std::ssize(starts); }
  int64_t padded_run() const { return round_up(run, kByteGroup); }
};

struct IntegerProduct {
  ByteRows a;
  const std::int8_t* weights = nullptr;  // the start of a panel
  int64_t depth = 0;                     // with its padding
  int64_t columns = 0;
  SumTarget target;
  std::byte* scratch = nullptr;  // aligned to a cache line
};

struct IntegerKernels {
  ByteLayout layout;
  // Gives the sum of each of a panel's `width` columns, and then puts the panel in the kernel's own order.
  void (*finish_panel)(std::int8_t* panel, int64_t width, int64_t depth, std::int32_t* sums);
  void (*sum_rows)(const ByteRows& rows, int input_shift, std::int32_t* sums);

  int64_t (*scratch_bytes)(int64_t rows, int64_t depth);
  // Readies the scratch for any number of products of these rows.
  void (*prepare)(const ByteRows& rows, int64_t depth, std::byte* scratch);
  void (*multiply)(const IntegerProduct& product);
};

// The first runs anywhere, and the second needs an instruction that sums products of bytes.
const IntegerKernels& widening_integer_kernels(Isa isa);
const IntegerKernels& dot_integer_kernels(Isa isa);
const IntegerKernels& i8mm_integer_kernels(Isa isa);
const IntegerKernels& amx_integer_kernels(Isa isa);
const IntegerKernels& modelled_amx_integer_kernels(Isa isa);

}  // namespace ferrule::kernels
