#include "base/dtype.h"

#include <array>

#include "base/error.h"

namespace ferrule {
namespace {

struct Entry {
  const char* name;
  int bits;
};

// In the order of ONNX's numbers.
constexpr std::array<Entry, 29> kEntries{{
    {"undefined", 0},      {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},      {"float6e2m3", 6},   {"float6e3m2", 6},
}};

const Entry& entry_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return kEntries[index < kEntries.size() ? index : 0];
}

}  // namespace

std::string to_string(DType dtype) {
  return entry_of(dtype).name;
}

std::size_t element_size(DType dtype) noexcept {
  return dtype == DType::String ? sizeof(std::string) : static_cast<std::size_t>(entry_of(dtype).bits + 7) / 8;
}

int stored_bits(DType dtype) {
  return entry_of(dtype).bits;
}

DType dtype_from_number(std::int64_t number) {
  require(number > 0, "{} names no element type", number);
  if (number >= std::ssize(kEntries)) unsupported("element type {} is newer than ferrule", number);
  return static_cast<DType>(number);
}

std::string to_string(DTypeSet set) {
  std::vector<const char*> names;
  for (std::size_t index = 1; index < kEntries.size(); ++index) {
    if (set.contains(static_cast<DType>(index))) names.push_back(kEntries[index].name);
  }
  std::string text;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (index > 0) text += index + 1 == names.size() ? " or " : ", ";
    text += names[index];
  }
  return text;
}

}  // namespace ferrule
