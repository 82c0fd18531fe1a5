// Times each kernel that kernels/products.cpp lists and this processor runs, on one thread.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "ferrule/session.h"
#include "support/product_case.h"

namespace {

using ferrule::kernels::ProductKernel;

// In billions of operations a second, from the median run of a fifth of a second.
double speed_of(const ProductKernel& kernel, int64_t rows) {
  constexpr int64_t kDepth = 768;
  constexpr int64_t kColumns = 3072;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto product = ferrule::testing::product_case(kernel.operands, rows, kDepth, kColumns, random);
  const ferrule::testing::KernelChoice choice(kernel);
  const ferrule::Session session = ferrule::Session::from_bytes(product.model, {.threads = 1});
  std::vector<double> nanoseconds;
  const ferrule::RunOptions profile{.on_step = [&](const ferrule::StepTiming& step) {
    if (step.kernel.starts_with(product.step)) nanoseconds.push_back(static_cast<double>(step.duration.count()));
  }};
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  for (int run = 0; run < 3 || std::chrono::steady_clock::now() < end; ++run) session.run(product.inputs, profile);
  std::ranges::sort(nanoseconds);
  return 2.0 * static_cast<double>(rows * kDepth * kColumns) / nanoseconds.at(nanoseconds.size() / 2);
}

}  // namespace

int main() try {
  std::printf("%-20s %7s %9s %9s %9s  (GFLOP/s, with 768 x 3072 weights)\n", "kernel", "tile", "1 row", "16 rows",
              "128 rows");
  for (const ProductKernel& kernel : ferrule::kernels::product_kernels(ferrule::kernels::processor_features())) {
    const std::string tile = ferrule::format_text("{} x {}", kernel.tile_rows(), kernel.panel_width());
    std::printf("%-20s %7s", kernel.name().c_str(), tile.c_str());
    for (const int64_t rows : {1, 16, 128}) std::printf(" %9.1f", speed_of(kernel, rows));
    std::printf("\n");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
