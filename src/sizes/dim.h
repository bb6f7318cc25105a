#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fusewright/tensor.h"

namespace fusewright {

struct SizeExpression;
class SizeContext;

/// An integer that may depend on the sizes of the model's inputs: its value for the inputs now being compiled, and a
/// canonical polynomial that gives it for any others. Symbolic dims live as long as their `SizeContext`.
class Dim {
 public:
  constexpr Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): integers are dims.

  bool is_static() const { return expression_ == nullptr; }
  /// The present value. For a symbolic dim this may steer speed, but never meaning: use the guarded tests below.
  int64_t hint() const { return value_; }
  const SizeExpression* expression() const { return expression_; }

  /// Whether the two are the same for all inputs. Records no guard; false means "not known to be equal".
  friend bool operator==(const Dim&, const Dim&) = default;

 private:
  friend class SizeContext;
  Dim(int64_t value, const SizeExpression* expression) : value_(value), expression_(expression) {}

  int64_t value_;
  const SizeExpression* expression_ = nullptr;
};

using Dims = std::vector<Dim>;

/// Arithmetic wraps like int64.
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
/// Rounds towards minus infinity; a zero divisor gives zero.
Dim floor_div(Dim a, Dim b);
inline Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// `a / b`, if that is whole for all inputs.
std::optional<Dim> exact_div(Dim a, Dim b);
Dim product(const Dims& dims);

/// These answer for the present values and record a guard: inputs that would answer otherwise get another variant.
bool guard_equal(Dim a, Dim b);
bool guard_less(Dim a, Dim b);
inline bool guard_less_equal(Dim a, Dim b) { return !guard_less(b, a); }
/// The present value; every other value gets its own variant, so this is the last resort.
int64_t pin(Dim dim);

Shape hints(const Dims& dims);
inline Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }
/// The expression, such as "2*batch+1". `fmt` prints the present value instead, which is what errors should show.
std::string to_string(Dim dim);
size_t hash_of(Dim dim);

}  // namespace fusewright

template <>
struct fmt::formatter<fusewright::Dim> : fmt::formatter<int64_t> {
  auto format(fusewright::Dim dim, fmt::format_context& context) const {
    return fmt::formatter<int64_t>::format(dim.hint(), context);
  }
};
