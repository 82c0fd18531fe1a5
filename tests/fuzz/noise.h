#pragma once

#include "graph/graph.h"

namespace ferrule::testing {

// Makes each plain kernel change the last bits of its float inputs, differently in every run. How far the outputs then
// move shows what rounding alone can explain: the Floor of a sum, for example, may move by 1.
void add_rounding_noise(Graph& graph);

}  // namespace ferrule::testing
