#include "graph/dim.h"

#include <gtest/gtest.h>

namespace ferrule {
namespace {

TEST(Dim, PolynomialsAreComparedInNormalForm) {
  const Dim a = Dim::fresh_symbol();
  const Dim b = Dim::fresh_symbol();
  EXPECT_TRUE(surely_equal((a + 1) * b, b + b * a));
  EXPECT_TRUE((a + 3 - a).is(3));
  EXPECT_FALSE(surely_equal(a, b));
  EXPECT_TRUE(maybe_equal(a, b));
}

TEST(Dim, UnknownEqualsNothingForSure) {
  EXPECT_FALSE(surely_equal(Dim(), Dim()));
  EXPECT_TRUE((Dim() + 1).is_unknown());
}

TEST(Dim, DividesOnlyWhereItIsExact) {
  const Dim a = Dim::fresh_symbol();
  const Dim b = Dim::fresh_symbol();
  EXPECT_TRUE(surely_equal(exact_divide(a * b * 384, a * 32), b * 12));
  EXPECT_TRUE(exact_divide(a * 3, 2).is_unknown());
  EXPECT_TRUE(floor_divide(Dim(-3), 2).is(-2));
}

TEST(Dim, OverflowIsAnError) {
  EXPECT_THROW(Dim(INT64_MAX) + 1, LimitError);
}

}  // namespace
}  // namespace ferrule
