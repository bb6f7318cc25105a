#pragma once

#include <limits>

#include "base/numbers.h"
#include "ops/call.h"

/// The vocabulary that ops are written in, beyond the primitives themselves.
namespace fusewright::ops {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A number takes the type of the value beside it.
inline Value operator+(Value a, double b) { return a + like(a, b); }
inline Value operator-(Value a, double b) { return a - like(a, b); }
inline Value operator-(double a, Value b) { return like(b, a) - b; }
inline Value operator*(Value a, double b) { return b == 1 ? a : a * like(a, b); }
inline Value operator/(double a, Value b) { return like(b, a) / b; }

inline Value abs(Value x) { return map(ScalarOp::Abs, {x}); }
inline Value floor(Value x) { return map(ScalarOp::Floor, {x}); }
inline Value ceil(Value x) { return map(ScalarOp::Ceil, {x}); }
inline Value round_to_even(Value x) { return map(ScalarOp::Round, {x}); }
inline Value sqrt(Value x) { return map(ScalarOp::Sqrt, {x}); }
inline Value exp(Value x) { return map(ScalarOp::Exp, {x}); }
inline Value log(Value x) { return map(ScalarOp::Log, {x}); }
inline Value tanh(Value x) { return map(ScalarOp::Tanh, {x}); }
inline Value pow(Value x, double exponent) { return map(ScalarOp::Pow, {x, like(x, exponent)}); }
inline Value remainder(Value a, Value b) { return map(ScalarOp::Rem, {a, b}); }
inline Value minimum(Value a, Value b) { return map(ScalarOp::Min, {a, b}); }
inline Value maximum(Value a, Value b) { return map(ScalarOp::Max, {a, b}); }
inline Value clamp(Value x, Value low, Value high) { return minimum(maximum(x, low), high); }
inline Value equal(Value a, Value b) { return map(ScalarOp::Equal, {a, b}); }
inline Value less(Value a, Value b) { return map(ScalarOp::Less, {a, b}); }
inline Value less_equal(Value a, Value b) { return map(ScalarOp::LessEqual, {a, b}); }
inline Value both(Value a, Value b) { return map(ScalarOp::And, {a, b}); }
inline Value either(Value a, Value b) { return map(ScalarOp::Or, {a, b}); }
inline Value is_negative(Value x) { return less(x, like(x, 0)); }
inline Value is_zero(Value x) { return equal(x, like(x, 0)); }
inline Value is_nan(Value x) { return map(ScalarOp::Not, {equal(x, x)}); }
/// The remainder with the divisor's sign.
Value modulo(Value a, Value b);

/// Short floats as float32, in which ops of several steps compute; other types as they are.
Value widen(Value x);
/// Casts the result of a float computation, rounding to the nearest if `type` is an integer.
Value round_to(Value x, DType type);
/// Casts to a float of 8 bits or fewer, taking what is too large for it to its largest number.
Value saturating_cast(Value x, DType type);
/// A scalar that no other value of x's type is below.
Value lowest(Value x);
/// A scalar of x's type with the value of a size.
Value size_like(Value x, Dim size);
/// Whether each of `x` is in [0, size - 1].
Value is_inside(Value x, Dim size);
/// The nearest position in [0, size) to each of the whole numbers in `x`, as int64. NaN gives 0.
Value clamped_index(Value x, Dim size);

/// x's sizes on the axes in [first, end).
Dims sizes_of(Value x, int first, int end);
Shape pin_all(const Dims& dims);

/// Lays a vector along one axis of a tensor of that rank, whose other sizes are one.
Value along_axis(Value vector, int axis, int rank);
/// A vector with an element for each position on one of x's axes, shaped to broadcast against x.
Value per_position(Value vector, Value x, int axis, std::string_view role);
/// x plus an optional vector along its last axis.
Value plus_bias(Value x, Value bias);
/// Each element's position on one of x's axes, as int64, shaped to broadcast against x.
Value positions(Value x, int axis);
/// Replaces the axes in [first, end) by others with as many elements.
Value reshape_axes(Value x, int first, int end, const Dims& sizes);
/// Drops `axis`, keeping the elements at one position on it.
Value element_at(Value x, int axis, Dim position);
Value reverse(Value x, int axis);
/// Repeats each element along `axis` in place: a a b b.
Value repeat_each(Value x, int axis, Dim times);
/// Merges two tensors along their last axis: a0 b0 a1 b1.
Value interleave(Value a, Value b);
/// Pads or crops the end of an axis to that size.
Value fit_axis(Value x, int axis, Dim size, Value fill);
/// Pads one axis only; a negative amount crops.
Value pad_axis(Value x, int axis, Dim before, Dim after, Value fill);
/// NumPy's take_along_axis: `indices` has x's rank, and its other axes broadcast with x's.
Value take_along_axis(Value x, Value indices, int axis);

// These keep the axes with size one.
inline Value sum(Value x, std::vector<int> axes) { return reduce(ScalarOp::Add, x, std::move(axes)); }
Value mean(Value x, const std::vector<int>& axes);
/// The Lp norm of x, where `total` adds up the elements of each group.
Value lp_norm(Value x, int64_t p, const std::function<Value(Value)>& total);
/// The position of the first or last minimum or maximum along `axis`. NaN counts as both.
Value position_of_extreme(ScalarOp op, Value x, int axis, bool last);

Value softmax(Value x, int axis);
Value log_softmax(Value x, int axis);
/// The weight that cubic convolution with coefficient `a` gives a sample at that distance.
Value cubic_weight(Value distance, double a);

}  // namespace fusewright::ops
