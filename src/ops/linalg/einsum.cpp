// Einsum. An equation that is one matrix product becomes a MatMul; the plain kernel takes the rest.
#include <array>

#include "ops/broadcast.h"
#include "ops/builder.h"
#include "ops/families.h"
#include "ops/linalg/equation.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

template <class T>
struct ByLabel {
  T& operator[](char label) { return values[static_cast<unsigned char>(label)]; }
  const T& operator[](char label) const { return values[static_cast<unsigned char>(label)]; }
  std::array<T, 128> values;
};

// An operand, or a partial result. Its tensor's own shape does not matter, as it may have more labels than a Shape
// axes.
struct Term {
  Tensor elements;
  Labels labels;
  Ints sizes;
};

class Contraction {
 public:
  explicit Contraction(Workers& workers) : workers_(workers) { sizes_.values.fill(1); }

  void note_sizes(const Labels& labels, const Shape& shape) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (shape[axis] != 1) sizes_[labels[axis]] = shape[axis];
    }
  }

  // Takes diagonals, broadcasts, orders the axes as `labels` does, and sums over those that it lacks.
  Term arrange(const Term& term, const Labels& labels) const {
    if (term.labels == labels && term.sizes == sizes_of(labels)) return term;
    const Labels walked = labels + select_labels(term.labels, labels, false);
    const bool sums = count_of(walked) > count_of(labels);
    // A long sum of floats would drift.
    const DType dtype = term.elements.dtype();
    Term result{Tensor(sums && dtype == DType::Float32 ? DType::Float64 : dtype, {count_of(labels)}), labels,
                sizes_of(labels)};
    const StridedWalk walk(sizes_of(walked), {strides_along(term, walked), strides_along(result, walked)});
    const auto add_up = [&]<class T, class Sum>(T, Sum) {
      for (int64_t row = 0; row < walk.row_count(); ++row) {
        const T* from = term.elements.data<T>() + walk.row_offset(0, row);
        Sum* to = result.elements.data<Sum>() + walk.row_offset(1, row);
        for (int64_t i = 0; i < walk.row_length(); ++i) to[i * walk.row_stride(1)] += from[i * walk.row_stride(0)];
      }
    };
    if (result.elements.dtype() == dtype) {
      dispatch(TypeList<float, double, std::uint64_t>{}, dtype, [&](auto zero) { add_up(zero, zero); });
    } else {
      add_up(0.0F, 0.0);
      result.elements = converted(result.elements, dtype);
    }
    return result;
  }

  // The product, summed over every label that is not `needed` later.
  Term multiply(const Term& a, const Term& b, const Labels& needed) const {
    const Labels shared = select_labels(a.labels, b.labels);
    const Labels batch = select_labels(shared, needed);
    const Labels depth = select_labels(shared, needed, false);
    const Labels rows = select_labels(select_labels(a.labels, shared, false), needed);
    const Labels columns = select_labels(select_labels(b.labels, shared, false), needed);
    const auto stack = [&](const Term& term, const Labels& down, const Labels& across) {
      return arrange(term, batch + down + across)
          .elements.reshaped({count_of(batch), count_of(down), count_of(across)});
    };
    const Labels labels = batch + rows + columns;
    const Tensor product = allocate_tensor(a.elements.dtype(), {count_of(batch), count_of(rows), count_of(columns)});
    matmul(stack(a, rows, depth), stack(b, depth, columns), product, workers_);
    return {product, labels, sizes_of(labels)};
  }

 private:
  Ints sizes_of(const Labels& labels) const {
    Ints sizes;
    for (const char label : labels) sizes.push_back(sizes_[label]);
    return sizes;
  }

  int64_t count_of(const Labels& labels) const { return product(to_dims(sizes_of(labels))).number(); }

  static Ints strides_along(const Term& term, const Labels& walked) {
    Ints strides(walked.size(), 0);
    int64_t stride = 1;
    for (size_t axis = term.labels.size(); axis-- > 0; stride = checked_multiply(stride, term.sizes[axis])) {
      if (term.sizes[axis] != 1) strides[walked.find(term.labels[axis])] += stride;
    }
    return strides;
  }

  ByLabel<int64_t> sizes_;
  Workers& workers_;
};

Equation equation_of(const Node& node) {
  return {node.attributes.get<std::string>("equation"), node.inputs().size()};
}

