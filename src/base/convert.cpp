#include "base/convert.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/dispatch.h"
#include "base/minifloat.h"

namespace ferrule {
namespace {

// Elements go through blocks of one of three types that hold any of them exactly: double, int64 or uint64. That takes
// two loops a type, not one for each pair of types.
constexpr int64_t kBlock = 256;
constexpr DTypeSet kMinifloats = types::kHalves | types::kTinyFloats;

template <class To, class From>
To convert_number(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    // Out of range is undefined in ONNX. Wrapping through int64 is what NumPy and ONNX Runtime give for small types.
    if (std::is_same_v<To, std::int32_t> || (std::is_same_v<To, std::uint64_t> && value > 0))
      return saturate_to<To>(value);
    return static_cast<To>(saturate_to<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

// The values of a 4-bit or 2-bit integer type.
struct TinyRange {
  explicit TinyRange(DType dtype)
      : count(1 << stored_bits(dtype)), lowest(dtype == DType::Int4 || dtype == DType::Int2 ? -count / 2 : 0) {}

  int decode(std::uint8_t bits) const { return ((bits - lowest) & (count - 1)) + lowest; }

  template <class Wide>
  std::uint8_t encode(Wide value) const {
    if constexpr (std::is_floating_point_v<Wide>) {
      // ONNX has these types round to nearest, unlike wider ones. Out of range is undefined, and its tests expect 0.
      value = std::rint(value);
      if (!(value >= lowest && value < lowest + count)) return 0;
    }
    return static_cast<std::uint8_t>(static_cast<int64_t>(value) & (count - 1));
  }

  int count;
  int lowest;
};

template <class Wide>
void load(const TensorView& from, int64_t first, int64_t count, Wide* block) {
  const auto* bytes = static_cast<const std::uint8_t*>(from.memory);
  if (kMinifloats.contains(from.dtype)) {
    const bool is_half = types::kHalves.contains(from.dtype);
    for (int64_t i = 0; i < count; ++i) {
      const std::uint16_t bits = is_half ? static_cast<const std::uint16_t*>(from.memory)[first + i] : bytes[first + i];
      block[i] = static_cast<Wide>(decode_minifloat(from.dtype, bits));
    }
  } else if (types::kTinyIntegers.contains(from.dtype)) {
    const TinyRange range(from.dtype);
    for (int64_t i = 0; i < count; ++i) block[i] = static_cast<Wide>(range.decode(bytes[first + i]));
  } else if (from.dtype == DType::Bool) {
    for (int64_t i = 0; i < count; ++i) block[i] = bytes[first + i] != 0 ? 1 : 0;
  } else {
    dispatch(NumberTypes{}, from.dtype, [&]<class T>(T) {
      const T* source = from.data<T>() + first;
      for (int64_t i = 0; i < count; ++i) block[i] = convert_number<Wide>(source[i]);
    });
  }
}

template <class Wide>
void store(const Wide* block, int64_t first, int64_t count, const TensorView& to, const ConvertOptions& options) {
  auto* bytes = static_cast<std::uint8_t*>(to.memory);
  if (kMinifloats.contains(to.dtype)) {
    const bool is_half = types::kHalves.contains(to.dtype);
    for (int64_t i = 0; i < count; ++i) {
      const std::uint16_t bits = encode_minifloat(to.dtype, static_cast<double>(block[i]), options);
      if (is_half) {
        static_cast<std::uint16_t*>(to.memory)[first + i] = bits;
      } else {
        bytes[first + i] = static_cast<std::uint8_t>(bits);
      }
    }
  } else if (types::kTinyIntegers.contains(to.dtype)) {
    const TinyRange range(to.dtype);
    for (int64_t i = 0; i < count; ++i) bytes[first + i] = range.encode(block[i]);
  } else if (to.dtype == DType::Bool) {
    for (int64_t i = 0; i < count; ++i) bytes[first + i] = block[i] != 0 ? 1 : 0;
  } else {
    dispatch(NumberTypes{}, to.dtype, [&]<class T>(T) {
      T* target = to.data<T>() + first;
      for (int64_t i = 0; i < count; ++i) target[i] = convert_number<T>(block[i]);
    });
  }
}

template <class Wide>
void convert_through(const TensorView& from, const TensorView& to, const ConvertOptions& options) {
  std::array<Wide, kBlock> block;
  for (int64_t first = 0; first < from.size(); first += kBlock) {
    const int64_t count = std::min(kBlock, from.size() - first);
    load(from, first, count, block.data());
    store(block.data(), first, count, to, options);
  }
}

template <class T>
std::vector<T> to_vector(const TensorView& view) {
  std::vector<T> values(static_cast<size_t>(view.size()));
  convert(view, {dtype_of<T>, view.shape, values.data()});
  return values;
}

}  // namespace

void convert(const TensorView& from, const TensorView& to, const ConvertOptions& options) {
  require(from.size() == to.size(), "cannot convert {} into {}", from, to);
  if (from.dtype == to.dtype) return copy_elements(from.dtype, from.memory, to.memory, from.size());
  if (types::kHalves.contains(from.dtype) && to.dtype == DType::Float32) {
    return widen_halves(from.dtype, static_cast<const std::uint16_t*>(from.memory), to.data<float>(), to.size());
  }
  if (from.dtype == DType::Float32 && types::kHalves.contains(to.dtype)) {
    return narrow_to_halves(to.dtype, from.data<float>(), static_cast<std::uint16_t*>(to.memory), to.size());
  }
  // Features come as any of these, and are computed on as floats.
  using Features = TypeList<double, std::int32_t, std::int64_t>;
  if (to.dtype == DType::Float32 && DTypeSet{DType::Float64, DType::Int32, DType::Int64}.contains(from.dtype)) {
    return dispatch(Features{}, from.dtype, [&]<class T>(T) {
      std::ranges::transform(from.span<T>(), to.data<float>(), [](T value) { return static_cast<float>(value); });
    });
  }
  if ((types::kFloats | types::kTinyFloats).contains(from.dtype)) return convert_through<double>(from, to, options);
  if (from.dtype == DType::UInt64) return convert_through<std::uint64_t>(from, to, options);
  convert_through<int64_t>(from, to, options);
}

Tensor converted(const TensorView& from, DType dtype) {
  Tensor result = allocate_tensor(dtype, from.shape);
  convert(from, result);
  return result;
}

std::vector<int64_t> to_integers(const TensorView& view) {
  return to_vector<int64_t>(view);
}

std::vector<double> to_doubles(const TensorView& view) {
  return to_vector<double>(view);
}

}  // namespace ferrule
