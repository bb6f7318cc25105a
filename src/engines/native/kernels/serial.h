#pragma once

#include "primitives/program.h"
#include "runtime/kernel.h"

namespace fusewright::native {

/// A whole dense buffer as a tensor.
struct DenseOperand {
  runtime::BufferId buffer;
  Dim offset;
  DType type;
  Dims shape;
};

/// Scatter, Scan or Sort, which are ordinary C++, shared between threads by rows. `origin` names the node in errors.
/// `batch_axes` is as for `prim::run_scatter`.
std::unique_ptr<runtime::Kernel> make_serial_kernel(prim::Operation operation, std::vector<DenseOperand> operands,
                                                    DenseOperand result, std::string origin, size_t batch_axes);

}  // namespace fusewright::native
