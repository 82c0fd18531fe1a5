#include "cpu/weight_reader.h"

#include "base/convert.h"

namespace ferrule::cpu {
namespace {

TensorView room_in(Tensor& buffer, DType dtype, const Shape& shape) {
  TensorView view(dtype, shape, nullptr);
  if (buffer.byte_size() < view.byte_size()) {
    // The old one goes first, so that the two are never held together.
    buffer = Tensor();
    buffer = allocate_tensor(DType::UInt8, {static_cast<int64_t>(view.byte_size())});
  }
  view.memory = buffer.raw_data();
  return view;
}

}  // namespace

TensorView WeightReader::rows(const Weight& weight, int64_t first, int64_t count) {
  if (weight.is_in_memory()) return borrowed_ = weight.rows(first, count);
  std::vector<int64_t> sizes = weight.shape().to_vector();
  sizes[0] = count;
  const TensorView band = room_in(stored_, weight.dtype(), sizes);
  weight.read(weight.size() / weight.shape()[0] * first, band);
  return band;
}

TensorView WeightReader::rows(const Weight& weight, int64_t first, int64_t count, kernels::WeightType type) {
  const TensorView band = rows(weight, first, count);
  if (type != kernels::WeightType::Float32 || band.dtype == DType::Float32) return band;
  const TensorView wide = room_in(widened_, DType::Float32, band.shape);
  convert(band, wide);
  return wide;
}

}  // namespace ferrule::cpu
