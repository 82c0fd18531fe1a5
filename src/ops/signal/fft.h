// The discrete Fourier transform, in O(n log n) for every length.
#pragma once

#include <memory>
#include <vector>

#include "ops/nn/scratch.h"

namespace ferrule {

// Unlike std::complex, its product has no slow path for infinities, and the header is cheap.
struct Complex {
  double real;
  double imaginary;

  Complex conjugate() const { return {real, -imaginary}; }
  friend Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
  friend Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
  friend Complex operator*(Complex a, double b) { return {a.real * b, a.imaginary * b}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
  }
};

class ComplexScratch {
 public:
  ComplexScratch(int64_t rows, int64_t length) : parts_(rows, checked_multiply(length, 2)) {}
  Complex* row(int64_t index = 0) const { return reinterpret_cast<Complex*>(parts_.row(index)); }

 private:
  Scratch<double> parts_;
};

// A plan for the forward transform of one positive length. Several threads may use it at once.
class Fft {
 public:
  explicit Fft(int64_t length);

  // The room that `transform` needs at `values`.
  int64_t room() const { return 2 * (padded_ ? padded_->length_ : length_); }
  void transform(Complex* values) const;

 private:
  void transform_by_radices(Complex* values) const;
  void transform_by_convolution(Complex* values) const;

  int64_t length_;
  std::vector<int64_t> radices_;
  // The powers of the root of unity; or, for a length with a large prime factor, Bluestein's chirp.
  ComplexScratch factors_;
  std::unique_ptr<Fft> padded_;
  ComplexScratch chirp_spectrum_{0, 0};
};

}  // namespace ferrule
