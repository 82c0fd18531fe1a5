#include "cpu/packing.h"

#include <atomic>
#include <cmath>

#include "base/convert.h"
#include "base/memory.h"

namespace ferrule::cpu {
namespace {

// Whether a packed float32 matrix selects, counts or filters, unlike a trained layer. Such a product is expected to
// keep its elements as they are, or small ones beside large ones, so it is never rounded.
bool is_designed_matrix(const kernels::PackedMatrix& matrix) {
  constexpr int kMostSelected = 4;
  constexpr int64_t kPiece = 16;  // divides the panels of every processor that rounds
  const auto* weights = static_cast<const float*>(matrix.data);
  const auto is_whole = [](float weight) { return std::rint(weight) == weight; };
  if (std::all_of(weights, weights + matrix.size(), is_whole)) return true;
  std::vector<int> nonzeros(static_cast<size_t>(matrix.padded_columns()));
  for (int64_t first = 0; first < matrix.depth; first += matrix.block_depth()) {
    const int64_t depth = std::min(matrix.block_depth(), matrix.depth - first);
    for (int64_t column = 0; column < matrix.columns; column += matrix.panel_width) {
      int* counts = nonzeros.data() + column;
      for (int64_t k = 0; k < depth; ++k, weights += matrix.panel_width) {
        // In pieces of a fixed size, which the compiler vectorises.
        for (int64_t piece = 0; piece < matrix.panel_width; piece += kPiece) {
          for (int64_t n = 0; n < kPiece; ++n) counts[piece + n] += weights[piece + n] != 0 ? 1 : 0;
        }
      }
    }
  }
  int64_t total = 0;
  for (const int count : nonzeros) {
    if (count > 0 && count <= kMostSelected) return true;
    total += count;
  }
  return total < matrix.depth * matrix.columns / 8;
}

// Answers false if the values do not suit the form.
bool round_matrices(const Lowering& lowering, FunctionRef<void(const kernels::PackedMatrix&)> fill, int64_t matrices,
                    const kernels::PackedMatrix& to) {
  kernels::PackedMatrix from = to.low_precision->source_layout(to.depth, to.columns, lowering.machine.gemm);
  Tensor floats = allocate_tensor(DType::Float32, {matrices, from.size()});
  from.data = floats.data<float>();
  fill(from);
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    if (is_designed_matrix(from.nth(matrix))) return false;
  }
  std::atomic<bool> suits = true;
  const int64_t blocks = to.blocks();
  lowering.workers.for_ranges(
      matrices * blocks, static_cast<double>(to.block_depth() * to.columns),
      [&](int64_t first, int64_t last, int /*worker*/) {
        for (int64_t i = first; i < last; ++i) {
          if (!to.low_precision->convert_block(from.nth(i / blocks), i % blocks, to.nth(i / blocks))) suits = false;
        }
      });
  return suits;
}

}  // namespace

using kernels::WeightType;

Tensor float_weights(const EdgePtr& constant) {
  const Tensor weights = constant->weight().load();
  return is_float(constant) ? weights : converted(weights, DType::Float32);
}

WeightType stored_type(const EdgePtr& constant) {
  if (is_float(constant) || shape_of(constant).element_count() < kFewestNarrowWeights) return WeightType::Float32;
  return constant->fact.dtype == DType::Float16 ? WeightType::Float16 : WeightType::BFloat16;
}

PackedWeights::PackedWeights(const Lowering& lowering, const EdgePtr& constant, std::string_view form,
                             const kernels::PackedMatrix& layout, int64_t matrices,
                             FunctionRef<void(const kernels::PackedMatrix&)> fill,
                             const kernels::LowPrecisionKernels* rounding) {
  kernels::PackedMatrix& matrix = *this;
  if (rounding != nullptr) {
    matrix = rounding->layout(layout.depth, layout.columns);
    // A last byte tells whoever finds these weights in the store whether they suited the form.
    const int64_t size = checked_multiply(bytes(), matrices);
    memory = find_or_pack<std::byte>(lowering, {constant}, lowering.machine.profile_name(form, matrix), size + 1,
                                     [&](std::byte* packed) {
                                       data = packed;
                                       packed[size] = std::byte{round_matrices(lowering, fill, matrices, matrix)};
                                     });
    data = const_cast<std::byte*>(memory.get());
    if (memory.get()[size] != std::byte{0}) return;
    memory.reset();
  }
  matrix = layout;
  memory =
      find_or_pack<std::byte>(lowering, {constant}, form, checked_multiply(bytes(), matrices), [&](std::byte* packed) {
        data = packed;
        fill(*this);
      });
  data = const_cast<std::byte*>(memory.get());
}

void pack_in_parallel(const Lowering& lowering, const kernels::MatrixPart& part, const kernels::PackedMatrix& to) {
  const int64_t width = to.panel_width;
  const auto pack_panels = [&](int64_t first, int64_t last, int /*worker*/) {
    kernels::MatrixPart share = part;
    share.data = static_cast<const std::byte*>(part.data) + first * width * part.column_stride * to.element_size();
    share.first_column += first * width;
    share.columns = std::min(part.columns, last * width) - first * width;
    lowering.machine.gemm.pack_part(share, to);
  };
  lowering.workers.for_ranges(ceil_divide(part.columns, width), static_cast<double>(part.rows * width) / 4,
                              pack_panels);
}

}  // namespace ferrule::cpu
