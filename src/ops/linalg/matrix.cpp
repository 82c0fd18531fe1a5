#include "ops/linalg/matrix.h"

#include <algorithm>
#include <type_traits>

namespace ferrule {
namespace {

// A row of a panel fills eight 128-bit registers, and a panel takes 16 KB: half of the smallest L1 cache.
template <class T>
constexpr int64_t kPanelColumns = 128 / sizeof(T);
constexpr int64_t kPanelDepth = 128;

template <class T>
void multiply_panel(ProductSizes sizes, Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
  constexpr int64_t kColumns = kPanelColumns<T>;
  T panel[kPanelDepth][kColumns];
  for (int64_t k = 0; k < sizes.depth; ++k) {
    for (int64_t j = 0; j < sizes.columns; ++j) panel[k][j] = b.at(k, j);
    std::fill(panel[k] + sizes.columns, panel[k] + kColumns, T{});
  }
  for (int64_t i = 0; i < sizes.rows; ++i) {
    T sums[kColumns] = {};
    for (int64_t k = 0; k < sizes.depth; ++k) {
      const T factor = a.at(i, k);
#pragma GCC unroll 8
      for (int64_t j = 0; j < kColumns; ++j) sums[j] += factor * panel[k][j];
    }
    for (int64_t j = 0; j < sizes.columns; ++j) c.at(i, j) += sums[j];
  }
}

// Adding panel after panel to a float drifts by about 1e-4 over a depth of millions. Past this depth, parts of it are
// summed in doubles.
constexpr int64_t kFloatDepth = 64 * kPanelDepth;

void multiply_add_deep(ProductSizes sizes, Matrix<const float> a, Matrix<const float> b, Matrix<float> c) {
  constexpr int64_t kSide = 32;
  for (int64_t i = 0; i < sizes.rows; i += kSide) {
    for (int64_t j = 0; j < sizes.columns; j += kSide) {
      const int64_t rows = std::min(kSide, sizes.rows - i);
      const int64_t columns = std::min(kSide, sizes.columns - j);
      double totals[kSide * kSide] = {};
      for (int64_t k = 0; k < sizes.depth; k += kFloatDepth) {
        float part[kSide * kSide] = {};
        multiply_add<float>({rows, columns, std::min(kFloatDepth, sizes.depth - k)}, a.from(i, k), b.from(k, j),
                            {part, columns});
        for (int64_t at = 0; at < rows * columns; ++at) totals[at] += part[at];
      }
      for (int64_t at = 0; at < rows * columns; ++at)
        c.at(i + at / columns, j + at % columns) += static_cast<float>(totals[at]);
    }
  }
}

}  // namespace

template <class T>
void multiply_add(ProductSizes sizes, Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
  const auto [rows, columns, depth] = sizes;
  if (rows == 0 || columns == 0 || depth == 0) return;
  if constexpr (std::is_same_v<T, float>) {
    if (depth > kFloatDepth) return multiply_add_deep(sizes, a, b, c);
  }
  // A narrow result would leave most of each panel empty.
  if (columns < kPanelColumns<T> / 2 && columns < rows) {
    return multiply_add<T>({columns, rows, depth}, b.transposed(), a.transposed(), c.transposed());
  }
  for (int64_t k = 0; k < depth; k += kPanelDepth) {
    for (int64_t j = 0; j < columns; j += kPanelColumns<T>) {
      multiply_panel<T>({rows, std::min(kPanelColumns<T>, columns - j), std::min(kPanelDepth, depth - k)}, a.from(0, k),
                        b.from(k, j), c.from(0, j));
    }
  }
}

template <class T>
void multiply_add(ProductSizes sizes, Matrix<const T> a, Matrix<const T> b, Matrix<T> c, Workers& workers) {
  constexpr int64_t kBlock = 64;
  if (sizes.depth == 0) return;
  const int64_t across = ceil_divide(sizes.columns, kBlock);
  const double cost = static_cast<double>(std::min(sizes.rows, kBlock) * kBlock) * static_cast<double>(sizes.depth);
  workers.for_ranges(ceil_divide(sizes.rows, kBlock) * across, cost, [&](int64_t first, int64_t last, int /*worker*/) {
    for (int64_t block = first; block < last; ++block) {
      const int64_t i = block / across * kBlock;
      const int64_t j = block % across * kBlock;
      multiply_add<T>({std::min(kBlock, sizes.rows - i), std::min(kBlock, sizes.columns - j), sizes.depth},
                      a.from(i, 0), b.from(0, j), c.from(i, j));
    }
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define FERRULE_INSTANTIATE(T)                                                           \
  template void multiply_add(ProductSizes, Matrix<const T>, Matrix<const T>, Matrix<T>); \
  template void multiply_add(ProductSizes, Matrix<const T>, Matrix<const T>, Matrix<T>, Workers&)
// NOLINTEND(bugprone-macro-parentheses)
FERRULE_INSTANTIATE(float);
FERRULE_INSTANTIATE(double);
FERRULE_INSTANTIATE(std::uint32_t);
FERRULE_INSTANTIATE(std::uint64_t);

}  // namespace ferrule
