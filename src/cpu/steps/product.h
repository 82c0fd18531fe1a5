// What matrix products and convolutions have in common: a fused epilogue, and how the work is cut up.
#pragma once

#include <string>
#include <vector>

#include "cpu/steps/chain.h"

namespace ferrule::cpu {

// It comes after the inputs that any product has itself.
constexpr size_t kResidualInput = 6;

// The nodes that a product has taken in.
struct Fusion {
  float scale = 1;
  std::vector<float> bias;  // empty, or one for each column
  bool has_residual = false;
  Instruction activation;  // unary, or empty
  bool is_clamp = false;
  std::string activation_name;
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

class ProductOperator : public PackedOperator {
 public:
  ProductOperator(const Node& node, std::string_view kernel, const Fusion& fusion, Lowering& lowering);

  void infer_shapes(const Inference& node) const final;
  std::unique_ptr<Plan> plan(const CallShapes& call) const final;

  const std::string& kernel() const { return kernel_; }
  // It lacks the residual.
  const kernels::Epilogue& epilogue() const { return epilogue_; }

 protected:
  // The product_shape of a matrix product.
  static Shape with_columns(const Shape& input, int64_t columns);

 private:
  class FusedPlan;

  // The shape of the product itself, which a residual that broadcasts may enlarge. The rule has passed.
  virtual Shape product_shape(const Shape& input) const = 0;
  virtual std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& output, int workers,
                                              ScratchLayout scratch) const = 0;

  std::string kernel_;
  std::shared_ptr<float> bias_;
  kernels::Epilogue epilogue_;
  // The residual and the activation as a pass of their own, for a residual of another shape than the product.
  Chain tail_;
};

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

  int64_t most_rows() const { return ceil_divide(rows_, row_blocks_); }
  void run(Workers& workers, FunctionRef<void(const Task&, int worker)> body) const;

 private:
  int64_t rows_;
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
};

// c = a * b for dense rows, on several threads where that pays. The product's column range is ignored.
void multiply(const Machine& machine, const Tiling& tiling, const kernels::Product& product, Workers& workers);

}  // namespace ferrule::cpu
