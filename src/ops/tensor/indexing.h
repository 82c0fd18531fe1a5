// Where indices point. Gathering and scattering share these, and every index is checked here.
#pragma once

#include "ops/operator.h"

namespace ferrule {

// Some rows of a tensor that is seen as a matrix with rows of `length` elements.
struct Slices {
  Tensor positions;  // int64
  int64_t length = 1;
};

// The indices, as int64 and counted from the front.
Tensor checked_indices(const TensorView& indices, int64_t size);

// Each index replaces one coordinate of its own position.
void check_element_indices(const Dims& data, const Dims& indices, int64_t axis);
Slices find_elements(const TensorView& data, const TensorView& indices, int64_t axis);

// The last axis of the indices holds the coordinates of a slice, after `batch_rank` axes that both tensors share.
// Gives the shape of all the slices, where its rank is known.
std::optional<Dims> dims_of_slices(const Dims& data, const Dims& indices, int64_t batch_rank);
Slices find_slices(const TensorView& data, const TensorView& indices, int64_t batch_rank);

// Fills `output` with the positions `indices`, which are int64 and checked already, along an axis of `data`.
void take(const TensorView& data, size_t axis, const TensorView& indices, const TensorView& output, Workers& workers);

}  // namespace ferrule
