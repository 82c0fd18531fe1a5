// MatMulNBits: A times K x N weights that stay packed. Each column is stored as blocks along K, and a block has a
// scale and a zero point.
#include <algorithm>

#include "ops/contrib/packed_bits.h"
#include "ops/families.h"
#include "ops/linalg/matrix.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule::contrib {
namespace {

class MatMulNBits final : public Operator {
 public:
  explicit MatMulNBits(const Node& node)
      : packing_(node.attributes.get<int64_t>("bits")),
        depth_(count_attribute(node, "K")),
        columns_(count_attribute(node, "N")),
        block_size_(count_attribute(node, "block_size")),
        blocks_(ceil_divide(depth_, block_size_)),
        block_bytes_(block_size_ / packing_.per_byte()),
        zero_point_bytes_(ceil_divide(blocks_, packing_.per_byte())) {
    check_block_size(block_size_);
    if (node.attributes.flag("weight_prepacked")) unsupported("weights that are packed for a GPU are not supported");
  }

  void infer_types(const Inference& node) const override {
    const DType dtype = node.check_same_dtype(types::kHalves | DType::Float32, {kA, kScales, kBias});
    node.check_dtype(kWeights, DType::UInt8);
    node.check_dtype(kZeroPoints, {dtype, DType::UInt8});
    node.check_dtype(kGroups, DType::Int32);
    node.set_dtype(0, dtype);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = dims_of_rank_at_least(node, kA, 1);
    require(maybe_equal(dims.back(), depth_), "the last size of A must be K = {}, found the shape {}", depth_, dims);
    // Quantisers have written these both flat and not.
    const auto check_count = [&](Input index, std::string_view name, const Dims& expected) {
      if (!node.has_input(index)) return;
      require(maybe_equal(product(node.dims(index)), product(expected)), "{} must have the shape {}, found {}", name,
              expected, node.dims(index));
    };
    // Empty weights stand for zeros.
    if (!product(node.dims(kWeights)).is(0)) {
      check_count(kWeights, "B", {columns_, blocks_, block_bytes_});
      check_count(kScales, "scales", {columns_, blocks_});
      const bool is_packed = node.has_input(kZeroPoints) && node.dtype(kZeroPoints) == DType::UInt8;
      check_count(kZeroPoints, "zero_points", {columns_, is_packed ? zero_point_bytes_ : blocks_});
    }
    if (node.has_input(kGroups) && !maybe_equal(node.dims(kGroups), {blocks_ * block_size_})) {
      node.check_dims(kGroups, {depth_});
    }
    node.check_dims(kBias, {columns_});
    dims.back() = columns_;
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    // Only this many columns are floats at a time.
    constexpr int64_t kPanel = 32;
    const int64_t rows = call.output().size() / columns_;
    const Matrix<float> y{call.output().data<float>(), columns_};
    for (int64_t row = 0; row < rows; ++row) {
      if (call.has_input(kBias)) {
        std::copy_n(call.input(kBias).data<float>(), columns_, &y.at(row, 0));
      } else {
        std::fill_n(&y.at(row, 0), columns_, 0.0F);
      }
    }
    if (call.input(kWeights).size() == 0) return;
    const double cost = static_cast<double>(rows + 1) * static_cast<double>(kPanel * depth_);
    call.workers().for_ranges(ceil_divide(columns_, kPanel), cost, [&](int64_t first, int64_t last, int /*worker*/) {
      const Scratch<float> panel(kPanel, depth_);
      for (int64_t start = first * kPanel; start < last * kPanel; start += kPanel) {
        const int64_t count = std::min(kPanel, columns_ - start);
        for (int64_t column = 0; column < count; ++column) dequantize(call, start + column, panel.row(column));
        multiply_add<float>({rows, count, depth_}, {call.input(kA).data<float>(), depth_}, {panel.data(), 1, depth_},
                            y.from(0, start));
      }
    });
  }

 private:
  enum Input : size_t { kA, kWeights, kScales, kZeroPoints, kGroups, kBias };

  float zero_point(const Call& call, int64_t column, int64_t block) const {
    if (!call.has_input(kZeroPoints)) return static_cast<float>(packing_.middle());
    const TensorView& points = call.input(kZeroPoints);
    if (points.dtype == DType::Float32) return points.data<float>()[column * blocks_ + block];
    return static_cast<float>(packing_.at(points.data<std::uint8_t>() + column * zero_point_bytes_, block));
  }

  void dequantize(const Call& call, int64_t column, float* weights) const {
    const std::uint8_t* codes = call.input(kWeights).data<std::uint8_t>() + column * blocks_ * block_bytes_;
    const float* scales = call.input(kScales).data<float>() + column * blocks_;
    // With g_idx, each row names its own block.
    const std::int32_t* groups = call.has_input(kGroups) ? call.input(kGroups).data<std::int32_t>() : nullptr;
    const int64_t step = groups != nullptr ? 1 : block_size_;
    for (int64_t start = 0; start < depth_; start += step) {
      const int64_t block = groups != nullptr ? groups[start] : start / block_size_;
      require(block >= 0 && block < blocks_, "g_idx must lie in [0, {}], found {}", blocks_ - 1, block);
      const float zero = zero_point(call, column, block);
      const float scale = scales[block];
      const int64_t end = std::min(start + step, depth_);
      for (int64_t row = start; row < end; ++row)
        weights[row] = (static_cast<float>(packing_.at(codes, row)) - zero) * scale;
    }
  }

  PackedBits packing_;
  int64_t depth_;
  int64_t columns_;
  int64_t block_size_;
  int64_t blocks_;  // in a column
  int64_t block_bytes_;
  int64_t zero_point_bytes_;  // for a column, where they are packed
};

}  // namespace

OperatorFamily matmul_nbits_operators() {
  return {
      {.name = "MatMulNBits",
       .domain = kMicrosoftDomain,
       .inputs = {3, 6},
       .traits = kWidenHalves,
       .make = make<MatMulNBits>,
       .attributes = {"K:int! N:int! accuracy_level:int=0 bits:int=4 block_size:int! weight_prepacked:flag=0"}},
  };
}

}  // namespace ferrule::contrib
