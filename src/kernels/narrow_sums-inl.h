// Exact products of bytes on x86 without VNNI.
//
// The byte instruction there adds two products in 16 bits and saturates, and widening its results halves the speed.
// But real activations and weights seldom come near their limits together. So the range of each input over a block of
// rows gives a bound on every sum, and the depth is cut into runs that provably fit 16 bits, which are widened once at
// their end. A step that could saturate by itself is multiplied in 32 bits.
#if defined(FERRULE_KERNELS_NARROW_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_NARROW_SUMS_INL_H
#undef FERRULE_KERNELS_NARROW_SUMS_INL_H
#else
#define FERRULE_KERNELS_NARROW_SUMS_INL_H
#endif

#include "kernels/byte_tile-inl.h"

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

class NarrowSums {
 public:
  static constexpr ByteLayout kLayout{kPanelWidth, kLanes, kByteGroup, kTileRows, 0};

  // The rows, the lows and the ranges, and then the runs and the other steps.
  static int64_t scratch_bytes(int64_t rows, int64_t depth) {
    return (rows + 2) * stride_for(depth) + depth / kByteGroup * int64_t{sizeof(Run) + sizeof(std::int32_t)};
  }

  // Copies the rows. Where there will be runs, it takes the lowest value of each of their columns from them.
  static void prepare(const ByteRows& rows, int64_t depth, std::byte* scratch) {
    const int64_t count = rows.count();
    const int64_t stride = stride_for(depth);
    auto* copy = reinterpret_cast<std::uint8_t*>(scratch);
    gather_rows(rows, 0, copy, stride);
    if (!has_runs(count)) return;
    for (std::uint8_t* column = copy; column < copy + depth; column += kByteLanes) {
      ByteVec low = hn::Load(Bytes(), column);
      ByteVec high = low;
      for (int64_t row = 1; row < count; ++row) {
        low = hn::Min(low, hn::Load(Bytes(), column + row * stride));
        high = hn::Max(high, hn::Load(Bytes(), column + row * stride));
      }
      hn::Store(low, Bytes(), column + count * stride);
      hn::Store(hn::Sub(high, low), Bytes(), column + (count + 1) * stride);
      if (hn::AllTrue(Bytes(), hn::Eq(low, hn::Zero(Bytes())))) continue;
      for (int64_t row = 0; row < count; ++row) {
        hn::Store(hn::Sub(hn::Load(Bytes(), column + row * stride), low), Bytes(), column + row * stride);
      }
    }
  }

  // Of the four signed bytes in each lane.
  static HWY_INLINE IntegerVec sum_of_bytes(IntegerVec groups) {
    return widened(hn::BitCast(Integers(), byte_products(hn::Set(Integers(), 0x01010101), groups)));
  }

  explicit NarrowSums(const IntegerProduct& product)
      : steps_(product.depth / kByteGroup),
        has_runs_(has_runs(product.a.count())),
        a_(reinterpret_cast<const std::uint8_t*>(product.scratch)),
        stride_(stride_for(product.depth)),
        lows_(a_ + product.a.count() * stride_),
        ranges_(lows_ + stride_),
        runs_(reinterpret_cast<Run*>(product.scratch + (product.a.count() + 2) * stride_)),
        wide_(reinterpret_cast<std::int32_t*>(runs_ + steps_)) {}

  template <int kVectors>
  void start_strip(const std::int8_t* weights) {
    weights_ = weights;
    if (has_runs_) find_runs<kVectors>();
  }

