// DequantizePacked: the block formats of GGUF files.
#include <bit>
#include <cmath>

#include "base/minifloat.h"
#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/quantize/codebooks.h"

namespace ferrule {
namespace {

// Places are offsets in bytes, and numbers are little-endian.
struct Block {
  const std::uint8_t* bytes;
  float scale = 0;
  float offset = 0;  // the float16 after the scale, in the formats that have one

  // `count` bits from bit `first` on. They span at most two bytes.
  int bits(int place, int first, int count) const {
    const std::uint8_t* at = bytes + place + first / 8;
    const int word = first % 8 + count > 8 ? at[0] | at[1] << 8 : at[0];
    return (word >> first % 8) & ((1 << count) - 1);
  }
  // Field `index` of consecutive fields of `width` bits.
  int field(int place, int width, int index) const { return bits(place, index * width, width); }
  // The same where each run of `run` bytes holds one field in its lowest bits, then the next in the bits above.
  int planar(int place, int width, int run, int index) const {
    const int fields = run * 8 / width;
    return bits(place + index / fields * run + index % run, index % fields / run * width, width);
  }
  int signed_byte(int place) const { return static_cast<std::int8_t>(bytes[place]); }
  float half(int place) const { return half_of(field(place, 16, 0)); }
  float times(int factor) const { return scale * static_cast<float>(factor); }
  static float half_of(int bits) {
    return static_cast<float>(decode_minifloat(DType::Float16, static_cast<std::uint16_t>(bits)));
  }
};

int five_bits(const Block& b, int place, int i) {
  return b.planar(place + 4, 4, 16, i) | b.field(place, 1, i) << 4;
}

// The formats that end in K have a small scale, and perhaps an offset, for each 16 or 32 elements.
float q2_k(const Block& b, int i) {
  return b.times(b.bytes[i / 16] & 15) * b.planar(16, 2, 32, i) - b.offset * (b.bytes[i / 16] >> 4);
}

float q3_k(const Block& b, int i) {
  const int scale = b.planar(96, 4, 8, i / 16) | b.planar(104, 2, 4, i / 16) << 4;
  return b.times(scale - 32) * (b.planar(32, 2, 32, i) + 4 * b.planar(0, 1, 32, i) - 4);
}

// Q4_K and Q5_K pack eight scales and eight offsets of six bits into twelve bytes.
float with_six_bit_factors(const Block& b, int group, int value) {
  const auto factor = [&](int kind) {
    const int low = b.bytes[4 + 4 * kind + group % 4];
    return group < 4 ? low & 63 : b.field(8 + group, 4, kind) | (low >> 6) << 4;
  };
  return b.times(factor(0)) * value - b.offset * factor(1);
}

float q6_k(const Block& b, int i) {
  return b.times(b.signed_byte(192 + i / 16)) * ((b.planar(0, 4, 64, i) | b.planar(128, 2, 32, i) << 4) - 32);
}

// The formats that start with IQ look their elements up, four or eight at a time.
float iq4(int code) {
  constexpr float kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return kLevels[code];
}

float iq4_xs(const Block& b, int i) {
  return b.times((b.field(4, 4, i / 32) | b.field(2, 2, i / 32) << 4) - 32) * iq4(b.planar(8, 4, 16, i));
}

float signed_by(int signs, int i, float value) {
  return (signs >> i % 8 & 1) != 0 ? -value : value;
}

// The eighth sign makes the number of negative elements even.
int with_parity(int signs) {
  return signs | (std::popcount(static_cast<unsigned>(signs)) & 1) << 7;
}

float iq2(const Block& b, int i, int scale, std::uint16_t entry, int signs) {
  constexpr float kLevels[] = {8, 25, 43};
  return signed_by(signs, i, b.times(2 * scale + 1) / 8 * kLevels[entry >> 2 * (i % 8) & 3]);
}

float iq2_xxs(const Block& b, int i) {
  const int group = 2 + i / 32 * 8;
  return iq2(b, i, b.bits(group + 4, 28, 4), kIq2XxsCodebook[b.bytes[group + i / 8 % 4]],
             with_parity(b.field(group + 4, 7, i / 8 % 4)));
}

float iq2_xs(const Block& b, int i) {
  const int word = b.field(2, 16, i / 8);
  return iq2(b, i, b.field(66, 4, i / 16), kIq2XsCodebook[word & 511], with_parity(word >> 9));
}

float iq2_s(const Block& b, int i) {
  return iq2(b, i, b.field(74, 4, i / 16), kIq2SCodebook[b.bytes[2 + i / 8] | b.field(66, 2, i / 8) << 8],
             b.bytes[34 + i / 8]);
}

float iq3_xxs(const Block& b, int i) {
  constexpr float kLevels[] = {4, 12, 20, 28, 36, 44, 52, 62};
  const int group = 66 + i / 32 * 4;
  const float level = kLevels[kIq3XxsCodebook[b.bytes[2 + i / 4]] >> 4 * (i % 4) & 7];
  return signed_by(with_parity(b.field(group, 7, i / 8 % 4)), i, b.times(2 * b.bits(group, 28, 4) + 1) / 4 * level);
}

float iq3_s(const Block& b, int i) {
  const int level = 2 * (kIq3SCodebook[b.bytes[2 + i / 4] | b.field(66, 1, i / 4) << 8] >> 4 * (i % 4) & 7) + 1;
  return signed_by(b.bytes[74 + i / 8], i, b.times(2 * b.field(106, 4, i / 32) + 1) * level);
}

float iq1(float scale, int i, int index, bool shifts_down) {
  constexpr float kLevels[] = {0, 1, -1};
  return scale * (kLevels[kIq1Codebook[index] >> 2 * (i % 8) & 3] + (shifts_down ? -0.125F : 0.125F));
}

float iq1_s(const Block& b, int i) {
  const int word = b.field(34, 16, i / 32);
  return iq1(b.times(2 * (word >> 12 & 7) + 1), i, b.bytes[2 + i / 8] | (word >> 3 * (i / 8 % 4) & 7) << 8,
             word >> 15 != 0);
}

float iq1_m(const Block& b, int i) {
  const int high = b.field(32, 4, i / 8);
  return iq1(b.times(2 * b.field(48 + i / 64 * 2, 3, i / 16 % 4) + 1), i, b.bytes[i / 8] | (high & 7) << 8, high >= 8);
}

// A byte holds five digits of base three, as a fraction of 256.
float tq1_0(const Block& b, int i) {
  constexpr int kPowers[] = {1, 3, 9, 27, 81};
  const int run = i < 160 ? 32 : i < 240 ? 16 : 4;
  const int first = i < 160 ? 0 : i < 240 ? 160 : 240;
  return b.times((b.bytes[first / 5 + (i - first) % run] * kPowers[(i - first) / run] & 255) * 3 / 256 - 1);
}

// Twice the value of a float4e2m1.
float doubled_fp4(int code) {
  constexpr int kLevels[] = {0, 1, 2, 3, 4, 6, 8, 12};
  return static_cast<float>(code < 8 ? kLevels[code] : -kLevels[code - 8]);
}

float nvfp4(const Block& b, int i) {
  const int code = b.bytes[i / 16];
  const int exponent = code >> 3 & 15;
  const int significand = code == 127 ? 0 : (code & 7) | (exponent == 0 ? 0 : 8);
  return static_cast<float>(significand << std::max(exponent, 1)) * 0x1p-11F * doubled_fp4(b.planar(4, 4, 8, i));
}

template <int kPlace>
void scale_at(Block& b) {
  b.scale = b.half(kPlace);
}

template <int kPlace>
void pair_at(Block& b) {
  b.scale = b.half(kPlace);
  b.offset = b.half(kPlace + 2);
}

void single_scale(Block& b) {
  b.scale = std::bit_cast<float>(b.field(0, 16, 0) | b.field(0, 16, 1) << 16);
}

// IQ1_M keeps a quarter of its scale at the top of each of four words.
void scattered_scale(Block& b) {
  b.scale =
      Block::half_of(b.field(49, 4, 1) | b.field(51, 4, 1) << 4 | b.field(53, 4, 1) << 8 | b.field(55, 4, 1) << 12);
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  void (*prepare)(Block& block);
  float (*element)(const Block& block, int index);
};

constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, scale_at<0>, [](const Block& b, int i) { return b.times(2 * b.field(2, 1, i) - 1); }},
    {"gguf:q2_0", 64, 18, scale_at<0>, [](const Block& b, int i) { return b.times(b.field(2, 2, i) - 1); }},
    {"gguf:q4_0", 32, 18, scale_at<0>, [](const Block& b, int i) { return b.times(b.planar(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, pair_at<0>, [](const Block& b, int i) { return b.times(b.planar(4, 4, 16, i)) + b.offset; }},
    {"gguf:q5_0", 32, 22, scale_at<0>, [](const Block& b, int i) { return b.times(five_bits(b, 2, i) - 16); }},
    {"gguf:q5_1", 32, 24, pair_at<0>, [](const Block& b, int i) { return b.times(five_bits(b, 4, i)) + b.offset; }},
    {"gguf:q8_0", 32, 34, scale_at<0>, [](const Block& b, int i) { return b.times(b.signed_byte(2 + i)); }},
    {"gguf:q8_1", 32, 36, scale_at<0>, [](const Block& b, int i) { return b.times(b.signed_byte(4 + i)); }},
    {"gguf:q2_k", 256, 84, pair_at<80>, q2_k},
    {"gguf:q3_k", 256, 110, scale_at<108>, q3_k},
    {"gguf:q4_k", 256, 144, pair_at<0>,
     [](const Block& b, int i) { return with_six_bit_factors(b, i / 32, b.planar(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176, pair_at<0>,
     [](const Block& b, int i) {
       return with_six_bit_factors(b, i / 32, b.planar(48, 4, 32, i) | b.planar(16, 1, 32, i) << 4);
     }},
    {"gguf:q6_k", 256, 210, scale_at<208>, q6_k},
    {"gguf:q8_k", 256, 292, single_scale, [](const Block& b, int i) { return b.times(b.signed_byte(4 + i)); }},
    {"gguf:iq1_m", 256, 56, scattered_scale, iq1_m},
    {"gguf:iq1_s", 256, 50, scale_at<0>, iq1_s},
    {"gguf:iq2_s", 256, 82, scale_at<0>, iq2_s},
    {"gguf:iq2_xs", 256, 74, scale_at<0>, iq2_xs},
    {"gguf:iq2_xxs", 256, 66, scale_at<0>, iq2_xxs},
    {"gguf:iq3_s", 256, 110, scale_at<0>, iq3_s},
    {"gguf:iq3_xxs", 256, 98, scale_at<0>, iq3_xxs},
    {"gguf:iq4_nl", 32, 18, scale_at<0>, [](const Block& b, int i) { return b.scale * iq4(b.planar(2, 4, 16, i)); }},
    {"gguf:iq4_xs", 256, 136, scale_at<0>, iq4_xs},
    {"gguf:tq1_0", 256, 54, scale_at<52>, tq1_0},
    {"gguf:tq2_0", 256, 66, scale_at<64>, [](const Block& b, int i) { return b.times(b.planar(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17, [](Block& b) { b.scale = std::ldexp(1.0F, b.bytes[0] - 128); },
     [](const Block& b, int i) { return b.scale * doubled_fp4(b.planar(1, 4, 16, i)); }},
    {"gguf:nvfp4", 64, 36, [](Block& /*has no scale of its own*/) {}, nvfp4},
};

const Format& format_named(const std::string& name) {
  const auto* found = std::ranges::find(kFormats, name, &Format::name);
  require(found != std::end(kFormats), "there is no packed format {}", quote(name));
  return *found;
}

class DequantizePacked final : public Operator {
 public:
  explicit DequantizePacked(const Node& node)
      : format_(format_named(node.attributes.get<std::string>("format"))),
        shape_(node.attributes.get<Ints>("shape")),
        dtype_(node.attributes.dtype("output_dtype")) {
    require(types::kFloats.contains(dtype_), "output_dtype must be {}, found {}", types::kFloats, dtype_);
    require(shape_.rank() > 0, "shape must have at least one size");
    split_evenly(shape_[shape_.rank() - 1], format_.elements, "the last size of the shape");
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, DType::UInt8);
    node.set_dtype(0, dtype_);
  }

  void infer_shapes(const Inference& node) const override {
    node.check_dims(0, {shape_.element_count() / format_.elements * format_.bytes});
    node.set_dims(0, to_dims(shape_));
  }

  void run(const Call& call) const override {
    dispatch(FloatTypes{}, call.output().dtype, [&]<class T>(T) {
      const int64_t blocks = shape_.element_count() / format_.elements;
      call.workers().for_ranges(blocks, 10.0 * format_.elements, [&](int64_t first, int64_t last, int /*worker*/) {
        T* out = call.output().data<T>() + first * format_.elements;
        for (int64_t index = first; index < last; ++index) {
          Block block{call.input(0).data<std::uint8_t>() + index * format_.bytes};
          format_.prepare(block);
          for (int i = 0; i < format_.elements; ++i) *out++ = format_.element(block, i);
        }
      });
    });
  }

 private:
  const Format& format_;
  Shape shape_;
  DType dtype_;
};

}  // namespace

OperatorFamily packed_format_operators() {
  return {
      {.name = "DequantizePacked",
       .since = 29,
       .traits = kWidenHalves,
       .make = make<DequantizePacked>,
       .attributes = {"format:string! output_dtype:dtype=1 shape:ints!"}},
  };
}

}  // namespace ferrule
