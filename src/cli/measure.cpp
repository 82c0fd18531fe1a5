#include "cli/measure.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <tuple>

#include "cli/terminal.h"

namespace ferrule::cli {
namespace {

// Gives the seconds that each of its own runs took.
std::vector<double> repeat(const std::function<void()>& run, const Budget& budget, const Stopwatch& since_start,
                           std::atomic<std::size_t>& started, Progress& progress) {
  std::vector<double> times;
  for (std::size_t before = started++; before == 0 || (before < budget.runs && since_start.seconds() < budget.seconds);
       before = started++) {
    const Stopwatch stopwatch;
    run();
    times.push_back(stopwatch.seconds());
    progress.set_fraction(std::max(static_cast<double>(before + 1) / static_cast<double>(budget.runs),
                                   since_start.seconds() / budget.seconds));
  }
  return times;
}

}  // namespace

void Timings::add(const Timings& more) {
  latencies.insert(latencies.end(), more.latencies.begin(), more.latencies.end());
  std::ranges::sort(latencies);
  seconds += more.seconds;
}

Timings time_runs(const std::function<void()>& run, const Budget& budget, const std::string& activity, int callers) {
  Progress progress(activity);
  std::atomic<std::size_t> started = 0;
  const Stopwatch since_start;
  const auto call = [&] { return repeat(run, budget, since_start, started, progress); };
  std::vector<std::future<std::vector<double>>> others;
  for (int caller = 1; caller < callers; ++caller) others.push_back(std::async(std::launch::async, call));
  std::vector<double> times = call();
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(times));
  const double seconds = since_start.seconds();
  std::ranges::sort(times);
  return {times, seconds};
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
  const auto runs = static_cast<double>(
      time_runs([&] { session.run(inputs, options); }, budget, "Timing the steps").latencies.size());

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

std::vector<StepCost> by_operator(const std::vector<StepCost>& steps) {
  std::vector<StepCost> totals;
  for (const StepCost& step : steps) {
    auto total = std::ranges::find(totals, step.op, &StepCost::op);
    if (total == totals.end()) total = totals.insert(total, {.op = step.op});
    total->calls += step.calls;
    total->seconds += step.seconds;
    total->share += step.share;
  }
  std::ranges::stable_sort(totals, std::greater(), &StepCost::seconds);
  return totals;
}

}  // namespace ferrule::cli
