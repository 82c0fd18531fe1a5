#include "ops/nn/attend.h"

#include <cmath>

#include "base/dispatch.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

constexpr int64_t kQueriesPerBlock = 32;

template <class T>
class Attender {
 public:
  Attender(const AttentionTask& task, VisibleKeys visible)
      : task_(task), visible_(visible), keys_(task.keys.length), bias_(task) {}

  // `scores` has room for a row of keys for each query.
  void run_block(int64_t item, int64_t head, int64_t first_query, int64_t queries, T* scores) const {
    KeyRange seen{keys_, 0};
    for (int64_t query = first_query; query < first_query + queries; ++query) {
      const KeyRange range = range_of(item, query);
      if (range.first < range.last) seen = {std::min(seen.first, range.first), std::max(seen.last, range.last)};
    }
    seen.last = std::max(seen.first, seen.last);
    const KeyRange scored = task_.scores == nullptr ? seen : KeyRange{0, keys_};
    const int64_t shared = head / (task_.queries.count / task_.keys.count);

    std::fill_n(scores, queries * keys_, T{});
    multiply_add<T>(
        {queries, scored.last - scored.first, task_.keys.size}, task_.queries.matrix<const T>(item, head, first_query),
        task_.keys.matrix<const T>(item, shared, scored.first).transposed(), {scores + scored.first, keys_});
    const Matrix<T> output = task_.output.matrix<T>(item, head, first_query);
    for (int64_t row = 0; row < queries; ++row) {
      weigh(item, head, first_query + row, scores + row * keys_);
      std::fill_n(output.data + row * output.row_stride, task_.output.size, T{});
    }
    multiply_add<T>({queries, task_.output.size, seen.last - seen.first}, {scores + seen.first, keys_},
                    task_.values.matrix<const T>(item, shared, seen.first), output);
    // A value that is not finite has spoilt its column in every row, also for the queries that may not see it.
    if (std::all_of(output.data, output.data + task_.output.size, [](T value) { return std::isfinite(value); })) return;
    for (int64_t row = 0; row < queries; ++row) {
      const KeyRange range = range_of(item, first_query + row);
      const Matrix<T> result = task_.output.matrix<T>(item, head, first_query + row);
      std::fill_n(result.data, task_.output.size, T{});
      multiply_add<T>({1, task_.output.size, range.last - range.first}, {scores + row * keys_ + range.first, keys_},
                      task_.values.matrix<const T>(item, shared, range.first), result);
    }
  }

 private:
  static constexpr T kMasked = -std::numeric_limits<T>::infinity();

  KeyRange range_of(int64_t item, int64_t query) const { return bias_.clamped(visible_(item, query)); }

  // Turns one query's products into probabilities.
  void weigh(int64_t item, int64_t head, int64_t query, T* row) const {
    const auto report = [&](ScoreStage stage) {
      if (task_.scores == nullptr || stage != task_.stage) return;
      std::copy_n(
          row, keys_,
          task_.scores->data<T>() + ((item * task_.queries.count + head) * task_.queries.length + query) * keys_);
    };
    const std::span scores(row, static_cast<size_t>(keys_));
    for (T& score : scores) score = static_cast<T>(score * task_.scale);
    report(ScoreStage::Scaled);
    if (task_.softcap > 0) {
      for (T& score : scores) score = static_cast<T>(task_.softcap * std::tanh(score / task_.softcap));
    }
    report(ScoreStage::Capped);

    const KeyRange range = range_of(item, query);
    std::fill(row, row + range.first, kMasked);
    std::fill(row + range.last, row + keys_, kMasked);
    if (task_.bias != nullptr) {
      const T* bias = bias_.row<T>(item, head, query);
      for (int64_t key = range.first; key < range.last; ++key) {
        const T addend = bias[key * bias_.key_stride()];
        row[key] = addend == kMasked ? kMasked : row[key] + addend;
      }
    }
    if (task_.layouts != nullptr && range.first < range.last)
      task_.layouts->hide(head, range.last - 1, range, row + range.first);
    report(ScoreStage::Biased);

    T largest = std::numeric_limits<T>::lowest();
    for (const T score : scores) largest = std::max(largest, score);
    double sum = 0;
    for (T& score : scores) sum += score = score == kMasked ? 0 : std::exp(score - largest);
    const double sink = task_.sinks != nullptr ? std::exp(double{task_.sinks[head]} - largest) : 0;
    const double factor = sum == 0 ? 0 : 1 / (sum + sink);
    for (T& score : scores) score = static_cast<T>(score * factor);
    report(ScoreStage::Normalized);
  }

  const AttentionTask& task_;
  VisibleKeys visible_;
  int64_t keys_;
  BiasRows bias_;
};

}  // namespace

BiasRows::BiasRows(const AttentionTask& task) : task_(task), key_count_(task.keys.length) {
  if (task.bias == nullptr) return;
  const Shape& shape = task.bias->shape;
  if (shape.rank() > 0 && (task.pads_bias || shape.end()[-1] != 1)) key_count_ = std::min(key_count_, shape.end()[-1]);
  for (size_t axis = 0; axis < shape.rank(); ++axis)
    strides_[4 - shape.rank() + axis] = shape[axis] == 1 ? 0 : task.bias->extent(axis + 1, shape.rank());
}

void attend(const AttentionTask& task, VisibleKeys visible, Workers& workers) {
  if (!task.keys.holds(task.queries.dtype) || !task.values.holds(task.queries.dtype)) {
    const Tensor keys = widened(task.keys);
    const Tensor values = widened(task.values);
    AttentionTask on_floats = task;
    on_floats.keys = Heads(keys, 0);
    on_floats.values = Heads(values, 0);
    return attend(on_floats, visible, workers);
  }
  const Heads& queries = task.queries;
  const bool has_work = task.output.size > 0 || (task.scores != nullptr && task.keys.length > 0);
  if (!has_work || queries.batch == 0 || queries.count == 0 || queries.length == 0) return;
  const int64_t block = std::min(kQueriesPerBlock, queries.length);
  const int64_t blocks = ceil_divide(queries.length, block);
  const double cost =
      static_cast<double>(block * task.keys.length) * static_cast<double>(queries.size + task.values.size + 10);
  dispatch(FloatTypes{}, queries.dtype, [&]<class T>(T) {
    const Attender<T> attender(task, visible);
    const Scratch<T> scores(workers.count(), block * task.keys.length);
    workers.for_ranges(queries.batch * queries.count * blocks, cost, [&](int64_t first, int64_t last, int worker) {
      for (int64_t index = first; index < last; ++index) {
        const int64_t start = index % blocks * block;
        attender.run_block(index / blocks / queries.count, index / blocks % queries.count, start,
                           std::min(block, queries.length - start), scores.row(worker));
      }
    });
  });
}

Tensor bias_from_mask(const TensorView& mask, DType dtype) {
  Tensor bias = in_dtype(mask, dtype);
  if (mask.dtype != DType::Bool) return bias;
  dispatch(FloatTypes{}, dtype, [&]<class T>(T) {
    for (T& value : TensorView(bias).span<T>()) value = value != 0 ? 0 : -std::numeric_limits<T>::infinity();
  });
  return bias;
}

}  // namespace ferrule
