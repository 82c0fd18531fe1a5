#include "ops/search/steps.h"

#include <cmath>
#include <random>

#include "ops/families.h"
#include "ops/nn/checks.h"
#include "ops/search/rules.h"

namespace ferrule::search {
namespace {

using Tokens = std::span<const std::int32_t>;
using StateViews = std::array<TensorView, kStateSize>;

constexpr std::array<DType, kStateSize> kStateTypes{DType::Int32, DType::Float32, DType::Int32, DType::Float32,
                                                    DType::Int32};

template <class T>
std::span<T> row_of(const TensorView& tensor, int64_t row) {
  const auto length = static_cast<size_t>(tensor.shape.end()[-1]);
  return {tensor.data<T>() + static_cast<size_t>(row) * length, length};
}

// Gives [batch, beams, max_length].
const Dims& check_state(const Inference& node) {
  const Dims& finished = node.dims(kFinished, 3);
  require(!finished[1].is(0), "num_beams must be positive");
  node.check_dims(kSequences, {finished[0] * finished[1], Dim()});
  node.check_dims(kBeamScores, {finished[0] * finished[1]});
  node.check_dims(kFinishedScores, {finished[0], finished[1]});
  node.check_dims(kProgress, {finished[0], 2});
  return finished;
}

// The best finished sequences of one entry.
class Finished {
 public:
  Finished(const StateViews& state, int64_t entry, float length_penalty, std::int32_t pad)
      : tokens_(state[kFinished]),
        scores_(row_of<float>(state[kFinishedScores], entry)),
        first_row_(entry * std::ssize(scores_)),
        count_(row_of<std::int32_t>(state[kProgress], entry)[0]),
        length_penalty_(length_penalty),
        pad_(pad) {}

  bool is_full() const { return count_ == std::ssize(scores_); }
  bool would_take(float sum, size_t length) const { return !is_full() || scores_.back() < score_of(sum, length); }

  void add(Tokens sequence, float sum) {
    if (!would_take(sum, sequence.size())) return;
    const float score = score_of(sum, sequence.size());
    if (!is_full()) ++count_;
    int64_t place = count_ - 1;
    for (; place > 0 && score > scores_[static_cast<size_t>(place - 1)]; --place) {
      scores_[static_cast<size_t>(place)] = scores_[static_cast<size_t>(place - 1)];
      std::ranges::copy(tokens(place - 1), tokens(place).begin());
    }
    scores_[static_cast<size_t>(place)] = score;
    std::fill(std::ranges::copy(sequence, tokens(place).begin()).out, tokens(place).end(), pad_);
  }

  std::span<std::int32_t> tokens(int64_t place) const { return row_of<std::int32_t>(tokens_, first_row_ + place); }

 private:
  float score_of(float sum, size_t length) const { return sum / std::pow(static_cast<float>(length), length_penalty_); }

  TensorView tokens_;
  std::span<float> scores_;
  int64_t first_row_;
  std::int32_t& count_;
  float length_penalty_;
  std::int32_t pad_;
};

// The positions of the `count` largest scores, from the largest down. Of equal ones the first comes first.
Ints best_of(std::span<const float> scores, size_t count) {
  Ints best;
  const auto score_at = [&](int64_t position) { return scores[static_cast<size_t>(position)]; };
  for (int64_t position = 0; position < std::ssize(scores); ++position) {
    if (best.size() == count && !(score_at(position) > score_at(best.back()))) continue;
    if (best.size() == count) best.pop_back();
    best.insert(std::ranges::find_if(best, [&](int64_t other) { return score_at(position) > score_at(other); }),
                position);
  }
  return best;
}

class Step final : public Operator {
 public:
  explicit Step(const Node& node)
      : method_(node.attributes.choice<Method>("method", {"greedy", "sampling", "beams"})),
        rules_(node.attributes),
        end_(static_cast<std::int32_t>(node.attributes.get<int64_t>("eos_token_id"))),
        pad_(static_cast<std::int32_t>(node.attributes.get<int64_t>("pad_token_id"))),
        stops_early_(node.attributes.flag("early_stopping")) {}

