// Reductions, searches and norms over any axes and types.
#include <cfloat>
#include <cmath>

#include "base/convert.h"
#include "engine/cpu/tuned_test.h"

namespace ferrule::testing {
namespace {

using enum DType;

class Reductions : public TunedTest {
 protected:
  // Sizes around the edges of vectors and tiles, on up to four axes.
  Ints any_sizes(int64_t most = 20000) {
    Ints sizes;
    for (int64_t rank = pick(1, 4), total = 1; rank > 0; --rank) {
      const int64_t size = pick({1, 2, 3, 7, 8, 15, 16, 17, 33, 64, 131, 515, 1100});
      sizes.push_back(total * size <= most ? size : 1);
      total *= sizes.back();
    }
    return sizes;
  }

  Ints any_axes(size_t rank) {
    Ints axes{pick(-static_cast<int64_t>(rank), -1)};
    for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis) {
      if (pick(0, 2) == 0 && axis != axes[0] + static_cast<int64_t>(rank)) axes.push_back(axis);
    }
    return axes;
  }

  Attributes any_axis(const Ints& sizes) { return {{"axis", pick(0, std::ssize(sizes) - 1)}}; }

  // Few distinct values, so that there are ties. Floats get some of each special one.
  Tensor with_ties(const Ints& sizes, DType dtype) {
    std::vector<double> values = to_doubles(noise(sizes, -pick({3, 100}), pick({3, 100}), Int32));
    for (const double special : {double{NAN}, double{NAN}, double{INFINITY}, double{-INFINITY}, -0.0}) {
      if (types::kFloats.contains(dtype) && pick(0, 1) == 0) values[pick(0, std::ssize(values) - 1)] = special;
    }
    return converted(Tensor::from(sizes, values), dtype);
  }

