#include "ops/linalg/equation.h"

#include <algorithm>

#include "base/error.h"
#include "ferrule/shape.h"

namespace ferrule {
namespace {

constexpr char kEllipsis = '.';
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

std::string parse_term(std::string_view text) {
  std::string term(text);
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  require(term.find_first_not_of(kLetters) == std::string::npos && term.size() <= Shape::kMaxRank,
          "a term of the equation must be at most {} letters and one '...', found {}", Shape::kMaxRank, quote(text));
  if (dots != std::string::npos) term.insert(dots, 1, kEllipsis);
  return term;
}

// The axes of the ellipsis are numbered from its end, as broadcasting aligns them.
Labels spell_out(std::string term, size_t ellipsis_rank) {
  const size_t dots = term.find(kEllipsis);
  Labels axes;
  for (size_t axis = ellipsis_rank; axis > 0; --axis) axes += static_cast<char>(axis);
  return dots == std::string::npos ? term : term.replace(dots, 1, axes);
}

}  // namespace

Equation::Equation(std::string_view text, size_t operands) {
  std::string equation(text);
  std::erase(equation, ' ');
  const size_t arrow = std::min(equation.find("->"), equation.size());
  std::string letters;
  for (size_t start = 0; start <= arrow;) {
    const size_t end = std::min(equation.find(',', start), arrow);
    letters += inputs_.emplace_back(parse_term(std::string_view(equation).substr(start, end - start)));
    start = end + 1;
  }
  require(inputs_.size() == operands, "the equation {} is for {} inputs, found {}", quote(text), inputs_.size(),
          operands);
  if (arrow == equation.size()) {
    output_ = kEllipsis;
    for (const char letter : kLetters) {
      if (std::ranges::count(letters, letter) == 1) output_ += letter;
    }
  } else {
    output_ = parse_term(std::string_view(equation).substr(arrow + 2));
    require(select_labels(output_, letters + kEllipsis) == output_,
            "each letter of the output must appear there once, and in an input, found {}", quote(text));
  }
}

Labelling Equation::label(const std::vector<size_t>& ranks) const {
  Labelling labelling;
  size_t widest = 0;
  for (size_t operand = 0; operand < inputs_.size(); ++operand) {
    const std::string& term = inputs_[operand];
    const bool is_open = has_label(term, kEllipsis);
    const size_t letters = term.size() - (is_open ? 1 : 0);
    require(ranks[operand] >= letters && ranks[operand] <= (is_open ? Shape::kMaxRank : letters),
            "the equation has {} letters for input {}, whose rank is {}", letters, operand, ranks[operand]);
    widest = std::max(widest, ranks[operand] - letters);
    labelling.inputs.push_back(spell_out(term, ranks[operand] - letters));
  }
  labelling.output = spell_out(output_, widest);
  return labelling;
}

Labels select_labels(const Labels& labels, const Labels& others, bool wanted) {
  Labels selected;
  for (const char label : labels) {
    if (has_label(others, label) == wanted && !has_label(selected, label)) selected += label;
  }
  return selected;
}

}  // namespace ferrule
