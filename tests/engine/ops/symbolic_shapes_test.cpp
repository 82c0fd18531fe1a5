// What the shaping operators' rules claim of symbolic sizes: all that is sure, and no more.
#include <gtest/gtest.h>

#include "ops/evaluate.h"
#include "support/test_model.h"

namespace ferrule {
namespace {

Fact data(Dims dims) {
  return {.dtype = DType::Float32, .dims = std::move(dims)};
}

Fact list(const Dims& elements) {
  return {.dtype = DType::Int64, .dims = Dims{std::ssize(elements)}, .elements = elements};
}

std::string shape_of(std::string_view op_type, const std::vector<Fact>& inputs, Attributes attributes = {}) {
  const testing::TestModel model;
  const Node& node = model.add.node(op_type, std::vector(inputs.size(), integers_edge({1})), std::move(attributes));
  std::vector<const Fact*> facts;
  for (const Fact& input : inputs) facts.push_back(&input);
  Fact output;
  apply_rule(*node.spec, *node.op, facts, {&output, 1});
  return output.dims ? to_string(*output.dims) : "any rank";
}

std::string is(const Dims& dims) {
  return to_string(dims);
}

class SymbolicShapes : public ::testing::Test {
 protected:
  const Dim b = Dim::fresh_symbol();
  const Dim s = Dim::fresh_symbol();
  const Dim unknown;
};

TEST_F(SymbolicShapes, ReshapeKeepsSizesThatCannotTurnIntoOthers) {
  EXPECT_EQ(shape_of("Reshape", {data({b, s, 64}), list({b, s, -1, 16})}), is({b, s, 4, 16}));
  EXPECT_EQ(shape_of("Reshape", {data({b, s, 64}), list({0, -1})}), is({b, s * 64}));
  EXPECT_EQ(shape_of("Reshape", {data({b, 4, s}), list({b * 4, -1})}), is({b * 4, s}));
  EXPECT_EQ(shape_of("Reshape", {{.dtype = DType::Float32}, list({s + 1, 2})}), is({s + 1, 2}));
}

TEST_F(SymbolicShapes, ReshapeDoubtsSizesThatMayBeZeroOrMinusOne) {
  const std::vector<Fact> inputs{data({b * s, 64}), list({b, s, 64})};
  EXPECT_EQ(shape_of("Reshape", inputs), is({b, unknown, 64}));
  EXPECT_EQ(shape_of("Reshape", inputs, {{"allowzero", int64_t{1}}}), is({b, s, 64}));
  EXPECT_EQ(shape_of("Reshape", {data({b}), list({s - 1})}, {{"allowzero", int64_t{1}}}), is({unknown}));
}

TEST_F(SymbolicShapes, SliceKnowsALengthOnlyWhereClampingIsSettled) {
  const auto sliced = [](const Dim& size, const Dim& start, const Dim& end, int64_t step = 1) {
    return shape_of("Slice", {data({size}), list({start}), list({end}), list({0}), list({step})});
  };
  EXPECT_EQ(sliced(s, 0, INT64_MAX), is({s}));
  EXPECT_EQ(sliced(s, -1, INT64_MIN, -1), is({s}));
  EXPECT_EQ(sliced(b + s, b, INT64_MAX), is({s}));
  EXPECT_EQ(sliced(s + 2, 1, -1), is({s}));
  EXPECT_EQ(sliced(s * 2, 0, s * 2, 2), is({s}));
  EXPECT_EQ(sliced(512, 0, s), is({unknown}));
  EXPECT_EQ(sliced(s, 1, INT64_MAX), is({unknown}));
  EXPECT_EQ(sliced(b + s, 0 - b, INT64_MAX), is({unknown}));
}

TEST_F(SymbolicShapes, SqueezeOfEverySizeOneNeedsToKnowThem) {
  EXPECT_EQ(shape_of("Squeeze", {data({1, s + 2})}), is({s + 2}));
  EXPECT_EQ(shape_of("Squeeze", {data({1, s})}), "any rank");
}

TEST_F(SymbolicShapes, OtherOperatorsFollowSymbols) {
  EXPECT_EQ(shape_of("Expand", {data({1, s}), list({b, 1})}), is({b, s}));
  EXPECT_EQ(shape_of("Tile", {data({2, s}), list({b, 3})}), is({b * 2, s * 3}));
  EXPECT_EQ(shape_of("Pad", {data({s}), list({1, b})}), is({s + b + 1}));
  EXPECT_EQ(shape_of("ConstantOfShape", {list({b, s})}), is({b, s}));
  EXPECT_EQ(shape_of("Range", {list({b}), list({b + s}), list({1})}), is({s}));
  EXPECT_EQ(shape_of("Range", {list({b}), list({s}), list({1})}), is({unknown}));
}

}  // namespace
}  // namespace ferrule
