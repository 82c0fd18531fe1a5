// The input of an integer product as its kernels want it: unsigned bytes, with the channels last.
#pragma once

#include "cpu/steps/geometry.h"
#include "kernels/bytes.h"

namespace ferrule::cpu {

struct InputForm {
  DType dtype = DType::UInt8;  // bytes or float32
  bool has_channels_first = false;
};

// The geometry of a convolution in either layout.
Geometry geometry_of(const Window& window, const Shape& input, bool has_channels_first, const Ints& kernel);
// That of a matrix product, which slides a window of one pixel over an image of one row.
Geometry geometry_of_rows(int64_t rows, int64_t depth);

// Transposes each of some dense matrices.
void transpose_images(const kernels::ByteKernels& kernels, const std::uint8_t* from, int64_t images, int64_t rows,
                      int64_t columns, std::uint8_t* to, Workers& workers);

class ByteImage {
 public:
  struct Needs {
    bool padding;  // the image must hold its own
    bool slack;    // a few bytes past its end are read
  };

  ByteImage(const Machine& machine, const Geometry& geometry, InputForm form, Needs needs, ScratchLayout scratch);

  // That of the image which `read` gives. Padding that it does not hold is of a moderate size.
  const Geometry& geometry() const { return geometry_; }
  // It is the input itself where that will do.
  const std::uint8_t* read(const void* input, kernels::ByteScale scale, Workers& workers, std::byte* scratch) const;

 private:
  void pad(const std::uint8_t* from, std::uint8_t padding, std::uint8_t* to, Workers& workers) const;

  const kernels::ByteKernels& kernels_;
  Geometry source_;
  Geometry geometry_;
  bool is_float_;
  int64_t pixels_;  // of one image
  int64_t size_;
  // The result of each pass that is needed.
  std::optional<ScratchPart<std::uint8_t>> converted_;
  std::optional<ScratchPart<std::uint8_t>> transposed_;
  std::optional<ScratchPart<std::uint8_t>> padded_;
};

}  // namespace ferrule::cpu