  void infer_types(const Inference& node) const override {
    for (size_t part = 0; part < kStateSize; ++part) node.set_dtype(part, node.check_dtype(part, kStateTypes[part]));
    node.check_same_dtype(DType::Float32, {kScores, kLengthPenalty, kRepetitionPenalty, kTemperature});
    node.check_dtype(kPromptLength, DType::Int64);
    for (const Input input : {kMinLength, kVocabularyMask, kPrefixMask, kPresenceMask, kSeed, kTimestampRules})
      node.check_dtype(input, DType::Int32);
    node.set_dtype(kTokens, DType::Int32);
    node.set_dtype(kParents, DType::Int64);
    node.set_dtype(kGoesOn, DType::Bool);
    node.set_dtype(kFinalScores, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    if (!node.has_ranks()) return infer_ranks(node);
    const Dims& finished = check_state(node);
    const Dim rows = finished[0] * finished[1];
    const Dim& length = node.dims(kSequences)[1];
    const Dim& vocabulary = node.dims(kScores, 2)[1];
    require(!length.is(0), "the prompt is empty");
    require(!length.is_number() || !finished[2].is_number() || length.number() < finished[2].number(),
            "max_length must be greater than the prompt's {} tokens, found {}", length, finished[2]);
    require(!vocabulary.is_number() || (vocabulary.number() >= 2 && vocabulary.number() <= INT32_MAX),
            "expected a vocabulary of two tokens or more, found {}", vocabulary);
    node.check_dims(kScores, {rows, vocabulary});
    for (const auto& [input, name, dims] : {std::tuple{kVocabularyMask, "vocab_mask", Dims{vocabulary}},
                                            {kPrefixMask, "prefix_vocab_mask", Dims{finished[0], vocabulary}},
                                            {kPresenceMask, "presence_mask", Dims{finished[0], vocabulary}}}) {
      if (node.has_input(input))
        require(maybe_equal(node.dims(input), dims), "{} must have the shape {}, found {}", name, dims,
                node.dims(input));
    }
    for (const Input input :
         {kPromptLength, kMinLength, kLengthPenalty, kRepetitionPenalty, kTemperature, kSeed, kTimestampRules})
      node.check_scalar(input);
    for (size_t part = 0; part < kStateSize; ++part) node.set_dims(part, node.dims(part));
    node.set_dims(kSequences, {rows, length + 1});
    node.set_dims(kTokens, {rows, 1});
    node.set_dims(kParents, {rows});
    node.set_dims(kGoesOn, {});
    node.set_dims(kFinalScores, {rows, vocabulary});
  }

  void run(const Call& call) const override {
    StateViews state;
    for (size_t part = 0; part < kStateSize; ++part) {
      const TensorView& from = call.input(part);
      state[part] = call.output(part);
      if (part != kSequences) copy_elements(from.dtype, from.memory, state[part].memory, from.size());
    }
    const TensorView& scores = call.output(kFinalScores);
    copy_elements(DType::Float32, call.input(kScores).memory, scores.memory, scores.size());
    const Shape& sizes = state[kFinished].shape;
    const int64_t length = call.input(kSequences).shape[1];
    std::minstd_rand0 random(static_cast<std::uint32_t>(setting<std::int32_t>(call, kSeed, 0)));
    // A double takes two draws, and the tokens so far have had theirs.
    if (method_ == Method::Sampling) random.discard(2 * sizes[0] * (length - setting<int64_t>(call, kPromptLength, 0)));
    bool is_all_done = true;
    for (int64_t entry = 0; entry < sizes[0]; ++entry) {
      for (int64_t row = entry * sizes[1]; row < (entry + 1) * sizes[1]; ++row) {
        rules_.apply(call, entry, row_of<std::int32_t>(call.input(kSequences), row), row_of<float>(scores, row));
        extend(call, row, row, pad_);
      }
      std::int32_t& is_done = row_of<std::int32_t>(state[kProgress], entry)[1];
      if (method_ == Method::Beams) {
        is_done = static_cast<std::int32_t>(advance_beams(call, state, entry, is_done != 0));
      } else {
        const std::span row = row_of<float>(scores, entry);
        const auto token = method_ == Method::Greedy ? static_cast<std::int32_t>(best_of(row, 1).front())
                                                     : rules_.sample(row, std::generate_canonical<double, 53>(random));
        is_done |= static_cast<std::int32_t>(token == end_);
        if (is_done == 0) extend(call, entry, entry, token);
      }
      is_all_done &= is_done != 0;
    }
    *call.output(kGoesOn).data<std::uint8_t>() = static_cast<std::uint8_t>(!is_all_done && length + 1 < sizes[2]);
  }

 private:
  enum class Method { Greedy, Sampling, Beams };

  // So that a decoder's inputs have ranks even where its scores have none.
  static void infer_ranks(const Inference& node) {
    constexpr std::array<size_t, kOutputCount> kRanks{2, 1, 3, 2, 2, 2, 1, 0, 2};
    for (size_t output = 0; output < kOutputCount; ++output) node.set_dims(output, Dims(kRanks[output]));
    node.set_dims(kTokens, {Dim(), 1});
  }

  static void extend(const Call& call, int64_t row, int64_t parent, std::int32_t token) {
    const std::span sequence = row_of<std::int32_t>(call.output(kSequences), row);
    std::ranges::copy(row_of<std::int32_t>(call.input(kSequences), parent), sequence.begin());
    sequence.back() = call.output(kTokens).data<std::int32_t>()[row] = token;
    call.output(kParents).data<int64_t>()[row] = parent;
  }

  // Answers whether the entry is done. Twice as many candidates as beams leave enough that do not end.
  bool advance_beams(const Call& call, const StateViews& state, int64_t entry, bool is_done) const {
    const TensorView& scores = call.output(kFinalScores);
    const int64_t beams = state[kFinished].shape[1];
    const int64_t vocabulary = scores.shape[1];
    float* sums = state[kBeamScores].data<float>();
    for (int64_t row = entry * beams; row < (entry + 1) * beams; ++row) {
      for (float& score : row_of<float>(scores, row)) score += sums[row];
      sums[row] = 0;
    }
    if (is_done) return true;
    const std::span own(row_of<float>(scores, entry * beams).data(), static_cast<size_t>(beams * vocabulary));
    const Ints candidates = best_of(own, static_cast<size_t>(2 * beams));
    Finished finished(state, entry, setting(call, kLengthPenalty, 1.0F), pad_);
    int64_t row = entry * beams;
    for (size_t rank = 0; rank < candidates.size() && row < (entry + 1) * beams; ++rank) {
      const float sum = own[static_cast<size_t>(candidates[rank])];
      const int64_t parent = entry * beams + candidates[rank] / vocabulary;
      const auto token = static_cast<std::int32_t>(candidates[rank] % vocabulary);
      if (token != end_) {
        sums[row] = sum;
        extend(call, row++, parent, token);
      } else if (std::cmp_less(rank, beams)) {
        finished.add(row_of<std::int32_t>(call.input(kSequences), parent), sum);
      }
    }
    const auto length = static_cast<size_t>(call.input(kSequences).shape[1]);
    return finished.is_full() &&
           (stops_early_ || !finished.would_take(own[static_cast<size_t>(candidates[0])], length));
  }

  Method method_;
  Rules rules_;
  std::int32_t end_;
  std::int32_t pad_;
  bool stops_early_;
};

class Result final : public Operator {
 public:
  static constexpr size_t kCount = kStateSize;
  static constexpr size_t kPenalty = kStateSize + 1;

