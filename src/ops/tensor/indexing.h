// Where indices point. Gathering and scattering share these, and every index is checked here.
#pragma once

#include <functional>

#include "ops/operator.h"

namespace ferrule {

// Some rows of a tensor that is seen as a matrix with rows of `length` elements.
struct Slices {
  int64_t count = 0;
  int64_t length = 1;
  // Gives the rows of slices [first, last). It refers to the indices' memory.
  std::function<void(int64_t first, int64_t last, int64_t* rows)> find;

  // Calls visit(first, rows) on blocks that cover [first, last), in order.
  void for_each_block(int64_t first, int64_t last, FunctionRef<void(int64_t, std::span<const int64_t>)> visit) const;
};

// Each index replaces one coordinate of its own position.
void check_element_indices(const Dims& data, const Dims& indices, int64_t axis);
Slices find_elements(const TensorView& data, const TensorView& indices, int64_t axis);

// The last axis of the indices holds the coordinates of a slice, after `batch_rank` axes that both tensors share.
// Gives the shape of all the slices, where its rank is known.
std::optional<Dims> dims_of_slices(const Dims& data, const Dims& indices, int64_t batch_rank);
Slices find_slices(const TensorView& data, const TensorView& indices, int64_t batch_rank);

// Where gather_rows reads and writes, in rows. Each further slab lies `slab_rows` on in the data.
struct RowPlaces {
  int64_t from = 0;
  int64_t to = 0;
  int64_t slabs = 1;
  int64_t slab_rows = 0;
  int64_t output_slab_rows = 0;
};

// Copies these rows of `length` elements, one after another. They are checked already.
void gather_rows(const TensorView& data, std::span<const int64_t> rows, int64_t length, const TensorView& output,
                 RowPlaces places);
// As gather_slices of find_elements, in one pass.
void gather_elements(const TensorView& data, const TensorView& indices, int64_t axis, const TensorView& output,
                     Workers& workers);

// Copy the slices out of `data`, and into it in their order.
void gather_slices(const Slices& slices, const TensorView& data, const TensorView& output, Workers& workers);
void replace_slices(const Slices& slices, const TensorView& updates, const TensorView& data);

// Fills `output` with the positions `indices` along an axis of `data`.
void take(const TensorView& data, size_t axis, const TensorView& indices, const TensorView& output, Workers& workers);

}  // namespace ferrule
