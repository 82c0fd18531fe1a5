#include "cli/precision_cost.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cli/measure.h"
#include "cli/numbers.h"
#include "cli/terminal.h"

namespace ferrule::cli {
namespace {

constexpr std::array kPrecisions{Precision::Exact, Precision::Default, Precision::Fast};

// How far one output lies from the exact one, over all the tensors in it.
class Distance {
 public:
  Distance(const Value& exact, const Value& fast) { add(exact, fast); }

  std::string text() const {
    if (has_other_shape_) return "has another shape";
    std::string unequal = fmt::format("{} of {} elements differ", unequal_, elements_);
    if (exact_squares_ == 0 && error_squares_ == 0) return unequal;
    const double norms = std::sqrt(exact_squares_) * std::sqrt(fast_squares_);
    return fmt::format("relative error {:.2g}, largest {:.2g}, cosine {:.7f}{}",
                       std::sqrt(error_squares_ / exact_squares_), largest_error_ / largest_,
                       norms > 0 ? product_ / norms : 0,
                       unequal_ > 0 ? "; besides, " + unequal + " and are not finite" : "");
  }

 private:
  void add(const Value& exact, const Value& fast) {
    if (to_string(exact) != to_string(fast)) {
      has_other_shape_ = true;
    } else if (exact.kind() == Kind::Tensor) {
      add_tensors(exact.tensor(), fast.tensor());
    } else if (exact.kind() == Kind::Map) {
      add(exact.map_values(), fast.map_values());
    } else if (exact.kind() == Kind::Sequence) {
      const List<Value> expected = exact.items();
      const List<Value> found = fast.items();
      for (std::size_t i = 0; i < expected.size(); ++i) add(expected[i], found[i]);
    }
  }

  void add_tensors(const Tensor& exact, const Tensor& fast) {
    constexpr std::size_t kBlock = 1 << 16;
    elements_ += exact.size();
    for (std::size_t first = 0; first < exact.size(); first += kBlock) {
      if (is_floating(exact.dtype())) {
        const Tensor expected = cast(flat_slice(exact, first, kBlock), DType::Float64);
        const Tensor found = cast(flat_slice(fast, first, kBlock), DType::Float64);
        for (std::size_t i = 0; i < expected.size(); ++i)
          add_floats(expected.data<double>()[i], found.data<double>()[i]);
      } else {
        const std::vector<std::string> expected = element_texts(exact, first, kBlock);
        const std::vector<std::string> found = element_texts(fast, first, kBlock);
        for (std::size_t i = 0; i < expected.size(); ++i) unequal_ += expected[i] != found[i] ? 1 : 0;
      }
    }
  }

  void add_floats(double exact, double fast) {
    if (!std::isfinite(exact) || !std::isfinite(fast)) {
      unequal_ += exact == fast || (std::isnan(exact) && std::isnan(fast)) ? 0 : 1;
      return;
    }
    exact_squares_ += exact * exact;
    fast_squares_ += fast * fast;
    error_squares_ += (fast - exact) * (fast - exact);
    product_ += exact * fast;
    largest_ = std::max(largest_, std::abs(exact));
    largest_error_ = std::max(largest_error_, std::abs(fast - exact));
  }

  bool has_other_shape_ = false;
  std::size_t elements_ = 0;
  std::size_t unequal_ = 0;  // among those that are not finite floats
  double exact_squares_ = 0;
  double fast_squares_ = 0;
  double error_squares_ = 0;
  double product_ = 0;
  double largest_ = 0;
  double largest_error_ = 0;
};

// The sessions take turns, so that a change in the machine's speed favours none.
std::vector<double> least_times(const std::vector<Session>& sessions, const NamedValues& inputs) {
  constexpr int kRounds = 3;
  constexpr Budget kTurn{.seconds = 0.1, .runs = 1000};
  std::vector<double> least(sessions.size(), std::numeric_limits<double>::infinity());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < sessions.size(); ++i) {
      least[i] = std::min(least[i], time_runs(sessions[i], inputs, kTurn, "Timing the precisions").front());
    }
  }
  return least;
}

}  // namespace

void print_cost_of_fast(const ModelArguments& model, const NamedValues& inputs) {
  std::vector<Session> sessions;
  sessions.reserve(kPrecisions.size());
  for (const Precision precision : kPrecisions) sessions.push_back(model.load(precision));

  const NamedValues exact = sessions.front().run(inputs);
  const NamedValues fast = sessions.back().run(inputs);
  Table errors;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    errors.push_back({exact.data()[i].name, Distance(exact.data()[i].value, fast.data()[i].value).text()});
  }
  print_table("What fast costs, against exact", errors);

  const std::vector<double> times = least_times(sessions, inputs);
  Table speeds;
  for (std::size_t i = 0; i < times.size(); ++i) {
    speeds.push_back({to_string(kPrecisions.at(i)), time_text(times[i]), fmt::format("{:.2f}x", times[0] / times[i])});
  }
  print_table("What it gains: the time of a run, and the speed over exact", speeds);
}

}  // namespace ferrule::cli
