// The steps that change a picture's values.
#include <algorithm>
#include <cmath>

#include "wrap/steps/steps.h"

namespace ferrule::wrapping {
namespace {

using Numbers = std::vector<double>;

// The floats that stand for the bytes 0 and 255.
struct Range {
  double low = 0;
  double high = 1;
};

Range take_range(Arguments& arguments) {
  const Numbers ends = arguments.take_numbers();
  if (ends.empty()) return {};
  if (ends.size() != 2 || !std::isnormal(static_cast<float>(ends[1] - ends[0])) || ends[0] > ends[1]) {
    refuse("expected a range, with its low end first, such as 0,1 or -1,1");
  }
  return {ends[0], ends[1]};
}

struct Statistics {
  Numbers means{0};
  Numbers deviations{1};

  static Statistics of_pairs(const Numbers& numbers) {
    Statistics result{{}, {}};
    for (size_t index = 0; index < numbers.size(); ++index) {
      (index % 2 == 0 ? result.means : result.deviations).push_back(numbers[index]);
    }
    return result;
  }

  // How much the channels differ.
  double spread() const {
    return std::ranges::max(means) - std::ranges::min(means) + std::ranges::max(deviations) -
           std::ranges::min(deviations);
  }
};

// People write a bare list either as all means and then all deviations, or as a pair for each channel. Real channels
// are much alike, which tells the two apart; where it does not, a guess could be wrong without anyone noticing.
Statistics read_bare_list(const Numbers& numbers) {
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  Statistics halves{{numbers.begin(), middle}, {middle, numbers.end()}};
  Statistics pairs = Statistics::of_pairs(numbers);
  if (halves.means == pairs.means && halves.deviations == pairs.deviations) return pairs;
  if (2 * halves.spread() < pairs.spread()) return halves;
  if (2 * pairs.spread() < halves.spread()) return pairs;
  refuse("it is not clear which numbers are means; write normalize=mean=M1,M2,M3,std=S1,S2,S3");
}

// Numbers with commas between them, and the word before them.
struct Group {
  std::string key;
  Numbers numbers{};
};

std::vector<Group> groups_of(std::string_view text) {
  std::vector<Group> groups(1);
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(",=:;/|()[] "), text.size());
    const std::string word(text.substr(0, end));
    if (const std::optional<double> number = parse_number(word)) {
      groups.back().numbers.push_back(*number);
    } else if (!word.empty()) {
      groups.push_back({word});
    }
    if (text.find_first_of(":;/|)]") == end && !groups.back().numbers.empty()) groups.emplace_back();
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  std::erase_if(groups, [](const Group& group) { return group.key.empty() && group.numbers.empty(); });
  return groups;
}

Statistics take_statistics(Arguments& arguments) {
  if (arguments.take_word("imagenet")) return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  const std::vector<Group> groups = groups_of(arguments.take_rest(""));
  Statistics named;
  Numbers bare;
  for (const Group& group : groups) {
    if (group.key.empty()) {
      bare.insert(bare.end(), group.numbers.begin(), group.numbers.end());
    } else if (!group.numbers.empty() && is_spelled(group.key, "mean means")) {
      named.means = group.numbers;
    } else if (!group.numbers.empty() && is_spelled(group.key, "std stds stddev deviation deviations")) {
      named.deviations = group.numbers;
    } else {
      refuse("expected numbers, or mean= and std= with numbers, found {}", quote(group.key));
    }
  }
  const bool has_keys = std::ranges::any_of(groups, [](const Group& group) { return !group.key.empty(); });
  if (has_keys && bare.empty()) return named;
  if (!has_keys && groups.size() == 2) return {groups[0].numbers, groups[1].numbers};
  if (has_keys || bare.empty() || bare.size() % 2 != 0) {
    refuse("expected a mean and a deviation, or one of each for every channel");
  }
  return groups.size() > 2 ? Statistics::of_pairs(bare) : read_bare_list(bare);
}

}  // namespace

void swap_channels(Chain& chain, Arguments& /*arguments*/) {
  const size_t axis = chain.flow.channel_axis();
  const bool has_alpha = chain.flow.sizes[axis].size == 4;
  if (!has_alpha) chain.require_channels(3);
  const Ints order = has_alpha ? Ints{2, 1, 0, 3} : Ints{2, 1, 0};
  chain.apply("Gather", {chain.add.integers(order)}, {{"axis", static_cast<int64_t>(axis)}});
}

// ITU-R 601's luma, with Pillow's weights. For bytes, every sum is exact in float32.
void grey(Chain& chain, Arguments& /*arguments*/) {
  const bool has_bytes = chain.flow.dtype == DType::UInt8;
  if (has_bytes) chain.convert(DType::Float32);
  chain.flow.require_floats();
  const size_t axis = chain.flow.channel_axis();
  chain.apply("Mul", {chain.numbers({19595 / 65536.0, 38470 / 65536.0, 7471 / 65536.0})});
  chain.apply_on_axes("ReduceSum", {static_cast<int64_t>(axis)});
  chain.flow.sizes[axis] = {1, ""};
  if (!has_bytes) return;
  chain.apply("Add", {chain.numbers({0.5})});
  chain.convert(DType::UInt8);
}

void to_float(Chain& chain, Arguments& arguments) {
  const Range range = take_range(arguments);
  if (chain.flow.dtype != DType::UInt8) {
    Flow wanted = chain.flow;
    wanted.dtype = DType::UInt8;
    refuse("expected {}, found {}", wanted, chain.flow);
  }
  chain.convert(DType::Float32);
  if (range.high - range.low != 255) chain.apply("Div", {chain.numbers({255 / (range.high - range.low)})});
  if (range.low != 0) chain.apply("Add", {chain.numbers({range.low})});
}

void to_bytes(Chain& chain, Arguments& arguments) {
  const Range range = take_range(arguments);
  chain.flow.require_floats();
  chain.convert(DType::Float32);
  if (range.low != 0) chain.apply("Sub", {chain.numbers({range.low})});
  if (range.high - range.low != 255) chain.apply("Mul", {chain.numbers({255 / (range.high - range.low)})});
  chain.apply("Clip", {chain.numbers({0}), chain.numbers({255})});
  chain.apply("Round");
  chain.convert(DType::UInt8);
}

void normalize(Chain& chain, Arguments& arguments) {
  const Statistics statistics = take_statistics(arguments);
  for (const double deviation : statistics.deviations) {
    if (deviation <= 0) refuse("a deviation must be above 0, found {}", deviation);
  }
  chain.flow.require_floats();
  chain.apply("Sub", {chain.numbers(statistics.means)});
  chain.apply("Div", {chain.numbers(statistics.deviations)});
}

}  // namespace ferrule::wrapping
