#pragma once

#include <span>

#include "base/numbers.h"
#include "primitives/program.h"

/// The primitives whose elements depend on each other. Operands and results are dense, and aligned or not. Each call
/// computes some rows of the result, and calls for different rows may run at once.
namespace fusewright::prim {

/// The rows of a Scatter's result: one for each place that its indices can name.
int64_t scatter_rows(const Shape& result, size_t indices);
/// `operands` are the data, which may be one element for all, the updates and the indices. Along the first
/// `batch_axes`, each update keeps its own position, and those indices are left out. A call goes through all indices of
/// the batches that it meets.
void run_scatter(const Scatter& scatter, std::span<const Tensor> operands, const Tensor& result, Range rows,
                 size_t batch_axes = 0);

/// The rows of a Scan: one for each run of elements along its axis, or for several that lie side by side.
int64_t scan_rows(const Scan& scan, const Shape& shape);
void run_scan(const Scan& scan, const Tensor& operand, const Tensor& result, Range rows);

/// Its rows lie along the last axis.
void run_sort(const Sort& sort, const Tensor& operand, const Tensor& result, Range rows);

}  // namespace fusewright::prim
