// Running an operator's rule and its plain kernel, with what the traits in its line of the table ask for.
#pragma once

#include <span>
#include <vector>

#include "ops/table.h"

namespace ferrule {

// See kKeepsCaches.
bool is_cache(const OperatorSpec& spec, const Operator& op, size_t input);

// Runs as much of the rule as the inputs allow. An omitted input is null. `outputs` start out knowing nothing.
void apply_rule(const OperatorSpec& spec, const Operator& op, std::span<const Fact* const> inputs,
                std::span<Fact> outputs);

// Runs the plain kernel, once the rule has passed on these inputs.
void run_plain(const OperatorSpec& spec, const Operator& op, const Call& call);

// Both, with outputs that own their memory.
void evaluate(const OperatorSpec& spec, const Operator& op, std::span<const Operand* const> inputs,
              std::span<Operand* const> outputs, Workers& workers);

// The same for a bound node. Each input is given, or is nothing where the node omits it.
std::vector<Value> evaluate(const Node& node, std::span<const Value> inputs);

// What is known of an operand. With `contents` that includes its elements, which the Fact only borrows.
Fact fact_of(const Operand& operand, bool contents);

}  // namespace ferrule
