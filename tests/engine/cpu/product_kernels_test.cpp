// Every kernel that kernels/products.cpp lists and this processor runs, against the plain path.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "cpu/packing.h"
#include "ferrule/session.h"
#include "support/product_case.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

// The others have low_precision_test.cpp and precision_test.cpp.
std::vector<kernels::ProductKernel> full_precision_kernels() {
  std::vector<kernels::ProductKernel> all = kernels::product_kernels(kernels::processor_features());
  std::erase_if(all, [](const auto& kernel) { return kernel.error > kernels::ErrorClass::Float32; });
  return all;
}

class ProductKernels : public ::testing::TestWithParam<kernels::ProductKernel> {};

TEST_P(ProductKernels, AgreeWithThePlainPathAroundTheirTile) {
  const kernels::ProductKernel& kernel = GetParam();
  const KernelChoice choice(kernel);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const bool is_narrow =
      kernel.operands == kernels::Operands::Float16Weights || kernel.operands == kernels::Operands::BFloat16Weights;
  const int64_t width = kernel.panel_width();
  for (int64_t rows = 1; rows <= kernel.tile_rows() + 1; ++rows) {
    // One panel, and the several that few rows take at once. Each in turn is a column short, whole or a column over.
    for (const int64_t panels : {1, 5}) {
      const int64_t columns = std::max<int64_t>(panels * width + (rows + panels) % 3 - 1, 1);
      // Few 16-bit weights would be widened at load, and not reach the kernel.
      const int64_t depth = is_narrow ? ceil_divide(cpu::kFewestNarrowWeights, columns) : panels == 1 ? 416 : 32;
      const ProductCase product = product_case(kernel.operands, rows, depth, columns, random);
      SCOPED_TRACE(format_text("{} x {} x {}", rows, depth, columns));
      std::vector<std::string> steps;
      const RunOptions profile{.on_step = [&](const StepTiming& step) { steps.push_back(step.kernel); }};
      const std::vector<double> found =
          to_doubles(Session::from_bytes(product.model, {.threads = 1}).run(product.inputs, profile)[0].tensor());
      const std::vector<double> expected = to_doubles(
          Session::from_bytes(product.model, {.threads = 1, .optimize = false}).run(product.inputs)[0].tensor());
      ASSERT_EQ(step_name(steps.back()), product.step);
      ASSERT_EQ(found.size(), expected.size());
      double largest = 0;
      for (const double value : expected) largest = std::max(largest, std::abs(value));
      const double tolerance = kernel.error == kernels::ErrorClass::Exact ? 0 : 1e-5 * largest;
      for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], tolerance) << "element " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, ProductKernels, ::testing::ValuesIn(full_precision_kernels()),
                         [](const auto& test) { return test.param.name(); });

// Each of the 65,536 values of a type as a weight, times one.
TEST(NarrowWeights, EveryValueIsWidenedExactly) {
  for (const kernels::Isa isa : kernels::supported_isas()) {
    const kernels::GemmKernels& gemm = kernels::gemm_kernels(isa);
    for (const auto& [type, dtype] :
         {std::pair{kernels::WeightType::Float16, DType::Float16}, {kernels::WeightType::BFloat16, DType::BFloat16}}) {
      std::vector<std::uint16_t> bits(1 << 16);
      std::iota(bits.begin(), bits.end(), 0);
      const std::vector<double> expected = to_doubles({dtype, {1 << 16}, bits.data()});
      std::vector<std::uint16_t> packed(bits.size());
      const kernels::PackedMatrix matrix{packed.data(), 1, 1 << 16, gemm.panel_width, type};
      gemm.pack_part({bits.data(), 0, 1, 0, 1, 0, 1 << 16}, matrix);
      // One row widens in registers, and more rows a panel at a time.
      for (const int64_t rows : {1, 5}) {
        const std::vector<float> ones(rows, 1);
        std::vector<float> panel(matrix.scratch_size(rows));
        std::vector<float> found(rows << 16);
        kernels::Product product{{rows, ones.data(), 1}, matrix, found.data(), 1 << 16};
        product.scratch = panel.data();
        gemm.multiply(product);
        for (size_t i = 0; i < bits.size(); ++i) {
          ASSERT_TRUE(found[i] == expected[i] || (std::isnan(found[i]) && std::isnan(expected[i])))
              << to_string(dtype) << " " << i << " on " << kernels::name_of(isa);
        }
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
