// GatherBlockQuantized: Gather from a table that is quantised in blocks along one axis. It converts only what it picks.
#include <algorithm>

#include "base/convert.h"
#include "base/minifloat.h"
#include "ops/contrib/packed_bits.h"
#include "ops/families.h"
#include "ops/nn/scratch.h"

namespace ferrule::contrib {
namespace {

enum Input : size_t { kTable, kIndices, kScales, kZeroPoints };

// A tensor of integers, read by the position that an element has once it is unpacked. Bytes may hold several along the
// last axis, and each row then starts a new byte. An int4 has a byte to itself.
class Codes {
 public:
  Codes(const TensorView& view, PackedBits packing, int64_t row_length)
      : view_(view), packing_(packing), row_length_(row_length), row_bytes_(view.shape[view.rank() - 1]) {}

  int operator[](int64_t position) const {
    const auto* row = static_cast<const std::uint8_t*>(view_.memory) + position / row_length_ * row_bytes_;
    const int code = packing_.at(row, position % row_length_);
    return view_.dtype == DType::Int4 ? (code ^ 8) - 8 : code;
  }

  // (code - zero) * scale, for `count` elements of one row.
  void dequantize(int64_t position, int64_t count, int zero, float scale, float* to) const {
    const auto* row = static_cast<const std::uint8_t*>(view_.memory) + position / row_length_ * row_bytes_;
    const int64_t first = position % row_length_;
    const int sign = view_.dtype == DType::Int4 ? 8 : 0;
    const auto value = [=](int code) { return static_cast<float>((code ^ sign) - sign - zero) * scale; };
    int64_t done = 0;
    if (packing_.per_byte() == 1) {
      for (; done < count; ++done) to[done] = value(row[first + done]);
    } else if (packing_.per_byte() == 2 && first % 2 == 0) {
      for (int64_t pair = 0; pair < count / 2; ++pair) {
        const int both = row[first / 2 + pair];
        to[2 * pair] = value(both & 15);
        to[2 * pair + 1] = value(both >> 4);
      }
      done = count / 2 * 2;
    }
    for (; done < count; ++done) to[done] = value(packing_.at(row, first + done));
  }

 private:
  const TensorView& view_;
  PackedBits packing_;
  int64_t row_length_;
  int64_t row_bytes_;
};

class GatherBlockQuantized final : public Operator {
 public:
  explicit GatherBlockQuantized(const Node& node)
      : byte_packing_(node.attributes.get<int64_t>("bits")),
        block_size_(node.attributes.get<int64_t>("block_size")),
        gather_axis_(node.attributes.get<int64_t>("gather_axis")),
        quantize_axis_(node.attributes.get<int64_t>("quantize_axis")) {
    check_block_size(block_size_);
  }

  void infer_types(const Inference& node) const override {
    if (types::kTinyFloats.contains(node.dtype(kTable)))
      unsupported("a table of {} is not supported", node.dtype(kTable));
    node.check_same_dtype({DType::UInt8, DType::UInt4, DType::Int4}, {kTable, kZeroPoints});
    node.check_dtype(kIndices, types::kIndices);
    node.set_dtype(0, node.check_dtype(kScales, types::kHalves | DType::Float32));
  }

  void infer_shapes(const Inference& node) const override {
    Dims table = node.dims(kTable);
    const size_t gathered = checked_axis(gather_axis_, table.size());
    const size_t blocked = checked_axis(quantize_axis_, table.size());
    const int64_t per_byte = packing_of(node.dtype(kTable)).per_byte();
    table.back() = table.back() * per_byte;
    Dims blocks = table;
    blocks[blocked] = ceil_divide(table[blocked], block_size_);
    node.check_dims(kScales, blocks);
    blocks.back() = ceil_divide(blocks.back(), per_byte);
    node.check_dims(kZeroPoints, blocks);
    const Dims& indices = node.dims(kIndices);
    table.insert(table.erase(table.begin() + static_cast<int64_t>(gathered)), indices.begin(), indices.end());
    node.set_dims(0, std::move(table));
  }

