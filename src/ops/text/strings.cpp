// Operators that work on each string by itself.
#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/containers.h"
#include "ops/broadcast.h"
#include "ops/families.h"
#include "ops/text/regex.h"
#include "ops/text/unicode.h"

namespace ferrule {
namespace {

class StringConcat final : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(DType::String)); }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, broadcast(node.dims(0), node.dims(1))); }

  void run(const Call& call) const override {
    const auto walk =
        StridedWalk::broadcasting(std::array{call.input(0).shape, call.input(1).shape}, call.output().shape);
    auto* output = call.output().data<std::string>();
    for (int64_t row = 0; row < walk.row_count(); ++row) {
      const std::string* a = call.input(0).data<std::string>() + walk.row_offset(0, row);
      const std::string* b = call.input(1).data<std::string>() + walk.row_offset(1, row);
      for (int64_t index = 0; index < walk.row_length(); ++index) {
        const std::string& left = a[index * walk.row_stride(0)];
        const std::string& right = b[index * walk.row_stride(1)];
        reserve_text(*output, left.size() + right.size());
        (output++)->assign(left).append(right);
      }
    }
  }
};

class RegexFullMatch final : public Operator {
 public:
  explicit RegexFullMatch(const Node& node) : regex_(node.attributes.get<std::string>("pattern")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, DType::String);
    node.set_dtype(0, DType::Bool);
  }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0)); }

  void run(const Call& call) const override {
    const auto* texts = call.input(0).data<std::string>();
    call.workers().for_ranges(call.input(0).size(), kCostOfAText, [&](int64_t first, int64_t last, int) {
      const Matcher matcher(regex_);
      std::transform(texts + first, texts + last, call.output().data<std::uint8_t>() + first,
                     [&](const std::string& text) { return is_utf8(text) && matcher.matches_whole(text); });
    });
  }

 private:
  Regex regex_;
};

class StringNormalizer final : public Operator {
 public:
  explicit StringNormalizer(const Node& node)
      : output_case_(node.attributes.choice<LetterCase>("case_change_action", {"NONE", "LOWER", "UPPER"})),
        stop_case_(node.attributes.flag("is_case_sensitive") ? LetterCase::Unchanged : LetterCase::Lower) {
    const std::string locale = node.attributes.get<std::string>("locale");
    const std::string language = locale.substr(0, locale.find_first_of("_-."));
    is_turkic_ = language == "tr" || language == "az";
    for (const std::string& word : node.attributes.texts("stopwords"))
      stop_words_.insert(with_case(word, stop_case_, is_turkic_));
  }

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_dtype(0, DType::String)); }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    require(dims.size() == 1 || (dims.size() == 2 && maybe_equal(dims[0], 1)),
            "the input must be [C] or [1, C], found {}", dims);
    dims.back() = Dim();
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    Strings kept;
    kept.reserve(static_cast<size_t>(call.input(0).size()));
    for (const std::string& word : call.input(0).span<std::string>()) {
      if (!stop_words_.empty() && stop_words_.contains(with_case(word, stop_case_, is_turkic_))) continue;
      kept.push_back(with_case(word, output_case_, is_turkic_));
    }
    if (kept.empty() && call.input(0).size() > 0) kept.emplace_back();
    Tensor output = allocate_tensor(DType::String,
                                    call.input(0).rank() == 1 ? Shape{std::ssize(kept)} : Shape{1, std::ssize(kept)});
    copy_elements(DType::String, kept.data(), output.raw_data(), std::ssize(kept));
    call.set_output(0, output);
  }

 private:
  LetterCase output_case_;
  LetterCase stop_case_;  // in which stop words are compared
  bool is_turkic_ = false;
  std::unordered_set<std::string> stop_words_;
};

}  // namespace

OperatorFamily string_operators() {
  return {
      {.name = "RegexFullMatch", .since = 20, .make = make<RegexFullMatch>, .attributes = {"pattern:string="}},
      {.name = "StringConcat", .since = 20, .inputs = {2}, .make = make<StringConcat>},
      {.name = "StringNormalizer",
       .since = 10,
       .make = make<StringNormalizer>,
       .attributes = {"case_change_action:NONE|LOWER|UPPER is_case_sensitive:flag=0 locale:string=",
                      "stopwords:strings"}},
  };
}

}  // namespace ferrule
