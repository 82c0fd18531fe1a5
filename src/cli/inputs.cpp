#include "cli/inputs.h"

#include <algorithm>
#include <array>
#include <map>

#include "cli/files.h"
#include "cli/filled_inputs.h"
#include "cli/npy/npy.h"
#include "cli/npz.h"
#include "cli/numbers.h"
#include "cli/pictures.h"
#include "cli/sounds.h"
#include "cli/terminal.h"
#include "ferrule/value_file.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

bool is_protobuf(const fs::path& path) {
  return lowercase_extension(path) == ".pb";
}

bool path_exists(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

// A .npy file gives one array without a name. Contents decide, as numpy.save and savez write to any open file.
std::vector<NamedValue> parse_arrays(const fs::path& path, const std::vector<std::byte>& bytes) try {
  if (starts_like_npy(bytes)) return {{"", parse_npy(bytes)}};
  if (starts_like_npz(bytes)) return parse_npz(bytes);
  if (bytes.empty()) refuse("it is empty");
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), std::min<std::size_t>(bytes.size(), 40));
  refuse("it is not a .npy, .npz, WAV, JPEG or PNG file, nor named .pb: it starts with {}", quote(start));
} catch (const ArgumentError& error) {
  refuse("cannot read {}: {}", quote(path.string()), error.what());
}

bool is_picture(const fs::path& path, const std::vector<std::byte>& bytes) {
  return starts_like_picture(bytes) || (is_named_like_picture(path) && !starts_like_npy(bytes));
}

NamedValue read_protobuf(const fs::path& path, const Type& type) try {
  return read_value(path, type);
} catch (const ModelError& error) {
  refuse("{}", error.what());  // the fault is in an input, not in the model
}

// The inputs of a folder in ONNX's test-data layout.
std::vector<fs::path> test_data_files(const fs::path& folder) {
  const fs::path first_set = folder / "test_data_set_0";
  const fs::path set = path_exists(first_set) ? first_set : folder;
  std::vector<fs::path> files;
  const auto next = [&] { return set / fmt::format("input_{}.pb", files.size()); };
  while (path_exists(next())) files.push_back(next());
  if (files.empty() && !path_exists(set / "output_0.pb")) {
    refuse("the folder {} has {}", quote(set.string()),
           pictures_in(set).empty() ? "no input_0.pb and no pictures" : "pictures, which only `ferrule run` takes");
  }
  return files;
}

// NumPy picks float64, int64 or int32 by itself, and it has no bfloat16, so those types say little of what the user
// meant. Others are left for the run to refuse: uint8 pixels or int16 samples need scaling, not just another type.
bool may_convert(DType from, DType to) {
  if (from == to || !is_real(to)) return false;
  return from == DType::Float64 || from == DType::Int64 || from == DType::Int32 ||
         (from == DType::Float32 && is_floating(to));
}

Value with_declared_type(const ValueInfo& input, const Value& value) {
  const Type type = input.type.kind() == Kind::Optional ? input.type.element() : input.type;
  if (value.kind() != Kind::Tensor || type.kind() != Kind::Tensor) return value;
  const Tensor tensor = value.tensor();
  if (!may_convert(tensor.dtype(), type.dtype())) return value;
  try {
    const Tensor converted = convert_safely(tensor, type.dtype());
    print_note(fmt::format("converted input {} from {} to {}", quote(input.name), to_string(tensor.dtype()),
                           to_string(type.dtype())));
    return converted;
  } catch (const ArgumentError& error) {
    refuse("input {}: expected {}, found {}, and {}", quote(input.name), to_string(type), to_string(tensor),
           error.what());
  }
}

List<ValueInfo> all_inputs(const ModelInfo& model) {
  std::vector<ValueInfo> inputs = model.inputs.to_vector();
  inputs.insert(inputs.end(), model.optional_inputs.begin(), model.optional_inputs.end());
  return inputs;
}

