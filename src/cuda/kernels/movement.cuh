// Kernels that move, pick or make up elements.
#pragma once

#include "cuda/kernels/chain.cuh"

namespace ferrule::cuda::body {

template <class T>
DEVICE void move_as(const void* from, int source, void* to, int target, T pattern) {
  store_wide(static_cast<T*>(to) + target,
             from != nullptr ? load_wide<T>(static_cast<const T*>(from) + source) : pattern);
}

DEVICE void move(int size, const void* from, int source, void* to, int target, std::uint64_t pattern = 0) {
  switch (size) {
    case 1: return move_as(from, source, to, target, static_cast<std::uint8_t>(pattern));
    case 2: return move_as(from, source, to, target, static_cast<std::uint16_t>(pattern));
    case 4: return move_as(from, source, to, target, static_cast<std::uint32_t>(pattern));
    case 8: return move_as(from, source, to, target, pattern);
    default: return move_as(from, source, to, target, Float4{});
  }
}

DEVICE void copy(const CopyArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  const Offsets<2> offsets = offsets_at(p.walk, index);
  move(p.element_size, p.from, offsets.of[0], p.to, offsets.of[1], p.pattern);
}

DEVICE void range(const RangeArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  const auto count = static_cast<std::uint64_t>(index);
  write(p.y, p.dtype, index,
        is_real(p.dtype)
            ? real(static_cast<float>(p.real_start + p.real_step * index))
            : wrapped(static_cast<std::uint64_t>(p.start) + static_cast<std::uint64_t>(p.step) * count, p.dtype));
}

DEVICE void gather(const GatherArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  const Offsets<2> offsets = offsets_at(p.walk, index);
  const std::int64_t wanted = index_at(p.indices, p.has_long_indices, offsets.of[1]);
  if (wanted < -p.axis_size || wanted >= p.axis_size) {
    report(p.reporter, Fault::kIndex, wanted, p.axis_size);
    return move(p.element_size, nullptr, 0, p.y, index);
  }
  const int place = static_cast<int>(wanted < 0 ? wanted + p.axis_size : wanted);
  move(p.element_size, p.table, offsets.of[0] + place * p.axis_stride, p.y, index);
}

// Each row starts a new byte.
DEVICE int code_at(const GatherCodesArguments& p, const std::uint8_t* codes, int row, int width, int column) {
  const int per_byte = 8 / p.bits;
  const int code = (codes[row * blocks_of(width, per_byte) + column / per_byte] >> (column % per_byte * p.bits)) &
                   ((1 << p.bits) - 1);
  return (code ^ p.sign) - p.sign;
}

// The operator defines an index that is out of range to give zeros.
DEVICE void gather_codes(const GatherCodesArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  const bool is_half = p.dtype == DType::Float16;
  const std::int64_t wanted = index_at(p.indices, p.has_long_indices, index / p.columns);
  if (wanted < -p.rows || wanted >= p.rows) return set_real(p.y, is_half, index, 0);
  const int row = static_cast<int>(wanted < 0 ? wanted + p.rows : wanted);
  const int blocks = blocks_of(p.columns, p.block_size);
  const int own_block = index % p.columns / p.block_size;
  const int zero = p.zero_points != nullptr ? code_at(p, p.zero_points, row, blocks, own_block) : p.usual_zero;
  const auto steps = static_cast<float>(code_at(p, p.table, row, p.columns, index % p.columns) - zero);
  set_real(p.y, is_half, index, steps * real_at(p.scales, is_half, row * blocks + own_block));
}

}  // namespace ferrule::cuda::body
