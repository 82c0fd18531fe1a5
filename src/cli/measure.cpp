#include "cli/measure.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "cli/terminal.h"

namespace ferrule::cli {
namespace {

template <class Run>
std::size_t repeat(const Budget& budget, const std::string& activity, const Run& run) {
  Progress progress(activity);
  const Stopwatch stopwatch;
  for (std::size_t runs = 1;; ++runs) {
    run();
    const double elapsed = stopwatch.seconds();
    if (runs >= budget.runs || elapsed >= budget.seconds) return runs;
    progress.set_fraction(
        std::max(static_cast<double>(runs) / static_cast<double>(budget.runs), elapsed / budget.seconds));
  }
}

}  // namespace

std::vector<double> time_runs(const Session& session, const NamedValues& inputs, const Budget& budget,
                              const std::string& activity) {
  std::vector<double> times;
  repeat(budget, activity, [&] {
    const Stopwatch stopwatch;
    session.run(inputs);
    times.push_back(stopwatch.seconds());
  });
  std::ranges::sort(times);
  return times;
}

double percentile(const std::vector<double>& ascending, std::size_t percent) {
  const std::size_t rank = (percent * ascending.size() + 99) / 100;
  return ascending[std::max<std::size_t>(rank, 1) - 1];
}

std::string time_text(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:6.2f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:6.2f} ms", seconds * 1e3) : fmt::format("{:6.2f} s", seconds);
}

std::vector<StepCost> profile_steps(const Session& session, const NamedValues& inputs, const Budget& budget) {
  std::map<std::tuple<std::string, std::string, std::string>, StepCost> costs;
  RunOptions options;
  options.on_step = [&](const StepTiming& step) {
    StepCost& cost = costs[{step.node, step.op, step.kernel}];
    cost.calls += 1;
    cost.seconds += std::chrono::duration<double>(step.duration).count();
  };
  const auto runs = static_cast<double>(repeat(budget, "Timing the steps", [&] { session.run(inputs, options); }));

  double total = 0;
  for (const auto& [key, cost] : costs) total += cost.seconds;
  std::vector<StepCost> steps;
  for (const auto& [key, cost] : costs) {
    const auto& [node, op, kernel] = key;
    steps.push_back({node, op, kernel, cost.calls / runs, cost.seconds / runs, total > 0 ? cost.seconds / total : 0});
  }
  std::ranges::stable_sort(steps, std::greater(), &StepCost::seconds);
  return steps;
}

}  // namespace ferrule::cli
