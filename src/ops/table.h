// The table of operators. Each operator's file adds its own lines:
//
//   constexpr OperatorSpec kSpecs[] = {
//       {.name = "Conv", .inputs = {2, 3}, .traits = kWidenHalves, .make = make<Conv>},
//   };
//   const Registration registration(kSpecs);
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ops/operator.h"

namespace ferrule {

constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr std::string_view kMicrosoftDomain = "com.microsoft";
// Operators that rewrites make. A model cannot name them.
constexpr std::string_view kInternalDomain = "ferrule";

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

enum Traits : unsigned {
  kNoTraits = 0,
  // The kernel sees float16 and bfloat16 inputs and outputs as float32. The rule sees the true types.
  kWidenHalves = 1U << 0U,
  // The kernel reads its inputs' types and shapes, and never their elements.
  kShapeOnly = 1U << 1U,
  // Results may differ from run to run, so they are never folded, shared or kept.
  kRandom = 1U << 2U,
  // Inputs may be sequences, maps or optionals.
  kAnyKind = 1U << 3U,
  // infer_shapes is called even where an input's rank is unknown.
  kAnyRank = 1U << 4U,
};

constexpr Traits operator|(Traits a, Traits b) {
  return static_cast<Traits>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

// The first `least` inputs must be present. Later ones may be omitted.
struct Arity {
  size_t least = 1;
  size_t most = least;
};
constexpr size_t kVariadic = SIZE_MAX;

template <class... Indices>
constexpr std::uint32_t inputs_at(Indices... indices) {
  return ((1U << static_cast<unsigned>(indices)) | ...);
}

struct OperatorSpec {
  std::string_view name;
  std::string_view domain{};
  // The first opset that has it. One line serves all later ones: the operator reads Node::opset where they differ.
  int64_t since = 1;
  Arity inputs{};
  Arity outputs{};
  // The inputs whose contents the rule reads, such as Reshape's second: inputs_at(1).
  std::uint32_t shape_inputs = 0;
  Traits traits = kNoTraits;
  // One of these two is set, except for If and Loop, which the executor runs itself. With both, `expand` may decline.
  std::shared_ptr<const Operator> (*make)(const Node& node) = nullptr;
  // Replaces the node by others; see ops/builder.h.
  void (*expand)(Node& node) = nullptr;

  bool has(Traits trait) const { return (traits & trait) != 0; }
  bool reads_for_shape(size_t input) const { return input < 32 && ((shape_inputs >> input) & 1U) != 0; }
};

// Passes the node, if the constructor takes one, and then `kArguments`.
template <class Op, auto... kArguments>
std::shared_ptr<const Operator> make(const Node& node) {
  // Not make_shared: that would compile a control block for each operator.
  const Operator* op = nullptr;
  if constexpr (std::is_constructible_v<Op, const Node&, decltype(kArguments)...>) {
    op = new Op(node, kArguments...);
  } else {
    op = new Op(kArguments...);
  }
  return std::shared_ptr<const Operator>(op);
}

// Adds lines to the table as the library loads, without allocating.
class Registration {
 public:
  explicit Registration(std::span<const OperatorSpec> specs) noexcept;

 private:
  friend const std::vector<const OperatorSpec*>& all_operators();
  std::span<const OperatorSpec> specs_;
  const Registration* next_;
};

// Sorted by domain, name and first opset.
const std::vector<const OperatorSpec*>& all_operators();

// Null where that opset of the domain has no such operator.
const OperatorSpec* find_operator(std::string_view domain, std::string_view name, int64_t opset);

// Checks the node against its line of the table, and sets its `spec` and `op`. Call it again after changing attributes.
void bind(Node& node);

}  // namespace ferrule
