// Operators that split each string into parts, along a new last axis.
#include <algorithm>

#include "base/containers.h"
#include "ops/families.h"
#include "ops/text/regex.h"
#include "ops/text/unicode.h"

namespace ferrule {
namespace {

using Parts = std::vector<std::string_view>;

void infer_parts(const Inference& node) {
  Dims dims = node.dims(0);
  dims.emplace_back();
  node.set_dims(0, std::move(dims));
}

// The parts of each text. `make_splitter` is called for each range of texts, and gives a function that adds to a list.
template <class MakeSplitter>
std::vector<Parts> split_each(const Call& call, const MakeSplitter& make_splitter) {
  const std::span<const std::string> texts = call.input(0).span<std::string>();
  std::vector<Parts> rows(texts.size());
  call.workers().for_ranges(std::ssize(texts), kCostOfAText, [&](int64_t first, int64_t last, int) {
    const auto split = make_splitter();
    Parts parts;
    for (int64_t index = first; index < last; ++index) {
      parts.clear();
      split(texts[index], parts);
      rows[index] = parts;
    }
  });
  return rows;
}

// A row for each element of `input`, padded to the longest.
Tensor table_of(const TensorView& input, const std::vector<Parts>& rows, const std::string& padding) {
  size_t width = 0;
  for (const Parts& row : rows) width = std::max(width, row.size());
  Ints sizes = input.shape.to_vector();
  sizes.push_back(static_cast<int64_t>(width));
  Tensor table = allocate_tensor(DType::String, sizes);
  auto* cell = table.data<std::string>();
  for (const Parts& row : rows) {
    for (size_t column = 0; column < width; ++column) assign_text(*cell++, column < row.size() ? row[column] : padding);
  }
  return table;
}

// Drops characters from the front for as long as they are spaces, or are not.
std::string_view skip(std::string_view text, bool spaces) {
  while (!text.empty()) {
    // Most characters are printable ASCII, and most spaces are the plain one.
    const auto is_skipped = [spaces](char letter) { return spaces ? letter == ' ' : letter > ' ' && letter < '\x7F'; };
    text = {std::ranges::find_if_not(text, is_skipped), text.end()};
    if (text.empty() || (text.front() >= ' ' && text.front() < '\x7F')) break;
    const Character character = first_character(text);
    if (is_space(character.code) != spaces) break;
    text.remove_prefix(character.size);
  }
  return text;
}

class StringSplit final : public Operator {
 public:
  // A negative maxsplit sets no limit, as in Python.
  explicit StringSplit(const Node& node)
      : delimiter_(node.attributes.get<std::string>("delimiter")),
        most_splits_(static_cast<size_t>(node.attributes.get<int64_t>("maxsplit"))) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_dtype(0, DType::String));
    node.set_dtype(1, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    infer_parts(node);
    node.set_dims(1, node.dims(0));
  }

  void run(const Call& call) const override {
    const std::vector<Parts> rows = split_each(call, [this] {
      return [this](std::string_view text, Parts& parts) {
        delimiter_.empty() ? split_at_spaces(text, parts) : split_at_delimiter(text, parts);
      };
    });
    std::ranges::transform(rows, call.output(1).data<int64_t>(), [](const Parts& row) { return std::ssize(row); });
    call.set_output(0, table_of(call.input(0), rows, ""));
  }

 private:
  void split_at_delimiter(std::string_view text, Parts& parts) const {
    for (size_t end = text.find(delimiter_); end != std::string_view::npos && parts.size() < most_splits_;
         end = text.find(delimiter_)) {
      parts.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter_.size());
    }
    parts.push_back(text);
  }

  void split_at_spaces(std::string_view text, Parts& parts) const {
    for (text = skip(text, true); !text.empty(); text = skip(text, true)) {
      const auto start = text.begin();
      text = skip(text, false);
      if (parts.size() > most_splits_) {
        parts.back() = {parts.back().begin(), text.begin()};
      } else {
        parts.emplace_back(start, text.begin());
      }
    }
  }

  std::string delimiter_;
  size_t most_splits_;
};

