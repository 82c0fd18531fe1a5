// Small codes packed into words. A group of codes is one number, whose digits they are, and the groups of a line follow
// each other bit by bit, least significant first.
#include <bit>
#include <utility>

#include "ops/families.h"
#include "ops/tensor/arguments.h"

namespace ferrule {
namespace {

using WordTypes = TypeList<std::uint8_t, std::uint32_t>;
constexpr DTypeSet kWords{DType::UInt8, DType::UInt32};
// Holds a group's 63 bits on top of a word's 32.
using BitBuffer = unsigned __int128;

class Packing : public Operator {
 protected:
  explicit Packing(const Node& node) : axis_(node.attributes.get<int64_t>("axis")) {
    const Attributes& attributes = node.attributes;
    if (attributes.has("bits")) {
      const auto bits = attributes.get<int64_t>("bits");
      require(!attributes.has("radix") && !attributes.has("group_size"),
              "give bits, or radix and group_size, not both");
      require(bits >= 1 && bits <= 8, "bits must be from 1 to 8, found {}", bits);
      radix_ = int64_t{1} << bits;
    } else {
      radix_ = attributes.get<int64_t>("radix");
      group_size_ = attributes.get<int64_t>("group_size");
      require(radix_ >= 2 && radix_ <= 256, "radix must be from 2 to 256, found {}", radix_);
      require(group_size_ > 0, "group_size must be positive, found {}", group_size_);
    }
    for (int64_t digit = 0; digit < group_size_; ++digit) {
      require(group_values_ <= INT64_MAX / radix_, "radix {} to the power of group_size {} must fit 63 bits", radix_,
              group_size_);
      group_values_ *= radix_;
    }
    group_bits_ = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(group_values_ - 1)));
  }

  Dim word_count(const Dim& codes, DType word) const {
    return ceil_divide(ceil_divide(codes, group_size_) * group_bits_, stored_bits(word));
  }

  // Calls body(codes, words, stride, code count) for each line.
  template <class Body>
  void for_each_pair(const TensorView& codes, const TensorView& words, Workers& workers, const Body& body) const {
    const size_t axis = checked_axis(axis_, codes.rank());
    const AroundAxis in_codes(codes, axis);
    const AroundAxis in_words(words, axis);
    for_each_line(in_codes, workers, [&](int64_t line) {
      dispatch(WordTypes{}, words.dtype, [&]<class Word>(Word) {
        body(codes.data<std::uint8_t>() + in_codes.line_start(line), words.data<Word>() + in_words.line_start(line),
             in_codes.inner, in_codes.length);
      });
    });
  }

  int64_t axis_;
  int64_t radix_ = 0;
  int64_t group_size_ = 1;
  int64_t group_values_ = 1;
  int group_bits_ = 0;
};

class Pack final : public Packing {
 public:
  explicit Pack(const Node& node) : Packing(node), word_(node.attributes.dtype("output_type")) {
    require(kWords.contains(word_), "output_type must be {}, found {}", kWords, word_);
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, DType::UInt8);
    node.set_dtype(0, word_);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    Dim& size = dims[checked_axis(axis_, dims.size())];
    size = word_count(size, word_);
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    for_each_pair(call.input(0), call.output(), call.workers(), [this](auto... line) { pack_line(line...); });
  }

 private:
  template <class Word>
  void pack_line(const std::uint8_t* codes, Word* words, int64_t stride, int64_t count) const {
    constexpr int kWordBits = 8 * sizeof(Word);
    BitBuffer buffer = 0;
    int held = 0;
    int64_t word = 0;
    for (int64_t first = 0; first < count; first += group_size_) {
      int64_t group = 0;
      for (int64_t i = std::min(first + group_size_, count); i-- > first;) {
        const int64_t code = codes[i * stride];
        require(code < radix_, "a code must be below {}, found {}", radix_, code);
        group = group * radix_ + code;
      }
      buffer |= static_cast<BitBuffer>(group) << held;
      for (held += group_bits_; held >= kWordBits; held -= kWordBits, buffer >>= kWordBits) {
        words[word++ * stride] = static_cast<Word>(buffer);
      }
    }
    if (held > 0) words[word * stride] = static_cast<Word>(buffer);
  }

  DType word_;
};

class Unpack final : public Packing {
 public:
  explicit Unpack(const Node& node) : Packing(node) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, kWords);
    node.check_dtype(1, DType::Int64);
    node.set_dtype(0, DType::UInt8);
  }

  void infer_shapes(const Inference& node) const override {
    node.check_scalar(1);
    const Dim count = node.elements(1).value_or(Dims(1))[0];
    Dims dims = node.dims(0);
    const Dim found = std::exchange(dims[checked_axis(axis_, dims.size())], count);
    node.set_dims(0, std::move(dims));
    const Dim expected = word_count(count, node.dtype(0));
    require(maybe_equal(found, expected), "{} codes take {} words, found {}", count, expected, found);
  }

  void run(const Call& call) const override {
    for_each_pair(call.output(), call.input(0), call.workers(), [this](auto... line) { unpack_line(line...); });
  }

 private:
  template <class Word>
  void unpack_line(std::uint8_t* codes, const Word* words, int64_t stride, int64_t count) const {
    const std::uint64_t mask = (std::uint64_t{1} << group_bits_) - 1;
    BitBuffer buffer = 0;
    int held = 0;
    int64_t word = 0;
    for (int64_t first = 0; first < count; first += group_size_, buffer >>= group_bits_, held -= group_bits_) {
      for (; held < group_bits_; held += 8 * sizeof(Word))
        buffer |= static_cast<BitBuffer>(words[word++ * stride]) << held;
      auto group = static_cast<int64_t>(buffer & mask);
      require(group < group_values_, "a packed group must be below {}, found {}", group_values_, group);
      for (int64_t i = first; i < std::min(first + group_size_, count); ++i) {
        const int64_t higher_digits = group < radix_ ? 0 : group / radix_;
        codes[i * stride] = static_cast<std::uint8_t>(group - higher_digits * radix_);
        group = higher_digits;
      }
    }
  }
};

}  // namespace

OperatorFamily pack_operators() {
  return {
      {.name = "Pack",
       .since = 29,
       .make = make<Pack>,
       .attributes = {"axis:int=-1 bits:int group_size:int output_type:dtype=2 radix:int"}},
      {.name = "Unpack",
       .since = 29,
       .inputs = {2},
       .shape_inputs = inputs_at(1),
       .make = make<Unpack>,
       .attributes = {"axis:int=-1 bits:int group_size:int radix:int"}},
  };
}

}  // namespace ferrule
