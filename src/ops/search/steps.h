// The internal operators of a search for text. Its state is five tensors, which a Loop carries. A row is one beam of
// one entry of the batch.
#pragma once

#include <cstddef>
#include <string_view>

namespace ferrule::search {

// Chooses each row's next token. It gives the new state, and then the other Outputs.
constexpr const char* kStep = "SearchStep";
// Gives the best sequences of a beam search and their scores, from the state, their count and length_penalty.
constexpr const char* kResult = "SearchResult";

// The attributes that a step takes from its search.
constexpr std::string_view kSharedAttributes =
    "decoder_start_token_id:int=-1 eos_token_id:int! no_repeat_ngram_size:int=0 pad_token_id:int!";
constexpr std::string_view kSamplingAttributes =
    "custom:flag=0 filter_value:float=-1e+20 min_tokens_to_keep:int=0 presence_penalty:float=0 temperature:float=1 "
    "top_p:float=0";
constexpr std::string_view kWhisperAttributes =
    "beginning_timestamp_token_id:int no_timestamps_token_id:int start_of_lm_token_id:int transcribe_token_id:int "
    "translate_token_id:int";

enum State : std::size_t {
  kSequences,       // int32[rows, length]
  kBeamScores,      // float32[rows], the sums of the tokens' scores
  kFinished,        // int32[batch, beams, max_length], padded
  kFinishedScores,  // float32[batch, beams], from the best down
  kProgress,        // int32[batch, 2]: how many are finished, and whether the entry is done
  kStateSize,
};

// Those after kPromptLength are optional.
enum Input : std::size_t {
  kScores = kStateSize,  // float32[rows, vocabulary]
  kPromptLength,
  kMinLength,
  kLengthPenalty,
  kRepetitionPenalty,
  kVocabularyMask,
  kPrefixMask,
  kTemperature,
  kPresenceMask,
  kSeed,
  kTimestampRules,
  kInputCount,
};

enum Output : std::size_t {
  kTokens = kStateSize,  // int32[rows, 1]
  kParents,              // int64[rows], the row that each continues
  kGoesOn,
  kFinalScores,  // kScores after the rules, plus the beams' own
  kOutputCount,
};

}  // namespace ferrule::search
