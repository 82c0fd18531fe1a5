#include "wrap/steps/arguments.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

namespace ferrule::wrapping {
namespace {

std::string_view trimmed(std::string_view text, std::string_view padding = " \t") {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

std::optional<std::string> value_after(std::string_view item, std::string_view keys) {
  const size_t end = item.find_first_of("=:");
  if (end == std::string_view::npos || !is_spelled(trimmed(item.substr(0, end)), keys)) return std::nullopt;
  return std::string(trimmed(item.substr(end + 1)));
}

}  // namespace

bool is_spelled(std::string_view word, std::string_view spellings) {
  std::string plain(word);
  for (char& letter : plain) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == '_' || letter == ' ') letter = '-';
  }
  return !plain.empty() && format_text(" {} ", spellings).find(" " + plain + " ") != std::string::npos;
}

std::optional<double> parse_number(std::string_view text) {
  // Not strtod, which follows the host program's locale.
  std::istringstream stream{std::string(trimmed(text, " \t()[]"))};
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

Arguments::Arguments(std::string_view step) {
  const size_t end = std::min(step.find_first_of("=:"), step.size());
  name_ = trimmed(step.substr(0, end));
  std::istringstream list{std::string(trimmed(step.substr(std::min(end + 1, step.size()))))};
  for (std::string item; std::getline(list, item, ',');) items_.push_back(item);
}

bool Arguments::take_word(std::string_view spellings) {
  return std::erase_if(items_, [&](const std::string& item) { return is_spelled(trimmed(item), spellings); }) > 0;
}

std::optional<std::string> Arguments::take_text(std::string_view keys) {
  for (auto item = items_.begin(); item != items_.end(); ++item) {
    std::optional<std::string> value = value_after(*item, keys);
    if (!value) continue;
    items_.erase(item);
    return value;
  }
  return std::nullopt;
}

std::optional<double> Arguments::take_number(std::string_view keys) {
  const std::optional<std::string> text = take_text(keys);
  if (!text) return std::nullopt;
  const std::optional<double> number = parse_number(*text);
  if (!number) refuse("expected a number for {}, found {}", keys.substr(0, keys.find(' ')), quote(*text));
  return number;
}

std::vector<double> Arguments::take_numbers() {
  std::vector<double> numbers;
  Strings others;
  for (const std::string& item : items_) {
    const size_t cross = item.find_first_of("xX");
    const std::optional<double> first = parse_number(item.substr(0, cross));
    const std::optional<double> second = cross != std::string::npos ? parse_number(item.substr(cross + 1)) : first;
    if (!first || !second) {
      others.push_back(item);
      continue;
    }
    numbers.push_back(*first);
    if (cross != std::string::npos) numbers.push_back(*second);
  }
  items_ = std::move(others);
  return numbers;
}

std::string Arguments::take_rest(std::string_view keys) {
  std::string rest;
  for (const std::string& item : std::exchange(items_, {})) rest += (rest.empty() ? "" : ",") + item;
  return value_after(rest, keys).value_or(std::string(trimmed(rest)));
}

void Arguments::finish() const {
  if (!items_.empty()) refuse("it does not take {}", quote(items_.front()));
}

int64_t whole_number(double number, int64_t least, int64_t most, std::string_view what) {
  if (std::trunc(number) != number || number < static_cast<double>(least) || number > static_cast<double>(most)) {
    refuse("{} must be a whole number from {} to {}, found {}", what, least, most, number);
  }
  return static_cast<int64_t>(number);
}

}  // namespace ferrule::wrapping