  void run(const Call& call) const override {
    const TensorView& stored = call.input(kTable);
    const TensorView& scales = call.input(kScales);
    const size_t rank = stored.rank();
    const PackedBits packing = packing_of(stored.dtype);
    Ints sizes = stored.shape.to_vector();
    sizes.back() *= packing.per_byte();
    const Ints strides = strides_of(sizes);
    const size_t gathered = checked_axis(gather_axis_, rank);
    const size_t blocked = checked_axis(quantize_axis_, rank);
    const auto block_of = [&](int64_t position) {
      const int64_t line = position / strides[blocked];
      const int64_t block = line / sizes[blocked] * scales.shape[blocked] + line % sizes[blocked] / block_size_;
      return block * strides[blocked] + position % strides[blocked];
    };
    const Codes codes(stored, packing, sizes.back());
    std::optional<Codes> zero_points;
    if (call.has_input(kZeroPoints)) zero_points.emplace(call.input(kZeroPoints), packing, scales.shape[rank - 1]);
    const int usual_zero = stored.dtype == DType::UInt8 ? packing.middle() : 0;

    const int64_t length = strides[gathered];
    const auto scale_bytes = static_cast<int64_t>(element_size(scales.dtype));
    // Halves are widened as they are needed: all the scales would cost as much as a large part of the table.
    const auto scale_of = [&](int64_t block) {
      if (scales.dtype == DType::Float32) return scales.data<float>()[block];
      float scale = 0;
      widen_halves(scales.dtype, static_cast<const std::uint16_t*>(scales.memory) + block, &scale, 1);
      return scale;
    };
    // Along the last axis, the elements of a block follow one another.
    const auto run_length = [&](int64_t position) {
      const int64_t column = position % sizes.back();
      return blocked + 1 < rank ? 1 : std::min(block_size_ - column % block_size_, sizes.back() - column);
    };
    const Scratch<float> rows(call.workers().count(), length);
    const Ints indices = to_integers(call.input(kIndices));
    const auto gather_slice = [&](int64_t slice, float* values) {
      const int64_t index = indices[static_cast<size_t>(slice) % indices.size()];
      const int64_t count = sizes[gathered];
      // The operator defines an index that is out of range to give zeros.
      if (index < -count || index >= count) return void(std::fill_n(values, length, 0.0F));
      const int64_t first = (slice / std::ssize(indices) * count + checked_index(index, count)) * length;
      // Whole blocks of one row follow one another, which saves the divisions.
      const bool is_one_row = blocked + 1 == rank && length == sizes.back();
      for (int64_t at = 0, run = 0, block = 0; at < length; at += run) {
        run = std::min(is_one_row ? block_size_ : run_length(first + at), length - at);
        block = is_one_row && at > 0 ? block + 1 : block_of(first + at);
        codes.dequantize(first + at, run, zero_points ? (*zero_points)[block] : usual_zero, scale_of(block),
                         values + at);
      }
    };
    call.workers().for_ranges(
        call.output().size() / length, static_cast<double>(length), [&](int64_t first, int64_t last, int worker) {
          for (int64_t slice = first; slice < last; ++slice) {
            gather_slice(slice, rows.row(worker));
            convert({DType::Float32, {length}, rows.row(worker)},
                    {scales.dtype, {length}, call.output().bytes() + slice * length * scale_bytes});
          }
        });
  }

 private:
  PackedBits packing_of(DType dtype) const { return dtype == DType::UInt8 ? byte_packing_ : PackedBits(8); }

  PackedBits byte_packing_;
  int64_t block_size_;
  int64_t gather_axis_;
  int64_t quantize_axis_;
};

}  // namespace

OperatorFamily gather_quantized_operators() {
  return {
      {.name = "GatherBlockQuantized",
       .domain = kMicrosoftDomain,
       .inputs = {3, 4},
       .make = make<GatherBlockQuantized>,
       .attributes = {"bits:int=4 block_size:int=128 gather_axis:int=0 quantize_axis:int=1"}},
  };
}

}  // namespace ferrule::contrib
