#include "ops/signal/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace ferrule {
namespace {

// A pass of radix p takes p products an element. Above this, the convolution's two longer transforms take fewer.
constexpr int64_t kLargestRadix = 31;

// exp(-2 pi i * numerator / denominator), exact on the axes.
Complex turn(int64_t numerator, int64_t denominator) {
  constexpr Complex kQuarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * numerator % denominator) / static_cast<double>(denominator);
  return kQuarters[4 * numerator / denominator] * Complex{std::cos(angle), -std::sin(angle)};
}

// A pass of radix 4 needs only sums, and a twiddle for three of its four results.
void pass_of_four(const Complex* from, int64_t gap, int64_t stride, const Complex* roots, Complex* to) {
  for (int64_t start = 0; start < gap; start += stride) {
    const Complex twiddles[] = {roots[start], roots[2 * start], roots[3 * start]};
    Complex* out = to + 4 * start;
    for (const Complex* in = from + start; in < from + start + stride; ++in, ++out) {
      const Complex even_sum = in[0] + in[2 * gap];
      const Complex even_difference = in[0] - in[2 * gap];
      const Complex odd_sum = in[gap] + in[3 * gap];
      const Complex odd_difference = in[gap] - in[3 * gap];
      const Complex turned{odd_difference.imaginary, -odd_difference.real};
      out[0] = even_sum + odd_sum;
      out[stride] = (even_difference + turned) * twiddles[0];
      out[2 * stride] = (even_sum - odd_sum) * twiddles[1];
      out[3 * stride] = (even_difference - turned) * twiddles[2];
    }
  }
}

}  // namespace

Fft::Fft(int64_t length) : length_(length), factors_(1, length) {
  int64_t rest = length;
  for (; rest % 4 == 0; rest /= 4) radices_.push_back(4);
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    for (; rest % radix == 0; rest /= radix) radices_.push_back(radix);
  }
  Complex* factors = factors_.row();
  if (rest == 1) {
    for (int64_t k = 0; k < length; ++k) factors[k] = turn(k, length);
    return;
  }
  // As nk = (n^2 + k^2 - (k - n)^2) / 2, the transform is a convolution with a chirp, which may have any longer period.
  const auto period = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * length - 1)));
  padded_ = std::make_unique<Fft>(period);
  chirp_spectrum_ = {1, padded_->room()};
  Complex* spectrum = chirp_spectrum_.row();
  std::fill_n(spectrum, period, Complex{});
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    factors[k] = turn(square, 2 * length);
    spectrum[k] = spectrum[(period - k) % period] = factors[k].conjugate() * (1 / static_cast<double>(period));
  }
  padded_->transform(spectrum);
}

void Fft::transform(Complex* values) const {
  padded_ ? transform_by_convolution(values) : transform_by_radices(values);
}

// Stockham's order: each pass writes to the other half of the room, and no bits need reversing.
void Fft::transform_by_radices(Complex* values) const {
  const Complex* roots = factors_.row();
  Complex* from = values;
  Complex* to = values + length_;
  int64_t stride = 1;
  for (const int64_t radix : radices_) {
    const int64_t gap = length_ / radix;
    Complex* out = to;
    if (radix == 4) pass_of_four(from, gap, stride, roots, to);
    for (int64_t start = 0; radix != 4 && start < gap; start += stride) {
      for (int64_t k = 0; k < radix; ++k) {
        const Complex twiddle = roots[start * k];
        for (const Complex* in = from + start; in < from + start + stride; ++in) {
          Complex sum = in[0];
          if (radix == 2) {
            sum = k == 0 ? sum + in[gap] : sum - in[gap];
          } else {
            for (int64_t term = 1, power = k; term < radix; ++term, power += power + k < radix ? k : k - radix) {
              sum = sum + in[term * gap] * roots[power * gap];
            }
          }
          *out++ = sum * twiddle;
        }
      }
    }
    std::swap(from, to);
    stride *= radix;
  }
  if (from != values) std::copy_n(from, length_, values);
}

void Fft::transform_by_convolution(Complex* values) const {
  const Complex* chirp = factors_.row();
  const int64_t period = padded_->length_;
  for (int64_t k = 0; k < period; ++k) values[k] = k < length_ ? values[k] * chirp[k] : Complex{};
  padded_->transform(values);
  // Between two conjugations, the forward transform is the inverse one.
  for (int64_t k = 0; k < period; ++k) values[k] = (values[k] * chirp_spectrum_.row()[k]).conjugate();
  padded_->transform(values);
  for (int64_t k = 0; k < length_; ++k) values[k] = values[k].conjugate() * chirp[k];
}

}  // namespace ferrule
