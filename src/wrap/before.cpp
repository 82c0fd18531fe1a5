#include "wrap/before.h"

#include <algorithm>

#include "wrap/steps/steps.h"

namespace ferrule::wrapping {
namespace {

bool has_step(const std::vector<Step>& steps, std::string_view name) {
  return std::ranges::any_of(steps, [&](const Step& step) { return step.name() == name; });
}

// Steps that change a picture's size take one picture. Others take whatever rank leads to the model's.
Flow open_source(Chain& chain, const std::vector<Step>& steps, const Flow& wanted) {
  const bool is_picture =
      !wanted.has_rank || std::ranges::any_of(steps, [](auto& step) { return step.kind->needs_picture; });
  const bool moves_channels = has_step(steps, "channels-first");
  int64_t rank = wanted.rank();
  for (const Step& step : steps) {
    if (step.name() == "unsqueeze") rank -= count_axes(Arguments(step.text));
    if (step.name() == "squeeze") rank += count_axes(Arguments(step.text));
  }
  rank = is_picture ? 3 : std::clamp<int64_t>(rank, moves_channels ? 3 : 0, Shape::kMaxRank);

  Flow source{wanted.name, has_step(steps, "to-float") || has_step(steps, "decode") ? DType::UInt8 : wanted.dtype};
  const bool keeps_planes = !is_picture && !moves_channels && wanted.layout == Layout::ChannelsFirst;
  source.layout = rank < 3 ? Layout::Unknown : keeps_planes ? Layout::ChannelsFirst : Layout::ChannelsLast;
  Strings names = source.layout == Layout::ChannelsLast    ? Strings{"height", "width", "channels"}
                  : source.layout == Layout::ChannelsFirst ? Strings{"channels", "height", "width"}
                                                           : Strings();
  names.insert(names.begin(), static_cast<size_t>(rank) - names.size(), names.empty() ? "size" : "batch");
  for (const std::string& name : names) source.sizes.push_back(chain.open_size(name));
  return source;
}

// Open sizes would take any value, so that a picture's channels could pass for the model's height or width.
bool has_channels_elsewhere(const Flow& given, const Flow& wanted) {
  if (given.layout == Layout::Unknown || given.layout == wanted.layout) return false;
  constexpr int64_t kMostChannels = 16;
  const int64_t here = wanted.sizes[given.channel_axis()].size;
  const int64_t there = wanted.sizes[wanted.channel_axis()].size;
  return (here < 0 || here > kMostChannels) && (there == 1 || there == 3);
}

bool fits(const Chain& chain, const Flow& wanted) {
  const Flow& given = chain.flow;
  if (given.dtype != wanted.dtype) return false;
  if (!wanted.has_rank) return true;
  const auto may_equal = [&](const Dimension& a, const Dimension& b) {
    return b.size < 0 || a.size == b.size || chain.is_open(a);
  };
  return std::ranges::equal(given.sizes, wanted.sizes, may_equal) && !has_channels_elsewhere(given, wanted);
}

std::string_view advice(const Flow& given, const Flow& wanted) {
  if (given.dtype == DType::UInt8 && types::kFloats.contains(wanted.dtype)) return "; add to-float";
  if (given.dtype != wanted.dtype) return "";
  if (given.layout == Layout::ChannelsLast && wanted.layout == Layout::ChannelsFirst) return "; add channels-first";
  if (given.rank() + 1 == wanted.rank()) return "; add unsqueeze=0";
  const bool has_open_side = std::ranges::find(given.sizes, Dimension()) != given.sizes.end();
  return has_open_side ? "; add center-crop or letterbox" : "";
}

[[noreturn]] void refuse_misfit(Chain& chain, const Flow& wanted) {
  Flow& given = chain.flow;
  if (given.layout != Layout::Unknown && chain.is_open(given.sizes[given.channel_axis()])) {
    const bool is_grey = wanted.layout != Layout::Unknown && wanted.sizes[wanted.channel_axis()].size == 1;
    chain.require_channels(is_grey ? 1 : 3);
  }
  refuse("the steps give {}, but the input {} is {}{}", given, quote(wanted.name), wanted, advice(given, wanted));
}

}  // namespace

void append_before(Chain& chain, const std::vector<Step>& steps, const Flow& wanted) {
  chain.flow = chain.source = open_source(chain, steps, wanted);
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    const auto next = std::find_if(step + 1, steps.end(), [](const Step& later) { return later.kind->needs_picture; });
    chain.next_crop = next != steps.end() && next->name() == "center-crop" ? next->text : "";
    step->append_to(chain);
  }
  if (chain.flow.dtype == DType::Float32 && types::kFloats.contains(wanted.dtype)) chain.convert(wanted.dtype);
  if (!fits(chain, wanted)) refuse_misfit(chain, wanted);
  Ints fixed(wanted.sizes.size(), 1);
  for (size_t axis = 0; axis < wanted.sizes.size(); ++axis) {
    if (!chain.is_open(chain.flow.sizes[axis]) || wanted.sizes[axis] == Dimension()) continue;
    chain.settle(axis, wanted.sizes[axis]);
    fixed[axis] = std::max<int64_t>(wanted.sizes[axis].size, 1);
  }
  // The input's type cannot say what size a file's picture must have, but broadcasting fails on another.
  if (has_step(steps, "decode") && std::ranges::any_of(fixed, [](int64_t size) { return size > 1; })) {
    chain.apply("Expand", {chain.add.integers(fixed)});
    chain.add.name_last("the picture must have the size that the model takes");
  }
}

}  // namespace ferrule::wrapping
