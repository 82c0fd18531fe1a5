// Chooses a product's kernel, its tiles and the splits of its depth.
#include "cuda/steps/steps.h"

namespace ferrule::cuda {
namespace {

using Product = ProductArguments;
using Tiles = std::array<Kernel<Product>, 3>;

constexpr std::array kTileSizes{32, 64, 128};
constexpr int64_t kShallowestSplit = 4 * kDepthStep;

Tiles kernels_for(const Launch& launch, WeightForm form) {
  using namespace kernel;
  const Settings& settings = launch.settings();
  if (form == WeightForm::Float16 && settings.precision == Precision::Fast)
    return {product_float16_32, product_float16_64, product_float16_128};
  if (settings.uses_tf32 && settings.precision != Precision::Exact && launch.gpu().capability >= 80)
    return {product_tf32_32, product_tf32_64, product_tf32_128};
  return {product_float32_32, product_float32_64, product_float32_128};
}

bool has_vectors(const Product& p, Product::Tensor tensor, const void* data, int stride) {
  const std::span batch_strides(p.batch.strides[tensor]);
  return is_aligned(data, 16) && p.depth % 4 == 0 && stride % 4 == 0 &&
         std::ranges::all_of(batch_strides, [](int each) { return each % 4 == 0; });
}

int64_t tile_count(const Product& p, int size) {
  return p.batches * ceil_divide(p.rows, size) * ceil_divide(p.columns, size);
}

// The largest that leaves no multiprocessor idle, and is not mostly padding.
size_t best_tile(const Launch& launch, const Product& p) {
  for (size_t index = kTileSizes.size() - 1; index > 0; --index) {
    const int size = kTileSizes[index];
    const bool suits = tile_count(p, size) >= launch.gpu().multiprocessors && std::min(p.rows, p.columns) > size / 2;
    if (launch.settings().tile_size != 0 ? launch.settings().tile_size == size : suits) return index;
  }
  return 0;
}

}  // namespace

void multiply(Launch& launch, ProductArguments p) {
  p.a_has_vectors = has_vectors(p, Product::kA, p.a, p.a_stride) && (!p.is_convolution || p.tap_channels % 4 == 0);
  p.b_has_vectors = has_vectors(p, Product::kB, p.b, p.b_column_stride) && p.b_depth_stride == 1;
  if (p.rows <= kFewRows)
    return launch.blocks(kernel::product_of_few_rows, p.batches * ceil_divide(p.columns, kThreads / kWarp), p);

  const size_t tile = best_tile(launch, p);
  const int64_t tiles = std::max<int64_t>(tile_count(p, kTileSizes[tile]), 1);
  const int64_t splits =
      std::max<int64_t>(std::min(2 * int64_t{launch.gpu().multiprocessors} / tiles, p.depth / kShallowestSplit), 1);
  p.split_depth = narrow(round_up(ceil_divide(std::max(p.depth, 1), splits), kDepthStep));
  p.splits = narrow(ceil_divide(std::max(p.depth, 1), p.split_depth));
  const int64_t count = int64_t{p.batches} * p.rows * p.columns;
  if (count == 0) return;
  if (p.splits > 1) p.partial = launch.scratch(p.splits * count);
  launch.blocks(kernels_for(launch, p.form)[tile], tiles * p.splits, p);
  if (p.splits > 1) launch.threads(kernel::finish_product, count, p);
}

}  // namespace ferrule::cuda
