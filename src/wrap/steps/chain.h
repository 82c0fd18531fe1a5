// What steps work on: a value with its type, and the nodes that have led to it.
#pragma once

#include <functional>
#include <set>

#include "wrap/file/graphs.h"
#include "wrap/steps/arguments.h"

namespace ferrule::wrapping {

// The last three axes of a picture.
enum class Layout { Unknown, ChannelsLast, ChannelsFirst };

using Sizes = std::vector<Dimension>;

// As far as sizes tell: a picture has 1, 3 or 4 channels. Where they do not, a batch is channels-first, as in ONNX.
Layout likely_layout(const Sizes& sizes);

struct Flow {
  std::string name;
  DType dtype = DType::Undefined;
  Sizes sizes{};
  bool has_rank = true;
  Layout layout = Layout::Unknown;
  std::string role{};  // where a step gives several results, the output's name

  static Flow of(const std::string& name, const Type& type);
  Type type() const;
  int64_t rank() const { return std::ssize(sizes); }

  // Each refuses a value that does not have it. Values of one or two axes have their channels last.
  size_t axis(int64_t index) const;
  size_t channel_axis() const;
  size_t height_axis() const;  // the width's is the next
  void require_floats() const;
};

// "float32[3, 224, 224]"
std::string to_string(const Flow& flow);

// How a step moved the picture's points, so that boxes can be moved back.
struct Move {
  enum class Kind { Scaled, Centered, TrimmedInFront };
  Kind kind;
  Flow before;
  Flow after;
};

class Chain {
 public:
  Chain(Names& names, int64_t standard_opset) : add(names), opset(standard_opset) {}

  NodeList add;
  const int64_t opset;
  Flow flow;
  std::vector<Flow> other_results;  // after a step that gives several
  std::vector<Move> moves;
  // The next step that decides a picture's size, where that is center-crop; else empty.
  std::string next_crop;
  // Takes another of the model's outputs.
  std::function<Flow(const std::string& name)> take_output;

  // The new input. Its sizes start out open, under names of their own, until a step or the model settles them.
  Flow source;
  Dimension open_size(const std::string& wanted);
  bool is_open(const Dimension& size) const { return open_names_.contains(size.name); }
  void settle(size_t axis, const Dimension& size);  // an axis of the flow
  void reserve_size_name(const std::string& name) { reserved_names_.insert(name); }

  // Appends a node whose first input is the flow, and whose output then is.
  void apply(const std::string& op_type, Strings other_inputs = {}, const Attributes& attributes = {});
  // The same for an operator whose axes became an input in opset 13.
  void apply_on_axes(const std::string& op_type, const Ints& axes);
  void convert(DType dtype);
  // Moves the axis at `from` to `to`.
  void move_axis(size_t from, size_t to);
  void require_channels(int64_t count);

  // A constant of the flow's type: a scalar for one number, or else one for each channel.
  std::string numbers(const std::vector<double>& values);
  // The height and the width, as int64[2].
  std::string size_of(const Flow& picture);

 private:
  std::set<std::string> open_names_;
  std::set<std::string> reserved_names_;
};

}  // namespace ferrule::wrapping
