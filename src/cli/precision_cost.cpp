#include "cli/precision_cost.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cli/distance.h"
#include "cli/measure.h"
#include "cli/terminal.h"

namespace ferrule::cli {
namespace {

constexpr std::array kPrecisions{Precision::Exact, Precision::Default, Precision::Fast};

// The sessions take turns, so that a change in the machine's speed favours none.
std::vector<double> least_times(const std::vector<Session>& sessions, const NamedValues& inputs) {
  constexpr int kRounds = 3;
  constexpr Budget kTurn{.seconds = 0.1, .runs = 1000};
  std::vector<double> least(sessions.size(), std::numeric_limits<double>::infinity());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < sessions.size(); ++i) {
      least[i] = std::min(
          least[i], time_runs([&] { sessions[i].run(inputs); }, kTurn, "Timing the precisions").latencies.front());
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
