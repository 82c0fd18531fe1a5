// BeamSearch, GreedySearch, Sampling and WhisperBeamSearch, expanded into a Loop around their decoder:
//
//   the encoder or the first decoder, if there is one; and a step, if that gives scores
//   Loop: the decoder, a step, and each cache gathered from the rows that the beams continue
//   the best sequences
#include <map>

#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/search/steps.h"

namespace ferrule {
namespace {

using namespace search;
using Edges = std::vector<EdgePtr>;
using Feeds = std::map<std::string, EdgePtr, std::less<>>;

enum class Variant { Greedy, Sampling, Beams, Whisper };

// The positions of a node's inputs. It lacks those that are kAbsent.
constexpr size_t kAbsent = SIZE_MAX;
struct Positions {
  size_t beams, count, length_penalty, repetition_penalty, masks, start, timestamps, temperature, presence, seed;
};
constexpr Positions kOfOneRow{kAbsent, kAbsent, kAbsent, 3, 4, kAbsent, kAbsent, kAbsent, 7, 8};
constexpr Positions kOfBeams{3, 4, 5, 6, 7, 10, 11, 14, kAbsent, kAbsent};

EdgePtr concat(const Builder& add, const Edges& parts, int64_t axis = 0) {
  return add("Concat", parts, {{"axis", axis}});
}

EdgePtr filled(const Builder& add, const Edges& sizes, const Tensor& value) {
  return add("ConstantOfShape", {concat(add, sizes)}, {{"value", value.reshaped({1})}});
}

EdgePtr size_of(const Builder& add, const EdgePtr& x, int64_t axis) {
  return add("Gather", {add("Shape", {x}), integers_edge({axis})});
}

EdgePtr cast(const Builder& add, const EdgePtr& x, DType dtype) {
  return add("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

EdgePtr pad_end(const Builder& add, const EdgePtr& x, int64_t axis, const EdgePtr& size,
                const EdgePtr& value = nullptr) {
  const EdgePtr pads = concat(add, {integers_edge({0}), add("Sub", {size, size_of(add, x, axis)})});
  return add("Pad", {x, pads, value, integers_edge({axis})});
}

bool is_cache(const EdgePtr& input) {
  return input->name.starts_with("past") && input->name != "past_sequence_length";
}

bool is_cross_cache(const EdgePtr& input) {
  return is_cache(input) && input->name.find("cross") != std::string::npos;
}

// What the decoder's next turn takes, besides what stays the same.
struct Turn {
  Edges state;
  EdgePtr tokens;
  EdgePtr positions;  // this and the mask are for a model without an encoder
  EdgePtr mask;
  Edges caches;
  EdgePtr goes_on{};
  EdgePtr scores{};

  std::vector<EdgePtr*> carried() {
    std::vector<EdgePtr*> all;
    for (EdgePtr& part : state) all.push_back(&part);
    for (EdgePtr& cache : caches) all.push_back(&cache);
    for (EdgePtr* part : {&tokens, &positions, &mask}) {
      if (*part) all.push_back(part);
    }
    return all;
  }
};

class Search {
 public:
  Search(Node& node, Variant kind)
      : node_(node),
        add_(node),
        kind_(kind),
        at_(has_beams() ? kOfBeams : kOfOneRow),
        decoder_(node.subgraph("decoder")),
        has_encoder_(node.attributes.get<int64_t>("model_type") != 0) {}

  void build() {
    if (kind_ == Variant::Whisper) add_.refuse_input(13, "extra_decoding_ids");
    const EdgePtr input = add_.input(0);
    batch_ = size_of(add_, input, 0);
    beams_ = has_beams() ? size_from(at_.beams) : integers_edge({1});
    rows_ = add_("Mul", {batch_, beams_});
    max_length_ = size_from(1);
    const EdgePtr row_numbers =
        add_("Range", {scalar_edge<int64_t>(0), add_.as_scalar(rows_), scalar_edge<int64_t>(1)});
    entries_ = add_("Div", {row_numbers, beams_});
    beam_numbers_ = add_("Mod", {row_numbers, beams_});
    Turn turn = has_encoder_ ? start_with_encoder(input) : start_with_prompt(input);
    const EdgePtr first_scores = turn.scores;
    const EdgePtr later_scores = add_loop(turn);
    if (!has_beams()) return add_.finish({pad_end(add_, turn.state[kSequences], 1, max_length_, pad_token())});
    Edges inputs = turn.state;
    inputs.insert(inputs.end(), {add_.required(at_.count), add_.input(at_.length_penalty)});
    Edges results = add_.node(kResult, inputs, add_.attributes({"pad_token_id"}), 2, kInternalDomain).outputs();
    results.insert(results.end(),
                   {add_.wants(2) ? all_scores(first_scores, later_scores) : nullptr, nullptr, silence_});
    add_.finish(results);
  }

 private:
  bool has_beams() const { return kind_ == Variant::Beams || kind_ == Variant::Whisper; }
  bool has_graph(std::string_view name) const {
    return std::ranges::find(node_.subgraphs(), name, &Subgraph::name) != node_.subgraphs().end();
  }
  EdgePtr size_from(size_t input) const { return add_.cast(add_.reshape(add_.required(input), {1}), DType::Int64); }
  EdgePtr token(std::string_view name) const {
    return scalar_edge(static_cast<std::int32_t>(node_.attributes.get<int64_t>(name)));
  }
  EdgePtr pad_token() const { return token("pad_token_id"); }
  EdgePtr for_rows(const EdgePtr& x, int64_t axis = 0) const { return add_("Gather", {x, entries_}, {{"axis", axis}}); }
  // Without an encoder, a cache stacks its keys and values.
  int64_t row_axis() const { return has_encoder_ ? 0 : 1; }
  bool shares_caches() const {
    return std::ranges::any_of(decoder_.inputs(),
                               [](const EdgePtr& input) { return input->name == "past_sequence_length"; });
  }

  // Moves a subgraph's nodes to before `place`, and gives its outputs. Caches are fed in order, and the rest by name.
  static Edges splice(Graph& graph, Node& place, const Feeds& feeds, const Edges& caches) {
    auto cache = caches.begin();
    for (const EdgePtr& input : graph.inputs()) {
      const auto found = feeds.find(input->name);
      require(is_cache(input) ? cache != caches.end() : found != feeds.end(),
              "nothing gives the input {} of the graph {}", quote(input->name), quote(graph.name));
      const EdgePtr value = is_cache(input) ? *cache++ : found->second;
      const bool converts = input->fact.dtype == DType::Int64;
      replace_edge(input, converts ? cast(Builder(place), value, DType::Int64) : value);
    }
    while (!graph.nodes().empty()) place.graph().move(graph.nodes().front(), place);
    require(!graph.outputs().empty(), "the graph {} has no outputs", quote(graph.name));
    return graph.outputs();
  }

  // The caches before the first token.
  Edges empty_caches(const EdgePtr& rows) const {
    Edges caches;
    for (size_t index = 0; index < decoder_.inputs().size(); ++index) {
      const EdgePtr& input = decoder_.inputs()[index];
      if (!is_cache(input) || is_cross_cache(input)) continue;
      const List<Dimension> shape = decoder_.declared_input(index).shape();
      const size_t rank = has_encoder_ ? 4 : 5;
      require(shape.size() == rank && shape[rank - 3].size > 0 && shape[rank - 1].size > 0 && input->fact.is_tensor(),
              "the decoder's input {} must be declared with rank {}, and with the count and the size of its heads",
              quote(input->name), rank);
      Edges sizes{rows, integers_edge({shape[rank - 3].size}), shares_caches() ? max_length_ : integers_edge({0}),
                  integers_edge({shape[rank - 1].size})};
      if (!has_encoder_) sizes.insert(sizes.begin(), integers_edge({2}));
      caches.push_back(filled(add_, sizes, Tensor(input->fact.dtype, {})));
    }
    return caches;
  }

  Edges initial_state(const EdgePtr& prompt) {
    prompt_length_ = size_of(add_, prompt, 1);
    // The beams start alike, so all but the first are left out of the first choice.
    const EdgePtr is_first = add_("Equal", {beam_numbers_, scalar_edge<int64_t>(0)});
    return {for_rows(prompt), add_("Where", {is_first, scalar_edge(0.0F), scalar_edge(-1e9F)}),
            filled(add_, {batch_, beams_, max_length_}, Tensor::scalar<std::int32_t>(0)),
            filled(add_, {batch_, beams_}, Tensor::scalar(0.0F)),
            filled(add_, {batch_, integers_edge({2})}, Tensor::scalar<std::int32_t>(0))};
  }

  EdgePtr is_word(const EdgePtr& tokens) const {
    return add_.cast(add_("Not", {add_("Equal", {tokens, pad_token()})}), DType::Int32);
  }

  Turn start_with_prompt(const EdgePtr& prompt) {
    const EdgePtr words = is_word(prompt);
    const EdgePtr before = add_("CumSum", {words, scalar_edge<int64_t>(1)}, {{"exclusive", int64_t{1}}});
    const EdgePtr given_mask = add_.input(at_.masks + 2);
    word_counts_ = for_rows(add_("ReduceSum", {words, integers_edge({1})}));
    Turn turn{initial_state(prompt), for_rows(prompt), for_rows(add_("Mul", {before, words})),
              for_rows(given_mask ? given_mask : words), empty_caches(rows_)};
    if (has_graph("init_decoder")) decode(node_.subgraph("init_decoder"), node_, turn);
    return turn;
  }

  Turn start_with_encoder(const EdgePtr& input) {
    const EdgePtr given_start = add_.input(at_.start);
    require(given_start || node_.attributes.get<int64_t>("decoder_start_token_id") >= 0,
            "a model with an encoder needs decoder_start_token_id or decoder_input_ids");
    const EdgePtr start =
        given_start ? given_start
                    : add_("Expand", {token("decoder_start_token_id"), concat(add_, {batch_, integers_edge({1})})});
    Graph& encoder = node_.subgraph("encoder");
    Feeds feeds{{"encoder_input_ids", input}, {"decoder_input_ids", start}};
    if (node_.attributes.get<int64_t>("model_type") == 1) {
      // Only the padding before the first word is hidden.
      const EdgePtr given_mask = add_.input(at_.masks + 2);
      feeds["encoder_attention_mask"] =
          given_mask ? given_mask : add_("Sign", {add_("CumSum", {is_word(input), scalar_edge<int64_t>(1)})});
    }
    const Edges outputs = splice(encoder, node_, feeds, {});
    // Both kinds of cache come last, in the order in which the decoder takes them.
    const auto crosses = std::ranges::count_if(decoder_.inputs(), is_cross_cache);
    const auto own = std::ranges::count_if(decoder_.inputs(), is_cache) - crosses;
    const bool decodes = std::ssize(outputs) == 2 + own + crosses;
    require(decodes || std::ssize(outputs) == crosses, "the encoder must have {} or {} outputs, found {}", crosses,
            2 + own + crosses, outputs.size());
    if (decodes) feeds["encoder_hidden_states"] = outputs[1];
    for (const auto& [name, value] : feeds) fixed_[name] = for_rows(value);
    for (auto cross = outputs.end() - crosses; cross != outputs.end(); ++cross)
      cross_caches_.push_back(for_rows(*cross));
    Turn turn{initial_state(start), for_rows(start), nullptr, nullptr, decodes ? Edges() : empty_caches(rows_)};
    if (!decodes) return turn;
    for (auto cache = outputs.begin() + 2; cache != outputs.end() - crosses; ++cache)
      turn.caches.push_back(for_rows(shares_caches() ? pad_end(add_, *cache, 2, max_length_) : *cache));
    const EdgePtr scores = last_scores(add_, outputs[0]);
    if (const int64_t silence = node_.attributes.integer("no_speech_token_id", -1); silence >= 0)
      silence_ = add_("Gather", {add_("Softmax", {scores}), scalar_edge(silence)}, {{"axis", int64_t{1}}});
    step(add_, for_rows(scores), turn);
    return turn;
  }

  EdgePtr last_scores(const Builder& add, const EdgePtr& logits) const {
    const EdgePtr last =
        cast(add, add("Gather", {logits, scalar_edge<int64_t>(-1)}, {{"axis", int64_t{1}}}), DType::Float32);
    const int64_t vocabulary = node_.attributes.get<int64_t>("vocab_size");
    return vocabulary <= 0 ? last
                           : add("Slice", {last, integers_edge({0}), integers_edge({vocabulary}), integers_edge({1})});
  }

  // Some decoders take the whole sequence in each turn, and tell that by the shape that they declare.
  bool takes_whole_sequence() const {
    const List<Dimension> shape = decoder_.declared_input(0).shape();
    return node_.attributes.get<int64_t>("model_type") == 1 && shape.size() == 2 && shape[1].size != 1;
  }

  void decode(Graph& decoder, Node& place, Turn& turn) const {
    const Builder add(place);
    Feeds feeds = fixed_;
    feeds["input_ids"] = takes_whole_sequence() ? turn.state[kSequences] : turn.tokens;
    if (turn.mask) feeds.insert({{"position_ids", turn.positions}, {"attention_mask", turn.mask}});
    const EdgePtr held = add("Sub", {size_of(add, turn.state[kSequences], 1), size_of(add, turn.tokens, 1)});
    feeds["past_sequence_length"] = cast(add, held, DType::Int32);
    feeds["beam_width"] = cast(add, beams_, DType::Int32);
    // The caches are kept in order, so each beam's tokens are its own.
    const EdgePtr own_beams =
        add("Reshape", {cast(add, beam_numbers_, DType::Int32), concat(add, {batch_, beams_, integers_edge({1})})});
    feeds["cache_indirection"] = add("Expand", {own_beams, max_length_});
    Edges caches = turn.caches;
    caches.insert(caches.end(), cross_caches_.begin(), cross_caches_.end());
    const Edges outputs = splice(decoder, place, feeds, caches);
    require(outputs.size() > turn.caches.size(), "the decoder must give its scores and {} caches, found {} outputs",
            turn.caches.size(), outputs.size());
    std::copy_n(outputs.begin() + 1, turn.caches.size(), turn.caches.begin());
    step(add, last_scores(add, outputs[0]), turn);
  }

  Attributes step_attributes() const {
    Attributes attributes{{"method", std::string(has_beams()                ? "beams"
                                                 : kind_ == Variant::Greedy ? "greedy"
                                                                            : "sampling")}};
    const OperatorSpec& spec = *node_.graph().operators().find(kInternalDomain, kStep, 1);
    for (const auto& [name, value] : node_.attributes.entries()) {
      if (spec.attributes.find(name, 1) != nullptr) attributes.set(name, value);
    }
    return attributes;
  }

  void step(const Builder& add, const EdgePtr& scores, Turn& turn) const {
    Edges inputs = turn.state;
    inputs.insert(inputs.end(), {has_beams() ? add("LogSoftmax", {scores}) : scores, prompt_length_});
    for (const size_t input : {size_t{2}, at_.length_penalty, at_.repetition_penalty, at_.masks, at_.masks + 1,
                               at_.temperature, at_.presence, at_.seed, at_.timestamps})
      inputs.push_back(add_.input(input));
    const Edges outputs = add.node(kStep, inputs, step_attributes(), kOutputCount, kInternalDomain).outputs();
    if (turn.mask) {
      const EdgePtr added = add("Sub", {size_of(add, turn.state[kSequences], 1), prompt_length_});
      turn.positions = add("Add", {word_counts_, cast(add, added, DType::Int32)});
      turn.mask =
          concat(add, {turn.mask, filled(add, {rows_, integers_edge({1})}, Tensor::scalar<std::int32_t>(1))}, 1);
    }
    for (EdgePtr& cache : turn.caches) {
      if (has_beams()) cache = add("Gather", {cache, outputs[kParents]}, {{"axis", row_axis()}});
    }
    turn.state.assign(outputs.begin(), outputs.begin() + kStateSize);
    turn.tokens = outputs[kTokens];
    turn.goes_on = outputs[kGoesOn];
    turn.scores = outputs[kFinalScores];
  }

  // Gives the scores of its turns, if they are wanted.
  EdgePtr add_loop(Turn& turn) const {
    Edges inputs{nullptr, turn.goes_on ? turn.goes_on : scalar_edge(true)};
    for (const EdgePtr* value : turn.carried()) inputs.push_back(*value);
    const bool gives_scores = has_beams() && add_.wants(2);
    Node& loop = add_.node("Loop", inputs, {}, inputs.size() - (gives_scores ? 1 : 2));
    Graph& body = loop.add_subgraph("body");
    body.result().name = node_.name;
    body.add_input("turn", Fact::of_tensor(DType::Int64, {}));
    body.add_input("goes_on", Fact::of_tensor(DType::Bool, {}));
    for (EdgePtr* value : turn.carried()) *value = body.add_input((*value)->name, {});
    decode(decoder_, body.result(), turn);
    body.add_output(turn.goes_on);
    size_t output = 0;
    for (EdgePtr* value : turn.carried()) body.add_output(std::exchange(*value, loop.output(output++)));
    if (!gives_scores) return nullptr;
    body.add_output(turn.scores);
    return loop.output(output);
  }

  // [max_length - prompt, batch, beams, vocabulary], with zeros for the turns that were not needed.
  EdgePtr all_scores(const EdgePtr& first, const EdgePtr& later) const {
    const EdgePtr vocabulary = size_of(add_, first ? first : later, -1);
    const EdgePtr shape = concat(add_, {add_("Sub", {max_length_, prompt_length_}), batch_, beams_, vocabulary});
    Edges parts{add_.reshape(later, {-1})};
    if (first) parts.insert(parts.begin(), add_.reshape(first, {-1}));
    return add_("Reshape", {pad_end(add_, concat(add_, parts), 0, add_("ReduceProd", {shape})), shape});
  }

  Node& node_;
  contrib::Expansion add_;
  Variant kind_;
  const Positions& at_;
  Graph& decoder_;
  bool has_encoder_;
  // Lists of one size.
  EdgePtr batch_, beams_, rows_, max_length_, prompt_length_;
  // For each row.
  EdgePtr entries_, beam_numbers_, word_counts_;
  Feeds fixed_;
  Edges cross_caches_;
  EdgePtr silence_;
};

template <Variant kKind>
void expand(Node& node) {
  Search(node, kKind).build();
}

}  // namespace

OperatorFamily search_operators() {
  constexpr std::string_view kGraphs = "decoder:graph! encoder:graph init_decoder:graph vocab_size:int=-1";
  using contrib::expanded;
  return {
      expanded("BeamSearch", expand<Variant::Beams>, {2, 12}, {1, 3},
               {kGraphs, kSharedAttributes, "early_stopping:flag=0 model_type:int=0"}),
      expanded("GreedySearch", expand<Variant::Greedy>, {2, 7}, {}, {kGraphs, kSharedAttributes, "model_type:int=0"}),
      expanded("Sampling", expand<Variant::Sampling>, {2, 9}, {1, 2},
               {kGraphs, kSharedAttributes, kSamplingAttributes, "model_type:int=0"}),
      expanded("WhisperBeamSearch", expand<Variant::Whisper>, {2, 15}, {1, 5},
               {kGraphs, kSharedAttributes, kWhisperAttributes,
                "decoder_output_cross_qk:flag early_stopping:flag=0 model_type:int=2 no_speech_token_id:int"}),
  };
}

}  // namespace ferrule
