// ferrule bench

#include <algorithm>
#include <limits>
#include <numeric>

#include "cli/json.h"
#include "cli/measure.h"
#include "cli/model_arguments.h"
#include "cli/peer.h"
#include "cli/terminal.h"
#include "os/system.h"

namespace ferrule::cli {
namespace {

constexpr std::string_view kDetails = R"(
An input that is not given gets random floats from 0 to 1, or integers of 1.
Steps are timed in runs of their own, so that timing them adds nothing to the latencies.
With --against, the two libraries take turns, so that a change in the machine's load meets both.

Examples:
  ferrule bench resnet50.onnx --threads 1
  ferrule bench bert.onnx --dim batch_size=1 --dim sequence_length=128
  ferrule bench silero_vad.onnx sr=16000 --shape input=1,576
  ferrule bench model.onnx --against /usr/lib/libonnxruntime.so
  ferrule bench model.onnx --callers 8
  ferrule bench model.onnx inputs.npz --runs 1000 --json)";

// The latencies are kept, and must not show in the peak memory.
constexpr std::size_t kMostRunsByTime = 100'000;
constexpr int kMostCallers = 1024;
constexpr std::pair<const char*, std::size_t> kPercentiles[] = {
    {"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};

struct BenchArguments {
  ModelArguments model;
  double seconds = 2;
  int runs = 0;
  double warmup_seconds = 0.2;
  int steps = 10;
  int callers = 1;
  std::string peer;
  bool json = false;
};

// Times are in seconds.
struct Results {
  std::vector<Input> inputs;
  double load = 0;
  double first_run = 0;
  Timings own;
  std::string peer_name;  // empty without --against
  Timings peer;
  std::optional<std::size_t> peak_memory;
  std::vector<StepCost> steps;

  double speed_over_peer() const { return percentile(peer.latencies, 50) / percentile(own.latencies, 50); }
  double plain_share() const {
    double share = 0;
    for (const StepCost& step : steps) share += step.kernel == "plain" ? step.share : 0;
    return share;
  }
};

// By their names in the JSON.
std::vector<std::pair<std::string, double>> latency_figures(const Timings& timings) {
  const std::vector<double>& all = timings.latencies;
  std::vector<std::pair<std::string, double>> figures;
  for (const auto& [name, percent] : kPercentiles) figures.emplace_back(name, percentile(all, percent));
  figures.emplace_back("mean", std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(all.size()));
  return figures;
}

double time_first_run(const std::function<void()>& run, const std::vector<Input>& inputs) try {
  return time_runs(run, {.runs = 1}, "Running the model").latencies.front();
} catch (const Error&) {
  for (const Input& input : inputs) {
    if (!input.made_up) continue;
    print_note(fmt::format("input {} was made up as {}, {}; the model may need another shape or other values",
                           quote(input.name), to_string(input.value), input.origin));
  }
  throw;
}

void time_in_turns(const std::function<void()>& run, const Peer& peer, const Budget& budget,
                   const BenchArguments& arguments, Results& results) {
  // The first runs of a turn are not timed: the other side's threads may still be spinning.
  constexpr Budget kSettling{0.05, kMostRunsByTime};
  time_runs(peer.run, {arguments.warmup_seconds, kMostRunsByTime}, "Warming up " + peer.name);
  results.peer_name = peer.name;
  for (std::size_t turns = std::min<std::size_t>(budget.runs, 5), turn = 0; turn < turns; ++turn) {
    const Budget share{budget.seconds / static_cast<double>(turns), (budget.runs + turn) / turns};
    const auto take_turn = [&](const std::function<void()>& side, const std::string& name, Timings& timings) {
      const std::string activity = fmt::format("Timing {}, turn {} of {}", name, turn + 1, turns);
      time_runs(side, kSettling, activity);
      timings.add(time_runs(side, share, activity, arguments.callers));
    };
    take_turn(run, "ferrule", results.own);
    take_turn(peer.run, peer.name, results.peer);
  }
}

Results measure(const BenchArguments& arguments) {
  if (arguments.callers < 1 || arguments.callers > kMostCallers)
    refuse("--callers must lie in [1, {}], found {}", kMostCallers, arguments.callers);
  Results results;
  const Stopwatch loading;
  const Session session = arguments.model.load();
  results.load = loading.seconds();
  results.inputs = gather_inputs(session.info(), arguments.model.inputs, MissingInputs::MakeUp);
  const NamedValues inputs = named_values(results.inputs);
  const auto run = [&] { session.run(inputs); };
  results.first_run = time_first_run(run, results.inputs);
  if (const double warmup = arguments.warmup_seconds - results.first_run; warmup > 0) {
    time_runs(run, {warmup, kMostRunsByTime}, "Warming up", arguments.callers);
  }
  const Budget budget = arguments.runs > 0
                            ? Budget{std::numeric_limits<double>::infinity(), static_cast<std::size_t>(arguments.runs)}
                            : Budget{arguments.seconds, kMostRunsByTime};
  if (arguments.peer.empty()) results.own = time_runs(run, budget, "Timing the runs", arguments.callers);
  results.peak_memory = os::peak_memory();
  if (!arguments.peer.empty())
    time_in_turns(run, load_peer(arguments.peer, arguments.model.path, arguments.model.threads, inputs), budget,
                  arguments, results);
  results.steps = profile_steps(session, inputs, {budget.seconds / 4, results.own.latencies.size() / 4});
  return results;
}

Json results_json(const BenchArguments& arguments, const Results& results) {
  constexpr double kMilli = 1000;
  Json inputs = Json::array();
  for (const Input& input : results.inputs) {
    inputs.push_back({{"name", input.name}, {"type", to_string(input.value)}, {"origin", input.origin}});
  }
  const auto latency = [](const Timings& timings) {
    Json figures;
    for (const auto& [name, seconds] : latency_figures(timings)) figures[name] = kMilli * seconds;
    return figures;
  };
  Json against;
  if (!results.peer_name.empty()) {
    against = {{"name", results.peer_name},
               {"latency_ms", latency(results.peer)},
               {"runs_per_second", results.peer.runs_per_second()},
               {"speed", results.speed_over_peer()}};
  }
  Json operators = Json::array();
  for (const StepCost& total : by_operator(results.steps)) {
    operators.push_back(
        {{"op", total.op}, {"calls", total.calls}, {"ms", kMilli * total.seconds}, {"share", total.share}});
  }
  Json steps = Json::array();
  for (const StepCost& step : results.steps) {
    steps.push_back({{"node", step.node},
                     {"op", step.op},
                     {"kernel", step.kernel},
                     {"calls", step.calls},
                     {"ms", kMilli * step.seconds},
                     {"share", step.share}});
  }
  return {
      {"model", arguments.model.path},
      {"version", version()},
      {"instruction_set", instruction_set()},
      {"threads", arguments.model.threads},
      {"optimize", !arguments.model.no_optimize},
      {"precision", to_string(arguments.model.chosen_precision())},
      {"inputs", inputs},
      {"load_ms", kMilli * results.load},
      {"first_run_ms", kMilli * results.first_run},
      {"runs", results.own.latencies.size()},
      {"latency_ms", latency(results.own)},
      {"callers", arguments.callers},
      {"runs_per_second", results.own.runs_per_second()},
      {"against", against},
      {"operators", operators},
      {"peak_memory_bytes", results.peak_memory ? Json(*results.peak_memory) : Json()},
      {"plain_share", results.plain_share()},
      {"steps", steps},
  };
}

void print_steps(const Results& results, std::size_t shown) {
  if (results.steps.empty()) return;
  Table totals = {{"     time", " share", "calls", "operator"}};
  for (const StepCost& total : by_operator(results.steps)) {
    totals.push_back({time_text(total.seconds), fmt::format("{:5.1f}%", 100 * total.share),
                      fmt::format("{:5g}", total.calls), total.op});
  }
  print_table("Operators", totals);

  Table rows = {{"     time", " share", "calls", "operator", "kernel", "node"}};
  StepCost rest;
  for (std::size_t i = 0; i < results.steps.size(); ++i) {
    const StepCost& step = results.steps[i];
    if (i < shown) {
      rows.push_back({time_text(step.seconds), fmt::format("{:5.1f}%", 100 * step.share),
                      fmt::format("{:5g}", step.calls), step.op, step.kernel, step.node});
    } else {
      rest.seconds += step.seconds;
      rest.share += step.share;
    }
  }
  if (results.steps.size() > shown) {
    rows.push_back({time_text(rest.seconds), fmt::format("{:5.1f}%", 100 * rest.share), "",
                    fmt::format("{} more", results.steps.size() - shown)});
  }
  print_table(fmt::format("Steps ({:.1f}% of their time in plain kernels)", 100 * results.plain_share()), rows);
}

void print_results(const BenchArguments& arguments, const Results& results) {
  const ModelArguments& model = arguments.model;
  print_table("Set-up", {{"model", model.path},
                         {"kernels", model.no_optimize ? "plain" : instruction_set()},
                         {"precision", to_string(model.chosen_precision())},
                         {"threads", model.threads > 0 ? std::to_string(model.threads) : "one for each usable CPU"}});
  Table inputs;
  for (const Input& input : results.inputs) inputs.push_back({input.name, to_string(input.value), input.origin});
  print_table("Inputs", inputs);

  Table costs = {{"load", time_text(results.load)}, {"first run", time_text(results.first_run)}};
  if (results.peak_memory) {
    costs.push_back({"peak memory", fmt::format("{:6.1f} MiB", static_cast<double>(*results.peak_memory) / (1 << 20))});
  }
  print_table("Process", costs);

  Table latency;
  for (const auto& [name, seconds] : latency_figures(results.own)) latency.push_back({name, time_text(seconds)});
  print_table(fmt::format("Latency (runs: {})", results.own.latencies.size()), latency);
  if (arguments.callers > 1)
    print_table(fmt::format("Throughput (callers: {})", arguments.callers),
                {{fmt::format("{:.4g} runs a second", results.own.runs_per_second())}});
  print_steps(results, arguments.steps);
  if (results.peer_name.empty()) return;
  const auto row = [](const std::string& name, const Timings& timings) {
    return std::vector{name, time_text(percentile(timings.latencies, 50)),
                       fmt::format("{:.4g} runs a second", timings.runs_per_second())};
  };
  print_table(fmt::format("ferrule has {:.2f} times the speed of {}, by the medians", results.speed_over_peer(),
                          results.peer_name),
              {row("ferrule", results.own), row(results.peer_name, results.peer)});
}

void bench(const BenchArguments& arguments) {
  const Results results = measure(arguments);
  if (arguments.json) {
    print_json(results_json(arguments, results));
  } else {
    print_results(arguments, results);
  }
}

}  // namespace

Command bench_command() {
  const auto arguments = std::make_shared<BenchArguments>();
  return {"bench", "Measure a model's latency, memory and time per step", fmt::format("{}{}", kInputHelp, kDetails),
          arguments->model.options_with({
              {"--seconds", "S", &arguments->seconds, "How long to time runs (default: 2)"},
              {"--runs", "N", &arguments->runs, "Time this many runs instead"},
              {"--warmup", "S", &arguments->warmup_seconds, "Seconds of untimed runs first (default: 0.2)"},
              {"--callers", "N", &arguments->callers, "Threads that run the session at once (default: 1)"},
              {"--against", "LIBRARY", &arguments->peer, "Time that libonnxruntime too"},
              {"--steps", "N", &arguments->steps, "List the N costliest steps (default: 10)"},
              {"--json", "", &arguments->json, "Print JSON, with every step"},
          }),
          [arguments] { bench(*arguments); }};
}

}  // namespace ferrule::cli
