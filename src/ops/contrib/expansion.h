// What ONNX Runtime's own operators share. Most are replaced by standard ones, so that they run on the tuned kernels.
#pragma once

#include <initializer_list>

#include "ops/builder.h"

namespace ferrule::contrib {

// Builds the nodes that replace one. Types, ranks and sizes may all be unknown at this point.
class Expansion : public Builder {
 public:
  explicit Expansion(Node& replaced) : Builder(replaced), node_(&replaced) {}

  // Null where it is omitted.
  EdgePtr input(size_t index) const { return node_->input(index); }
  // For an input that must be present although an earlier one may be omitted.
  EdgePtr required(size_t index) const;
  // Refuses the node if it has that input, or if that attribute is not 0.
  void refuse_input(size_t index, std::string_view name) const;
  void refuse_flag(std::string_view name) const;

  // Whether anything uses that output.
  bool wants(size_t output) const;
  // Gives the node's outputs, and ends the expansion. One that is not wanted may be null.
  void finish(const std::vector<EdgePtr>& outputs) const;

  // Those of the node's attributes that it has.
  Attributes attributes(std::initializer_list<std::string_view> names) const;

  // An If, for a choice that shapes decide where they are not known at load. It is made when a run is prepared, and
  // costs nothing after that. `build` makes a branch's results with the Expansion that it is given.
  std::vector<EdgePtr> branch(const EdgePtr& condition,
                              FunctionRef<std::vector<EdgePtr>(const Expansion&, bool)> build) const;
  // A scalar that says whether `x` has that rank.
  EdgePtr has_rank(const EdgePtr& x, int64_t rank) const;

  // a + b, where either may be null.
  EdgePtr sum(const EdgePtr& a, const EdgePtr& b) const;
  EdgePtr scaled(const EdgePtr& x, float factor) const;
  EdgePtr cast(const EdgePtr& x, DType dtype) const;
  // `x` in the type of `model`.
  EdgePtr cast_like(const EdgePtr& x, const EdgePtr& model) const;
  EdgePtr reshape(const EdgePtr& x, const Ints& sizes) const;
  EdgePtr unsqueeze(const EdgePtr& x, const Ints& axes) const;
  // A tensor of one element as a scalar. Null stays null.
  EdgePtr as_scalar(const EdgePtr& x) const;
  // The size of one axis, as a list of one.
  EdgePtr size_of(const EdgePtr& x, int64_t axis) const;
  // 0, 1, ... up to the size of one axis.
  EdgePtr positions_along(const EdgePtr& x, int64_t axis) const;
  // Where the rank is unknown, `equation` says the same to Einsum.
  EdgePtr move_axis(const EdgePtr& x, int64_t from, int64_t to, std::string_view equation) const;

  // From [batch, sequence, heads * size] to [batch, heads, sequence, size], and back.
  EdgePtr split_heads(const EdgePtr& x, int64_t heads) const;
  EdgePtr merge_heads(const EdgePtr& x) const;

  // With one scale for the whole tensor. The zero point may be null.
  EdgePtr dequantize(const EdgePtr& x, const EdgePtr& scale, const EdgePtr& zero_point) const;
  // The integer product of `a` and `b` as floats, times `scale`. Zero points and the bias may be null.
  EdgePtr integer_product(const EdgePtr& a, const EdgePtr& b, const EdgePtr& a_zero, const EdgePtr& b_zero,
                          const EdgePtr& scale, const EdgePtr& bias) const;

 private:
  Expansion(Node& replaced, Graph& branch) : Builder(branch.result()), node_(&replaced) {}

  Node* node_;
};

// A line of the table for an operator of the domain com.microsoft.
OperatorSpec expanded(const char* name, void (*expand)(Node&), Arity inputs = {}, Arity outputs = {},
                      AttributeSpecs attributes = {});

}  // namespace ferrule::contrib
