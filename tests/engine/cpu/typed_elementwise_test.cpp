// Element-wise operators of every type, element by element against the plain kernels.
#include <cfloat>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/convert.h"
#include "engine/cpu/tuned_test.h"
#include "ferrule/session.h"

namespace ferrule::testing {
namespace {

using enum DType;

constexpr std::array kIntegers{Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
constexpr std::array kNumbers{Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
constexpr std::array kFloats{Float32, Float64};

Attributes cast_to(DType dtype) {
  return {{"to", static_cast<int64_t>(dtype)}};
}

// Zeros, ties, the ends of each type's range, and the numbers around them.
Tensor corners(DType dtype) {
  if (!types::kFloats.contains(dtype)) {
    Ints values{0, 1, -1, 2, -2, 3, -3, 5, -7, 8, 31, 32, 33, 63, 64, 100, INT64_MAX, INT64_MIN, INT64_MIN + 1};
    for (const int bits : {7, 8, 15, 16, 24, 31, 32, 53}) {
      for (const int step : {-1, 0, 1}) values.insert(values.end(), {(1LL << bits) + step, step - (1LL << bits)});
    }
    // Just over a tie of bfloat16, which float32 would make a true one.
    values.push_back((257LL << 22) + 1);
    return converted(list_tensor(values), dtype);
  }
  std::vector<double> values{NAN};
  for (const double size : {0.0,
                            1e-320,
                            1e-44,
                            3e-8,
                            1e-5,
                            0.1,
                            0.49999997,
                            0.5,
                            0.9999999,
                            1.0,
                            1 + 0x1p-11 + 0x1p-40,
                            1.5,
                            2.0,
                            2.5,
                            3.0,
                            7.0,
                            88.5,
                            127.9,
                            256.5,
                            709.0,
                            65519.0,
                            65520.0,
                            0x1p23 - 0.5,
                            0x1p31,
                            0x1p32 + 512,
                            0x1p52 + 1,
                            0x1p63,
                            0x1p64,
                            double{FLT_MAX},
                            1e300,
                            double{INFINITY}}) {
    values.insert(values.end(), {size, -size});
  }
  return converted(list_tensor(values), dtype);
}

Tensor column(const Tensor& list) {
  return list.reshaped({std::ssize(list), 1});
}

Tensor without_zeros(const Tensor& list) {
  Ints values = to_integers(list);
  std::erase(values, 0);
  return converted(list_tensor(values), list.dtype());
}

class TypedElementwise : public TunedTest {
 protected:
  // Each result is within `ulps` epsilons of its own size. With none, the bits agree, but for those of a NaN.
  static void expect_like_plain(std::string_view type, const std::vector<Tensor>& operands,
                                const Attributes& attributes = {}, double ulps = 0, bool is_last_constant = false) {
    SCOPED_TRACE(format_text("{} of {} and {}", type, operands.front(), operands.back()));
    TestModel model;
    std::vector<NamedValue> inputs;
    std::vector<EdgePtr> edges;
    for (const Tensor& operand : std::span(operands).first(operands.size() - (is_last_constant ? 1 : 0))) {
      inputs.push_back({format_text("x{}", inputs.size()), operand});
      edges.push_back(model.input(inputs.back().name, operand.dtype(), operand.shape().to_vector()));
    }
    if (is_last_constant) edges.push_back(Edge::constant(operands.back()));
    model.output("y", model.add(type, edges, attributes));
    const RunOptions profile{.on_step = [](const StepTiming& step) { EXPECT_EQ(step.kernel, "elementwise"); }};
    const Tensor found = Session::from_bytes(model.bytes(), {.threads = 1}).run(inputs, profile)[0].tensor();
    const Tensor plain = Session::from_bytes(model.bytes(), {.threads = 1, .optimize = false}).run(inputs)[0].tensor();
    ASSERT_EQ(to_string(found), to_string(plain));
    if (!types::kFloats.contains(plain.dtype())) {
      ASSERT_EQ(to_integers(found), to_integers(plain));
      return;
    }
    const bool is_double = plain.dtype() == Float64;
    const std::vector<double> got = to_doubles(found);
    const std::vector<double> wanted = to_doubles(plain);
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
      if (got[i] == wanted[i] && (ulps > 0 || std::signbit(got[i]) == std::signbit(wanted[i]))) continue;
      ASSERT_TRUE(ulps > 0 && std::isfinite(wanted[i])) << got[i] << " for " << wanted[i] << " at " << i;
      const double size = std::max<double>(std::abs(wanted[i]), is_double ? DBL_MIN : FLT_MIN);
      ASSERT_NEAR(got[i], wanted[i], ulps * (is_double ? DBL_EPSILON : FLT_EPSILON) * size) << "element " << i;
    }
  }

  // Of both signs, with exponents spread evenly.
  Tensor spread(DType dtype, int64_t count, int lowest, int highest) {
    std::vector<double> values = to_doubles(noise({count}, 1, 2));
    for (double& value : values) value = std::ldexp(value, static_cast<int>(pick(lowest, highest))) * pick({-1, 1});
    return converted(list_tensor(values), dtype);
  }
};
ON_EVERY_ISA(TypedElementwise);

TEST_P(TypedElementwise, CastsAreExactBetweenAllTypes) {
  std::vector<DType> dtypes{Bool, Float16, BFloat16};
  dtypes.insert(dtypes.end(), kNumbers.begin(), kNumbers.end());
  for (const DType from : dtypes) {
    for (const DType to : dtypes) {
      if (from == to) continue;
      SCOPED_TRACE(to_string(to));
      expect_like_plain("Cast", {corners(from)}, cast_to(to));
      expect_like_plain("Cast", {spread(from, 1100, -3, 29)}, cast_to(to));
    }
  }
}

TEST_P(TypedElementwise, ExactFunctionsOfOneOperand) {
  for (const DType dtype : kNumbers) {
    const Tensor x = corners(dtype);
    for (const char* type : {"Abs", "Sign"}) expect_like_plain(type, {x});
    for (const float bias : {0.0F, 1.5F, -4.25F}) expect_like_plain("Shrink", {x}, {{"bias", bias}, {"lambd", 2.0F}});
    expect_like_plain("Clip", {x, converted(Tensor::scalar(2.0), dtype), converted(Tensor::from({1}, {99.0}), dtype)});
    if (types::kIntegers.contains(dtype)) expect_like_plain("BitwiseNot", {x});
    if (types::kUnsigned.contains(dtype)) continue;
    for (const char* type : {"Neg", "Relu"}) expect_like_plain(type, {x});
  }
  for (const DType dtype : kFloats) {
    for (const char* type : {"Ceil", "Floor", "IsInf", "IsNaN", "LeakyRelu", "Reciprocal", "Round", "Softsign", "Sqrt",
                             "ThresholdedRelu"}) {
      expect_like_plain(type, {corners(dtype)});
    }
    for (const char* end : {"detect_negative", "detect_positive"})
      expect_like_plain("IsInf", {corners(dtype)}, {{end, int64_t{0}}});
  }
}

TEST_P(TypedElementwise, ExactFunctionsOfEachPairOfCorners) {
  for (const DType dtype : kNumbers) {
    const Tensor x = corners(dtype);
    for (const char* type : {"Add", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mul", "Sub"})
      expect_like_plain(type, {x, column(x)});
    // Which of two zeros is the larger is left open.
    for (const char* type : {"Max", "Min"}) expect_like_plain(type, {x, column(x), spread(dtype, 1, 1, 3)}, {}, 1e-9);
    if (element_size(dtype) >= 4) expect_like_plain("PRelu", {x, spread(dtype, 1, 1, 3)});
    expect_like_plain("Where", {column(corners(Bool)), x, spread(dtype, 1, 1, 3)});
  }
  for (const DType dtype : kIntegers) {
    const Tensor x = corners(dtype);
    for (const char* type : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) expect_like_plain(type, {x, column(x)});
    for (const char* direction : {"LEFT", "RIGHT"})
      expect_like_plain("BitShift", {x, column(x)}, {{"direction", std::string(direction)}});
  }
  for (const DType dtype : kFloats) {
    expect_like_plain("Mean", {corners(dtype), column(corners(dtype)), spread(dtype, 1, 1, 3)});
  }
}

TEST_P(TypedElementwise, AnyByteButZeroIsTrue) {
  const Tensor bytes = corners(UInt8);
  const Tensor x(Bool, bytes.shape());
  std::memcpy(TensorView(x).memory, bytes.raw_data(), bytes.size());
  for (const char* type : {"And", "Equal", "Or", "Xor"}) expect_like_plain(type, {x, column(x)});
  expect_like_plain("Not", {x});
  expect_like_plain("Cast", {x}, cast_to(Int32));
  expect_like_plain("Where", {x, bytes, column(bytes)});
}

TEST_P(TypedElementwise, QuotientsAndRemaindersAreExact) {
  for (const DType dtype : kNumbers) {
    const auto divisors = [&](const Tensor& x) {
      return column(types::kFloats.contains(dtype) ? x : without_zeros(x));
    };
    const std::vector<std::vector<Tensor>> cases{{corners(dtype), divisors(corners(dtype))},
                                                 {spread(dtype, 600, 0, 20), divisors(spread(dtype, 9, 0, 6))}};
    for (const std::vector<Tensor>& operands : cases) {
      expect_like_plain("Div", operands);
      for (const int64_t fmod : {0, 1}) expect_like_plain("Mod", operands, {{"fmod", fmod}});
    }
  }
}

TEST_P(TypedElementwise, ADivisionByZeroNamesItsNode) {
  for (const char* type : {"Div", "Mod", "Pow"}) {
    TestModel model;
    const EdgePtr x = model.input("x", Int32, {100});
    model.output("y", model.add("Abs", {model.add(type, {x, model.add("Neg", {model.input("n", Int32, {100})})})}));
    const Tensor zeros(Int32, {100});
    const Tensor n = std::string_view(type) == "Pow" ? converted(noise({100}, 1, 5), Int32) : zeros;
    try {
      Session::from_bytes(model.bytes()).run({{"x", zeros}, {"n", n}});
      ADD_FAILURE() << type << " did not fail";
    } catch (const Error& error) {
      EXPECT_NE(std::string_view(error.what()).find("division by zero"), std::string_view::npos) << error.what();
      EXPECT_NE(std::string_view(error.what()).find(type), std::string_view::npos) << error.what();
    }
  }
}

// Highway states 4 units in the last place, a quotient of two has their sum, and the C library has up to 2.
TEST_P(TypedElementwise, TranscendentalsHoldOverTheWholeRange) {
  for (const DType dtype : kFloats) {
    std::vector<double> turns(3000);
    for (size_t i = 0; i < turns.size(); ++i) turns[i] = static_cast<double>(i) * std::numbers::pi / 2;
    std::vector<const char*> types{"Acos", "Acosh", "Asin",  "Asinh", "Atan", "Atanh", "Celu",
                                   "Cosh", "Elu",   "Expm1", "Log1p", "Selu", "Sinh",  "Tan"};
    if (dtype == Float64)
      types.insert(types.end(),
                   {"Cos", "Exp", "HardSwish", "Log", "Mish", "Sigmoid", "Sin", "Softplus", "Swish", "Tanh"});
    for (const char* type : types) {
      for (const Tensor& x : {corners(dtype), spread(dtype, 4001, -8, 10), spread(dtype, 2001, -140, 126),
                              converted(list_tensor(turns), dtype)}) {
        expect_like_plain(type, {x}, {}, 6);
      }
    }
  }
  for (const Tensor& x : {corners(Float64), spread(Float64, 4001, -8, 3)})
    expect_like_plain("Gelu", {x}, {{"approximate", std::string("tanh")}}, 6);
}

TEST_P(TypedElementwise, Powers) {
  for (const DType dtype : kFloats) {
    expect_like_plain("Pow", {corners(dtype), column(corners(dtype))}, {}, 1);
    expect_like_plain("Pow", {spread(dtype, 301, -9, 9), column(spread(dtype, 50, -3, 5))}, {}, 1);
    expect_like_plain("Pow", {corners(dtype), column(corners(Int8))}, {}, 1);
    for (const double exponent : {-1.0, -0.5, 0.0, 0.5, 1.5, 2.0, 3.0, 4.0, 5.0})
      expect_like_plain("Pow", {corners(dtype), Tensor::scalar(static_cast<float>(exponent))}, {}, 2, true);
  }
  for (const DType dtype : {Int32, Int64}) {
    expect_like_plain("Pow", {without_zeros(corners(dtype)), column(corners(dtype))});
    for (const float exponent : {0.0F, 2.0F, 3.0F, 7.0F})
      expect_like_plain("Pow", {corners(dtype), Tensor::scalar(exponent)}, {}, 0, true);
  }
}

TEST_P(TypedElementwise, MixedChainsWithBroadcastingOfAnyForm) {
  for (int round = 0; round < 80; ++round) {
    start();
    const DType dtype = std::array{Float32, Float16, Int64, UInt8, Float64, Int16}[round % 6];
    Ints full{pick({1, 2, 40}), pick({1, 3, 9}), pick({1, 2, 5, 30}), pick({1, 2, 3, 8, 24, 70})};
    if (round % 8 == 0) full = {2, pick({1, 3}), 1, pick({1023, 1030, 4200})};
    if (round % 8 == 1) full = {1, 1, 1500, pick({12, 50})};
    const auto operand = [&] {
      Ints sizes(full.begin() + pick(0, 2), full.end());
      for (int64_t& size : sizes) size = pick({1, size, size});
      return input(converted(noise(sizes, 0, 9, Int32), dtype));
    };
    EdgePtr result = add("Add", {input(noise(full, 0, 9, dtype)), operand()});
    for (int64_t length = pick(0, 6); length > 0; --length) {
      const EdgePtr other = add("Abs", {operand()});
      switch (pick(0, 3)) {
        case 0: result = add("Where", {add("Less", {operand(), other}), result, other}); break;
        case 1: result = add("Cast", {add("Cast", {result}, cast_to(Int32))}, cast_to(dtype)); break;
        case 2: result = add("Max", {other, result}); break;
        default: result = add("Sub", {other, result});
      }
    }
    expect_tuned("elementwise", {result}, 0);
  }
}

TEST_P(TypedElementwise, CastsJoinTheChainOfAHalfOperator) {
  start();
  expect_tuned("elementwise",
               {add("Mul", {input(noise({3, 700}, -9, 9, Float16)), input(noise({700}, 1, 2, Float16))})}, 0);
  EXPECT_EQ(kernels_run(), "|elementwise|");
}

}  // namespace
}  // namespace ferrule::testing
