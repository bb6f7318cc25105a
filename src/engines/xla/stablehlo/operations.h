#pragma once

#include "engines/xla/stablehlo/function.h"

/// StableHLO's own ops, with their shape rules. One that would change nothing is left out.
namespace fusewright::xla {

Value constant(Function& function, const Tensor& tensor);
/// The number everywhere, in x's type and shape.
Value like(const Value& x, double number);
Value integer_like(const Value& x, int64_t number);
Value scalar(Function& function, DType type, double number);
Value iota(Function& function, DType type, Shape shape, int64_t axis);

/// An element-wise op whose result is like its first operand.
Value apply(std::string_view op, const Values& operands);
inline Value operator+(const Value& a, const Value& b) { return apply("add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return apply("subtract", {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return apply("multiply", {a, b}); }
/// `direction` is such as "EQ" or "LT".
Value compare(const Value& a, std::string_view direction, const Value& b);
Value select(const Value& condition, const Value& if_true, const Value& if_false);
Value convert(const Value& x, DType type);
Value bitcast(const Value& x, DType type);

Value reshape(const Value& x, Shape shape);
/// Result axis i is x's axis `order[i]`.
Value transpose(const Value& x, const Axes& order);
/// x's axis i becomes the result's axis `places[i]`, and the others repeat it.
Value arrange(const Value& x, const Axes& places, const Shape& shape);
/// The steps are positive.
Value slice(const Value& x, const Shape& starts, const Shape& counts, const Shape& steps);
Value concatenate(const Values& parts, int64_t axis);

/// What each axis of a gather's operand is for.
struct GatherAxes {
  Axes indexed;        ///< By the last axis of the indices.
  Axes batch;          ///< Walked together with
  Axes index_batch;    ///< these axes of the indices.
  Axes result_places;  ///< Where the remaining axes, which are taken whole, lie in the result.
};
/// The other axes of the result are those of the indices. An index out of range is clamped.
Value gather(const Value& x, const Value& indices, const GatherAxes& axes);
/// NumPy's take, likewise.
Value take(const Value& x, const Value& indices, int64_t axis);

}  // namespace fusewright::xla