  // With a step after them, since a reduction over one element is only a view.
  void expect_all_tuned(std::vector<EdgePtr> outputs, double tolerance) {
    outputs.push_back(add("Neg", {input({1})}));
    expect_tuned("elementwise", outputs, tolerance);
  }
};
ON_EVERY_ISA(Reductions);

TEST_P(Reductions, ArithmeticOverAnyAxes) {
  for (int round = 0; round < 60; ++round) {
    start();
    const DType dtype = std::array{Float32, Float64, Int32, Int64, Float32}[round % 5];
    const bool is_real = types::kFloats.contains(dtype);
    const Ints sizes = any_sizes();
    const EdgePtr x = input(is_real ? noise(sizes, -1, 3, dtype) : noise(sizes, -2e9, 2e9, dtype));
    const EdgePtr axes = integers_edge(any_axes(sizes.size()));
    const Attributes keeps{{"keepdims", pick(0, 1)}};
    std::vector<EdgePtr> outputs;
    for (const char* type : {"ReduceL1", "ReduceMean", "ReduceSum", "ReduceSumSquare"})
      outputs.push_back(add(type, {x, axes}, keeps));
    const EdgePtr positive = input(is_real ? noise(sizes, 0.99F, 1.01F, dtype) : noise(sizes, 1, 9, dtype));
    for (const char* type : {"ReduceL2", "ReduceLogSum", "ReduceProd"})
      outputs.push_back(add(type, {positive, axes}, keeps));
    if (is_real) outputs.push_back(add("ReduceLogSumExp", {x, axes}, keeps));
    expect_all_tuned(outputs, dtype == Float32 ? 3e-7 : is_real ? 1e-13 : 0);
  }
}

TEST_P(Reductions, ExtremesAndTheirPlaces) {
  for (int round = 0; round < 100; ++round) {
    start();
    const DType dtype =
        std::array{Float32, Float64, Float32, Int8, UInt8, Int16, Int32, UInt32, Int64, UInt64}[round % 10];
    const Ints sizes = any_sizes();
    const EdgePtr x = input(with_ties(sizes, dtype));
    const EdgePtr axes = integers_edge(any_axes(sizes.size()));
    Attributes search = any_axis(sizes);
    search.set("select_last_index", pick(0, 1));
    std::vector outputs{add("ReduceMax", {x, axes}), add("ReduceMin", {x, axes}), add("ArgMax", {x}, search),
                        add("ArgMin", {x}, search), add("ReduceMin", {input(with_ties(sizes, Bool)), axes})};
    if (types::kFloats.contains(dtype)) outputs.push_back(add("Hardmax", {x}, any_axis(sizes)));
    expect_tuned("search", outputs, 0);
  }
}

TEST_P(Reductions, TopElementsKeepTheirOrder) {
  for (int round = 0; round < 80; ++round) {
    start();
    const DType dtype = std::array{Float32, Float64, Int8, Float32, Int32, UInt32, Int64, UInt64}[round % 8];
    const int64_t length = pick({1, 5, 31, 64, 200, 1000, 3001});
    const Ints sizes{pick(1, 3), length, pick({1, 1, 3})};
    const EdgePtr x = input(round % 3 == 0 ? noise(sizes, -100, 100, dtype) : with_ties(sizes, dtype));
    const EdgePtr count = integers_edge({std::min(length, pick({1, 2, 10, 100, 700, length}))});
    const Node& top = model().add.node("TopK", {x, count}, {{"axis", int64_t{1}}, {"largest", pick(0, 1)}}, 2);
    expect_tuned("top", {top.output(0), top.output(1)}, 0);
  }
}

TEST_P(Reductions, RunningTotals) {
  for (int round = 0; round < 40; ++round) {
    start();
    const DType dtype = std::array{Float32, Float64, Int32, Int64}[round % 4];
    const Ints sizes = any_sizes();
    const EdgePtr x =
        input(types::kFloats.contains(dtype) ? noise(sizes, 0.9F, 1.1F, dtype) : noise(sizes, -9, 9, dtype));
    const EdgePtr axis = scalar_edge(pick(-std::ssize(sizes), std::ssize(sizes) - 1));
    const Attributes order{{"exclusive", pick(0, 1)}, {"reverse", pick(0, 1)}};
    expect_tuned("running total", {add("CumSum", {x, axis}, order), add("CumProd", {x, axis}, order)},
                 dtype == Float32   ? FLT_EPSILON
                 : dtype == Float64 ? 1e-13
                                    : 0);
  }
}

TEST_P(Reductions, LongSumsDoNotDrift) {
  for (const Ints& sizes : {Ints{300001}, {100001, 3}, {3001, 100}, {2, 70001, 2}}) {
    start();
    const Shape shape = sizes;
    const EdgePtr x = input(Tensor::from(shape, Floats(shape.element_count(), 0.1F)));
    const EdgePtr axes = integers_edge({sizes.size() == 3 ? 1 : 0});
    expect_tuned("sum", {add("ReduceSum", {x, axes}), add("ReduceMean", {x}), add("CumSum", {x, axes})}, FLT_EPSILON);
  }
}

TEST_P(Reductions, AProductSurvivesFactorsThatWouldOverflowApart) {
  start();
  Floats factors(6400);
  for (size_t i = 0; i < factors.size(); ++i) factors[i] = i % 2 == 0 ? 0x1p30F : 0x1p-30F;
  expect_tuned("product", {add("ReduceProd", {input(list_tensor(factors))})}, 0);
}

TEST_P(Reductions, GlobalPools) {
  for (const DType dtype : {Float32, Float64}) {
    start();
    const EdgePtr x = input(noise({2, 5, 7, 9}, -1, 3, dtype));
    expect_tuned("norm pool", {add("GlobalAveragePool", {x}), add("GlobalMaxPool", {x}), add("GlobalLpPool", {x}),
                               add("GlobalLpPool", {x}, {{"p", int64_t{1}}})});
  }
}

TEST_P(Reductions, SoftmaxAndLengthsAlongAnyAxis) {
  for (int round = 0; round < 40; ++round) {
    start(round % 5 == 0 ? 11 : kNewestOpset);
    const DType dtype = round % 3 == 0 ? Float64 : Float32;
    const Ints sizes = any_sizes(40000);
    const EdgePtr x = input(round % 2 == 0 ? noise(sizes, -9, 9, dtype) : with_ties(sizes, dtype));
    Attributes length = any_axis(sizes);
    length.set("p", pick(1, 2));
    expect_tuned("softmax",
                 {add("Softmax", {x}, any_axis(sizes)), add("LogSoftmax", {x}, any_axis(sizes)),
                  add("LpNormalization", {x}, length), add("ReduceLogSumExp", {x})},
                 dtype == Float32 ? 2e-6 : 1e-13);
  }
}

TEST_P(Reductions, LengthsOfHugeAndTinyVectors) {
  for (const auto& [dtype, size] :
       {std::pair{Float32, 1e38}, {Float32, 1e-42}, {Float32, 0}, {Float64, 1e200}, {Float64, 1e-200}, {Float64, 0}}) {
    start();
    std::vector<double> values = to_doubles(noise({3, 40}));
    for (double& value : values) value *= size;
    expect_tuned("unit norm", {add("LpNormalization", {input(converted(Tensor::from({3, 40}, values), dtype))})});
  }
}

TEST_P(Reductions, LayerNormalizationInEveryForm) {
  for (int round = 0; round < 60; ++round) {
    start();
    const DType dtype = round % 4 == 0 ? Float64 : Float32;
    const Ints sizes{pick({1, 3, 50}), pick({1, 2, 7}), pick({9, 16, 100})};
    const auto part = [&] {
      Ints own(sizes.begin() + pick(0, 3), sizes.end());
      for (int64_t& size : own) size = pick({1, size});
      return input(noise(own, 1, 2, dtype));
    };
    const EdgePtr x = input(noise(sizes, -2, 4, dtype));
    const Attributes axis = any_axis(sizes);
    const Node& norm = model().add.node("LayerNormalization", {x, part(), part()}, axis, pick({1, 1, 3}));
    std::vector<EdgePtr> outputs = norm.outputs();
    outputs.push_back(add("RMSNormalization", {x, part()}, axis));
    expect_tuned("layer norm", outputs);
  }
}

TEST_P(Reductions, NormsOfImages) {
  for (int round = 0; round < 16; ++round) {
    start();
    const DType dtype = round % 2 == 0 ? Float64 : Float32;
    const EdgePtr x = input(noise({pick({1, 2, 11}), 12, pick({3, 9}), pick({3, 31})}, -2, 4, dtype));
    const auto part = [&] { return input(noise({12}, 1, 2, dtype)); };
    expect_tuned("batch norm",
                 {add("BatchNormalization", {x, part(), part(), part(), part()}),
                  add("InstanceNormalization", {x, part(), part()}), add("MeanVarianceNormalization", {x}),
                  add("GroupNormalization", {x, part(), part()}, {{"num_groups", pick({1, 4})}})});
  }
}

TEST_P(Reductions, NormsAfterAConvolutionStayChannelsLast) {
  for (int round = 0; round < 20; ++round) {
    start();
    const int64_t channels = pick({4, 12, 36});
    const Ints sizes = round % 5 == 0 ? Ints{1, 2, 20000} : Ints{pick(1, 3), 2, pick(2, 9), pick({7, 30})};
    Ints filters(sizes.size(), 1);
    filters[0] = channels;
    filters[1] = 2;
    const EdgePtr x = add("Conv", {input(sizes), weights(filters, 1, 2), weights({channels})});
    const auto all = [](int64_t count, float value) { return Edge::constant(list_tensor(Floats(count, value))); };
    const EdgePtr groups = add("Reshape", {x, integers_edge({0, 2, -1})});
    const std::vector norms{
        add("InstanceNormalization", {x, weights({channels}), input({channels})}),
        add("GroupNormalization", {x, weights({channels}), weights({channels})}, {{"num_groups", pick({1, 4})}}),
        add("LayerNormalization", {x, all(1, 1)}, {{"axis", int64_t{2}}}),
        add("Reshape", {add("InstanceNormalization", {groups, all(2, 1), all(2, 0)}), add("Shape", {x})})};
    expect_tuned("moments", {add("Elu", {norms[round % 4]})}, 4e-6);
    EXPECT_EQ(kernels_run().find("norm"), std::string::npos);
  }
}

}  // namespace
}  // namespace ferrule::testing