class Einsum final : public Operator {
 public:
  explicit Einsum(const Node& node) : equation_(equation_of(node)), operands_(node.inputs().size()) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(types::kNumbers)); }

  void infer_shapes(const Inference& node) const override {
    std::vector<size_t> ranks;
    for (size_t operand = 0; operand < operands_; ++operand) ranks.push_back(node.dims(operand).size());
    const Labelling labelling = equation_.label(ranks);
    ByLabel<Dim> sizes;
    sizes.values.fill(1);
    for (size_t operand = 0; operand < operands_; ++operand) {
      const Labels& labels = labelling.inputs[operand];
      const Dims& dims = node.dims(operand);
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        unify(dims[axis], dims[labels.find(labels[axis])], "the sizes along a diagonal");
        Dim& size = sizes[labels[axis]];
        require(size.is(1) || dims[axis].is(1) || maybe_equal(size, dims[axis]),
                "axis {} of input {} must have the size {}, found the shape {}", axis, operand, size, dims);
        size = broadcast({size}, {dims[axis]})[0];
      }
    }
    Dims output;
    for (const char label : labelling.output) output.push_back(sizes[label]);
    node.set_dims(0, std::move(output));
  }

  void run(const Call& call) const override {
    std::vector<size_t> ranks;
    for (size_t operand = 0; operand < operands_; ++operand) ranks.push_back(call.input(operand).rank());
    const Labelling labelling = equation_.label(ranks);
    Contraction contraction(call.workers());
    std::vector<Labels> needed_after(operands_, labelling.output);
    for (size_t operand = operands_; operand-- > 0;) {
      contraction.note_sizes(labelling.inputs[operand], call.input(operand).shape);
      if (operand > 0)
        needed_after[operand - 1] = select_labels(needed_after[operand] + labelling.inputs[operand], "", false);
    }
    // Unsigned 64-bit arithmetic has the low bits of any other integer's.
    const DType dtype = types::kFloats.contains(call.output().dtype) ? call.output().dtype : DType::UInt64;
    const auto term_of = [&](size_t operand) {
      return Term{in_dtype(call.input(operand), dtype), labelling.inputs[operand],
                  call.input(operand).shape.to_vector()};
    };
    Term result = term_of(0);
    for (size_t operand = 1; operand < operands_; ++operand) {
      result = contraction.multiply(result, term_of(operand), needed_after[operand]);
    }
    convert(contraction.arrange(result, labelling.output).elements, call.output());
  }

 private:
  Equation equation_;
  size_t operands_;
};

// Gives `edge` the axes `to`, of which those that `from` lacks have size 1.
EdgePtr rearranged(const Builder& add, EdgePtr edge, const Labels& from, const Labels& to) {
  Ints permutation;
  Ints added;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_there = has_label(from, to[axis]);
    (is_there ? permutation : added).push_back(static_cast<int64_t>(is_there ? from.find(to[axis]) : axis));
  }
  if (!std::ranges::is_sorted(permutation)) edge = add("Transpose", {edge}, {{"perm", permutation}});
  return added.empty() ? edge : add("Unsqueeze", {edge, integers_edge(added)});
}

// With one summed label, an equation needs no sizes to become a MatMul. One free label of each operand gives the rows
// and the columns, and all others broadcast:  bhwc,hkc->bhwk  is  [b, h, w, c] times [h, c, k].
void expand_einsum(Node& node) {
  if (node.inputs().size() != 2 || !node.input(1) || !types::kFloats.contains(node.input(0)->fact.dtype)) return;
  const auto& left_dims = node.input(0)->fact.dims;
  const auto& right_dims = node.input(1)->fact.dims;
  if (!left_dims || !right_dims) return;
  try {
    infer_outputs(node);
  } catch (const Error&) {
    return;  // it is reported if the node runs
  }
  const auto [inputs, output] = equation_of(node).label({left_dims->size(), right_dims->size()});
  const Labels& left = inputs[0];
  const Labels& right = inputs[1];
  const Labels depth = select_labels(left + right, output, false);
  const auto has_diagonal = [](const Labels& labels) { return select_labels(labels, labels) != labels; };
  if (depth.size() != 1 || select_labels(depth, left) != select_labels(depth, right) || has_diagonal(left) ||
      has_diagonal(right))
    return;
  // Einsum would broadcast a summed axis of size 1, and MatMul would not.
  const Dim& left_depth = (*left_dims)[left.find(depth)];
  const Dim& right_depth = (*right_dims)[right.find(depth)];
  if (!surely_equal(left_depth, right_depth)) return;
  const Labels rows = select_labels(output, right, false);
  const Labels columns = select_labels(output, left, false);
  if (rows.empty() || columns.empty()) return;

  const Labels matrix{rows.back(), columns.back()};
  const Labels batch = select_labels(output, matrix, false);
  const Builder add(node);
  const auto operand = [&](size_t index, const Labels& last_two) {
    const Labels& labels = index == 0 ? left : right;
    const Labels axes = batch + last_two;
    return rearranged(add, node.input(index), labels, axes.substr(axes.find_first_of(labels)));
  };
  const EdgePtr product = add("MatMul", {operand(0, matrix[0] + depth), operand(1, depth + matrix[1])});
  replace_edge(node.output(), rearranged(add, product, batch + matrix, output));
}

}  // namespace

OperatorFamily einsum_operators() {
  return {
      {.name = "Einsum",
       .since = 12,
       .inputs = {1, kVariadic},
       .traits = kWidenHalves,
       .make = make<Einsum>,
       .expand = expand_einsum,
       .attributes = {"equation:string!"}},
  };
}

}  // namespace ferrule
