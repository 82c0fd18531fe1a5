// Helpers of decoding: they work on sequences of tokens, or align them with time.
#include <algorithm>
#include <limits>

#include "ops/families.h"
#include "ops/nn/scratch.h"

namespace ferrule::contrib {
namespace {

// Bans each token that would complete an n-gram which the sequence has already.
class RepeatBlock final : public Operator {
 public:
  explicit RepeatBlock(const Node& node) : length_(node.attributes.get<int64_t>("ngram_size")) {
    require(length_ > 0, "ngram_size must be positive, found {}", length_);
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, DType::Int64);
    node.set_dtype(0, node.check_dtype(1, DType::Float32));
  }
  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, {unify(node.dims(0, 2)[0], node.dims(1, 2)[0], "the batch sizes"), node.dims(1)[1]});
  }

  void run(const Call& call) const override {
    const TensorView& scores = call.output();
    std::ranges::copy(call.input(1).span<float>(), scores.data<float>());
    const int64_t count = call.input(0).shape[1];
    for (int64_t row = 0; row < scores.shape[0]; ++row) {
      const int64_t* tokens = call.input(0).data<int64_t>() + row * count;
      for (int64_t start = 0; start <= count - length_; ++start) {
        if (!std::equal(tokens + count - length_ + 1, tokens + count, tokens + start)) continue;
        const int64_t banned = checked_index(tokens[start + length_ - 1], scores.shape[1]);
        scores.data<float>()[row * scores.shape[1] + banned] = -std::numeric_limits<float>::infinity();
      }
    }
  }

 private:
  int64_t length_;
};

// For decoding that guesses ahead by copying from the source.
class Bifurcation final : public Operator {
 public:
  enum Input : size_t { kSource, kCurrent, kLastMatch, kPredicted };

  explicit Bifurcation(const Node& node)
      : shortest_(node.attributes.get<int64_t>("min_ngram_size")),
        longest_(node.attributes.get<int64_t>("max_ngram_size")) {
    require(shortest_ > 0 && longest_ >= shortest_, "the sizes of n-grams cannot go from {} to {}", shortest_,
            longest_);
  }

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(DType::Int64));
    node.set_dtype(1, DType::Int64);
  }
  void infer_shapes(const Inference& node) const override {
    node.check_scalar(kLastMatch);
    node.set_dims(0, {Dim()});
    node.set_dims(1, node.dims(kLastMatch));
  }

  void run(const Call& call) const override {
    const auto source = call.input(kSource).span<int64_t>();
    const auto current = call.input(kCurrent).span<int64_t>();
    Ints tokens(current.begin(), current.end());
    if (call.has_input(kPredicted)) {
      const auto predicted = call.input(kPredicted).span<int64_t>();
      const int64_t start = *call.input(kLastMatch).data<int64_t>();
      require(start >= 0 && start <= std::ssize(source) && std::ssize(predicted) == std::ssize(source) + 1 - start,
              "{} predicted tokens do not fit {} of the source, from index {}", predicted.size(), source.size(), start);
      const auto differing = std::mismatch(source.begin() + start, source.end(), predicted.begin()).second;
      tokens.insert(tokens.end(), predicted.begin(), differing + 1);
    }
    call.set_output(0, list_tensor(tokens));
    if (call.has_output(1)) *call.output(1).data<int64_t>() = find_suffix(source, tokens);
  }

 private:
  // Where the source goes on after the longest suffix of the tokens that it has just once, or -1.
  int64_t find_suffix(std::span<const int64_t> source, const Ints& tokens) const {
    int64_t next = -1;
    for (int64_t length = shortest_; length <= std::min<int64_t>(longest_, std::ssize(tokens)); ++length) {
      const auto match = std::search(source.begin(), source.end(), tokens.end() - length, tokens.end());
      if (match == source.end()) break;
      next = match - source.begin() + length;
      if (next >= std::ssize(source)) break;
      if (std::search(match + 1, source.end(), tokens.end() - length, tokens.end()) != source.end()) next = -1;
    }
    return next;
  }

  int64_t shortest_;
  int64_t longest_;
};

// The cheapest path from corner to corner of a matrix, with Whisper's choices at ties.
class TimeWarping final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    node.check_dtype(0, DType::Float32);
    node.set_dtype(0, DType::Int32);
  }
  void infer_shapes(const Inference& node) const override {
    const Dims& dims = node.dims(0);
    require(dims.size() == 2 || (dims.size() == 3 && maybe_equal(dims[0], 1)), "expected one matrix, found {}", dims);
    node.set_dims(0, {2, Dim()});
  }

  void run(const Call& call) const override {
    enum Move : std::uint8_t { kBoth, kRow, kColumn };
    const TensorView& costs = call.input(0);
    const int64_t rows = costs.shape[costs.rank() - 2];
    const int64_t columns = costs.shape[costs.rank() - 1];
    if (costs.size() == 0) return call.set_output(0, Tensor(DType::Int32, {2, 0}));
    constexpr float kUnreachable = std::numeric_limits<float>::infinity();
    const Scratch<std::uint8_t> moves(rows, columns);
    const Scratch<float> totals(columns);
    std::fill_n(totals.data(), columns, kUnreachable);
    const float* cost = costs.data<float>();
    for (int64_t row = 0; row < rows; ++row) {
      float diagonal = row == 0 ? 0 : kUnreachable;
      float left = kUnreachable;
      for (int64_t column = 0; column < columns; ++column) {
        const float above = totals.data()[column];
        const Move move = diagonal < above && diagonal < left ? kBoth
                          : above < diagonal && above < left  ? kRow
                                                              : kColumn;
        moves.row(row)[column] = move;
        left = totals.data()[column] = *cost++ + (move == kBoth ? diagonal : move == kRow ? above : left);
        diagonal = above;
      }
    }
    std::vector<std::int32_t> path;
    std::vector<std::int32_t> its_rows;
    for (int64_t row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
      its_rows.push_back(static_cast<std::int32_t>(row));
      path.push_back(static_cast<std::int32_t>(column));
      const std::uint8_t move = moves.row(row)[column];
      row -= move != kColumn ? 1 : 0;
      column -= move != kRow ? 1 : 0;
    }
    path.insert(path.end(), its_rows.begin(), its_rows.end());
    call.set_output(0, Tensor::from({2, std::ssize(its_rows)}, std::views::reverse(path)));
  }
};

}  // namespace

OperatorFamily token_operators() {
  return {
      {.name = "BifurcationDetector",
       .domain = kMicrosoftDomain,
       .inputs = {3, 4},
       .outputs = {1, 2},
       .make = make<Bifurcation>,
       .attributes = {"max_ngram_size:int=3 min_ngram_size:int=1"}},
      {.name = "DynamicTimeWarping", .domain = kMicrosoftDomain, .make = make<TimeWarping>},
      {.name = "NGramRepeatBlock",
       .domain = kMicrosoftDomain,
       .inputs = {2},
       .make = make<RepeatBlock>,
       .attributes = {"ngram_size:int!"}},
  };
}

}  // namespace ferrule::contrib
