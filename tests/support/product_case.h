// A model of one matrix product that runs on a given kernel, for its test and its benchmark.
#pragma once

#include <random>
#include <vector>

#include "ferrule/value.h"
#include "kernels/products.h"

namespace ferrule::testing {

struct ProductCase {
  std::vector<std::byte> model;
  NamedValues inputs;
  std::string step;  // its name in profiles, less the kernel's
};

// With n-bit weights, the depth must be a multiple of 32.
ProductCase product_case(kernels::Operands operands, int64_t rows, int64_t depth, int64_t columns,
                         std::mt19937& random);

// The error that docs/precision.md states for one product, as a share of the result's length.
double error_bound(kernels::ErrorClass error);

// Makes the sessions that are loaded during its life choose this kernel.
class KernelChoice {
 public:
  explicit KernelChoice(const kernels::ProductKernel& kernel);
  KernelChoice(const KernelChoice&) = delete;
  KernelChoice& operator=(const KernelChoice&) = delete;
  ~KernelChoice();
};

}  // namespace ferrule::testing
