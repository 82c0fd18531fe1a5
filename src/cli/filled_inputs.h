// Inputs that come from no file: their shapes and their values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cli/inputs.h"

namespace ferrule::cli {

// A scalar, if the text is a number, "true" or "false".
std::optional<Tensor> parse_number(std::string_view text);

// Chooses the sizes that a model leaves open: from --shape, then --dim, then the inputs read from files, then 1.
class ShapeChooser {
 public:
  ShapeChooser(const List<ValueInfo>& declared, const InputArguments& arguments);

  // Takes the sizes of named dimensions from a value that the user gave, which must agree with the flags.
  void learn_from(const ValueInfo& input, const Value& value);
  Shape choose(const ValueInfo& input) const;
  const std::map<std::string, std::int64_t>& given_sizes() const { return given_sizes_; }

 private:
  void learn_sizes(const ValueInfo& input, const Shape& shape);

  std::map<std::string, Shape> shapes_;
  std::map<std::string, std::int64_t> given_sizes_;
  std::map<std::string, std::int64_t> sizes_;  // those given, and those learnt
};

// The input with `number` in every element.
Tensor filled_input(const ValueInfo& input, const ShapeChooser& shapes, const Tensor& number);

// Values that most models accept: floats from 0 to 1, the same on each call; integers of 1; true; a word.
Input made_up_input(const ValueInfo& input, const ShapeChooser& shapes);

}  // namespace ferrule::cli
