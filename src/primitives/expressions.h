#pragma once

#include "base/axes.h"
#include "primitives/builder.h"

/// The primitives with their type and shape rules. Each function checks its operands, throws `Error` with their types
/// and shapes if they do not fit, and guards only what changes the meaning. Axes may be negative.
namespace fusewright::prim {

/// Such as "float32[2,3]", with present sizes, for messages.
std::string describe(Value value);

/// NumPy's rule for broadcasting two shapes together.
Dims broadcast_shapes(const Dims& a, const Dims& b);
/// Broadcasts its operands together.
Value map(ScalarOp op, std::vector<Value> operands);
Value cast(Value x, DType type);
/// The same bits as another type of the same width.
Value bitcast(Value x, DType type);
Value select(Value condition, Value if_true, Value if_false);
/// A rank-0 constant of x's type.
Value like(Value x, double value);

Value operator-(Value x);
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);

/// Keeps the axes with size one. Over an empty axis it gives the op's identity.
Value reduce(ScalarOp op, Value x, std::vector<int> axes);

Value broadcast_to(Value x, const Dims& shape);
/// Result axis i is x's axis `order[i]`.
Value transpose(Value x, const std::vector<int>& order);
/// Moves one axis, keeping the order of the others.
Value move_axis(Value x, int from, int to);
/// `count` elements from `start` on, `step` apart; the step may be negative. They must lie inside x.
Value slice(Value x, int axis, Dim start, Dim count, int64_t step = 1);
/// Sliding windows: `axis` becomes the `count` positions, and a new last axis runs over the window's `size`.
Value windows(Value x, int axis, Dim count, int64_t size, int64_t stride, int64_t dilation);
/// `shape` is complete (no -1 or copied 0) and has as many elements as x.
Value reshape(Value x, Dims shape);
/// `axes` are those of the result.
Value unsqueeze(Value x, const std::vector<int>& axes);
Value squeeze(Value x, const std::vector<int>& axes);

Value concat(std::vector<Value> parts, int axis);
/// A negative amount crops. `fill` is a scalar of x's type.
Value pad(Value x, const Dims& before, const Dims& after, Value fill);

/// See `Gather`, except that the indices may be of any integer type, and that they and data's leading axes are
/// broadcast together.
Value gather(Value data, std::vector<Value> indices);
/// ONNX's Gather and NumPy's take: `axis` is replaced by the indices' shape.
Value take(Value data, Value indices, int axis);
/// See `Scatter`, except that the indices may be of any integer type and are broadcast together.
Value scatter(Value data, Value updates, std::vector<Value> indices, std::optional<ScalarOp> combine);
Value scan(ScalarOp op, Value x, int axis);
/// The positions of the first `count` elements along `axis` in sorted order.
Value sort_positions(Value x, int axis, Dim count, bool descending);

/// NumPy's matmul: batches broadcast and vectors are promoted. 16-bit floats are computed in float32.
Value matmul(Value a, Value b);
/// Negative padding crops. 16-bit floats are computed in float32.
Value conv(Value x, Value weights, Conv parameters);

}  // namespace fusewright::prim
