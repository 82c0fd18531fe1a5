#include "ort/providers/schemas.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "ops/table.h"
#include "ort/handles.h"

namespace ferrule::ort {
namespace {

// First come the sets of types, a line each. The other lines are
// "domain;name;version;inputs;outputs;constraints;attributes", where a constraint has the number of its set.
constexpr char kText[] =  // NOLINT(modernize-avoid-c-arrays)
#include "ort/providers/schemas.inc"
    ;

Strings split(std::string_view text, char separator) {
  Strings parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

std::vector<Schema::Operand> parse_pairs(std::string_view text) {
  std::vector<Schema::Operand> pairs;
  for (const std::string& word : split(text, ' ')) {
    const size_t colon = word.rfind(':');
    pairs.push_back({word.substr(0, colon), word.substr(colon + 1)});
  }
  return pairs;
}

struct Schemas {
  Schemas() {
    for (const std::string& line : split({kText, sizeof kText - 2}, '\n')) {
      const Strings fields = split(line, ';');
      if (fields.size() < 2) {
        type_sets.push_back(split(line, ' '));
        continue;
      }
      Schema schema{fields[0], fields[1],  std::stoi(fields[2]), parse_pairs(fields[3]), parse_pairs(fields[4]),
                    {},        {fields[6]}};
      for (const auto& [name, set] : parse_pairs(fields[5]))
        schema.constraints.push_back({name, &type_sets.at(std::stoul(set))});
      list.push_back(std::move(schema));
    }
  }

  std::deque<Strings> type_sets;
  std::vector<Schema> list;
};

using Key = std::tuple<std::string_view, std::string_view, int64_t>;

}  // namespace

std::span<const Schema> all_schemas() {
  return process_wide<Schemas>().list;
}

const Schema* find_schema(std::string_view domain, std::string_view name, int64_t opset) {
  if (domain == "ai.onnx" || domain == kChannelsLastDomain) domain = "";
  const std::span<const Schema> all = all_schemas();
  const auto key_of = [](const Schema& schema) { return Key(schema.domain, schema.name, schema.since); };
  const auto after = std::ranges::upper_bound(all, Key(domain, name, opset), {}, key_of);
  if (after == all.begin()) return nullptr;
  const Schema& found = *std::prev(after);
  return found.domain == domain && found.name == name ? &found : nullptr;
}

const Schema* schema_of(const Node& node) {
  return find_schema(written_domain(node.domain), node.op_type, node.opset);
}

}  // namespace ferrule::ort
