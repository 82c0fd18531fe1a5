// What matrix products and convolutions have in common: a fused epilogue, and how the work is cut up.
#pragma once

#include <string>
#include <vector>

#include "cpu/packing.h"
#include "cpu/steps/chain.h"

namespace ferrule::cpu {

// What a layer is made from: the attributes and the constants of a fused product.
struct LayerSpec {
  const Attributes& attributes;
  EdgePtr weights;
  EdgePtr bias;  // may be null
  bool has_residual = false;
  EdgePtr scales{};
  EdgePtr zero_points{};
};

// A product's loops for one set of shapes.
class ProductLoops {
 public:
  ProductLoops() = default;
  ProductLoops(const ProductLoops&) = delete;
  ProductLoops& operator=(const ProductLoops&) = delete;
  virtual ~ProductLoops() = default;

  virtual void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
                   std::byte* scratch) const = 0;
};

// A product's packed weights and its epilogue. It is immutable, and serves any shapes.
class ProductLayer {
 public:
  ProductLayer(const ProductLayer&) = delete;
  ProductLayer& operator=(const ProductLayer&) = delete;
  virtual ~ProductLayer() = default;

  // For profiles, such as "conv+add+relu (avx2_float32)".
  const std::string& kernel() const { return kernel_; }
  // It lacks the residual.
  const kernels::Epilogue& epilogue() const { return epilogue_; }

  // The shape of the product itself, which a residual that broadcasts may enlarge. The rule has passed.
  virtual Shape product_shape(const Shape& input) const = 0;
  virtual std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& output, int workers,
                                              ScratchLayout scratch) const = 0;

 protected:
  ProductLayer(std::string_view kernel, const LayerSpec& spec, const Lowering& lowering);

  // The product_shape of a matrix product.
  static Shape with_columns(const Shape& input, int64_t columns);

  // Adds to the layer's name the kernel that multiplies these weights.
  void name_kernel(const kernels::PackedMatrix& weights) { kernel_ = machine_.profile_name(kernel_, weights); }
  void name_kernel(const std::string& name) { kernel_ += " (" + name + ")"; }

  const Machine machine_;

 private:
  std::string kernel_;
  std::shared_ptr<const float> bias_;
  kernels::Epilogue epilogue_;
};

std::unique_ptr<ProductLayer> make_dense(const LayerSpec& spec, const Lowering& lowering);
std::unique_ptr<ProductLayer> make_nbit_dense(const LayerSpec& spec, const Lowering& lowering);
std::unique_ptr<ProductLayer> make_transposed_convolution(const LayerSpec& spec, const Lowering& lowering);

// Cuts a matrix product into tasks. Depth is never cut, so results do not depend on the number of threads.
class Tiling {
 public:
  struct Task {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t last_column;
  };

  // Each task does its part of `repeats` such products.
  Tiling(int64_t rows, const kernels::PackedMatrix& weights, int workers, int64_t repeats = 1,
         std::optional<int64_t> most_rows = {});

  int64_t most_rows() const { return std::min(rows_, ceil_divide(row_groups(), row_blocks_) * group_rows_); }
  void run(Workers& workers, FunctionRef<void(const Task&, int worker)> body) const;

 private:
  int64_t row_groups() const { return ceil_divide(rows_, group_rows_); }

  int64_t rows_;
  int64_t group_rows_;  // that are never parted
  int64_t columns_;
  int64_t panel_width_;
  int64_t row_blocks_;
  int64_t column_blocks_ = 1;
  bool is_parallel_;
};

// The product of dense rows with one packed matrix.
class DenseLoops final : public ProductLoops {
 public:
  DenseLoops(const Machine& machine, const kernels::PackedMatrix& weights, int64_t rows, int workers,
             ScratchLayout scratch);

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override;

 private:
  const Machine& machine_;
  kernels::PackedMatrix weights_;
  Tiling tiling_;
  std::optional<ScratchPart<>> spread_rows_;
  ScratchPart<> product_scratch_;
};

// The part of a product of dense rows that a task does.
kernels::Product part_of(const kernels::Product& product, const Tiling::Task& task);

// c = a * b for dense rows and float32 weights, on several threads where that pays. The product's column range is
// ignored.
void multiply(const Machine& machine, const Tiling& tiling, const kernels::Product& product, Workers& workers);

}  // namespace ferrule::cpu