class InputGatherer {
 public:
  InputGatherer(const ModelInfo& model, const InputArguments& arguments)
      : required_(model.inputs), declared_(all_inputs(model)), shapes_(declared_, arguments) {
    for (const std::string& argument : arguments.inputs) take(argument);
    // Last, so that they go to the inputs that nothing names.
    for (const Unnamed& unnamed : unnamed_) place(unnamed);
  }

  std::vector<Input> finish(MissingInputs missing) {
    for (const auto& [name, number] : numbers_) {
      given_[name].value = filled_input(find_value(declared_, "input", name), shapes_, number);
    }
    for (const ValueInfo& input : required_) {
      if (missing == MissingInputs::MakeUp && !given_.contains(input.name) && input.type.kind() != Kind::Optional) {
        given_[input.name] = made_up_input(input, shapes_);
      }
    }
    std::vector<Input> inputs;
    for (const ValueInfo& input : declared_) {
      if (given_.contains(input.name)) inputs.push_back(given_[input.name]);
    }
    return inputs;
  }

 private:
  struct Unnamed {
    fs::path path;
    Value array;  // nothing for the other kinds, which cannot be read before their input's type is known
    std::optional<std::vector<std::byte>> picture{};
    std::optional<std::vector<std::byte>> sound{};
  };

  bool is_declared(const std::string& name) const {
    return std::ranges::find(declared_, name, &ValueInfo::name) != declared_.end();
  }

  void take(const std::string& argument) {
    // Both names and paths may hold '='.
    for (std::size_t at = argument.find('='); at != std::string::npos; at = argument.find('=', at + 1)) {
      if (is_declared(argument.substr(0, at))) return take_named(argument.substr(0, at), argument.substr(at + 1));
    }
    if (const std::size_t at = argument.find('='); at != std::string::npos && !path_exists(argument)) {
      return take_named(argument.substr(0, at), argument.substr(at + 1));
    }
    if (std::error_code absent; fs::is_directory(argument, absent)) {
      for (const fs::path& file : test_data_files(argument)) unnamed_.push_back({file, {}});
    } else if (is_protobuf(argument)) {
      unnamed_.push_back({argument, {}});
    } else {
      take_file(argument);
    }
  }

  void take_file(const fs::path& path) {
    std::vector<std::byte> bytes = read_file(path);
    if (starts_like_sound(bytes)) return unnamed_.push_back({.path = path, .sound = std::move(bytes)});
    if (is_picture(path, bytes)) return unnamed_.push_back({path, {}, std::move(bytes)});
    for (const auto& [name, array] : parse_arrays(path, bytes)) {
      // numpy.savez calls arrays without names arr_0, arr_1 and so on.
      if (!is_declared(name) && (name.empty() || name.starts_with("arr_"))) {
        unnamed_.push_back({path, array});
      } else {
        give(find_value(declared_, "input", name), array, path);
      }
    }
  }

