// Einsum's equation.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

// One character for each axis: a letter, or, for an axis of the ellipsis, a control character.
using Labels = std::string;

struct Labelling {
  std::vector<Labels> inputs;
  Labels output;
};

class Equation {
 public:
  Equation(std::string_view text, size_t operands);

  // Checks the operands' ranks, and spells the ellipsis out.
  Labelling label(const std::vector<size_t>& ranks) const;

 private:
  // Letters, and a full stop for the ellipsis.
  std::vector<std::string> inputs_;
  std::string output_;
};

inline bool has_label(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

// The labels, each once, that are also in `others`; or with `wanted` false, those that are not.
Labels select_labels(const Labels& labels, const Labels& others, bool wanted = true);

}  // namespace ferrule