  explicit Result(const Node& node) : pad_(static_cast<std::int32_t>(node.attributes.get<int64_t>("pad_token_id"))) {}

  void infer_types(const Inference& node) const override {
    for (size_t part = 0; part < kStateSize; ++part) node.check_dtype(part, kStateTypes[part]);
    node.set_dtype(0, node.check_dtype(kCount, DType::Int32));
    node.check_dtype(kPenalty, DType::Float32);
    node.set_dtype(1, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& finished = check_state(node);
    const Dim count = size_input(node, kCount, 1, "num_return_sequences");
    require(!count.is_number() || !finished[1].is_number() || count.number() <= finished[1].number(),
            "num_return_sequences must be at most num_beams = {}, found {}", finished[1], count);
    node.check_scalar(kPenalty);
    node.set_dims(0, {finished[0], count, finished[2]});
    node.set_dims(1, {finished[0], count});
  }

  void run(const Call& call) const override {
    std::array<Tensor, kStateSize> copies;
    StateViews state;
    for (size_t part = 0; part < kStateSize; ++part) state[part] = copies[part] = copy_of(call.input(part));
    const int64_t beams = state[kFinished].shape[1];
    const int64_t count = call.output().shape[1];
    for (int64_t entry = 0; entry < call.output().shape[0]; ++entry) {
      Finished finished(state, entry, setting(call, kPenalty, 1.0F), pad_);
      const bool is_done = row_of<std::int32_t>(state[kProgress], entry)[1] != 0;
      for (int64_t row = entry * beams; !is_done && row < (entry + 1) * beams; ++row)
        finished.add(row_of<std::int32_t>(state[kSequences], row), state[kBeamScores].data<float>()[row]);
      for (int64_t place = 0; place < count; ++place)
        std::ranges::copy(finished.tokens(place), row_of<std::int32_t>(call.output(), entry * count + place).begin());
      std::copy_n(row_of<float>(state[kFinishedScores], entry).begin(), count,
                  row_of<float>(call.output(1), entry).begin());
    }
  }

 private:
  std::int32_t pad_;
};

}  // namespace
}  // namespace ferrule::search

namespace ferrule {

OperatorFamily search_step_operators() {
  using namespace search;
  return {
      {.name = kStep,
       .domain = kInternalDomain,
       .inputs = {kMinLength, kInputCount},
       .outputs = {kOutputCount},
       .traits = kAnyRank,
       .make = make<Step>,
       .attributes = {"method:greedy|sampling|beams!", kSharedAttributes, kSamplingAttributes, kWhisperAttributes,
                      "early_stopping:flag=0"}},
      {.name = kResult,
       .domain = kInternalDomain,
       .inputs = {Result::kPenalty, Result::kPenalty + 1},
       .outputs = {2},
       .shape_inputs = inputs_at(Result::kCount),
       .make = make<Result>,
       .attributes = {"pad_token_id:int!"}},
  };
}

}  // namespace ferrule