  void take_named(const std::string& name, const std::string& source) {
    const ValueInfo input = find_value(declared_, "input", name);
    if (const auto number = parse_number(source)) {
      claim(name, "all " + source);
      numbers_[name] = *number;
    } else if (is_protobuf(source)) {
      give(input, read_protobuf(source, input.type).value, source);
    } else if (const std::vector<std::byte> bytes = read_file(source); starts_like_sound(bytes)) {
      give(input, sound_for(input, bytes, source), source);
    } else if (is_picture(source, bytes)) {
      give(input, picture_for(input, bytes, source), source);
    } else {
      const std::vector<NamedValue> arrays = parse_arrays(source, bytes);
      const auto found = arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, name, &NamedValue::name);
      if (found == arrays.end())
        refuse("{} holds {} arrays, and none is named {}", quote(source), arrays.size(), quote(name));
      give(input, found->value, source);
    }
  }

  void place(const Unnamed& unnamed) {
    const auto is_free = [&](const ValueInfo& input) { return !given_.contains(input.name); };
    const auto* next = std::ranges::find_if(declared_, is_free);
    if (next == declared_.end()) {
      refuse("no input is left for {}: the model's inputs are {}", quote(unnamed.path.string()),
             quote_names(declared_));
    }
    if (unnamed.picture) {
      const auto* taker =
          std::ranges::find_if(required_, [&](auto& input) { return is_free(input) && takes_picture(input); });
      if (taker != required_.end()) next = taker;
      return give(*next, picture_for(*next, *unnamed.picture, unnamed.path), unnamed.path);
    }
    if (unnamed.sound) return give(*next, sound_for(*next, *unnamed.sound, unnamed.path), unnamed.path);
    if (unnamed.array.kind() != Kind::None) return give(*next, unnamed.array, unnamed.path);
    // Published test data often carries names that its model no longer has.
    const NamedValue stored = read_protobuf(unnamed.path, next->type);
    give(is_declared(stored.name) ? find_value(declared_, "input", stored.name) : *next, stored.value, unnamed.path);
  }

  Input& claim(const std::string& name, const std::string& origin) {
    const auto [entry, is_new] = given_.try_emplace(name, Input{name, {}, origin});
    if (!is_new) refuse("input {} is given twice: {} and {}", quote(name), quote(entry->second.origin), quote(origin));
    return entry->second;
  }

  void give(const ValueInfo& input, const Value& value, const fs::path& path) {
    Input& given = claim(input.name, path.string());
    given.value = with_declared_type(input, value);
    shapes_.learn_from(input, value);
  }

  const List<ValueInfo> required_;
  const List<ValueInfo> declared_;
  ShapeChooser shapes_;
  std::map<std::string, Input> given_;
  std::map<std::string, Tensor> numbers_;  // filled in once the files have told their sizes
  std::vector<Unnamed> unnamed_;
};

}  // namespace

std::vector<Input> gather_inputs(const ModelInfo& model, const InputArguments& arguments, MissingInputs missing) {
  const Progress progress("Reading the inputs");
  return InputGatherer(model, arguments).finish(missing);
}

bool holds_test_data(const fs::path& folder) {
  return std::ranges::any_of(std::array{"test_data_set_0", "input_0.pb", "output_0.pb"},
                             [&](const char* name) { return path_exists(folder / name); });
}

std::vector<fs::path> test_data_sets(const fs::path& folder) {
  std::vector<fs::path> sets;
  const auto next = [&] { return folder / fmt::format("test_data_set_{}", sets.size()); };
  while (path_exists(next())) sets.push_back(next());
  return sets.empty() ? std::vector{folder} : sets;
}

NamedValues expected_outputs(const ModelInfo& model, const fs::path& set) {
  std::vector<NamedValue> outputs;
  for (const ValueInfo& output : model.outputs) {
    const NamedValue stored = read_protobuf(set / fmt::format("output_{}.pb", outputs.size()), output.type);
    const bool is_named = std::ranges::count(model.outputs, stored.name, &ValueInfo::name) > 0;
    outputs.push_back({is_named ? stored.name : output.name, stored.value});
  }
  return outputs;
}

NamedValues named_values(const std::vector<Input>& inputs) {
  std::vector<NamedValue> values;
  for (const Input& input : inputs) values.push_back({input.name, input.value});
  return values;
}

ValueInfo find_value(const List<ValueInfo>& values, std::string_view role, const std::string& name) {
  const auto* found = std::ranges::find(values, name, &ValueInfo::name);
  if (found == values.end())
    refuse("the model has no {0} named {1}; its {0}s are {2}", role, quote(name), quote_names(values));
  return *found;
}

std::string quote_names(const List<ValueInfo>& values) {
  constexpr std::size_t kMostNames = 20;
  std::string text;
  for (std::size_t i = 0; i < std::min(values.size(), kMostNames); ++i)
    text += (i > 0 ? ", " : "") + quote(values[i].name);
  if (values.size() > kMostNames) text += fmt::format(" and {} more", values.size() - kMostNames);
  return values.empty() ? "none" : text;
}

}  // namespace ferrule::cli