  template <int kRows, int kVectors>
  HWY_INLINE void accumulate(int64_t row, Prefetcher prefetcher, IntegerVec (&sums)[kRows][kVectors]) const {
    const std::uint8_t* a = a_ + row * stride_;
    if (!has_runs_) {
      for (int64_t step = 0; step < steps_; ++step, prefetcher.fetch()) add_wide(a, step, sums);
      return;
    }
    // These wait in memory, since the narrow sums need the registers.
    alignas(kCacheLine) std::int32_t totals[kRows][kVectors * kLanes];
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE {
      hn::Store(hn::Add(sum, corrections_[v]), Integers(), totals[r] + v * kLanes);
    });
    for (const Run* run = runs_; run < runs_end_; ++run) {
      for_each_sum(sums, [&](IntegerVec& sum, int /*r*/, int v) FERRULE_INLINE { sum = run->starts[v]; });
      add_narrow(a, *run, prefetcher, sums);
      asm("" : "+m"(totals));
      for_each_sum(sums, [&](IntegerVec& sum, int r, int v) FERRULE_INLINE {
        std::int32_t* total = totals[r] + v * kLanes;
        hn::Store(hn::Add(widened(sum), hn::Load(Integers(), total)), Integers(), total);
      });
      asm("" : "+m"(totals));
    }
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v)
                           FERRULE_INLINE { sum = hn::Load(Integers(), totals[r] + v * kLanes); });
    for (const std::int32_t* step = wide_; step < wide_end_; ++step, prefetcher.fetch()) add_wide(a, *step, sums);
  }

 private:
  using Halves = hn::Repartition<std::uint16_t, Floats>;
  using HalfVec = hn::Vec<Halves>;

  struct Run {
    // Where the 16-bit sums start, so that the least that they can reach is -32768.
    IntegerVec starts[kPanelVectors];
    int64_t first_step;
    int64_t last_step;
  };

  // Finding the runs costs as much as they save in one tile.
  static bool has_runs(int64_t rows) { return rows > kTileRows; }

  // An odd number of cache lines, so that the rows of a tile fall into different sets of the cache.
  static int64_t stride_for(int64_t depth) { return (ceil_divide(depth, kCacheLine) | 1) * kCacheLine; }

  static HWY_INLINE HalfVec byte_products(IntegerVec a, IntegerVec weights) {
    HalfVec pairs;
    asm("vpmaddubsw %2, %1, %0" : "=v"(pairs.raw) : "v"(a.raw), "v"(weights.raw));
    return pairs;
  }

  // Adds the two signed halves of each lane.
  static HWY_INLINE IntegerVec widened(IntegerVec halves) {
    asm("vpmaddwd %1, %0, %0" : "+v"(halves.raw) : "v"(hn::Set(Halves(), 1).raw));
    return halves;
  }

  // Each 16-bit sum of a run lies between -`below` and `spread` - `below`.
  template <int kVectors>
  HWY_NOINLINE void find_runs() {
    const hn::Repartition<std::int8_t, Floats> bytes;
    const auto is_full = [](HalfVec x)
                             FERRULE_INLINE { return !hn::AllFalse(Halves(), hn::Eq(x, hn::Set(Halves(), 65535))); };
    const HalfVec middle = hn::Set(Halves(), 32768);
    IntegerVec corrections[1][kVectors];
    HalfVec below[kVectors];
    HalfVec spread[kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      corrections[0][v] = hn::Zero(Integers());
      below[v] = spread[v] = hn::Zero(Halves());
    }
    Run* run = runs_;
    std::int32_t* wide = wide_;
    int64_t first = 0;
    const auto end_run = [&](int64_t last) FERRULE_INLINE {
      // Widening costs as much as a step does.
      if (last - first == 1) *wide++ = static_cast<std::int32_t>(first);
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const IntegerVec start = hn::BitCast(Integers(), hn::Sub(below[v], middle));
        below[v] = spread[v] = hn::Zero(Halves());
        if (last - first <= 1) continue;
        run->starts[v] = start;
        corrections[0][v] = hn::Sub(corrections[0][v], widened(start));
      }
      if (last - first > 1) {
        run->first_step = first;
        run++->last_step = last;
      }
      first = last;
    };
    for (int64_t step = 0; step < steps_; ++step) {
      add_wide(lows_, step, corrections);
      const IntegerVec range = broadcast_group(ranges_ + step * kByteGroup);
      HalfVec ups[kVectors];
      HalfVec downs[kVectors];
      HalfVec largest = hn::Zero(Halves());
      HalfVec fullest = hn::Zero(Halves());
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const auto weights = hn::BitCast(bytes, load_groups(weights_, step * kVectors + v));
        ups[v] = byte_products(range, hn::BitCast(Integers(), hn::Max(weights, hn::Zero(bytes))));
        downs[v] = hn::Sub(hn::Zero(Halves()),
                           byte_products(range, hn::BitCast(Integers(), hn::Min(weights, hn::Zero(bytes)))));
        largest = hn::Max(largest, hn::Max(ups[v], downs[v]));
        fullest = hn::Max(fullest, hn::SaturatedAdd(spread[v], hn::Add(ups[v], downs[v])));
      }
      const HalfVec saturation = hn::SaturatedAdd(largest, middle);
      if (is_full(hn::Max(fullest, saturation))) {
        end_run(step);
        if (is_full(saturation)) {
          *wide++ = static_cast<std::int32_t>(first++);
          continue;
        }
      }
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        below[v] = hn::Add(below[v], downs[v]);
        spread[v] = hn::Add(spread[v], hn::Add(ups[v], downs[v]));
      }
    }
    end_run(steps_);
    runs_end_ = run;
    wide_end_ = wide;
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) corrections_[v] = corrections[0][v];
  }

  // Here and in add_wide a product and its addition are one statement, or GCC multiplies far ahead and runs out of
  // registers.
  template <int kRows, int kVectors>
  HWY_INLINE void add_narrow(const std::uint8_t* a, const Run& run, Prefetcher& prefetcher,
                             IntegerVec (&sums)[kRows][kVectors]) const {
    const int64_t stride = stride_;
    const std::int8_t* from = weights_ + run.first_step * kVectors * kGroupVectorBytes;
    const std::uint8_t* end = a + run.last_step * kByteGroup;
    a += run.first_step * kByteGroup;
    const auto add_step = [&]() FERRULE_INLINE {
      IntegerVec weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_groups(from, v);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        IntegerVec value = broadcast_group(a + r * stride);
        IntegerVec pairs;
        if constexpr (kVectors == 2) {
          asm volatile("vpmaddubsw %4, %3, %2\n\tvpmaddubsw %5, %3, %3\n\tvpaddw %2, %0, %0\n\tvpaddw %3, %1, %1"
                       : "+v"(sums[r][0].raw), "+v"(sums[r][1].raw), "=&v"(pairs.raw), "+&v"(value.raw)
                       : "v"(weights[0].raw), "v"(weights[1].raw));
        } else {
          FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
            asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                : "+v"(sums[r][v].raw), "=&v"(pairs.raw)
                : "v"(value.raw), "v"(weights[v].raw));
          }
        }
      }
      a += kByteGroup;
      from += kVectors * kGroupVectorBytes;
    };
    // With so little in a step, the loop's own instructions count.
    if constexpr (kVectors == 2 && kRows > 3) {
      for (; end - a >= 4 * kByteGroup; prefetcher.fetch(4)) {
        FERRULE_UNROLL for (int step = 0; step < 4; ++step) add_step();
      }
    }
    for (; a < end; prefetcher.fetch()) add_step();
  }

  // The even bytes as 16-bit numbers, and then the odd ones.
  template <int kRows, int kVectors>
  HWY_INLINE void add_wide(const std::uint8_t* a, int64_t step, IntegerVec (&sums)[kRows][kVectors]) const {
    const hn::RebindToSigned<Halves> shorts;
    FERRULE_UNROLL for (int odd = 0; odd < 2; ++odd) {
      hn::Vec<decltype(shorts)> weights[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const auto both = hn::BitCast(shorts, load_groups(weights_, step * kVectors + v));
        weights[v] = hn::ShiftRight<8>(odd == 1 ? both : hn::ShiftLeft<8>(both));
      }
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const HalfVec both = hn::BitCast(Halves(), broadcast_group(a + r * stride_ + step * kByteGroup));
        const HalfVec value = odd == 1 ? hn::ShiftRight<8>(both) : hn::And(both, hn::Set(Halves(), 255));
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
          IntegerVec products;
          asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
              : "+v"(sums[r][v].raw), "=&v"(products.raw)
              : "v"(value.raw), "v"(weights[v].raw));
        }
      }
      // Loading again is cheaper than keeping what was loaded.
      if (kRows > 1) asm("" : "+r"(a));
    }
  }

  // For each column: the product of the lows, less the starts of the runs.
  IntegerVec corrections_[kPanelVectors] = {};
  int64_t steps_;
  bool has_runs_;
  const std::uint8_t* a_;
  int64_t stride_;
  const std::uint8_t* lows_;
  const std::uint8_t* ranges_;
  Run* runs_;
  std::int32_t* wide_;  // the steps that are in no run
  const std::int8_t* weights_ = nullptr;
  const Run* runs_end_ = nullptr;
  const std::int32_t* wide_end_ = nullptr;
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
