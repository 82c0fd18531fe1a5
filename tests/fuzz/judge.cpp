#include "fuzz/judge.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/tensor.h"
#include "fuzz/noise.h"
#include "session/difference.h"
#include "support/direct_session.h"
#include "support/splitting.h"

namespace ferrule::testing {
namespace {

// Of a tensor's largest element, as for the random graphs in tests/engine.
constexpr double kTolerance = 1e-4;
// A result on the edge of a step crosses it in about half of the trials.
constexpr int kNoisyTrials = 24;

struct Outcome {
  std::optional<NamedValues> outputs;
  std::string error{};
};

// Any exception but an Error is a finding, and passes through.
Outcome attempt(FunctionRef<NamedValues()> run) {
  try {
    return {run()};
  } catch (const Error& error) {
    return {std::nullopt, error.what()};
  }
}

bool same_bits(const Value& a, const Value& b) {
  if (a.kind() == Kind::Tensor && b.kind() == Kind::Tensor) return identical(a.tensor(), b.tensor());
  return difference_between(a, b).size == 0;
}

class Judge {
 public:
  explicit Judge(std::span<const std::byte> model) : model_(model) {}

  // Gives a word for Verdict::runs, or throws the finding.
  std::string compare(const NamedValues& inputs, std::set<std::string>& kernels) {
    // A fresh session has nothing left over from an earlier run.
    const Outcome plain = attempt([&] { return load_quietly(model_, false).run(inputs); });
    // These run even on what the plain path refuses: they must not crash, and must still work afterwards.
    const RunOptions profile{.on_step = [&](const StepTiming& step) {
      kernels.insert(step.kernel.substr(0, step.kernel.find_first_of("+(")));
    }};
    const Outcome alone = attempt([&] { return optimized(alone_, 1).run(inputs, profile); });
    const Outcome threaded = attempt([&] {
      const AlwaysSplit split;
      return optimized(threaded_, 3).run(inputs);
    });
    if (!plain.outputs) return "refused";
    require(alone.outputs && threaded.outputs, "only the optimised path fails: {}",
            alone.outputs ? threaded.error : alone.error);

    bool is_rounding = false;
    for (size_t index = 0; index < plain.outputs->size(); ++index) {
      const std::string name = plain.outputs->data()[index].name;
      require(same_bits((*alone.outputs)[index], (*threaded.outputs)[index]), "{} depends on the number of threads",
              name);
      const Difference found = difference_between((*plain.outputs)[index], (*alone.outputs)[index]);
      if (found.size <= kTolerance) continue;
      require(rounding_explains(inputs, index, (*plain.outputs)[index], found.size), "in {}, {}", name,
              found.description);
      is_rounding = true;
    }
    return is_rounding ? "rounding" : "same";
  }

 private:
  const Session& optimized(std::optional<Session>& session, int threads) {
    if (!session) session = load_quietly(model_, true, threads);
    return *session;
  }

  bool rounding_explains(const NamedValues& inputs, size_t output, const Value& expected, double size) const {
    Workers caller;
    DirectSession noisy(model_, caller, add_rounding_noise);
    for (int trial = 0; trial < kNoisyTrials; ++trial) {
      const Outcome shaken = attempt([&] { return noisy.run(inputs); });
      if (shaken.outputs && size <= 4 * difference_between(expected, (*shaken.outputs)[output]).size) return true;
    }
    return false;
  }

  std::span<const std::byte> model_;
  std::optional<Session> alone_;
  std::optional<Session> threaded_;
};

}  // namespace

Session load_quietly(std::span<const std::byte> model, bool optimize, int threads) {
  // The optimised path gets more, so that its scratch space is never the reason for a finding.
  const size_t limit = size_t{optimize ? 1024U : 32U} << 20U;
  return Session::from_bytes(
      model, {.threads = threads, .optimize = optimize, .memory_limit = limit, .on_warning = [](const auto&) {}});
}

Verdict judge(std::span<const std::byte> model, const std::vector<NamedValues>& runs) {
  Verdict verdict;
  Judge judge(model);
  try {
    for (const NamedValues& inputs : runs) verdict.runs.push_back(judge.compare(inputs, verdict.kernels));
  } catch (const std::exception& error) {
    verdict.finding = format_text("run {}: {}", verdict.runs.size(), error.what());
  }
  return verdict;
}

}  // namespace ferrule::testing
