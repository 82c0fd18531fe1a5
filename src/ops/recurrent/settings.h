// The attributes of RNN, GRU and LSTM, for their plain and tuned kernels.
#pragma once

#include "graph/graph.h"
#include "ops/recurrent/activation.h"

namespace ferrule {

// The value is the number of gates.
enum class Cell { Rnn = 1, Gru = 3, Lstm = 4 };
enum class Direction { Forward, Reverse, Bidirectional };

struct RecurrentSettings {
  RecurrentSettings(const Node& node, Cell kind);

  Cell cell;
  int64_t gates;
  Direction direction;
  int64_t directions;
  Dim hidden_size;
  bool is_batch_first;
  bool couples_gates;
  bool resets_after_product;
  double clip;
  std::vector<Activation> activations;
};

}  // namespace ferrule
