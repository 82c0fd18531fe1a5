#include "cli/filled_inputs.h"

#include <algorithm>
#include <charconv>
#include <random>
#include <set>

#include "cli/numbers.h"
#include "cli/terminal.h"

namespace ferrule::cli {
namespace {

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// "name=1,3,224" or "name=1x3x224". No sizes at all make a scalar.
std::pair<std::string, std::vector<std::int64_t>> parse_sizes(const std::string& argument, std::string_view usage) {
  const std::size_t equals = argument.rfind('=');
  if (equals == std::string::npos) refuse("expected {}, found {}", usage, quote(argument));
  std::vector<std::int64_t> sizes;
  std::string_view rest = std::string_view(argument).substr(equals + 1);
  while (!rest.empty()) {
    const std::string_view item = rest.substr(0, rest.find_first_of(",x"));
    sizes.push_back(parse_whole<std::int64_t>(item).value_or(-1));
    if (sizes.back() < 0) refuse("expected {}, found {}", usage, quote(argument));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
  }
  return {argument.substr(0, equals), sizes};
}

Type tensor_type(const ValueInfo& input) {
  const Type type = input.type.kind() == Kind::Optional ? input.type.element() : input.type;
  if (type.kind() != Kind::Tensor) {
    refuse("input {} is {}, which must come from a .pb file", quote(input.name), to_string(input.type));
  }
  return type;
}

// Whether a dimension's name ties it to others. Some exporters write "?" for a size without a name.
bool is_named(const Dimension& dimension) {
  return dimension.size < 0 && !dimension.name.empty() && dimension.name != "?";
}

}  // namespace

std::optional<Tensor> parse_number(std::string_view text) {
  if (text == "true" || text == "false") return Tensor::scalar(text == "true");
  if (const auto integer = parse_whole<std::int64_t>(text)) return Tensor::scalar(*integer);
  if (const auto large = parse_whole<std::uint64_t>(text)) return Tensor::scalar(*large);
  if (const auto real = parse_whole<double>(text)) return Tensor::scalar(*real);
  return std::nullopt;
}

ShapeChooser::ShapeChooser(const List<ValueInfo>& declared, const InputArguments& arguments) {
  std::set<std::string> dimension_names;
  for (const ValueInfo& input : declared) {
    for (const Dimension& dimension : input.type.shape()) {
      if (is_named(dimension)) dimension_names.insert(dimension.name);
    }
  }
  for (const std::string& argument : arguments.dimensions) {
    const auto [name, sizes] = parse_sizes(argument, "--dim NAME=SIZE");
    if (sizes.size() != 1) refuse("expected --dim NAME=SIZE, found {}", quote(argument));
    if (!dimension_names.contains(name)) {
      std::string known;
      for (const std::string& other : dimension_names) known += (known.empty() ? "" : ", ") + quote(other);
      refuse("no input has a dimension named {}; {}", quote(name),
             known.empty() ? "none has a name, so use --shape" : "the names are " + known);
    }
    sizes_[name] = given_sizes_[name] = sizes.front();
  }
  for (const std::string& argument : arguments.shapes) {
    const auto [name, sizes] = parse_sizes(argument, "a shape such as --shape NAME=1,3,224,224");
    learn_sizes(find_value(declared, "input", name), shapes_[name] = Shape(sizes));
  }
}

void ShapeChooser::learn_sizes(const ValueInfo& input, const Shape& shape) {
  const List<Dimension> dimensions = input.type.shape();
  if (dimensions.size() != shape.rank()) return;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const Dimension dimension = dimensions[axis];
    if (!is_named(dimension)) continue;
    sizes_.try_emplace(dimension.name, shape[axis]);
    if (const auto given = given_sizes_.find(dimension.name);
        given != given_sizes_.end() && given->second != shape[axis]) {
      refuse("--dim sets {} to {}, but input {} has the shape {}", quote(dimension.name), given->second,
             quote(input.name), to_string(shape));
    }
  }
}

void ShapeChooser::learn_from(const ValueInfo& input, const Value& value) {
  if (value.kind() != Kind::Tensor) return;
  if (const auto given = shapes_.find(input.name); given != shapes_.end() && given->second != value.shape()) {
    refuse("--shape sets {} to {}, but its file holds {}", quote(input.name), to_string(given->second),
           to_string(value));
  }
  learn_sizes(input, value.shape());
}

Shape ShapeChooser::choose(const ValueInfo& input) const {
  if (const auto given = shapes_.find(input.name); given != shapes_.end()) return given->second;
  const Type type = tensor_type(input);
  std::vector<std::int64_t> sizes;
  bool guessed = !type.has_shape();
  for (const Dimension& dimension : type.shape()) {
    const auto known = is_named(dimension) ? sizes_.find(dimension.name) : sizes_.end();
    guessed = guessed || (dimension.size < 0 && known == sizes_.end());
    sizes.push_back(dimension.size >= 0 ? dimension.size : known != sizes_.end() ? known->second : 1);
  }
  if (guessed) {
    print_note(fmt::format("input {} is {}; taking the shape {} (see --dim and --shape)", quote(input.name),
                           to_string(type), to_string(Shape(sizes))));
  }
  return sizes;
}

Tensor filled_input(const ValueInfo& input, const ShapeChooser& shapes, const Tensor& number) {
  const DType dtype = tensor_type(input).dtype();
  if (!is_real(dtype)) refuse("input {} is {}, which must come from a file", quote(input.name), to_string(input.type));
  Tensor element;
  try {
    element = convert_safely(number, dtype);
  } catch (const ArgumentError& error) {
    refuse("input {}: {}", quote(input.name), error.what());
  }
  Tensor tensor(dtype, shapes.choose(input));
  for (std::size_t at = 0, step = element.byte_size(), end = tensor.byte_size(); at < end; at += step) {
    std::copy_n(static_cast<const char*>(element.raw_data()), step, static_cast<char*>(tensor.raw_data()) + at);
  }
  return tensor;
}

Input made_up_input(const ValueInfo& input, const ShapeChooser& shapes) {
  const DType dtype = tensor_type(input).dtype();
  if (dtype == DType::String) {
    Tensor words(dtype, shapes.choose(input));
    std::fill_n(words.data<std::string>(), words.size(), "word");
    return {input.name, words, "all 'word'", true};
  }
  if (!is_floating(dtype)) return {input.name, filled_input(input, shapes, Tensor::scalar(1)), "all 1", true};

  Tensor noise(DType::Float32, shapes.choose(input));
  std::minstd_rand generator;  // NOLINT(bugprone-random-generator-seed): timings should repeat
  std::uniform_real_distribution<float> distribution;
  std::generate_n(noise.data<float>(), noise.size(), [&] { return distribution(generator); });
  return {input.name, cast(noise, dtype), "random", true};
}

}  // namespace ferrule::cli
