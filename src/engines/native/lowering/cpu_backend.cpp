#include "engines/native/lowering/cpu_backend.h"

#include <algorithm>

#include "engines/native/codegen/lanes.h"
#include "engines/native/kernels/serial.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

void CpuBackend::add_ordered(StageBuilder& builder, const prim::Operation& operation, std::span<const Strided> operands,
                             const Strided& result) {
  const auto as_operand = [](const Strided& x) { return DenseOperand{x.buffer, x.offset, x.type, x.shape}; };
  std::vector<DenseOperand> dense(operands.size());
  std::ranges::transform(operands, dense.begin(), as_operand);
  auto kernel = make_serial_kernel(operation, std::move(dense), as_operand(result), builder.origin_label());
  kernel->may_fail = std::holds_alternative<prim::Scatter>(operation);
  builder.add(std::move(kernel));
}

std::unique_ptr<runtime::KernelOutline> CpuBackend::make_loop(LoopNest nest, std::span<const runtime::Buffer> buffers) {
  return make_loop_kernel(std::move(nest), buffers, code);
}

std::unique_ptr<runtime::KernelOutline> CpuBackend::make_transposition(const Transposition& copy) {
  const auto interleaves = [&](Dim count, Dim pitch) {
    return count.is_static() && pitch.is_static() && count.hint() <= pitch.hint() &&
           ir::is_near_stride(code.target(), pitch.hint());
  };
  if (interleaves(copy.columns.extent, copy.rows.stride) || interleaves(copy.rows.extent, copy.columns.stride))
    return nullptr;
  return make_transpose_kernel(copy);
}

}  // namespace fusewright::native
