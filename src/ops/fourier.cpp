#include "ops/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "ops/formulas.h"
#include "primitives/elements.h"

namespace fusewright::ops {
namespace {

/// Up to this length one matmul is the fastest way.
constexpr int64_t kLongestFactor = 64;
/// The same for a length that has no short factor, or a real signal, which needs a quarter of the products.
constexpr int64_t kLongestDirect = 512;

Complex each_part(const Complex& z, const std::function<Value(Value)>& change) {
  return {change(z.real), z.imaginary ? change(z.imaginary) : Value()};
}

/// `b` is not real, and `times` is bilinear.
Complex multiply(const Complex& a, const Complex& b, Value (*times)(Value, Value) = prim::operator*) {
  if (!a.imaginary) return {times(a.real, b.real), times(a.real, b.imaginary)};
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}

/// exp(-2 pi i power(row, column) / order) in x's type.
Complex roots_of_unity(Value x, int64_t order, int64_t rows, int64_t columns,
                       const std::function<int64_t(int64_t, int64_t)>& power) {
  std::vector<double> real;
  std::vector<double> imaginary;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t steps = power(row, column) % order;
      const double angle = -2 * std::numbers::pi * static_cast<double>(steps) / static_cast<double>(order);
      // Quarter turns are exact, so that the bins that must be real are.
      const auto exact = [&](double value) { return 4 * steps % order == 0 ? std::round(value) : value; };
      real.push_back(exact(std::cos(angle)));
      imaginary.push_back(exact(std::sin(angle)));
    }
  }
  const auto constant = [&](const std::vector<double>& values) {
    return x.builder().literal({prim::tensor_of<double>(x.type(), {rows, columns}, values)});
  };
  return {constant(real), constant(imaginary)};
}

Complex swap_last_axes(const Complex& z) {
  return each_part(z, [](Value x) { return move_axis(x, -1, -2); });
}

/// Cooley and Tukey's step, for a length of `first * rest`.
Complex by_factors(const Complex& z, int64_t first, int64_t rest) {
  const int rank = z.real.rank();
  const Complex split = each_part(z, [&](Value x) { return reshape_axes(x, rank - 1, rank, {first, rest}); });
  const Complex turned = multiply(fourier_transform(swap_last_axes(split), first),
                                  roots_of_unity(z.real, first * rest, rest, first, std::multiplies()));
  return each_part(swap_last_axes(fourier_transform(swap_last_axes(turned), rest)),
                   [&](Value x) { return reshape_axes(x, rank - 1, rank + 1, {first * rest}); });
}

/// Bluestein's: as jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution, which is done at a power of two.
Complex by_chirp(const Complex& z, int64_t length) {
  const auto longer = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const auto chirp = [&](int64_t count) {
    const auto square = [&](int64_t /*row*/, int64_t j) { return std::min(j, longer - j) * std::min(j, longer - j); };
    return each_part(roots_of_unity(z.real, 2 * length, 1, count, square), [](Value x) { return squeeze(x, {0}); });
  };
  const auto fitted = [](const Complex& signal, int64_t size) {
    return each_part(signal, [size](Value x) { return fit_axis(x, x.rank() - 1, size, like(x, 0)); });
  };
  const Complex filter = each_part(fourier_transform(conjugate(chirp(longer)), longer),
                                   [&](Value x) { return x * (1 / static_cast<double>(longer)); });
  const Complex spectrum = multiply(fourier_transform(fitted(multiply(z, chirp(length)), longer), longer), filter);
  return multiply(conjugate(fourier_transform(conjugate(spectrum), length)), chirp(length));
}

/// A factor of at most `kLongestFactor` that leaves even work for the others, or 1.
int64_t first_factor(int64_t length) {
  int64_t best = 1;
  for (int64_t factor = 2; factor <= kLongestFactor && factor * factor <= length; ++factor) {
    if (length % factor == 0) best = factor;
  }
  return best;
}

}  // namespace

Complex conjugate(const Complex& z) { return {z.real, z.imaginary ? -z.imaginary : Value()}; }

Complex fourier_transform(const Complex& z, int64_t bins) {
  const int64_t length = pin(z.real.dim(-1));
  const int64_t factor = first_factor(length);
  if (length <= (factor == 1 || !z.imaginary ? kLongestDirect : kLongestFactor)) {
    return multiply(z, roots_of_unity(z.real, length, length, bins, std::multiplies()), prim::matmul);
  }
  const Complex all = factor == 1 ? by_chirp(z, length) : by_factors(z, factor, length / factor);
  return each_part(all, [bins](Value x) { return slice(x, -1, 0, bins); });
}

}  // namespace fusewright::ops
