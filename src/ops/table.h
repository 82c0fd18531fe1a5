// What the engine knows of an operator, and the registry that holds it. Each file of operators gives a family:
//
//   OperatorFamily transpose_operators() {
//     return {{.name = "Transpose", .make = make<Transpose>, .attributes = {"perm:ints"}}};
//   }
//
// ops/families.cpp lists the standard families.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attribute_specs.h"
#include "ops/operator.h"

namespace ferrule {

constexpr const char* kMlDomain = "ai.onnx.ml";
constexpr const char* kMicrosoftDomain = "com.microsoft";
// Operators that rewrites make. A model cannot name them.
constexpr const char* kInternalDomain = "ferrule";

// A foreign operator is one whose code is not ferrule's: a user's, or a provider's. Its domain gets this prefix, so
// that no rewrite takes it for the standard operator of its name.
constexpr std::string_view kForeignPrefix = "foreign:";

inline std::string foreign_domain(std::string_view domain) {
  return std::string(kForeignPrefix).append(domain == "ai.onnx" ? "" : domain);
}
// The domain as a model has it.
inline std::string written_domain(std::string_view domain) {
  return std::string(domain.starts_with(kForeignPrefix) ? domain.substr(kForeignPrefix.size()) : domain);
}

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
  // With kWidenHalves: an input that the operator updates keeps its type, and so does the output that it becomes.
  kKeepsCaches = 1U << 5U,
  // The kernel makes every output itself, and is held to what the rule says of them. Any attribute is allowed.
  kMakesOutputs = 1U << 6U,
};

constexpr Traits operator|(Traits a, Traits b) {
  return static_cast<Traits>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

constexpr Traits kForeign = kMakesOutputs | kRandom | kAnyKind | kAnyRank;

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

// The counts of inputs and outputs before the opset `before`, where they were others.
struct OlderArity {
  int64_t before = 0;
  Arity inputs{};
  Arity outputs{};
};

struct OperatorSpec {
  std::string name;
  std::string domain{};
  // The first opset that has it. One line serves all later ones: the operator reads Node::opset where they differ.
  int64_t since = 1;
  Arity inputs{};
  Arity outputs{};
  // The inputs whose contents the rule reads, such as Reshape's second: inputs_at(1).
  std::uint32_t shape_inputs = 0;
  Traits traits = kNoTraits;
  // One of these two is set, except for If and Loop, which the executor runs itself. With both, `expand` may decline.
  std::function<std::shared_ptr<const Operator>(const Node& node)> make{};
  // Replaces the node by others; see ops/builder.h.
  std::function<void(Node& node)> expand{};
  OlderArity older{};
  // See graph/attribute_specs.h. Where an operator has several lines, each lists the attributes of all versions.
  AttributeSpecs attributes{};
  // For drawings of internal operators, whose inputs no specification names.
  Strings input_names{};
  // Called once all rewrites are done, for each node that is left. A foreign operator makes its kernel then.
  std::function<void(Node& node)> finish{};

  Arity inputs_in(int64_t opset) const { return opset < older.before ? older.inputs : inputs; }
  Arity outputs_in(int64_t opset) const { return opset < older.before ? older.outputs : outputs; }
  bool has(Traits trait) const { return (traits & trait) != 0; }
  bool reads_for_shape(size_t input) const { return input < 32 && ((shape_inputs >> input) & 1U) != 0; }
};

// Passes the node, if the constructor takes one, and then `kArguments`.
template <class Op, auto... kArguments>
std::shared_ptr<const Operator> make_operator(const Node& node) {
  // Not make_shared: that would compile a control block for each operator.
  const Operator* op = nullptr;
  if constexpr (std::is_constructible_v<Op, const Node&, decltype(kArguments)...>) {
    op = new Op(node, kArguments...);
  } else {
    op = new Op(kArguments...);
  }
  return std::shared_ptr<const Operator>(op);
}

template <class Op, auto... kArguments>
constexpr std::shared_ptr<const Operator> (*make)(const Node&) = make_operator<Op, kArguments...>;

using OperatorFamily = std::vector<OperatorSpec>;

// The operators that a model may use and that rewrites may make. To add some, copy a registry and add to the copy;
// copies share their specs.
class OperatorRegistry {
 public:
  // Fails, and adds nothing, if an operator of the same domain, name and first opset is there already.
  void add(OperatorFamily family);

  // Null where that opset of the domain has no such operator.
  const OperatorSpec* find(std::string_view domain, std::string_view name, int64_t opset) const;
  // Sorted by domain, name and first opset.
  const std::vector<const OperatorSpec*>& all() const { return sorted_; }

 private:
  std::vector<std::shared_ptr<const OperatorFamily>> families_;
  std::vector<const OperatorSpec*> sorted_;
};

// A new registry of the families that ops/families.cpp lists.
OperatorRegistry standard_operators();

// Looks the node up in its graph's registry, checks it, and sets its `spec`, its `op` and its attributes' defaults.
// Call it again after changing attributes.
void bind(Node& node);

}  // namespace ferrule
