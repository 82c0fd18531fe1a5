// A step must give the right result wherever an input comes from, and must keep nothing of it from an earlier run.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "ferrule/value.h"
#include "support/test_model.h"

namespace ferrule::testing {

using Expectation = FunctionRef<void(const Tensor& found, const Tensor& expected)>;

// Makes each constant and each input that a node of `model` reads in turn a constant, fed, and computed by another
// node. One optimised session runs each such model while the values change, and a fresh plain session gives what is
// expected.
// `done` keeps it from repeating the same input of nodes that differ only in sizes and numbers.
void sweep_input_roles(const TestModel& model, const std::vector<NamedValue>& inputs, std::set<std::string>& done,
                       Expectation expect);

}  // namespace ferrule::testing
