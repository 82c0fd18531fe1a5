// Timing a model's runs and its steps.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "ferrule/session.h"

namespace ferrule::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// How long to go on: until either is reached, but for one run at least.
struct Budget {
  double seconds = 0;
  std::size_t runs = 0;
};

struct Timings {
  std::vector<double> latencies;  // in seconds, ascending
  double seconds = 0;             // on the clock

  void add(const Timings& more);
  double runs_per_second() const { return static_cast<double>(latencies.size()) / seconds; }
};

// Each of `callers` threads runs without a pause. They share the budget.
Timings time_runs(const std::function<void()>& run, const Budget& budget, const std::string& activity, int callers = 1);

// By nearest rank, so that it is a time that was measured.
double percentile(const std::vector<double>& ascending, std::size_t percent);

// Padded to one width, such as " 12.50 ms".
std::string time_text(double seconds);

struct StepCost {
  std::string node;
  std::string op;
  std::string kernel;
  double calls = 0;    // a run
  double seconds = 0;  // a run
  double share = 0;    // of all steps' time
};

// The costliest first.
std::vector<StepCost> profile_steps(const Session& session, const NamedValues& inputs, const Budget& budget);
// The same, added up for each operator.
std::vector<StepCost> by_operator(const std::vector<StepCost>& steps);

}  // namespace ferrule::cli
