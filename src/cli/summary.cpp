#include "cli/summary.h"

#include <cmath>
#include <limits>

#include "cli/numbers.h"

namespace ferrule::cli {
namespace {

// The parts, and an ellipsis if there are fewer than `total`.
std::string join(const std::vector<std::string>& parts, std::size_t total) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return parts.size() < total ? text + (text.empty() ? "..." : ", ...") : text;
}

std::string first_elements(const Value& value, std::size_t shown) {
  if (value.kind() == Kind::Tensor) return join(element_texts(value.tensor(), 0, shown), value.tensor().size());
  if (value.kind() != Kind::Map) return "";
  std::vector<std::string> entries = element_texts(value.map_keys(), 0, shown);
  const std::vector<std::string> values = element_texts(value.map_values(), 0, shown);
  for (std::size_t i = 0; i < entries.size(); ++i) entries[i] += ": " + values[i];
  return join(entries, value.map_keys().size());
}

void add_statistics(const Tensor& tensor, Table& rows) {
  struct Extreme {
    double value;
    std::size_t index = 0;
  };
  Extreme least{std::numeric_limits<double>::infinity()};
  Extreme greatest{-least.value};
  long double sum = 0;
  std::size_t finite = 0;
  std::size_t nans = 0;
  constexpr std::size_t kBlock = 1 << 20;
  for (std::size_t index = 0; index < tensor.size();) {
    for (const double value : cast(flat_slice(tensor, index, kBlock), DType::Float64).values<double>()) {
      if (std::isfinite(value)) {
        if (value < least.value) least = {value, index};
        if (value > greatest.value) greatest = {value, index};
        sum += value;
        ++finite;
      }
      nans += std::isnan(value) ? 1 : 0;
      ++index;
    }
  }

  const auto describe = [&](const Extreme& extreme) {
    return fmt::format("{} (element {})", element_texts(tensor, extreme.index, 1).front(), extreme.index);
  };
  if (finite > 0) {
    rows.push_back({"min", describe(least)});
    rows.push_back({"max", describe(greatest)});
    rows.push_back({"mean", fmt::format("{:.6g}", static_cast<double>(sum / static_cast<long double>(finite)))});
  }
  if (finite < tensor.size()) {
    rows.push_back({"not finite", fmt::format("{} NaN, {} infinite", nans, tensor.size() - finite - nans)});
  }
}

}  // namespace

Table summarize(const Value& value, std::size_t shown) {
  Table rows;
  if (value.kind() == Kind::Sequence) {
    const List<Value> items = value.items();
    for (std::size_t i = 0; i < std::min(items.size(), shown); ++i) {
      rows.push_back({fmt::format("[{}]", i), to_string(items[i]), first_elements(items[i], shown)});
    }
    if (items.size() > shown) rows.push_back({"..."});
  } else if (const std::string elements = first_elements(value, shown); !elements.empty()) {
    rows.push_back({"values", elements});
  }
  if (value.kind() == Kind::Tensor && value.tensor().size() > shown && is_real(value.tensor().dtype())) {
    add_statistics(value.tensor(), rows);
  }
  if (rows.empty()) rows.push_back({"no elements"});
  return rows;
}

}  // namespace ferrule::cli
