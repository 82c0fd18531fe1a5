// The text of a step: a name, and after '=' a list of numbers, words and KEY=VALUE pairs.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace ferrule::wrapping {

template <class... Args>
[[noreturn]] void refuse(std::string_view pattern, const Args&... args) {
  fail(ErrorCode::InvalidArgument, pattern, args...);
}

// Whether `word` is one of `spellings`, a list with spaces. Case does not count, and '_' stands for '-'.
bool is_spelled(std::string_view word, std::string_view spellings);

// Nothing unless all of the text is a finite number.
std::optional<double> parse_number(std::string_view text);

// A step takes the arguments that it knows, and finish() refuses the rest.
class Arguments {
 public:
  explicit Arguments(std::string_view step);

  const std::string& name() const { return name_; }

  bool take_word(std::string_view spellings);
  // The value after one of the keys and '=' or ':'.
  std::optional<std::string> take_text(std::string_view keys);
  std::optional<double> take_number(std::string_view keys);
  // The numbers that have no key. "640x480" counts as two.
  std::vector<double> take_numbers();
  // What is left, commas included, less a key that it starts with.
  std::string take_rest(std::string_view keys);
  void finish() const;

 private:
  std::string name_;
  Strings items_;
};

// Refuses a number that is not whole or is out of range. The message calls it `what`.
int64_t whole_number(double number, int64_t least, int64_t most, std::string_view what);

}  // namespace ferrule::wrapping
