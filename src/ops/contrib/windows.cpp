// Operators that look at windows of their input.
#include <cmath>

#include "base/budget.h"
#include "ops/contrib/expansion.h"
#include "ops/families.h"

namespace ferrule::contrib {
namespace {

// TensorFlow's: a box is [top, left, bottom, right], where 0 and 1 are the centres of the outermost pixels.
class CropAndResize final : public Operator {
 public:
  enum Input : size_t { kImages, kBoxes, kIndices, kSize };

  explicit CropAndResize(const Node& node)
      : is_nearest_(node.attributes.get<std::string>("mode") == "nearest"),
        outside_(node.attributes.get<float>("extrapolation_value")) {}

  void infer_types(const Inference& node) const override {
    node.check_same_dtype(DType::Int32, {kIndices, kSize});
    node.set_dtype(0, node.check_same_dtype({DType::Float32, DType::Float16}, {kImages, kBoxes}));
  }
  void infer_shapes(const Inference& node) const override {
    const Dim boxes = node.dims(kIndices, 1)[0];
    node.check_dims(kBoxes, {boxes, 4});
    node.check_dims(kSize, {2});
    const Dims size = node.elements(kSize).value_or(Dims(2));
    node.set_dims(0, {boxes, node.dims(kImages, 4)[1], size[0], size[1]});
  }

  void run(const Call& call) const override {
    const TensorView& images = call.input(kImages);
    const TensorView& crops = call.output();
    float* y = crops.data<float>();
    for (int64_t index = 0; index < crops.shape[0]; ++index) {
      const float* box = call.input(kBoxes).data<float>() + 4 * index;
      const int64_t image = checked_index(call.input(kIndices).data<std::int32_t>()[index], images.shape[0]);
      const Taps rows = taps(box[0], box[2], images.shape[2], crops.shape[2]);
      const Taps columns = taps(box[1], box[3], images.shape[3], crops.shape[3]);
      for (int64_t channel = 0; channel < crops.shape[1]; ++channel) {
        const float* plane = images.data<float>() + (image * images.shape[1] + channel) * images.extent(2, 4);
        for (const Tap& row : rows) {
          for (const Tap& column : columns)
            *y++ = row.is_inside && column.is_inside ? sample(plane, images.shape[3], row, column) : outside_;
        }
      }
    }
  }

 private:
  struct Tap {
    bool is_inside = false;
    int64_t low = 0;
    int64_t high = 0;
    float share = 0;  // of the high one
  };
  using Taps = std::vector<Tap, BudgetAllocator<Tap>>;

  Taps taps(float from, float to, int64_t size, int64_t count) const {
    const auto last = static_cast<float>(size - 1);
    Taps found(static_cast<size_t>(count));
    for (int64_t index = 0; index < count; ++index) {
      const float at =
          count > 1 ? from * last + static_cast<float>(index) * ((to - from) * last / static_cast<float>(count - 1))
                    : 0.5F * (from + to) * last;
      if (!(at >= 0 && at <= last)) continue;
      const int64_t low = std::min(static_cast<int64_t>(is_nearest_ ? std::round(at) : at), size - 1);
      const int64_t high = std::min(static_cast<int64_t>(std::ceil(at)), size - 1);
      found[static_cast<size_t>(index)] = {true, low, high, at - static_cast<float>(low)};
    }
    return found;
  }

  float sample(const float* plane, int64_t width, const Tap& row, const Tap& column) const {
    if (is_nearest_) return plane[row.low * width + column.low];
    const auto along = [&](const float* line) {
      return line[column.low] + (line[column.high] - line[column.low]) * column.share;
    };
    const float top = along(plane + row.low * width);
    return top + (along(plane + row.high * width) - top) * row.share;
  }

  bool is_nearest_;
  float outside_;
};

// PyTorch's unfold: the windows take the axis's place, and their elements make a new last axis.
void unfold(Node& node) {
  const Expansion add(node);
  const int64_t size = node.attributes.get<int64_t>("size");
  const int64_t step = node.attributes.get<int64_t>("step");
  require(size > 0 && step > 0, "size and step must be positive, found {} and {}", size, step);
  const EdgePtr x = add.input(0);
  if (!x->fact.dims) unsupported("the rank of its input must be known when the model loads");
  const auto axis = static_cast<int64_t>(checked_axis(node.attributes.get<int64_t>("dim"), x->fact.dims->size()));
  const auto range = [&](const EdgePtr& end, int64_t by) {
    return add("Range", {scalar_edge(int64_t{0}), end, scalar_edge(by)});
  };
  const EdgePtr starts = range(add("Sub", {add.as_scalar(add.size_of(x, axis)), scalar_edge(size - 1)}), step);
  const EdgePtr indices = add("Add", {add.unsqueeze(starts, {1}), range(scalar_edge(size), 1)});
  add.finish({add.move_axis(add("Gather", {x, indices}, {{"axis", axis}}), axis + 1, -1, "")});
}

// Convolves the characters of each word, and takes the greatest over its windows. 0 pads a word.
void embed_words(Node& node) {
  enum Input : size_t { kWords, kFilters, kBias, kTable };
  const Expansion add(node);
  const EdgePtr words = add.cast(add.input(kWords), DType::Int64);
  const EdgePtr characters = add.unsqueeze(add("Gather", {add.input(kTable), words}), {1});
  const EdgePtr windows = add("Tanh", {add("Conv", {characters, add.input(kFilters), add.input(kBias)})});
  const EdgePtr zero = scalar_edge(int64_t{0});
  const EdgePtr is_used = add.cast(add("Greater", {words, zero}), DType::Int64);
  const EdgePtr length = add("ReduceSum", {is_used, integers_edge({1})});
  // A word that is shorter than the filter still has one window.
  const EdgePtr last_start = add("Max", {add("Sub", {length, add.size_of(add.input(kFilters), 2)}), zero});
  const EdgePtr counts = add.unsqueeze(add("LessOrEqual", {add.positions_along(windows, 2), last_start}), {1, 3});
  const EdgePtr best = add("ReduceMax", {add("Where", {counts, windows, scalar_edge(-1.0F)}), integers_edge({2, 3})},
                           {{"keepdims", int64_t{0}}});
  const EdgePtr is_word = add("Greater", {add("Gather", {words, integers_edge({0})}, {{"axis", int64_t{1}}}), zero});
  add.finish({add("Where", {is_word, best, scalar_edge(0.0F)})});
}

}  // namespace

OperatorFamily window_operators() {
  return {
      {.name = "CropAndResize",
       .domain = kMicrosoftDomain,
       .inputs = {4},
       .shape_inputs = inputs_at(CropAndResize::kSize),
       .traits = kWidenHalves,
       .make = make<CropAndResize>,
       .attributes = {"extrapolation_value:float=0 mode:bilinear|nearest"}},
      expanded("UnfoldTensor", unfold, {}, {}, {"dim:int=-1 size:int! step:int=1"}),
      expanded("WordConvEmbedding", embed_words, {4}, {},
               {"char_embedding_size:int conv_window_size:int embedding_size:int"}),
  };
}

}  // namespace ferrule::contrib