// What skl2onnx makes of scikit-learn's text vectorizers. Tokens match `tokenexp`, or lie between `separators`.
class Tokenizer final : public Operator {
 public:
  explicit Tokenizer(const Node& node)
      : has_marks_(node.attributes.get<int64_t>("mark") != 0),
        padding_(node.attributes.get<std::string>("pad_value")),
        shortest_(node.attributes.get<int64_t>("mincharnum")) {
    require(shortest_ > 0, "mincharnum must be positive, found {}", shortest_);
    const Strings separators = node.attributes.texts("separators");
    const std::string token = node.attributes.get<std::string>("tokenexp");
    require(!separators.empty() || !token.empty(), "one of separators and tokenexp must be set");
    if (separators.empty() ? token == "." : separators == Strings{""}) {
      token_.emplace("(?s).");
    } else if (separators.empty()) {
      token_.emplace(token);
    } else {
      // Many separators share the memory of four.
      const int64_t bytes = 4 * kRegexBytes / std::max<int64_t>(std::ssize(separators), 4);
      for (const std::string& separator : separators) separators_.emplace_back(separator, bytes);
    }
  }

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_dtype(0, DType::String)); }
  void infer_shapes(const Inference& node) const override { infer_parts(node); }

  void run(const Call& call) const override {
    std::vector<Parts> rows = split_each(call, [this] {
      return
          [this, matcher = token_ ? std::make_unique<Matcher>(*token_) : nullptr](std::string_view text, Parts& parts) {
            check_utf8(text);
            matcher ? find_tokens(*matcher, text, parts) : parts.push_back(text);
          };
    });
    for (const Regex& separator : separators_) {
      call.workers().for_ranges(std::ssize(rows), kCostOfAText, [&](int64_t first, int64_t last, int) {
        const Matcher matcher(separator);
        Parts parts;
        for (int64_t index = first; index < last; ++index) {
          parts.clear();
          separate(matcher, rows[index], parts);
          rows[index] = parts;
        }
      });
    }
    if (has_marks_ && !std::ranges::all_of(rows, &Parts::empty)) {
      for (Parts& row : rows) {
        row.insert(row.begin(), "\x02");
        row.emplace_back("\x03");
      }
    }
    call.set_output(0, table_of(call.input(0), rows, padding_));
  }

 private:
  bool is_long_enough(std::string_view token) const {
    return shortest_ == 1 ? !token.empty() : static_cast<int64_t>(count_characters(token)) >= shortest_;
  }

  // Where the search goes on: after the match if it is taken, and else after the character that it starts at.
  static size_t resume_at(std::string_view text, std::string_view match, bool is_taken) {
    const auto start = static_cast<size_t>(match.data() - text.data());
    if (is_taken) return start + match.size();
    return start < text.size() ? start + first_character(text.substr(start)).size : start;
  }

  void find_tokens(const Matcher& matcher, std::string_view text, Parts& tokens) const {
    Scanner scanner(matcher, text);
    for (size_t start = 0; start < text.size();) {
      const std::optional<std::string_view> match = scanner.find(start);
      if (!match) break;
      const bool is_taken = is_long_enough(*match);
      if (is_taken) tokens.push_back(*match);
      start = resume_at(text, *match, is_taken);
    }
  }

  void separate(const Matcher& matcher, const Parts& texts, Parts& tokens) const {
    for (const std::string_view text : texts) {
      Scanner scanner(matcher, text);
      for (size_t start = 0; start < text.size();) {
        const std::string_view match = scanner.find(start).value_or(text.substr(text.size()));
        const std::string_view token(text.begin() + start, match.begin());
        if (is_long_enough(token)) tokens.push_back(token);
        start = resume_at(text, match, !match.empty());
      }
    }
  }

  bool has_marks_;
  std::string padding_;
  int64_t shortest_;
  std::optional<Regex> token_;
  std::vector<Regex> separators_;
};

}  // namespace

OperatorFamily tokenizer_operators() {
  return {
      {.name = "StringSplit",
       .since = 20,
       .outputs = {2},
       .make = make<StringSplit>,
       .attributes = {"delimiter:string= maxsplit:int=-1"}},
      {.name = "Tokenizer",
       .domain = kMicrosoftDomain,
       .make = make<Tokenizer>,
       .attributes = {"mark:int! mincharnum:int! pad_value:string! separators:strings tokenexp:string="}},
  };
}

}  // namespace ferrule
