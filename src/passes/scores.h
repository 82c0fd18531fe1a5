// What an exporter does to attention's scores between their product and the Softmax, brought to one form:
// Where(keep, product * scale, 0) + mask.
#pragma once

#include <vector>

#include "passes/edit.h"

namespace ferrule::passes {

// A Mul or a Div by a constant number.
struct Scaling {
  EdgePtr input;
  double factor = 1;
};
std::optional<Scaling> scaling_of(const EdgePtr& edge);

class Scores {
 public:
  // Nothing unless a short chain of scales, masks and Reshapes leads from a MatMul of `graph` to `scores`.
  static std::optional<Scores> trace(const EdgePtr& scores, const Graph& graph);

  Node& product() const { return *product_; }
  // All of them, the product included.
  std::vector<Node*> nodes() const;
  double scale() const;

  // Whether one mask can stand for the chain's. With `batch`, it is for a product whose one batch axis is split into
  // those sizes.
  bool has_one_mask(const std::optional<Dims>& batch) const;
  // Each is null where the chain needs none.
  struct Masks {
    EdgePtr mask;
    EdgePtr keep;
  };
  Masks add_masks(const Builder& add, bool splits_batch) const;

 private:
  struct Step {
    Node* node;
    size_t input;  // the one that carries the scores

    // For an Add or a Where.
    const Dims& mask_dims() const;
  };

  bool search(const EdgePtr& edge, const Graph& graph);
  bool fits_split(const Dims& batch) const;
  bool fits_unsplit() const;

  Node* product_ = nullptr;
  std::vector<Step> steps_;  // from the product on
};

}  // namespace ferrule::passes
