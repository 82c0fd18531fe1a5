// Softmax and LogSoftmax, written out with the largest value subtracted first. In that form a sum close to 1 is
// rounded before its logarithm is taken, so a log-probability near zero loses all its digits.
#include "passes/recognize.h"

namespace ferrule::passes {
namespace {

enum : Capture { kX, kMax, kSum };

// The axis of a reduction that has just one, and keeps it.
std::optional<int64_t> only_axis(const Node& reduction) {
  const std::optional<Ints> axes = list_argument(reduction, "axes", 1);
  if (!axes || axes->size() != 1 || !reduction.attributes.flag("keepdims")) return std::nullopt;
  const auto rank = static_cast<int64_t>(rank_of(reduction.input(0)).value_or(0));
  return axes->front() + (axes->front() < 0 ? rank : 0);
}

bool axes_agree(Match& match) {
  const std::optional<int64_t> axis = only_axis(match.node(kMax));
  return axis && axis == only_axis(match.node(kSum));
}

EdgePtr add_softmax(const Match& match, const Builder& add) {
  return add(match.root->is("Div") ? "Softmax" : "LogSoftmax", {match[kX]}, {{"axis", *only_axis(match.node(kMax))}});
}

std::vector<Rewrite> rewrites() {
  constexpr std::string_view kOtherAxes = "the maximum and the sum do not keep the same one axis";
  const Pattern shifted = op("Sub", {any(kX), op("ReduceMax", {any(kX)}).as(kMax)});
  const Pattern powers = op("Exp", {shifted});
  const Pattern sum = op("ReduceSum", {powers}).as(kSum);
  return {{op("Div", {powers, sum}), axes_agree, add_softmax, "Softmax", kOtherAxes},
          {op("Sub", {shifted, op("Log", {sum})}), axes_agree, add_softmax, "LogSoftmax", kOtherAxes}};
}

}  // namespace

bool recognize_softmax(Node& root) {
  // Never freed, since other threads may load a model while the process exits.
  static const auto* const all = new std::vector<Rewrite>(rewrites());
  return std::ranges::any_of(*all, [&](const Rewrite& rewrite) { return apply(rewrite, root); });
}

}  // namespace ferrule::passes
