// The steps by name.
#pragma once

#include "wrap/steps/chain.h"

namespace ferrule::wrapping {

enum class Side { Before, After, Both };

struct StepKind {
  std::string_view spellings;  // with spaces between them; the first is the documented one
  Side side;
  int64_t opset;  // the oldest that has its operators
  void (*append)(Chain& chain, Arguments& arguments);
  std::string_view usage;
  bool needs_picture = false;  // it makes the input one picture, [height, width, channels]
};

struct Step {
  std::string text;
  const StepKind* kind;

  Step(const std::string& step_text, Side side);
  std::string_view name() const;
  void append_to(Chain& chain) const;
};

}  // namespace ferrule::wrapping
