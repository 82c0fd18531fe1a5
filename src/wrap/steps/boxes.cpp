// From a detector's candidates to the boxes that non-maximum suppression keeps, in the picture that was given.
#include <utility>

#include "wrap/steps/steps.h"

namespace ferrule::wrapping {
namespace {

struct Settings {
  float least_score;
  float most_overlap;
  int64_t most_boxes;
  std::string format;
  bool has_objectness;
  bool is_normalized;
  bool ignores_classes;
  std::optional<bool> is_in_rows;
  std::optional<std::string> scores_output;
};

Settings take_settings(Arguments& arguments) {
  const std::vector<double> bare = arguments.take_numbers();
  if (bare.size() > 3) refuse("expected at most a score, an overlap and a count, found {} numbers", bare.size());
  const auto number = [&](size_t position, std::string_view keys, double fallback) {
    return arguments.take_number(keys).value_or(position < bare.size() ? bare[position] : fallback);
  };
  Settings settings{
      .least_score = static_cast<float>(number(0, "score conf confidence score-threshold", 0.25)),
      .most_overlap = static_cast<float>(number(1, "iou overlap iou-threshold", 0.45)),
      .most_boxes = whole_number(number(2, "max most max-boxes", 100), 1, INT32_MAX, "max"),
      .format = arguments.take_text("format").value_or("cxcywh"),
      .has_objectness = arguments.take_word("objectness"),
      .is_normalized = arguments.take_word("normalized normalised"),
      .ignores_classes = arguments.take_word("agnostic"),
      .scores_output = arguments.take_text("scores"),
  };
  for (const char* format : {"cxcywh", "xywh", "xyxy", "yxyx"}) {
    if (arguments.take_word(format)) settings.format = format;
  }
  if (arguments.take_word("rows")) settings.is_in_rows = true;
  if (arguments.take_word("columns")) settings.is_in_rows = false;
  if (settings.most_overlap < 0 || settings.most_overlap > 1) {
    refuse("iou must lie from 0 to 1, found {}", settings.most_overlap);
  }
  return settings;
}

// Removes the batch's axis, and leaves `rank` axes of float32.
void drop_batch(Chain& chain, int64_t rank) {
  Flow& flow = chain.flow;
  flow.require_floats();
  chain.convert(DType::Float32);
  if (flow.has_rank && flow.rank() == rank) return;
  if (flow.rank() != rank + 1 || flow.sizes.front().size > 1) {
    refuse("expected one picture's candidates, as in [1, candidates, values], found {}", flow);
  }
  chain.apply_on_axes("Squeeze", {0});
  flow.sizes.erase(flow.sizes.begin());
}

// Whether a matrix has a row for each candidate, rather than a column. There are usually far more of them than values.
bool has_candidates_in_rows(const Flow& matrix, int64_t least_values) {
  const int64_t rows = matrix.sizes[0].size;
  const int64_t columns = matrix.sizes[1].size;
  if (rows < 0 && columns < 0) refuse("say which axis of {} has the candidates, with rows or columns", matrix);
  if (rows < 0 || columns < 0) return rows < 0;
  return rows < least_values || (columns >= least_values && rows >= columns);
}

// A row for each candidate.
struct Candidates {
  std::string boxes;
  std::string scores;
  int64_t class_count;  // -1 if unknown
  Flow origin;          // of the scores
};

// One output holds each candidate's box, maybe its objectness, and its scores.
Candidates split_candidates(Chain& chain, const Settings& settings) {
  NodeList& add = chain.add;
  const Flow origin = chain.flow;
  const int64_t first_score = settings.has_objectness ? 5 : 4;
  drop_batch(chain, 2);
  if (!(settings.is_in_rows ? *settings.is_in_rows : has_candidates_in_rows(chain.flow, first_score + 1))) {
    chain.move_axis(0, 1);
  }
  const int64_t values = chain.flow.sizes[1].size;
  if (values >= 0 && values <= first_score) {
    refuse("expected [1, candidates, {} + classes], found {}; if the scores are another output, add scores=NAME",
           first_score, origin);
  }
  const auto columns = [&](int64_t first, int64_t last) {
    return add("Slice", {chain.flow.name, add.integers({first}), add.integers({last}), add.integers({1})});
  };
  const std::string scores = columns(first_score, INT64_MAX);
  return {columns(0, 4), settings.has_objectness ? add("Mul", {scores, columns(4, 5)}) : scores,
          values < 0 ? -1 : values - first_score, origin};
}

// The boxes are one output, and the scores another.
Candidates join_candidates(Chain& chain, const Settings& settings) {
  if (settings.has_objectness) refuse("objectness does not go with scores=NAME");
  const Flow given_boxes = chain.flow;
  const Flow origin = chain.take_output(*settings.scores_output);
  const auto refuse_shapes = [&] {
    refuse("expected [1, candidates, 4] and [1, candidates, classes], found {} and {}", given_boxes, origin);
  };
  Flow& flow = chain.flow;
  drop_batch(chain, 2);
  if (flow.sizes[1].size != 4 && flow.sizes[0].size == 4) chain.move_axis(0, 1);
  if (flow.sizes[1].size >= 0 && flow.sizes[1].size != 4) refuse_shapes();
  const Flow boxes = std::exchange(flow, origin);
  if (origin.rank() < given_boxes.rank()) {
    Arguments last_axis("unsqueeze=-1");
    unsqueeze(chain, last_axis);
  }
  drop_batch(chain, 2);
  const auto is_count = [&](size_t axis) { return flow.sizes[axis].size == boxes.sizes[0].size; };
  if (!settings.is_in_rows.value_or(is_count(0) || !is_count(1))) chain.move_axis(0, 1);
  if (!is_count(0) && flow.sizes[0].size >= 0 && boxes.sizes[0].size >= 0) refuse_shapes();
  return {boxes.name, flow.name, flow.sizes[1].size, origin};
}

// Every format is a linear function of the corners: boxes times this matrix is x1, y1, x2, y2.
Tensor to_corners(const std::string& format) {
  const auto matrix = [](std::initializer_list<float> rows) { return Tensor::from<float>({4, 4}, rows); };
  if (format == "cxcywh") return matrix({1, 0, 1, 0, 0, 1, 0, 1, -0.5, 0, 0.5, 0, 0, -0.5, 0, 0.5});
  if (format == "xywh") return matrix({1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1});
  if (format == "xyxy") return matrix({1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
  if (format == "yxyx") return matrix({0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0});
  refuse("expected the format cxcywh, xywh, xyxy or yxyx, found {}", quote(format));
}

// A height and a width as floats, in the order of a box's corners.
std::string as_corners(NodeList& add, const std::string& size) {
  return add("Gather", {add.cast(size, DType::Float32), add.integers({1, 0, 1, 0})});
}

std::string move_back(Chain& chain, std::string boxes, bool is_normalized) {
  NodeList& add = chain.add;
  if (chain.moves.empty()) {
    if (is_normalized) refuse("normalized needs the step that gives the picture its size, in the same call");
    return boxes;
  }
  if (is_normalized) boxes = add("Mul", {boxes, as_corners(add, chain.size_of(chain.moves.back().after))});
  for (auto move = chain.moves.rbegin(); move != chain.moves.rend(); ++move) {
    const std::string before = chain.size_of(move->before);
    const std::string after = chain.size_of(move->after);
    if (move->kind == Move::Kind::Scaled) {
      boxes = add("Mul", {boxes, add("Div", {as_corners(add, before), as_corners(add, after)})});
      continue;
    }
    // Division rounds towards zero, as the crop's margin and the padding do.
    std::string shift = add("Sub", {before, after});
    if (move->kind == Move::Kind::Centered) shift = add("Div", {shift, add.integers({2})});
    boxes = add("Add", {boxes, as_corners(add, shift)});
  }
  return add("Min", {add("Relu", {boxes}), as_corners(add, chain.size_of(chain.moves.front().before))});
}

// The rows of the boxes that stay, the best first. `classes` and `scores` have an element for each row.
std::string suppress(NodeList& add, const std::string& boxes, const std::string& scores, const std::string& classes,
                     const std::string& class_count, const Settings& settings) {
  const auto number = [&](auto value) { return add.constant(Tensor::scalar(value)); };
  const auto with_axis = [&](const std::string& value, int64_t axis) {
    return add("Unsqueeze", {value, add.integers({axis})});
  };
  std::string by_class = with_axis(scores, 0);
  if (!settings.ignores_classes) {
    const std::string each = with_axis(add("Range", {number(int64_t{0}), class_count, number(int64_t{1})}), 1);
    by_class = add("Where", {add("Equal", {each, classes}), by_class, number(std::numeric_limits<float>::lowest())});
  }
  const std::string most = add.integers({settings.most_boxes});
  const std::string selected = add("NonMaxSuppression", {with_axis(boxes, 0), with_axis(by_class, 0), most,
                                                         number(settings.most_overlap), number(settings.least_score)});
  const std::string rows = add("Gather", {selected, number(int64_t{2})}, {{"axis", int64_t{1}}});
  const Strings ranked{add.fresh_name("ranked"), add.fresh_name("order")};
  add.node("TopK", {add("Gather", {scores, rows}), add("Min", {add("Shape", {rows}), most})}, ranked);
  return add("Gather", {rows, ranked[1]});
}

}  // namespace

void select_boxes(Chain& chain, Arguments& arguments) {
  const Settings settings = take_settings(arguments);
  const Candidates all = settings.scores_output ? join_candidates(chain, settings) : split_candidates(chain, settings);
  NodeList& add = chain.add;
  const auto pick = [&](const std::string& values, const std::string& rows) { return add("Gather", {values, rows}); };

  // Few candidates pass the threshold, so the rest of the work is small.
  const std::string best = add("ReduceMax", {all.scores, add.integers({1})}, {{"keepdims", int64_t{0}}});
  const std::string passes = add("Greater", {best, add.constant(Tensor::scalar(settings.least_score))});
  const std::string passed = add("Squeeze", {add("NonZero", {passes}), add.integers({0})});
  const std::string scores = pick(best, passed);
  const std::string classes =
      add("ArgMax", {pick(all.scores, passed)}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
  const std::string boxes = add("MatMul", {pick(all.boxes, passed), add.constant(to_corners(settings.format))});
  const std::string class_count = pick(add("Shape", {all.scores}), add.constant(Tensor::scalar<int64_t>(1)));
  const std::string kept = suppress(add, boxes, scores, classes, class_count, settings);

  const Dimension count = chain.open_size("detections");
  const auto result = [&](const std::string& name, DType dtype, const Sizes& sizes, const std::string& role) {
    return Flow{.name = name, .dtype = dtype, .sizes = sizes, .role = role};
  };
  chain.flow =
      result(move_back(chain, pick(boxes, kept), settings.is_normalized), DType::Float32, {count, {4, ""}}, "boxes");
  const Flow indices = result(pick(classes, kept), DType::Int64, {count}, "classes");
  chain.other_results = {result(pick(scores, kept), DType::Float32, {count}, "scores"), indices};
  add_labels(chain, arguments, indices, all.origin, all.class_count);
}

}  // namespace ferrule::wrapping
