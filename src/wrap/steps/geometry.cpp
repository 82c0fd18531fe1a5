// The steps that decide a picture's height and width. Sizes are worked out in integers, so all runtimes agree on them.
#include <algorithm>

#include "base/limits.h"
#include "wrap/steps/steps.h"

namespace ferrule::wrapping {
namespace {

int64_t side_of(double number) {
  return whole_number(number, 1, int64_t{1} << 16, "a side");
}

// A height and a width, or one number for both.
Ints sides_of(const std::vector<double>& numbers) {
  if (numbers.empty() || numbers.size() > 2) refuse("expected a height and a width, found {} numbers", numbers.size());
  Ints sides{side_of(numbers.front()), side_of(numbers.back())};
  if (sides[0] * sides[1] > limits::kImagePixels) {
    fail(ErrorCode::LimitExceeded, "{} is over the limit of {} pixels", sides, limits::kImagePixels);
  }
  return sides;
}

Ints picture_axes(const Flow& flow) {
  const auto height = static_cast<int64_t>(flow.height_axis());
  return {height, height + 1};
}

// Notes that the flow is `before` after a move, with these sides; -1 where a side depends on the picture.
void record(Chain& chain, Move::Kind kind, const Flow& before, const Ints& sides) {
  for (size_t side = 0; side < 2; ++side) chain.flow.sizes[before.height_axis() + side] = {sides[side], ""};
  chain.moves.push_back({kind, before, chain.flow});
}

// Pillow's filters, which leave out what lies beyond the edge.
Attributes take_filter(Arguments& arguments) {
  const std::string named = arguments.take_text("filter mode interpolation").value_or("");
  const auto is = [&](std::string_view spellings) {
    return arguments.take_word(spellings) || is_spelled(named, spellings);
  };
  if (is("nearest")) return {{"mode", std::string("nearest")}, {"nearest_mode", std::string("round_prefer_ceil")}};
  Attributes filter{{"mode", std::string("linear")}, {"antialias", int64_t{1}}, {"exclude_outside", int64_t{1}}};
  if (is("bicubic cubic")) {
    filter.set("mode", std::string("cubic"));
    filter.set("cubic_coeff_a", -0.5F);
  } else if (!is("bilinear linear") && !named.empty()) {
    refuse("expected the filter bilinear, bicubic or nearest, found {}", quote(named));
  }
  return filter;
}

// Bytes are resized along the width first, which would make 224 x 20000 pixels out of 2 x 20000. So a picture that is
// over 100 times as tall as it is wide loses its rows first. This gives the height after that.
std::string height_before_width(Chain& chain, const Flow& picture, int64_t wanted) {
  NodeList& add = chain.add;
  const std::string size = chain.size_of(picture);
  const std::string height = add("Gather", {size, add.integers({0})});
  const std::string width = add("Gather", {size, add.integers({1})});
  const std::string is_tall = add("Greater", {height, add("Mul", {width, add.integers({100})})});
  return add("Where", {is_tall, add("Min", {height, add.integers({wanted})}), height});
}

void scale(Chain& chain, const std::string& size, const Ints& sides, Attributes filter) {
  const Flow before = chain.flow;
  // ONNX Runtime has its filters only for batches.
  const bool is_single = before.rank() == 3;
  if (is_single) chain.apply_on_axes("Unsqueeze", {0});
  const int64_t height_axis = picture_axes(before).front() + (is_single ? 1 : 0);
  const auto resize_along = [&](const Ints& axes, const std::string& sizes) {
    filter.set("axes", axes);
    chain.apply("Resize", {"", "", sizes}, filter);
  };
  if (before.dtype == DType::UInt8 && filter.has("antialias")) {
    // Without fixed sides the proportions are kept, and no side grows while the other shrinks.
    if (sides[0] > 0) resize_along({height_axis}, height_before_width(chain, before, sides[0]));
    // Pillow rounds and clamps to bytes between the width and the height. That is enough to reorder close classes.
    for (const int64_t side : {1, 0}) {
      resize_along({height_axis + side}, chain.add("Gather", {size, chain.add.integers({side})}));
    }
  } else {
    resize_along({height_axis, height_axis + 1}, size);
  }
  if (is_single) chain.apply_on_axes("Squeeze", {0});
  record(chain, Move::Kind::Scaled, before, sides);
}

std::string reversed(NodeList& add, const std::string& size) {
  return add("Gather", {size, add.integers({1, 0})});
}

// Resizing by the shorter side keeps the proportions, so 20000 x 2 pixels would become 2,350,000 x 235. Pictures up to
// this many times as long as they are wide are resized as they are.
constexpr int64_t kUsualProportion = 64;

// Cuts from both ends of a longer picture what the crop that follows would drop anyway. The cuts are even multiples of
// the shorter side, so whole pixels of the result go, and the crop's margin rounds as it did. What stays is resized by
// a factor that differs by under 1 / (kUsualProportion * side): less than a hundredth of a pixel at the crop's edge.
void trim_ends(Chain& chain, int64_t side) {
  double crop = 1;
  for (const double number : Arguments(chain.next_crop).take_numbers()) crop = std::clamp(number, crop, 65536.0);
  const int64_t kept = kUsualProportion * ceil_divide(static_cast<int64_t>(crop), side);
  NodeList& add = chain.add;
  const Flow before = chain.flow;
  const std::string size = chain.size_of(before);
  const std::string other = reversed(add, size);
  const std::string spare =
      add("Max", {add("Sub", {add("Div", {size, other}), add.integers({kept})}), add.integers({0})});
  const std::string pairs = add("Div", {spare, add.integers({4})});
  const std::string cut = add("Mul", {pairs, add("Add", {other, other})});
  chain.apply("Slice", {cut, add("Sub", {size, cut}), add.integers(picture_axes(before))});
  record(chain, Move::Kind::Centered, before, {-1, -1});
}

// Without a crop, a run fails where a thin picture would grow to millions of pixels.
std::string unless_too_long(Chain& chain, const std::string& size, int64_t side) {
  constexpr int64_t kModestPixels = int64_t{1} << 24;
  NodeList& add = chain.add;
  const int64_t longest = std::max(kUsualProportion * side, kModestPixels / side);
  const std::string allowed = add("Max", {chain.size_of(chain.flow), add.integers({longest})});
  const std::string zeros = add("Gather", {add.integers({0}), add.cast(add("Greater", {size, allowed}), DType::Int64)});
  add.name_last("the picture is too long and thin to resize by its shorter side");
  return add("Add", {size, zeros});
}

// The longer side is rounded down, as by torchvision.
std::string size_with_shorter_side(Chain& chain, int64_t side) {
  NodeList& add = chain.add;
  const std::string size = chain.size_of(chain.flow);
  const std::string wanted = add.integers({side});
  return add("Max", {add("Div", {add("Mul", {size, wanted}), reversed(add, size)}), wanted});
}

// The largest size of the picture's proportions within `sides`. A side is rounded to the nearest, as (2ab + c) / 2c.
std::string size_within(Chain& chain, const Ints& sides) {
  NodeList& add = chain.add;
  const std::string size = chain.size_of(chain.flow);
  const std::string other = reversed(add, size);
  const std::string doubled = add("Mul", {size, add.integers({2 * sides[1], 2 * sides[0]})});
  const std::string rounded = add("Div", {add("Add", {doubled, other}), add("Add", {other, other})});
  return add("Max", {add("Min", {rounded, add.integers(sides)}), add.integers({1})});
}

// torchvision rounds half of an odd margin to the even number: up where the margin is 3, 7, 11 and so on. Dropping the
// first row or column there has that effect on a crop that rounds down.
void trim_to_round(Chain& chain, const Ints& sides) {
  NodeList& add = chain.add;
  const Flow before = chain.flow;
  const std::string size = chain.size_of(before);
  const std::string margin = add("Max", {add("Sub", {size, add.integers(sides)}), add.integers({0})});
  const std::string start = add("Div", {add("Mod", {margin, add.integers({4})}), add.integers({3})});
  chain.apply("Slice", {start, size, add.integers(picture_axes(before))});
  record(chain, Move::Kind::TrimmedInFront, before, {-1, -1});
}

}  // namespace

void decode(Chain& chain, Arguments& /*arguments*/) {
  if (!chain.add.nodes.empty()) refuse("it must be the first step: expected uint8[bytes], found {}", chain.flow);
  NodeList& add = chain.add;
  chain.source.sizes = {chain.open_size("bytes")};
  chain.require_channels(3);
  chain.apply("ImageDecoder");
  // A stream that cannot be decoded gives an empty picture, which a crop would fill with black. This Reshape fails
  // then.
  const std::string size = add("Max", {chain.size_of(chain.flow), add.integers({1})});
  chain.apply("Reshape", {add("Concat", {size, add.integers({3})}, {{"axis", int64_t{0}}})});
  add.name_last("the picture must be a whole JPEG or PNG file");
}

void resize(Chain& chain, Arguments& arguments) {
  const Attributes filter = take_filter(arguments);
  const char* const shorter_words = "shorter shorter-side short shortest resize-shorter";
  const char* const longer_words = "longer longer-side long longest resize-longer";
  std::vector<double> numbers = arguments.take_numbers();
  const auto asks_for = [&](std::string_view words) {
    const std::optional<double> side = arguments.take_number(words);
    if (side) numbers.push_back(*side);
    return arguments.take_word(words) || side || is_spelled(arguments.name(), words);
  };
  const bool by_shorter = asks_for(shorter_words);
  const bool by_longer = asks_for(longer_words);
  arguments.finish();
  if ((by_shorter || by_longer) && (by_shorter == by_longer || numbers.size() != 1)) {
    refuse("expected one number, for either the shorter or the longer side");
  }
  const Ints sides = sides_of(numbers);
  if (numbers.size() == 2) return scale(chain, chain.add.integers(sides), sides, filter);
  if (by_longer) return scale(chain, size_within(chain, sides), {-1, -1}, filter);
  const bool is_cropped = !chain.next_crop.empty();
  if (is_cropped) trim_ends(chain, sides[0]);
  const std::string size = size_with_shorter_side(chain, sides[0]);
  scale(chain, is_cropped ? size : unless_too_long(chain, size, sides[0]), {-1, -1}, filter);
}

void center_crop(Chain& chain, Arguments& arguments) {
  const Ints sides = sides_of(arguments.take_numbers());
  if (arguments.take_word("round")) trim_to_round(chain, sides);
  const Flow before = chain.flow;
  chain.apply("CenterCropPad", {chain.add.integers(sides)}, {{"axes", picture_axes(before)}});
  record(chain, Move::Kind::Centered, before, sides);
}

void letterbox(Chain& chain, Arguments& arguments) {
  const Attributes filter = take_filter(arguments);
  std::vector<double> numbers = arguments.take_numbers();
  double fill = arguments.take_number("fill pad value color colour").value_or(0);
  if (numbers.size() == 3) {
    fill = numbers.back();
    numbers.pop_back();
  }
  if (chain.flow.dtype == DType::UInt8) whole_number(fill, 0, 255, "the fill");
  const Ints sides = sides_of(numbers);
  const std::string size = size_within(chain, sides);
  scale(chain, size, {-1, -1}, filter);

  NodeList& add = chain.add;
  const Flow before = chain.flow;
  const std::string margin = add("Sub", {add.integers(sides), size});
  const std::string front = add("Div", {margin, add.integers({2})});
  const std::string pads = add("Concat", {front, add("Sub", {margin, front})}, {{"axis", int64_t{0}}});
  chain.apply("Pad", {pads, chain.numbers({fill}), add.integers(picture_axes(before))});
  // This changes nothing, but lets a runtime know the sides before it runs. A size of 0 stays as it is.
  Ints shape(before.sizes.size());
  std::ranges::copy(sides, shape.begin() + static_cast<int64_t>(before.height_axis()));
  chain.apply("Reshape", {add.integers(shape)});
  record(chain, Move::Kind::Centered, before, sides);
}

}  // namespace ferrule::wrapping
