#pragma once

#include "engines/xla/stablehlo/views.h"

/// Sums of 16-bit floats are float32.
namespace fusewright::xla {

/// Whether products keep every bit of their operands, or a GPU may cut float32 to TF32.
enum class Products : uint8_t { Exact, Fast };

/// A batch axis along which one operand repeats is one of the other's rows or columns.
Value matmul(const Viewed& a, const Viewed& b, Products products);

/// The order of axes in which XLA's convolutions read filters of this rank, so that none is transposed in a run.
Axes filter_order(int64_t rank, Device device);
/// `filters` are in that order.
Value convolution(const prim::Conv& form, const Value& x, const Value& filters, const Shape& shape, Products products,
                  Device device);

}  // namespace fusewright::xla
