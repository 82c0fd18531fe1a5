#include <bit>
#include <cstring>

#include "ops/families.h"

namespace ferrule::contrib {
namespace {

// MurmurHash3 for x86, with 32 bits.
std::uint32_t murmur(std::string_view bytes, std::uint32_t seed) {
  const auto scrambled = [](std::uint32_t word) { return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U; };
  std::uint32_t hash = seed;
  const size_t whole = bytes.size() / 4 * 4;
  for (size_t offset = 0; offset < whole; offset += 4) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes.data() + offset, 4);
    hash = std::rotl(hash ^ scrambled(word), 13) * 5 + 0xe6546b64U;
  }
  std::uint32_t tail = 0;
  std::memcpy(&tail, bytes.data() + whole, bytes.size() - whole);
  hash ^= scrambled(tail) ^ static_cast<std::uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16U)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13U)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16U);
}

class MurmurHash final : public Operator {
 public:
  explicit MurmurHash(const Node& node)
      : seed_(static_cast<std::uint32_t>(node.attributes.get<int64_t>("seed"))),
        is_unsigned_(node.attributes.flag("positive")) {}

  void infer_types(const Inference& node) const override {
    using enum DType;
    node.check_dtype(0, {Int32, UInt32, Int64, UInt64, Float32, Float64, String});
    node.set_dtype(0, is_unsigned_ ? UInt32 : Int32);
  }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0)); }

  void run(const Call& call) const override {
    const TensorView& keys = call.input(0);
    auto* hashes = static_cast<std::uint32_t*>(call.output().memory);
    const size_t width = element_size(keys.dtype);
    const auto* numbers = static_cast<const char*>(keys.memory);
    for (size_t index = 0; index < static_cast<size_t>(keys.size()); ++index) {
      hashes[index] = murmur(keys.dtype == DType::String ? keys.data<std::string>()[index]
                                                         : std::string_view(numbers + index * width, width),
                             seed_);
    }
  }

 private:
  std::uint32_t seed_;
  bool is_unsigned_;
};

}  // namespace

OperatorFamily hash_operators() {
  return {{.name = "MurmurHash3",
           .domain = kMicrosoftDomain,
           .make = make<MurmurHash>,
           .attributes = {"positive:flag=1 seed:int=0"}}};
}

}  // namespace ferrule::contrib
