#pragma once

#include <span>

#include "primitives/program.h"

/// The primitives whose elements depend on each other in order, on dense tensors of any type and alignment. Operands
/// are as in program.h, and `result` overlaps none of them.
namespace fusewright::prim {

/// Throws `Error`, with the index and the size, for an index out of range; the caller adds the node.
void run_scatter(const Scatter& scatter, std::span<const Tensor> operands, const Tensor& result);
/// Floats accumulate in float64.
void run_scan(const Scan& scan, const Tensor& operand, const Tensor& result);
void run_sort(const Sort& sort, const Tensor& operand, const Tensor& result);

}  // namespace fusewright::prim
