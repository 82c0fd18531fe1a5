#include <algorithm>

#include "ops/families.h"
#include "ops/ml/lists.h"

namespace ferrule {
namespace {

class TfIdfVectorizer final : public Operator {
 public:
  explicit TfIdfVectorizer(const Node& node)
      : words_(get_list(node.attributes, {"pool_strings", "pool_int64s"})),
        mode_(node.attributes.choice<Mode>("mode", {"TF", "IDF", "TFIDF"})),
        shortest_(node.attributes.get<int64_t>("min_gram_length")),
        longest_(node.attributes.get<int64_t>("max_gram_length")),
        most_skipped_(node.attributes.get<int64_t>("max_skip_count")) {
    require(shortest_ >= 1 && longest_ >= shortest_, "gram lengths of {} to {} are invalid", shortest_, longest_);
    require(most_skipped_ >= 0, "max_skip_count must not be negative, found {}", most_skipped_);
    read_grams(node.attributes);
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, words_.keys().dtype() == DType::String ? DType::String : types::kIndices);
    node.set_dtype(0, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims& dims = node.dims(0);
    require(dims.size() <= 2, "the input must be [C] or [N, C], found {}", dims);
    node.set_dims(0, dims.size() == 2 ? Dims{dims[0], width_} : Dims{width_});
  }

  void run(const Call& call) const override {
    const Tensor words = words_.positions(call.input(0), call.workers());
    const int64_t rows = call.output().size() / width_;
    const int64_t length = call.input(0).size() / rows;
    call.workers().for_ranges(rows, static_cast<double>(32 * length + width_), [&](int64_t first, int64_t last, int) {
      for (int64_t row = first; row < last; ++row) {
        count_grams(words.data<int64_t>() + row * length, length, call.output().data<float>() + row * width_);
      }
    });
  }

 private:
  enum class Mode { Count, Presence, WeightedCount };

  // A node of the trie of the pool's grams. A word is a position in the pool.
  struct Prefix {
    size_t key = 0;       // of the prefix before it and its last word
    int64_t column = -1;  // of the gram that ends here
    float weight = 1;
  };

  void read_grams(const Attributes& attributes) {
    Workers caller_alone;
    const Tensor pool = words_.positions(words_.keys(), caller_alone);
    longer_ = HashSlots(pool.size());
    const auto& columns = attributes.get<Ints>("ngram_indexes");
    const Floats weights = attributes.reals("weights");
    require(weights.empty() || weights.size() == columns.size(), "expected {} weights, found {}", columns.size(),
            weights.size());
    for (const int64_t column : columns) {
      require(column >= 0, "ngram_indexes must not be negative, found {}", column);
      width_ = std::max(width_, checked_add(column, 1));
    }
    Ints starts = attributes.get<Ints>("ngram_counts");
    starts.push_back(static_cast<int64_t>(pool.size()));
    require(starts.front() >= 0 && std::ranges::is_sorted(starts), "ngram_counts must ascend within the pool");

    size_t gram = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      const int64_t* word = pool.data<int64_t>() + starts[static_cast<size_t>(length) - 1];
      const int64_t* end = pool.data<int64_t>() + starts[static_cast<size_t>(length)];
      require((end - word) % length == 0, "the pool's {} words do not make grams of {}", end - word, length);
      for (; word < end; ++gram) {
        require(gram < columns.size(), "the pool has more grams than the {} of ngram_indexes", columns.size());
        size_t prefix = 0;
        for (const int64_t* last = word + length; word < last; ++word) {
          const size_t key = key_of(prefix, *word);
          int64_t& slot = longer_.slot(key, [&](int64_t at) { return prefixes_[at].key == key; });
          if (slot == HashSlots::kEmpty) {
            slot = std::ssize(prefixes_);
            prefixes_.push_back({key});
          }
          prefix = static_cast<size_t>(slot);
        }
        require(prefixes_[prefix].column < 0, "gram {} is in the pool twice", gram);
        prefixes_[prefix].column = columns[gram];
        if (!weights.empty() && mode_ != Mode::Count) prefixes_[prefix].weight = weights[gram];
      }
    }
  }

  size_t key_of(size_t prefix, int64_t word) const { return prefix * words_.keys().size() + static_cast<size_t>(word); }

  void count_grams(const int64_t* words, int64_t length, float* row) const {
    std::fill_n(row, width_, 0.0F);
    for (int64_t skipped = 0; skipped <= most_skipped_ && skipped < length && (skipped == 0 || longest_ > 1);
         ++skipped) {
      // Single words are the same whatever is skipped, so they count once.
      const int64_t shortest = std::max<int64_t>(shortest_, skipped == 0 ? 1 : 2);
      for (int64_t start = 0; start < length; ++start) {
        size_t prefix = 0;
        for (int64_t size = 1, at = start; size <= longest_ && at < length; ++size, at += skipped + 1) {
          if (words[at] == KeyIndex::kAbsent) break;
          const size_t key = key_of(prefix, words[at]);
          const int64_t found = longer_.find(key, [&](int64_t place) { return prefixes_[place].key == key; });
          if (found == HashSlots::kEmpty) break;
          prefix = static_cast<size_t>(found);
          const int64_t column = prefixes_[prefix].column;
          const float weight = prefixes_[prefix].weight;
          if (size >= shortest && column >= 0) row[column] = weight + (mode_ == Mode::Presence ? 0 : row[column]);
        }
      }
    }
  }

  KeyIndex words_;
  Mode mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  int64_t width_ = 0;
  std::vector<Prefix> prefixes_{Prefix()};  // the first is empty
  HashSlots longer_;                        // the prefixes by their keys
};

}  // namespace

OperatorFamily tfidf_operators() {
  return {
      {.name = "TfIdfVectorizer",
       .since = 9,
       .make = make<TfIdfVectorizer>,
       .attributes = {"max_gram_length:int! max_skip_count:int! min_gram_length:int! mode:TF|IDF|TFIDF!",
                      "ngram_counts:ints! ngram_indexes:ints! pool_int64s:ints pool_strings:strings",
                      "weights:floats"}},
  };
}

}  // namespace ferrule
