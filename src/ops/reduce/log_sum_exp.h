#pragma once

#include <cmath>
#include <limits>

namespace ferrule {

// log(sum(exp(x))) over the values added so far. The sum is kept relative to the largest, so it cannot overflow.
class LogSumExp {
 public:
  void add(double x) {
    if (x > largest_) {
      sum_ = sum_ * std::exp(largest_ - x) + 1;
      largest_ = x;
    } else {
      // Equal infinities have no difference.
      sum_ += x == largest_ ? 1 : std::exp(x - largest_);
    }
  }
  double value() const { return largest_ + std::log(sum_); }

 private:
  double largest_ = -std::numeric_limits<double>::infinity();
  double sum_ = 0;
};

}  // namespace ferrule
