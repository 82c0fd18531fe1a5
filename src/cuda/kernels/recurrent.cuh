// RNN, GRU and LSTM with their usual activations. One launch takes all the steps, with the state in shared memory.
#pragma once

#include "cuda/kernels/functions.cuh"

namespace ferrule::cuda::body {

class Recurrence {
 public:
  DEVICE explicit Recurrence(const RecurrentArguments& arguments)
      : p(arguments),
        memory(shared<Memory>()),
        direction(block() / p.batch),
        item(block() % p.batch),
        width(p.gates * p.size) {}

  DEVICE void run() {
    int length = p.lengths != nullptr ? p.lengths[item] : p.steps;
    if (length < 0 || length > p.steps) {
      report(p.reporter, Fault::kLength, length, p.steps);
      length = 0;
    }
    const int state = p.size * (p.is_batch_first ? item * p.directions + direction : block());
    for (int side = 0; side < 2; ++side) {
      // A sequence whose length is given as 0 ends in a state of zeros.
      const bool is_given = p.initial[side] != nullptr && (p.lengths == nullptr || length > 0);
      for (int i = thread(); i < p.size; i += kThreads)
        memory.states[side][i] = is_given ? p.initial[side][state + i] : 0;
    }
    for (int step = 0; step < p.steps; ++step) {
      const int time = step < length && (p.is_reversed || direction == 1) ? length - 1 - step : step;
      if (step < length) advance(time);
      const int row = p.is_batch_first ? (item * p.steps + time) * p.directions + direction
                                       : time * p.directions * p.batch + block();
      for (int i = thread(); i < p.size; i += kThreads)
        p.y[row * p.size + i] = step < length ? memory.states[kHidden][i] : 0;
    }
    for (int side = 0; side < 2; ++side) {
      for (int i = thread(); p.last[side] != nullptr && i < p.size; i += kThreads)
        p.last[side][state + i] = memory.states[side][i];
    }
  }

 private:
  enum State { kHidden, kCell };
  enum Gates { kRnn = 1, kGru = 3 };
  struct Memory {
    float states[2][kMostHidden];
    float sums[4 * kMostHidden];
  };

  DEVICE float bias(int half, int row) const {
    return p.bias != nullptr ? p.bias[(2 * direction + half) * width + row] : 0;
  }
  DEVICE float clipped(float sum) const { return clamped(sum, -p.clip, p.clip); }

  // The products of a state with the gates [first, last), a warp to a row.
  DEVICE void project(State state, int first, int last) const {
    __syncthreads();
    for (int row = first * p.size + warp(); row < last * p.size; row += kThreads / kWarp) {
      const float* weights = p.recurrence + (direction * width + row) * p.size;
      float sum = 0;
      for (int i = lane(); i < p.size; i += kWarp) sum += weights[i] * memory.states[state][i];
      sum = warp_sum(sum);
      if (lane() == 0) memory.sums[row] = sum + bias(1, row);
    }
    __syncthreads();
  }

  DEVICE void advance(int time) const {
    const float* inputs =
        p.sums +
        (direction * p.steps * p.batch + (p.is_batch_first ? item * p.steps + time : time * p.batch + item)) * width;
    const auto from_input = [&](int gate, int i) { return inputs[gate * p.size + i] + bias(0, gate * p.size + i); };
    const auto sum = [&](int gate, int i) { return from_input(gate, i) + memory.sums[gate * p.size + i]; };
    float* hidden = memory.states[kHidden];
    float* cell = memory.states[kCell];

    // A GRU has no cell, so that holds the hidden state times the reset gate.
    const bool resets_first = p.gates == kGru && !p.resets_after_product;
    project(kHidden, 0, resets_first ? 2 : p.gates);
    if (resets_first) {
      for (int i = thread(); i < p.size; i += kThreads) cell[i] = sigmoid(clipped(sum(1, i))) * hidden[i];
      project(kCell, 2, 3);
    }
    for (int i = thread(); i < p.size; i += kThreads) {
      const auto gate = [&](int index) {
        const float peep = p.peepholes != nullptr ? p.peepholes[(3 * direction + index) * p.size + i] * cell[i] : 0;
        return sigmoid(clipped(sum(index, i) + peep));
      };
      if (p.gates == kRnn) {
        hidden[i] = tanhf(clipped(sum(0, i)));
      } else if (p.gates == kGru) {
        const float candidate =
            tanhf(clipped(from_input(2, i) + (resets_first ? 1 : gate(1)) * memory.sums[2 * p.size + i]));
        hidden[i] = (1 - gate(0)) * candidate + gate(0) * hidden[i];
      } else {
        cell[i] = (p.couples_gates ? 1 - gate(0) : gate(2)) * cell[i] + gate(0) * tanhf(clipped(sum(3, i)));
        hidden[i] = gate(1) * tanhf(cell[i]);
      }
    }
  }

  const RecurrentArguments& p;
  Memory& memory;
  int direction, item, width;
};

DEVICE void recur(const RecurrentArguments& p) {
  Recurrence(p).run();
}

}  // namespace ferrule::cuda::body
