// Keys and values that are masked out may hold anything.
#include <cfloat>
#include <cmath>

#include "base/convert.h"
#include "engine/cpu/tuned_test.h"
#include "ferrule/session.h"

namespace ferrule::testing {
namespace {

constexpr int64_t kKeys = 37;
constexpr int64_t kValidKeys = 21;
constexpr int64_t kDepth = 5;

class MaskedAttention : public TunedTest {
 protected:
  // [1, 1, kKeys, kDepth], with `garbage` after the valid rows.
  Tensor cache(float garbage) {
    Tensor tensor = noise({1, 1, kKeys, kDepth});
    std::fill(tensor.data<float>() + kValidKeys * kDepth, tensor.data<float>() + tensor.size(), garbage);
    return tensor;
  }

  static Tensor flags(bool for_valid_keys) {
    std::vector<int> values(kKeys, !for_valid_keys);
    std::fill_n(values.begin(), kValidKeys, for_valid_keys);
    return converted(Tensor::from({1, kKeys}, values), DType::Bool);
  }

  // The tuned step must agree with the plain path, whose result must be finite.
  void expect_finite(const EdgePtr& result) {
    model().output("result", result);
    const std::vector<std::byte> bytes = model().bytes();
    const Tensor plain = Session::from_bytes(bytes, {.threads = 1, .optimize = false}).run(fed_)[0].tensor();
    const Session tuned = Session::from_bytes(bytes, {.threads = 1});
    bool has_run = false;
    const Tensor found =
        tuned
            .run(fed_, {.on_step = [&](const StepTiming& step) { has_run |= step.kernel.starts_with("attention"); }})[0]
            .tensor();
    EXPECT_TRUE(has_run);
    for (size_t i = 0; i < plain.size(); ++i) {
      ASSERT_TRUE(std::isfinite(plain.data<float>()[i])) << i;
      ASSERT_NEAR(found.data<float>()[i], plain.data<float>()[i], 2e-6) << i;
    }
    fed_.clear();
  }

  EdgePtr feed(const Tensor& value) {
    const EdgePtr edge = input(value);
    fed_.push_back({edge->name, value});
    return edge;
  }

 private:
  std::vector<NamedValue> fed_;
};

TEST_P(MaskedAttention, WhereReplacesTheScoresWhateverItsFill) {
  for (const float garbage : {NAN, INFINITY, 1e38F}) {
    for (const float fill : {-FLT_MAX, -65504.0F, -1.0F}) {
      for (const bool keeps : {true, false}) {
        start();
        const EdgePtr keys = add("Transpose", {feed(cache(garbage))}, {{"perm", Ints{0, 1, 3, 2}}});
        const EdgePtr scores = add("MatMul", {feed(noise({1, 2, pick({1, 9}), kDepth})), keys});
        const EdgePtr condition = feed(flags(keeps));
        const EdgePtr masked =
            add("Where", {condition, keeps ? scores : scalar_edge(fill), keeps ? scalar_edge(fill) : scores});
        expect_finite(add("MatMul", {add("Softmax", {masked}), feed(cache(0.5F))}));
      }
    }
  }
}

TEST_P(MaskedAttention, KeysAndValuesPastTheLengthDoNotCount) {
  for (const float garbage : {NAN, INFINITY}) {
    for (const int64_t queries : {1, 9, 30}) {
      start();
      expect_finite(add("Attention",
                        {feed(noise({1, 2, queries, kDepth})), feed(cache(garbage)), feed(cache(garbage)), nullptr,
                         nullptr, nullptr, feed(Tensor::from({1}, {kValidKeys}))},
                        {{"is_causal", int64_t{queries != 9}}}));
    }
  }
}

TEST_P(MaskedAttention, KeysThatAMaskExcludesDoNotCount) {
  for (const int64_t queries : {1, 9}) {
    start();
    expect_finite(add("Attention",
                      {feed(noise({1, 2, queries, kDepth})), feed(cache(NAN)), feed(cache(0.5F)), feed(flags(true))}));
  }
}

TEST_P(MaskedAttention, ALaterValueDoesNotReachEarlierQueries) {
  start();
  const EdgePtr result = add("Attention", {feed(noise({1, 1, kKeys, kDepth})), feed(cache(0.5F)), feed(cache(NAN))},
                             {{"is_causal", int64_t{1}}});
  expect_finite(add("Slice", {result, integers_edge({0}), integers_edge({kValidKeys}), integers_edge({2})}));
}

TEST_P(MaskedAttention, ACacheMayBeOfFloat16) {
  start();
  const auto half = [&](int64_t heads, int64_t length) {
    return input(noise({2, heads, length, 8}, -1, 1, DType::Float16));
  };
  const std::vector<EdgePtr> inputs{half(4, 3), half(2, 3), half(2, 3), nullptr, half(2, 11), half(2, 11)};
  expect_tuned("attention", model().add.node("Attention", inputs, {{"is_causal", int64_t{1}}}, 3).outputs(), 0x1p-10);
}

ON_EVERY_ISA(MaskedAttention);

}  // namespace
}  // namespace ferrule::testing
