// MatMulBnb4: A times weights of [N, K], as 4-bit codes from the high bits down, with a scale for each block of them.
#include "ops/contrib/bnb4.h"

#include "ops/contrib/packed_bits.h"
#include "ops/families.h"
#include "ops/linalg/matrix.h"
#include "ops/nn/checks.h"
#include "ops/nn/scratch.h"

namespace ferrule::contrib {
namespace {

class MatMulBnb4 final : public Operator {
 public:
  explicit MatMulBnb4(const Node& node)
      : length_(count_attribute(node, "K")),
        lines_(count_attribute(node, "N")),
        block_size_(count_attribute(node, "block_size")),
        is_transposed_(node.attributes.flag("transB")),
        codebook_(bnb4_codebook(node.attributes.flag("quant_type"))) {
    check_block_size(block_size_);
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(types::kHalves | DType::Float32, {kA, kScales}));
    node.check_dtype(kCodes, DType::UInt8);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = dims_of_rank_at_least(node, kA, 1);
    const int64_t depth = is_transposed_ ? length_ : lines_;
    require(maybe_equal(dims.back(), depth), "the last size of A must be {}, found the shape {}", depth, dims);
    for (const auto& [input, name, share] : {std::tuple{kCodes, "B", int64_t{2}}, {kScales, "absmax", block_size_}}) {
      const int64_t count = ceil_divide(length_ * lines_, share);
      require(maybe_equal(product(node.dims(input)), count), "{} must have {} elements, found the shape {}", name,
              count, node.dims(input));
    }
    dims.back() = is_transposed_ ? lines_ : length_;
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    // Only this many lines are floats at a time.
    constexpr int64_t kBand = 32;
    const int64_t columns = is_transposed_ ? lines_ : length_;
    const int64_t rows = call.output().size() / columns;
    const Matrix<const float> a{call.input(kA).data<float>(), is_transposed_ ? length_ : lines_};
    const Matrix<float> y{call.output().data<float>(), columns};
    const std::uint8_t* codes = call.input(kCodes).data<std::uint8_t>();
    const float* scales = call.input(kScales).data<float>();
    std::ranges::fill(call.output().span<float>(), 0);
    const Scratch<float> band(kBand, length_);
    for (int64_t first = 0; first < lines_; first += kBand) {
      const int64_t count = std::min(kBand, lines_ - first);
      for (int64_t i = 0, index = first * length_; i < count * length_; ++i, ++index)
        band.data()[i] = codebook_[(codes[index / 2] >> (index % 2 == 0 ? 4 : 0)) & 15] * scales[index / block_size_];
      if (is_transposed_) {
        multiply_add<float>({rows, count, length_}, a, {band.data(), 1, length_}, y.from(0, first), call.workers());
      } else {
        multiply_add<float>({rows, length_, count}, a.from(0, first), {band.data(), length_}, y, call.workers());
      }
    }
  }

 private:
  enum Input : size_t { kA, kCodes, kScales };

  int64_t length_;
  int64_t lines_;
  int64_t block_size_;
  bool is_transposed_;
  const std::array<float, 16>& codebook_;
};

}  // namespace

const std::array<float, 16>& bnb4_codebook(bool is_normal) {
  static constexpr std::array<float, 16> kFloats{0, 1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                                                 0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
  // Quantiles of the normal distribution, from "QLoRA" by Dettmers and others.
  static constexpr std::array<float, 16> kNormal{-1,
                                                 -0.696192801F,
                                                 -0.525073051F,
                                                 -0.394917488F,
                                                 -0.284441382F,
                                                 -0.18477343F,
                                                 -0.0910500363F,
                                                 0,
                                                 0.0795802996F,
                                                 0.160930201F,
                                                 0.246112302F,
                                                 0.337915242F,
                                                 0.440709829F,
                                                 0.562617004F,
                                                 0.722956836F,
                                                 1};
  return is_normal ? kNormal : kFloats;
}

OperatorFamily bnb4_operators() {
  return {{.name = "MatMulBnb4",
           .domain = kMicrosoftDomain,
           .inputs = {3},
           .traits = kWidenHalves,
           .make = make<MatMulBnb4>,
           .attributes = {"K:int! N:int! block_size:int! quant_type:flag! training_mode:flag transB:flag=1"}}};
}

}  // namespace ferrule::contrib
