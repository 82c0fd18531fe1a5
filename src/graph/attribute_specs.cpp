#include "graph/attribute_specs.h"

#include <algorithm>
#include <array>

#include "base/parse.h"

namespace ferrule {
namespace {

// In the order of AttributeType.
constexpr std::array<std::string_view, 11> kTypeNames{"int",  "flag",  "dtype", "float",  "string", "tensor",
                                                      "type", "graph", "ints",  "floats", "strings"};

// Removes the first `mark` and what follows it from `text`, and gives what followed.
std::optional<std::string_view> cut_at(std::string_view& text, char mark) {
  const size_t position = text.find(mark);
  if (position == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(position + 1);
  text = text.substr(0, position);
  return rest;
}

void for_each_part(std::string_view text, char separator, const auto& visit) {
  while (!text.empty()) {
    const std::string_view rest = cut_at(text, separator).value_or("");
    visit(text);
    text = rest;
  }
}

template <class T>
T parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = parse_prefix(text, value);
  require(error == std::errc() && end == text.data() + text.size(), "expected a number, found {}", quote(text));
  return value;
}

Attribute parse_default(AttributeType type, std::string_view text) {
  if (type == AttributeType::Float) return parse_number<float>(text);
  if (type == AttributeType::String) return std::string(text);
  if (type != AttributeType::IntList) return parse_number<int64_t>(text);
  Ints values;
  for_each_part(text, ',', [&](std::string_view part) { values.push_back(parse_number<int64_t>(part)); });
  return values;
}

AttributeSpec parse_spec(std::string_view word) {
  AttributeSpec spec;
  if (std::optional<std::string_view> opsets = cut_at(word, '@')) {
    if (!cut_at(*opsets, '+')) spec.last_opset = parse_number<int64_t>(cut_at(*opsets, '-').value_or(*opsets));
    spec.first_opset = parse_number<int64_t>(*opsets);
  }
  const std::optional<std::string_view> default_text = cut_at(word, '=');
  spec.is_required = cut_at(word, '!').has_value();
  const std::string_view type = cut_at(word, ':').value_or("");
  spec.name = word;
  if (type.find('|') != std::string_view::npos) {
    spec.type = AttributeType::String;
    for_each_part(type, '|', [&](std::string_view choice) { spec.choices.emplace_back(choice); });
    if (!spec.is_required) spec.default_value = spec.choices.front();
    return spec;
  }
  const auto position = static_cast<size_t>(std::ranges::find(kTypeNames, type) - kTypeNames.begin());
  require(position < kTypeNames.size(), "the attribute {} has the unknown type {}", quote(word), quote(type));
  spec.type = static_cast<AttributeType>(position);
  if (default_text) spec.default_value = parse_default(spec.type, *default_text);
  return spec;
}

std::string default_to_string(const Attribute& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* real = std::get_if<float>(&value)) return format_text("{}", *real);
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  std::string list;
  for (const int64_t item : std::get<Ints>(value)) list += (list.empty() ? "" : ",") + std::to_string(item);
  return list;
}

}  // namespace

std::string to_string(const AttributeSpec& spec) {
  std::string type;
  for (const std::string& choice : spec.choices) type += (type.empty() ? "" : "|") + choice;
  if (type.empty()) type = kTypeNames[static_cast<size_t>(spec.type)];
  std::string word = spec.name + ":" + type + (spec.is_required ? "!" : "");
  if (spec.default_value && spec.choices.empty()) word += "=" + default_to_string(*spec.default_value);
  if (spec.last_opset == spec.first_opset) return format_text("{}@{}", word, spec.first_opset);
  if (spec.last_opset != INT64_MAX) return format_text("{}@{}-{}", word, spec.first_opset, spec.last_opset);
  return spec.first_opset > 1 ? format_text("{}@{}+", word, spec.first_opset) : word;
}

AttributeSpecs::AttributeSpecs(std::initializer_list<std::string_view> texts) {
  for (const std::string_view text : texts) {
    for_each_part(text, ' ', [&](std::string_view word) { specs_.push_back(parse_spec(word)); });
  }
}

const AttributeSpec* AttributeSpecs::find(std::string_view name, int64_t opset) const {
  const AttributeSpec* found = nullptr;
  for (const AttributeSpec& spec : specs_) {
    if (spec.name != name) continue;
    if (spec.is_in(opset)) return &spec;
    found = &spec;
  }
  return found;
}

}  // namespace ferrule
